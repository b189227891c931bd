use super::*;

#[test]
fn what_was_answered_with_250_outlasts_a_kill() {
    let port = free_port();
    let mut site = Site::start(&listening(port, ""));
    let mut talk = Talk::greeted(port);
    (0..20).for_each(|n| talk.post(numbered(n), "250"));
    // Nobody can tell whether this one is stored, so its sender tries again.
    talk.begin_mail();
    talk.write([&numbered(20)[..], b".\r\n"].concat());
    site.kill();
    site.resume();
    site.await_sources("connected");
    let mut dying = Talk::greeted(port);
    dying.begin_mail();
    dying.write(numbered(99));
    drop(dying);
    let mut talk = Talk::greeted(port);
    (20..22).for_each(|n| talk.post(numbered(n), "250"));
    assert_eq!(arrived(&site, 22), Vec::from_iter(0..22));
}

#[test]
fn only_a_dot_between_two_line_ends_ends_a_mail() {
    let port = free_port();
    let site = Site::start(&listening(port, "recipients = ['in@example.org', 'example.net']"));
    let mut talk = Talk::greeted(port);
    talk.say("RCPT TO:<in@example.org>", "503");
    talk.say("MAIL FROM:<>", "250");
    for other in ["out@example.org", "in@sub.example.net", "example.net"] {
        talk.say(&format!("RCPT TO:<{other}>"), "5");
    }
    talk.say("DATA", "503");
    talk.say("RCPT TO:<any@EXAMPLE.net>", "250");
    talk.say("RSET", "250");
    // As scripts and devices write them.
    talk.say("mail from:<root>", "250");
    talk.say("RCPT TO: out@example.org", "550");
    talk.say("RCPT TO:<a b>", "501");
    talk.say("RCPT TO: in@example.org", "250");
    talk.say("RSET", "250");

    let endings = ["\n.\n", "\n.\r\n", "\r.\r", "\r.\r\n", "\r\n.\n", "\r\n.\r\r\n", "\r\n..\r\n"];
    // The CR and the LF of the long line are read apart.
    let body = format!("a{}\r\n{}\r\n", endings.join("QUIT"), "x".repeat(4095));
    talk.post(format!("\r\n{body}"), "250");
    talk.say("NOOP", "250");
    assert_eq!(
        site.events(1).iter().map(body_of).collect::<Vec<_>>(),
        [body.replace("\r\n.", "\r\n").into_bytes()]
    );
    assert_eq!(
        site.events(1)[0]["headers"],
        json!({"mail-from": "a@example.org", "mail-to": "in@example.org"})
    );

    for line in ["EHLO a\n", "POST / HTTP/1.1\r\n", &"x".repeat(4096)] {
        let mut talk = Talk::connect(port);
        talk.hear("220");
        talk.write(line);
        talk.hear("500");
        assert_eq!(talk.line(), "");
    }
}

#[test]
fn size_memory_sessions_and_silence_are_limited() {
    let port = free_port();
    let mut site = Site::start(&format!("limits.request_bytes = 20000\n{}", listening(port, "")));
    let (mut talk, lines) = (Talk::greeted(port), |count| format!("{}\r\n", "x".repeat(98)).repeat(count));
    assert!(talk.say("EHLO test", "250").contains("SIZE 20000"));
    talk.say("MAIL FROM:<a@example.org> SIZE=20001", "552");
    talk.post(lines(201), "552");

    let mut holders: Vec<_> = (0..4).map(|_| Talk::greeted(port)).collect();
    for holder in &mut holders {
        holder.begin_mail();
        holder.write(lines(199));
    }
    eventually("the memory is taken", || {
        talk.begin_mail();
        talk.write(lines(5) + ".\r\n");
        talk.line().starts_with("452")
    });
    holders.into_iter().for_each(|mut holder| _ = holder.say(".", ""));
    talk.post(lines(200), "250");

    // Sessions that have ended may still be counted, so the first refusal can come a little early.
    let greeted =
        || Some(Talk::connect(port)).and_then(|mut it| (!it.line().starts_with("421")).then_some(it));
    let crowd: Vec<_> = std::iter::from_fn(greeted).take(200).collect();
    assert!((123..128).contains(&crowd.len()), "{}", crowd.len());
    drop(crowd);
    talk.write("NOOP\r\n".repeat(257));
    (0..256).for_each(|_| _ = talk.hear("250"));
    talk.hear("421");

    site.kill();
    site.configure(&format!("delivery.timeout = 0.05\n{}", listening(port, "")));
    site.resume();
    site.await_sources("connected");
    let mut silent = Talk::connect(port);
    silent.hear("220");
    silent.hear("421");
}

#[test]
fn tls_forgets_what_came_before_and_a_login_is_checked() {
    let (certificates, [port, tls_port]) = (Certificates::new(&["127.0.0.1"]), [free_port(), free_port()]);
    let (certificate, key) = (certificates.path("server.pem"), certificates.path("server.key"));
    let keys = format!("user = 'ada'\npassword = '{PASSWORD}'\ncertificate = '{certificate}'\nkey = '{key}'");
    let site =
        Site::start(&(listening(port, &keys) + &listening(tls_port, &keys).replace("smtp:", "smtps:")));
    let plain =
        |password: &str| format!("AUTH PLAIN {}", BASE64_STANDARD.encode(format!("\0ada\0{password}")));

    let mut talk = Talk::greeted(port);
    talk.say(&plain(PASSWORD), "235");
    talk.say("STARTTLS\r\nEHLO slipped", "220");
    let mut talk = talk.secure(&certificates);
    talk.say("MAIL FROM:<a@example.org>", "503");
    assert!(!talk.say("EHLO test", "250").contains("STARTTLS"));
    talk.say(&plain("wrong"), "535");
    talk.say("MAIL FROM:<a@example.org>", "530");
    talk.say(&plain(PASSWORD), "235");
    talk.post(numbered(1), "250");

    let mut talk = Talk::connect(tls_port).secure(&certificates);
    talk.hear("220");
    talk.say("EHLO test", "250");
    talk.say("AUTH LOGIN", "334");
    talk.say(&BASE64_STANDARD.encode("ada"), "334");
    talk.say(&BASE64_STANDARD.encode(PASSWORD), "235");
    talk.post(numbered(2), "250");
    talk.say("QUIT", "221");
    assert_eq!(arrived(&site, 2), [1, 2]);
    site.assert_keeps_secrets();
}
