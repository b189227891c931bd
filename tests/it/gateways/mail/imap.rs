use super::*;

fn source(from: &str, keys: &str) -> String {
    format!("[[source]]\nfrom = '{from}'\ntopic = '/in'\n{keys}\n")
}

#[test]
fn nothing_is_lost_or_repeated_when_dovecot_and_the_broker_are_killed() {
    let mut dovecot = Dovecot::start(None, "");
    let mut site = Site::start(&source(&dovecot.url("INBOX"), ""));
    assert_eq!(brings_all_through_kills(&mut site, &mut dovecot, 40), 0);
    dovecot.reader().await_counts("INBOX", 120, 0);
    site.assert_keeps_secrets();
}

#[test]
fn it_starts_with_the_unseen_and_goes_on_by_uid() {
    let dovecot = Dovecot::start(None, "");
    let (mut reader, name) = (dovecot.reader(), "\"Indg&AOU-ende &- andet\"");
    reader.run(format!("CREATE {name}"));
    reader.append(&format!("{name} (\\Seen)"), [numbered(0)]);
    reader.append(name, [numbered(1)]);
    let mut site = Site::start(&source(&dovecot.url("Indgående & andet"), ""));
    assert_eq!(arrived(&site, 1), [1]);
    // Only IDLE can bring it before the interval is over.
    reader.await_counts(name, 2, 0);
    reader.append(name, [numbered(2)]);
    assert_eq!(arrived(&site, 2), [1, 2]);

    site.kill();
    reader.append(&format!("{name} (\\Seen)"), [numbered(3)]);
    site.resume();
    assert_eq!(arrived(&site, 3), [1, 2, 3]);

    // A new UIDVALIDITY, under which new mail has a UID that was used before.
    site.kill();
    reader.run(format!("DELETE {name}"));
    reader.run(format!("CREATE {name}"));
    reader.append(&format!("{name} (\\Seen)"), [numbered(4), numbered(3), numbered(5)]);
    site.resume();
    assert_eq!(arrived(&site, 5), [1, 2, 3, 4, 5]);

    // With no id and no date, each is a mail of its own.
    reader.append(name, vec![part("application/json", "{\"n\":6}"); 2]);
    assert_eq!(arrived(&site, 7), [1, 2, 3, 4, 5, 6, 6]);
    assert_eq!(site.reports(0), [] as [Value; 0]);
}

#[test]
fn mail_is_moved_or_deleted_and_bad_mail_blocks_nothing() {
    // The second has to be polled, and copies in place of moving.
    for settings in ["", "imap_capability = IMAP4rev1 LITERAL+ UIDPLUS"] {
        let dovecot = Dovecot::start(None, settings);
        let mut reader = dovecot.reader();
        reader.run("CREATE Other");
        let moving = source(&dovecot.url(""), "interval = 0.05\nmove_to = 'Færdig'");
        let deleting = source(&dovecot.url("Other?delete=true&interval=0.05"), "");
        let site = Site::start(&format!("limits.request_bytes = 20000\n{moving}{deleting}"));
        let large = mixed("Subject: Large\r\n", &[part("application/pdf", [0; 20_000])]);
        reader.append("INBOX", [large, part("application/json", "{\"n\":"), numbered(1)]);
        assert_eq!(arrived(&site, 1), [1]);
        let reports = site.reports(2);
        assert!(text(&reports[0]["detail"]).contains("the limit is 20000"), "{reports:?}");
        assert_eq!(reports[0]["event"]["headers"]["mail-subject"], "Large");
        assert_eq!(reports[1]["event"]["body"], "{\"n\":");
        reader.await_counts("INBOX", 1, 1);
        reader.await_counts("F&AOY-rdig", 2, 0);

        reader.append("Other", [numbered(2)]);
        assert_eq!(arrived(&site, 2), [1, 2]);
        reader.await_counts("Other", 0, 0);
        assert_eq!(site.reports(2).len(), 2);
    }
}

#[test]
fn tls_and_the_login_are_checked() {
    let (certificates, strangers) = (Certificates::new(&["127.0.0.1"]), Certificates::new(&["127.0.0.1"]));
    let (dovecot, plain) = (Dovecot::start(Some(&certificates), ""), Dovecot::start(None, ""));
    let trusting = |id: &str, files: &Certificates| {
        format!("id = '{id}'\nauthorities = '{}'", files.path("authority.pem"))
    };
    let sources = [
        (source(&dovecot.url(""), &trusting("starttls", &certificates)), None),
        (
            source(
                &format!("imaps://åse:{PASSWORD}@127.0.0.1:{}", dovecot.tls_port),
                &trusting("tls", &certificates),
            ),
            None,
        ),
        (source(&dovecot.url(""), &trusting("stranger", &strangers)), Some("certificate")),
        (source(&plain.url("?tls=true"), "id = 'clear'"), Some("STARTTLS")),
        (
            source(&dovecot.url("").replace(PASSWORD, &PASSWORD.repeat(2)), "id = 'wrong'"),
            Some("login failed"),
        ),
        (source(&dovecot.url("Missing"), "id = 'missing'"), Some("Missing")),
    ];
    let mut site = Site::new(&String::from_iter(sources.iter().map(|(source, _)| source.as_str())));
    site.resume();
    for (index, (_, cause)) in sources.iter().enumerate() {
        eventually(&format!("source {index} shows {cause:?}"), || {
            let shown = &site.sources()[index];
            match cause {
                Some(cause) => shown["last_error"]["detail"].as_str().is_some_and(|it| it.contains(cause)),
                None => shown["state"] == "connected",
            }
        });
    }
    dovecot.reader().append("INBOX", [numbered(1)]);
    assert_eq!(arrived(&site, 1), [1]);
    site.assert_keeps_secrets();
}
