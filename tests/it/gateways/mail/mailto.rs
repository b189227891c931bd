use super::*;

struct Relay {
    daemon: Daemon,
    port: u16,
}

impl Relay {
    fn start() -> Self {
        let mut relay = Self { daemon: Daemon::new(), port: free_port() };
        relay.recover();
        relay
    }

    fn site(&self) -> Site {
        Site::start(&section(&format!("smtp://127.0.0.1:{}", self.port), ""))
    }

    /// All of them, once there are at least so many.
    fn mails(&self, count: usize) -> Vec<Value> {
        let mut mails = Vec::new();
        eventually(&format!("the relay has {count} mails"), || {
            let lines = std::fs::read_to_string(self.daemon.path("mails")).unwrap_or_default();
            mails = lines.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
            mails.len() >= count
        });
        mails
    }
}

impl Remote for Relay {
    fn put(&mut self, _: Range<u64>) {
        unreachable!("nothing comes from a relay")
    }

    fn take(&mut self) -> Vec<u64> {
        let mails = self.mails(0);
        drop(std::fs::remove_file(self.daemon.path("mails")));
        mails
            .iter()
            .map(|mail| serde_json::from_slice::<Value>(&body_of(mail)).unwrap()["n"].as_u64().unwrap())
            .collect()
    }

    fn crash(&mut self) {
        self.daemon.end("KILL");
    }

    fn recover(&mut self) {
        let mut command = Daemon::command("python3");
        command.arg(in_repository("tests/it/gateways/mail/relay.py")).arg(self.port.to_string());
        self.daemon.start(command, self.port);
    }
}

fn section(relay: &str, keys: &str) -> String {
    format!(
        "[mail]\nrelay = '{relay}'\nfrom = 'Broker <broker@example.org>'\ndomains = ['example.org']\n{keys}\n"
    )
}

fn post(site: &Site, content_type: &str, body: impl AsRef<[u8]>) -> Value {
    site.send("POST /v1/topics/out", &[("Content-Type", content_type)], body).json(200)["events"][0].take()
}

#[test]
fn nothing_is_lost_when_the_relay_and_the_broker_are_killed() {
    let mut relay = Relay::start();
    let mut site = relay.site();
    site.subscribe(json!({"id": "out", "topic": "/out", "to": "mailto:in@example.org"}));
    let repeats = sends_all_through_kills(&mut site, &mut relay, 16);
    assert!(repeats <= 48, "{repeats}");
}

#[test]
fn recipients_and_subjects_come_from_bindings_and_stay_text() {
    let relay = Relay::start();
    let site = relay.site();
    for (to, cause) in [
        ("mailto:a@example.org,b@example.com", "mail.domains"),
        ("mailto:{{event.id}}@sub.example.org", "mail.domains"),
        ("mailto://a@example.org", "has no `//`"),
        ("mailto:", "not one plain address"),
        ("mailto:a@example.org?bcc=b@example.com", "no option `bcc`"),
    ] {
        let subscription = json!({"topic": "/out", "to": to});
        site.send("POST /v1/subscriptions", &[JSON], subscription.to_string()).problem(400, cause);
    }
    site.subscribe(json!({
        "id": "out", "topic": "/out", "sparql": "SELECT * { tw:this f:email ?email ; f:number ?number }",
        "to": "mailto:{{email}}?subject=Invoice {{number}}", "headers": {"Bcc": "b@example.com", "reply-to": "r@example.com"},
    }));
    let refused = [
        ("a@example.com", "mail.domains"),
        ("a@example.org, b@example.org", "not one plain address"),
        ("a@example.org>\r\nRCPT TO:<b@example.com", "not one plain address"),
        ("b%example.com@example.org", "not one plain address"),
        ("unknown@example.org", "No such user"),
        ("picky@example.org", "Not wanted"),
    ];
    let send = |email: &str, number: &str| {
        post(&site, JSON.1, json!({"email": email, "number": number}).to_string())
    };
    refused.iter().for_each(|(email, _)| _ = send(email, "1"));
    let numbers = ["7\r\nBcc: b@example.com".to_owned(), "=?utf-8?q?a?= æ".to_owned(), "9".repeat(990)];
    let receipts = numbers.each_ref().map(|number| send("mailto:busy@example.org", number));

    let mails = relay.mails(3);
    for ((mail, number), receipt) in mails.iter().zip(&numbers).zip(&receipts) {
        let headers = &mail["headers"];
        assert_eq!(mail["recipients"], json!(["busy@example.org"]));
        assert_eq!(headers["subject"], format!("Invoice {}", number.replace(['\r', '\n'], " ")));
        assert_eq!(
            [&headers["bcc"], &headers["triplewire-header-bcc"]],
            [&Value::Null, &json!("b@example.com")]
        );
        assert_eq!([&headers["reply-to"], &headers["auto-submitted"]], ["r@example.com", "auto-generated"]);
        assert!(text(&headers["message-id"]).contains(text(&receipt["uid"])), "{mail}");
        assert!(mail["longest_line"].as_u64() < Some(100), "{mail}");
    }
    let reports = site.reports(refused.len());
    for (report, (_, cause)) in reports.iter().zip(refused) {
        assert!(text(&report["detail"]).contains(cause), "{report}");
    }
    assert_eq!((mails.len(), reports.len()), (3, refused.len()));
}

