//! AMQP against RabbitMQ, whose start costs so much that one test makes all the checks.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures_util::StreamExt;
use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::options::BasicConsumeOptions;
use lapin::types::{AMQPValue, DecimalValue, FieldTable, ShortString};

use super::rabbit::{MOST_MESSAGE_BYTES, Rabbit, RabbitClient};
use super::*;

#[test]
fn amqp_works_in_and_out_with_rabbitmq() {
    let mut rabbit = Rabbit::start();
    let steps: &[fn(&mut Rabbit)] = &[
        properties_cross_both_ways,
        what_cannot_be_published_is_reported_and_blocks_nothing,
        what_the_server_does_not_take_is_not_delivered,
        out_and_back_in_does_not_loop,
        requests_cross_both_ways,
        tls_and_logins_are_checked,
        a_silent_server_keeps_no_thread,
        #[cfg(all(feature = "mail", feature = "mqtt"))]
        super::example::large_invoices_go_from_mail_and_amqp_to_mqtt,
        nothing_is_lost_to_kills,
    ];
    steps.iter().for_each(|step| step(&mut rabbit));
}

fn source(from: &str, topic: &str) -> String {
    format!("[[source]]\nfrom = '{from}'\ntopic = '{topic}'\n")
}

fn in_json() -> BasicProperties {
    BasicProperties::default().with_content_type(JSON.1.into())
}

fn table<const N: usize>(fields: [(&str, AMQPValue); N]) -> FieldTable {
    std::collections::BTreeMap::from(fields.map(|(name, value)| (ShortString::from(name), value))).into()
}

fn header(message: &Delivery, name: &str) -> Option<String> {
    Some(message.properties.headers().as_ref()?.inner().get(name)?.as_long_string()?.to_string())
}

fn number_in(message: Delivery) -> u64 {
    serde_json::from_slice::<Value>(&message.data).unwrap()["n"].as_u64().unwrap()
}