#[test]
fn text_is_the_body_and_all_else_is_attached() {
    let relay = Relay::start();
    let site = relay.site();
    site.subscribe(json!({"id": "out", "topic": "/out", "to": "mailto:a@example.org, unknown@example.org,b@example.org"}));
    let sent: [(&str, &[u8], Option<&str>); 4] = [
        ("text/plain", "blå \n.\r\n.\r\nend ".as_bytes(), None),
        ("application/xml", b"<?xml version='1.0' encoding='ISO-8859-1'?>\n<a>\xE5</a>", Some("event.xml")),
        ("text/html", b"<html>A publisher's</html>", Some("event.html")),
        ("application/x-thing", b"\0\xFF\r\n.\r\n", Some("event.bin")),
    ];
    for (index, (content_type, body, file)) in sent.into_iter().enumerate() {
        post(&site, content_type, body);
        let mail = &relay.mails(index + 1)[index];
        assert_eq!(
            (text(&mail["type"]), &body_of(mail)[..], mail["file"].as_str()),
            (content_type, body, file)
        );
        assert_eq!(mail["recipients"], json!(["a@example.org", "b@example.org"]));
    }
    assert!(text(&site.reports(4)[0]["detail"]).contains("unknown@example.org"));

    let transform = json!({"template": "<p>{{event.topic}}</p>", "content_type": "text/html"});
    site.subscribe(json!({"topic": "/page", "to": "mailto:a@example.org", "transform": transform}));
    site.publish("/page", 1);
    let mail = &relay.mails(5)[4];
    assert_eq!(
        (text(&mail["type"]), &body_of(mail)[..], &mail["file"]),
        ("text/html", &b"<p>/page</p>"[..], &Value::Null)
    );
    assert_eq!(mail["headers"]["subject"], "Event on /page");
}