fn properties_cross_both_ways(rabbit: &mut Rabbit) {
    let from = rabbit.url("exchange=amq.topic&routing_key=orders.#");
    let direct = source(&rabbit.url("exchange=amq.direct"), "/direct");
    let (site, client) =
        (Site::start(&(direct + &source(&from, "/in") + "subtopics = true")), rabbit.client());
    client.declare("copies", FieldTable::default());
    site.subscribe(json!({"topic": "/in/#", "to": rabbit.url("queue=copies"), "headers": {"CC": "copies"}}));
    let headers = table([
        ("count", AMQPValue::LongInt(-3)),
        ("price", AMQPValue::DecimalValue(DecimalValue { scale: 2, value: 1205 })),
        ("nested", AMQPValue::FieldTable(table([("ok", AMQPValue::Boolean(true))]))),
        ("note", AMQPValue::LongString("blå\r\nx: y".into())),
    ]);
    let sent = in_json()
        .with_message_id("m1".into())
        .with_correlation_id("c1".into())
        .with_reply_to("answers".into())
        .with_expiration("600000".into())
        .with_type("order".into())
        .with_content_encoding("UTF-8".into())
        .with_headers(headers);
    client.put(("amq.topic", "orders.eu.a%2Eb"), &[r#"{"n": 1}"#; 2], sent.clone());
    client.put(("amq.topic", "orders"), &[r#"{"n": 2}"#], in_json());

    let events = site.events(2);
    assert_eq!(Vec::from_iter(events.iter().map(number)), [1, 2], "the repeat is dropped by its id");
    assert_eq!([&events[0]["topic"], &events[0]["id"], &events[1]["topic"]], ["/in/eu/a.b", "m1", "/in"]);
    let expected = json!({
        "count": "-3", "price": "12.05", "nested": r#"{"ok":true}"#, "note": "blå\r\nx: y", "correlation-id": "c1",
        "reply-to": "answers", "amqp-type": "order", "amqp-exchange": "amq.topic", "amqp-routing-key": "orders.eu.a%2Eb",
    });
    assert_eq!(events[0]["headers"], expected);

    let copy = client.next("copies");
    let short = |it: &BasicProperties| {
        [it.content_type(), it.message_id(), it.correlation_id(), it.reply_to(), it.kind()].map(Clone::clone)
    };
    assert_eq!((short(&copy.properties), copy.properties.delivery_mode()), (short(&sent), &Some(2)));
    let left: u32 = copy.properties.expiration().as_ref().unwrap().as_str().parse().unwrap();
    assert!((500_000..=600_000).contains(&left), "{left}");
    assert_eq!([header(&copy, "note"), header(&copy, "CC")], [Some("blå\r\nx: y".into()), None]);

    client.put(("amq.direct", ""), &[r#"{"n": 3}"#], in_json());
    assert_eq!(site.events(3)[2]["topic"], "/direct");
}

/// Passes one connection on, with each `~` that its client writes in a run of four made a byte that is not UTF-8.
fn garbling(port: u16) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        let (mut client, mut server) =
            (listener.accept().unwrap().0, TcpStream::connect(("127.0.0.1", port)).unwrap());
        let (mut to_client, mut from_server) = (client.try_clone().unwrap(), server.try_clone().unwrap());
        std::thread::spawn(move || std::io::copy(&mut from_server, &mut to_client));
        let mut bytes = [0; 4096];
        while let Ok(count @ 1..) = client.read(&mut bytes) {
            while let Some(at) = bytes[..count].windows(4).position(|run| run == b"~~~~") {
                bytes[at..at + 4].fill(0xFF);
            }
            drop(server.write_all(&bytes[..count]));
        }
        drop(server.shutdown(Shutdown::Both));
    });
    own
}

fn what_cannot_be_published_is_reported_and_blocks_nothing(rabbit: &mut Rabbit) {
    let from = rabbit.url("queue=mixed&exchange=amq.fanout");
    let (site, client) = (Site::start(&source(&from, "/in")), RabbitClient::new(garbling(rabbit.port)));
    client.put(("", "mixed"), &["{"], in_json());
    client.put(("", "mixed"), &[b"\x1f\x8b"], in_json().with_content_encoding("gzip".into()));
    client.put(("", "mixed"), &[r#"{"n": 0}"#], in_json().with_correlation_id("~~~~".into()));
    client.put(("amq.fanout", "a~~~~"), &[r#"{"n": 1}"#], in_json());
    assert_eq!(site.events(1)[0]["headers"]["amqp-routing-key"], "a????");
    let reports = site.reports(3);
    assert_eq!([&reports[0]["event"]["body"], &reports[2]["event"]["body"]], ["{", r#"{"n": 0}"#]);
    assert!(text(&reports[1]["detail"]).contains("`gzip`") && text(&reports[2]["detail"]).contains("UTF-8"));

    client.run(client.channel.queue_delete("mixed".into(), Default::default()));
    eventually("the source has declared its queue again", || {
        let source = site.sources().remove(0);
        source["retries"] != 0 && source["state"] == "connected"
    });
    client.put(("", "mixed"), &[r#"{"n": 2}"#], in_json());
    assert_eq!(number(&site.events(2)[1]), 2);
}

fn what_the_server_does_not_take_is_not_delivered(rabbit: &mut Rabbit) {
    let (site, client) = (Site::start(""), rabbit.client());
    let subscribe = |id: &str, query| {
        site.subscribe(json!({"id": id, "topic": format!("/{id}"), "to": rabbit.url(query)}))
    };
    subscribe("lost", "exchange=none");
    site.publish("/lost", 1);
    site.await_error("lost", "no exchange 'none'");

    subscribe("late", "queue=late");
    site.publish("/late", 1);
    site.await_error("late", "there is no queue `late`");
    let overflow = AMQPValue::LongString("reject-publish".into());
    client.declare("late", table([("x-max-length", AMQPValue::LongInt(1)), ("x-overflow", overflow)]));
    site.await_delivery("late");
    site.publish("/late", 2);
    site.await_error("late", "basic.nack");
    assert_eq!(site.shown("late")["counts"]["delivered"], 1);
    assert_eq!([(); 2].map(|()| number_in(client.next("late"))), [1, 2]);

    client.bind("keyed", "to.*.end");
    client.bind("keyed", "short.ok");
    let sparql = "SELECT ?key { tw:this f:key ?key }";
    for (id, key) in [("keyed", "to.{{key}}.end"), ("short", "short.{{key}}")] {
        let to = rabbit.url(&format!("exchange=amq.topic&routing_key={key}"));
        site.subscribe(json!({"id": id, "topic": format!("/{id}"), "sparql": sparql, "to": to}));
    }
    let publish = |id: &str, keys: &[(&str, usize)]| {
        let line =
            |(key, bytes): &(&str, usize)| format!("{}\n", json!({"key": key, "pad": "x".repeat(*bytes)}));
        site.send(&format!("POST /v1/topics/{id}"), &[LINES], String::from_iter(keys.iter().map(line)))
            .json(200);
        site.await_delivery(id);
    };
    publish("short", &[("ok", 0), ("unbound", 0), ("ok", 0)]);
    publish("keyed", &[(&"k".repeat(255), 0), ("large", MOST_MESSAGE_BYTES), ("a.#.*", 0)]);
    let keys = [(); 3].map(|()| client.next("keyed").routing_key.to_string());
    assert_eq!(keys, ["short.ok", "short.ok", "to.a%2E%23%2E%2A.end"]);
    let reports = site.reports(3);
    for (report, cause) in reports.iter().zip(["`short.unbound`", "255 bytes", "message size"]) {
        assert!(text(&report["detail"]).contains(cause), "{report}");
    }
    assert!(reports[0]["event"].to_string().contains("unbound"), "{}", reports[0]);

    let outside = json!({"topic": "/a", "to": format!("amqp://127.0.0.2:{}/?queue=late", rabbit.port)});
    assert!(
        site.send("POST /v1/subscriptions", &[JSON], outside.to_string()).text().contains("allow-outbound")
    );
}

fn out_and_back_in_does_not_loop(rabbit: &mut Rabbit) {
    let url = |queue| format!("amqp://127.0.0.1:{}/{queue}", rabbit.port);
    let sources = [("same", "/same"), ("other", "/other/back"), ("made", "/made")];
    let (site, client) =
        (Site::start(&sources.map(|(queue, topic)| source(&url(queue), topic)).concat()), rabbit.client());
    site.subscribe(json!({"id": "same", "topic": "/same", "to": url("same")}));
    site.subscribe(json!({"id": "other", "topic": "/other/#", "to": url("other")}));
    let transform = json!({"template": r#"{"n": 9}"#, "content_type": JSON.1});
    site.subscribe(json!({"id": "made", "topic": "/made", "to": url("made"), "transform": transform}));
    for (id, _) in sources {
        site.publish(&format!("/{id}"), 1);
        site.await_delivery(id);
        // It comes in behind the echo, so whatever that set off has been sent once this has.
        client.put(("", id), &[r#"{"n": 2}"#], in_json());
        let is_last =
            |event: &Value| text(&event["topic"]).starts_with(&format!("/{id}")) && number(event) == 2;
        eventually("the echo has come", || site.events(1).iter().any(is_last));
        site.await_delivery(id);
        assert_eq!(site.shown(id)["counts"]["delivered"], 2, "{id}");
    }
    assert_eq!(site.reports(0), [] as [Value; 0]);
}

fn requests_cross_both_ways(rabbit: &mut Rabbit) {
    let (site, client) = (Site::start(&source(&rabbit.url("queue=questions"), "/quotes")), rabbit.client());
    site.send("PUT /v1/topics/quotes", &[JSON], r#"{"kind": "request"}"#);
    let (direct, options) =
        ("amq.rabbitmq.reply-to", BasicConsumeOptions { no_ack: true, ..Default::default() });
    let mut replies =
        client.run(client.channel.basic_consume(direct.into(), "".into(), options, Default::default()));
    let ask = |id: &str| {
        client.put(
            ("", "questions"),
            &[r#"{"n": 1}"#],
            in_json().with_reply_to(direct.into()).with_correlation_id(id.into()),
        );
    };
    let mut reply = || {
        let next = async { tokio::time::timeout(std::time::Duration::from_secs(60), replies.next()).await };
        client.run(async { next.await.unwrap().unwrap() })
    };
    let retries = site.sources()[0]["retries"].take();
    // RabbitMQ ends a connection that replies to such an address.
    for address in [".garbage", ".g1h2.@@"] {
        client.put(("", "questions"), &["{}"], in_json().with_reply_to(format!("{direct}{address}").into()));
    }
    ask("unhandled");
    assert!(header(&reply(), "reply_error").is_some());
    assert_eq!(site.sources()[0]["retries"], retries);

    // From the queue to the topic, and from there to a service behind another queue.
    client.declare("service", FieldTable::default());
    site.subscribe(json!({"topic": "/quotes", "to": rabbit.url("queue=service")}));
    for id in ["first", "second"] {
        ask(id);
        let request = client.next("service").properties;
        assert_eq!(request.correlation_id(), &Some(id.into()));
        let properties = in_json().with_headers(table([("rate", AMQPValue::LongInt(7))]));
        client.put(
            ("", request.reply_to().as_ref().unwrap().as_str()),
            &[json!(id).to_string(), "0".into()],
            properties,
        );
        let reply = reply();
        assert_eq!(
            (&reply.data, header(&reply, "rate")),
            (&json!(id).to_string().into_bytes(), Some("7".into()))
        );
        assert_eq!(reply.properties.correlation_id(), &Some(id.into()));
        assert_eq!(reply.properties.content_type(), &Some(JSON.1.into()));
    }
}

fn tls_and_logins_are_checked(rabbit: &mut Rabbit) {
    let (files, port) = (&rabbit.certificates, rabbit.tls_port);
    let url = |host: &str| format!("amqps://ada:{PASSWORD}@{host}:{port}/books?queue=private");
    let keys = [("authorities", "authority.pem"), ("certificate", "client.pem"), ("key", "client.key")];
    let in_file = keys.map(|(key, file)| format!("{key} = '{}'\n", files.path(file))).concat();
    let site = Site::start(&(source(&url("127.0.0.1"), "/in") + &in_file));
    let login = |count| Value::from_iter(keys[..count].iter().map(|(key, file)| (*key, files.pem(file))));
    let send = |id: &str, to: String, login: Value| {
        site.subscribe(json!({"id": id, "topic": format!("/{id}"), "to": to, "login": login}));
        site.publish(&format!("/{id}"), 1);
    };
    send("right", url("127.0.0.1"), login(3));
    eventually("it has come back", || site.sources()[0]["events"] == 1);
    for (id, to, login, cause) in [
        ("password", url("127.0.0.1").replace('@', "x@"), login(3), "ACCESS_REFUSED"),
        ("vhost", url("127.0.0.1").replace("books", ""), login(3), "NOT_ALLOWED"),
        ("stranger", url("127.0.0.1"), login(0), "UnknownIssuer"),
        ("anonymous", url("127.0.0.1"), login(1), "amqps://"),
        ("plain", url("127.0.0.1").replace("amqps", "amqp"), login(0), "expects amqps://"),
    ] {
        send(id, to, login);
        site.await_error(id, cause);
        assert_eq!(site.send(&format!("DELETE /v1/subscriptions/{id}"), &[], "").status, 204);
    }
    site.assert_keeps_secrets();
}

fn a_silent_server_keeps_no_thread(rabbit: &mut Rabbit) {
    let (site, client) = (Site::start("delivery.timeout = 1"), rabbit.client());
    client.declare("slow", FieldTable::default());
    site.subscribe(json!({"id": "out", "topic": "/out", "to": rabbit.url("queue=slow")}));
    site.publish("/out", 1);
    site.await_delivery("out");
    let threads = || {
        let all = std::fs::read_dir(format!("/proc/{}/task", site.process_id())).unwrap().flatten();
        all.filter(|it| std::fs::read(it.path().join("comm")).is_ok_and(|name| name.starts_with(b"lapin")))
            .count()
    };
    assert!(threads() > 0);
    rabbit.signal("STOP");
    site.publish("/out", 2);
    // The first try waits for a confirmation, and the second for a greeting.
    let retries = || site.get("/v1/gateways")["destinations"][0]["retries"].as_u64().unwrap();
    let before = retries();
    eventually("two tries have timed out", || retries() >= before + 2);
    assert_eq!(site.send("DELETE /v1/subscriptions/out", &[], "").status, 204);
    eventually("the connections' threads have ended", || threads() == 0);
    rabbit.signal("CONT");
}

/// One of two directions, which share the server's one death.
struct Direction<'a> {
    rabbit: &'a Mutex<&'a mut Rabbit>,
    /// It gains one as each direction asks for a change, and one when that is made.
    progress: &'a AtomicUsize,
    client: RabbitClient,
}

impl Direction<'_> {
    fn together(&self, done: usize, change: fn(&mut Rabbit)) {
        if self.progress.fetch_add(1, SeqCst) + 2 == done {
            let mut rabbit = self.rabbit.lock().unwrap();
            change(&mut rabbit);
            self.progress.fetch_add(1, SeqCst);
        }
        eventually("the other direction is as far", || {
            // The server's start does not count against the patience.
            let _rabbit = self.rabbit.lock().unwrap();
            self.progress.load(SeqCst) >= done
        });
    }
}

impl Remote for Direction<'_> {
    fn put(&mut self, numbers: Range<u64>) {
        self.client.put(("", "in"), &Vec::from_iter(numbers.map(|n| json!({"n": n}).to_string())), in_json());
    }

    fn take(&mut self) -> Vec<u64> {
        std::iter::from_fn(|| self.client.take("out")).map(number_in).collect()
    }

    fn crash(&mut self) {
        self.together(3, Rabbit::kill);
    }

    fn recover(&mut self) {
        self.together(6, Rabbit::resume);
        self.client = self.rabbit.lock().unwrap().client();
    }
}

fn nothing_is_lost_to_kills(rabbit: &mut Rabbit) {
    let (mut bringing, mut sending) = (Site::start(&source(&rabbit.url("queue=in"), "/in")), Site::start(""));
    rabbit.client().declare("out", FieldTable::default());
    sending.subscribe(json!({"id": "out", "topic": "/out", "to": rabbit.url("queue=out")}));
    let (clients, progress) = ([rabbit.client(), rabbit.client()], &AtomicUsize::new(0));
    let rabbit = &Mutex::new(rabbit);
    let [mut inward, mut outward] = clients.map(|client| Direction { rabbit, progress, client });
    std::thread::scope(|scope| {
        scope.spawn(|| brings_all_through_kills(&mut bringing, &mut inward, 300));
        sends_all_through_kills(&mut sending, &mut outward, 100);
    });
}