#[test]
fn two_mails_of_one_event_have_two_ids() {
    let relay = Relay::start();
    let site = relay.site();
    for field in ["a", "b"] {
        let sparql = format!("SELECT ?it {{ tw:this f:{field} ?it }}");
        site.subscribe(
            json!({"topic": "/out", "sparql": sparql, "to": "mailto:a@example.org?subject={{it}}"}),
        );
    }
    post(&site, JSON.1, r#"{"a": "Late", "b": "Large"}"#);
    let mails = relay.mails(2);
    assert_ne!(mails[0]["headers"]["message-id"], mails[1]["headers"]["message-id"]);
}

#[test]
fn mail_to_our_own_listener_does_not_loop() {
    let port = free_port();
    let site = Site::start(&(listening(port, "") + &section(&format!("smtp://127.0.0.1:{port}"), "")));
    let settle = |subscription: &str, count: u64| {
        eventually("all is sent", || site.shown(subscription)["counts"]["delivered"].as_u64() >= Some(count));
        site.await_delivery(subscription);
        assert_eq!(site.shown(subscription)["counts"]["delivered"], count);
    };
    // From another topic, and from the one that the mail comes back to.
    site.subscribe(json!({"id": "back", "topic": "/in"}));
    let headers = json!({"Site": "north", "reply-to": "r@example.com", "correlation-id": "c 1"});
    site.subscribe(json!({"id": "out", "topic": "/+", "to": "mailto:in@example.org", "headers": headers}));
    let bodies =
        [(JSON.1, "{\"n\":1}"), ("text/plain", "blå\nline "), ("text/turtle", "<a:a> <a:b> <a:c> .")];
    let receipts = bodies.map(|(content_type, body)| post(&site, content_type, body));
    site.publish("/in", 2);
    settle("out", 4);
    let back = site.notifications("back", 4);
    assert_eq!(back.len(), 4);
    for (receipt, (_, body)) in receipts.iter().zip(bodies) {
        let event = back.iter().find(|event| event["body"] == body).expect(body);
        assert_eq!(event["uid"], receipt["uid"]);
    }

    site.send("DELETE /v1/subscriptions/out", &[], "");
    let transform = json!({"template": "Got {{event.id}}", "content_type": "text/plain"});
    let to = "mailto:in@example.org?subject=Thanks";
    site.subscribe(
        json!({"id": "made", "topic": "/in", "to": to, "transform": transform, "headers": headers}),
    );
    site.publish("/in", 3);
    settle("made", 1);
    let made = &site.notifications("back", 6)[5];
    let expected = json!({"Site": "north", "reply-to": "r@example.com", "correlation-id": "c 1", "mail-subject": "Thanks"});
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&made["headers"][name], value, "{made}");
    }
    assert_eq!(site.reports(0), [] as [Value; 0]);
}

#[test]
fn a_fault_of_tls_or_the_login_is_retried() {
    let (certificates, strangers) = (Certificates::new(&["127.0.0.1"]), Certificates::new(&["127.0.0.1"]));
    let (certificate, key) = (certificates.path("server.pem"), certificates.path("server.key"));
    let login = format!("user = 'ada'\npassword = '{PASSWORD}'\n");
    let keys = format!("{login}certificate = '{certificate}'\nkey = '{key}'");
    let [port, tls_port, clear_port] = [free_port(), free_port(), free_port()];
    let listeners = [
        listening(port, &keys),
        listening(tls_port, &keys).replace("smtp:", "smtps:"),
        listening(clear_port, ""),
    ];
    let receiver = Site::start(&listeners.concat());
    let trusting = |files: &Certificates| format!("{login}authorities = '{}'", files.path("authority.pem"));
    let url = format!("smtp://127.0.0.1:{port}");

    let mut site = Site::start("");
    let subscription = json!({"id": "out", "topic": "/out", "to": "mailto:in@example.org"});
    site.send("POST /v1/subscriptions", &[JSON], subscription.to_string()).problem(400, "[mail]");
    let restart = |site: &mut Site, config: String| {
        site.kill();
        site.configure(&config);
        site.resume();
    };
    restart(&mut site, section(&url, ""));
    site.subscribe(subscription);
    site.publish("/out", 1);
    site.await_error("out", "530");
    for (config, cause) in [
        (section(&url, &trusting(&strangers)), "certificate"),
        (section(&format!("smtp://127.0.0.1:{clear_port}?tls=true"), &login), "STARTTLS"),
        (section(&url, &trusting(&certificates).replace(PASSWORD, &PASSWORD.repeat(2))), "login failed"),
    ] {
        restart(&mut site, config);
        site.await_error("out", cause);
        site.assert_keeps_secrets();
    }
    restart(&mut site, section(&url, &trusting(&certificates)));
    assert_eq!(arrived(&receiver, 1), [1]);
    restart(&mut site, section(&format!("smtps://127.0.0.1:{tls_port}"), &trusting(&certificates)));
    site.publish("/out", 2);
    assert_eq!(arrived(&receiver, 2), [1, 2]);
    assert_eq!(site.shown("out")["counts"]["failed"], 0);
}
