//! What a mail becomes.

use super::*;

fn start() -> (Site, Talk) {
    let port = free_port();
    (Site::start(&listening(port, "")), Talk::greeted(port))
}

#[test]
fn a_mailed_invoice_is_matched_once() {
    let (site, mut talk) = start();
    site.subscribe(
        json!({"id": "invoices", "topic": "/in", "sparql": "SELECT ?n { tw:this inv:number ?n }"}),
    );
    let [ubl, cii] = ["ubl", "cii"]
        .map(|it| std::fs::read(in_repository(&format!("examples/events/invoice.{it}.xml"))).unwrap());
    let headers = "From: Sales <sales@example.org>\r\nReply-To: Help <help@example.org>\r\n\
                   Subject: =?iso-8859-1?q?F=E6rdig?=\r\nMessage-ID: <1@example.org>\r\n\
                   Triplewire-Header-mail-from: forged\r\n";
    let forwarded = mixed("Subject: Inner\r\n", &[part("application/octet-stream; name=\"CII.XML\"", &cii)]);
    let parts = [
        b"\r\nPlease pay.".to_vec(),
        part("text/xml; name*=utf-8''%C3%A6.xml", &ubl),
        part("application/pdf; name=copy.pdf", "%PDF"),
        part("image/svg+xml", "<svg/>"),
        [&b"Content-Type: message/rfc822\r\n\r\n"[..], &forwarded].concat(),
    ];
    for _ in 0..2 {
        talk.post(mixed(headers, &parts), "250");
    }
    let events = site.notifications("invoices", 2);
    assert_eq!(events.iter().map(body_of).collect::<Vec<_>>(), [ubl, cii]);
    assert_eq!([&events[0]["id"], &events[1]["id"]], ["1@example.org/2", "1@example.org/5.1"]);
    let expected = json!({
        "mail-from": "sales@example.org", "mail-to": "in@example.org", "mail-subject": "Færdig", "mail-filename": "æ.xml",
        "mail-message-id": "1@example.org", "mail-attachments": "copy.pdf, image/svg+xml", "reply-to": "help@example.org",
    });
    assert_eq!(events[0]["headers"], expected);
    assert_eq!(site.events(2).len(), 2);
}

#[test]
fn a_document_is_decoded_once_whatever_the_mailer_says() {
    let (site, mut talk) = start();
    site.subscribe(json!({"id": "read", "topic": "/in", "xpath": "/a = 'blåbær'"}));
    let (latin, utf_8) =
        (&b"<?xml version='1.0' encoding='ISO-8859-1'?><a>bl\xE5b\xE6r</a>"[..], "<a>blåbær</a>".as_bytes());
    let wide: Vec<_> = "\u{feff}<a>blåbær</a>".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let labelled = [
        ("text/xml", latin),
        ("text/xml; charset=utf-8", latin),
        ("text/plain; charset=iso-8859-1; name=a.txt", &b"<a>bl\xE5b\xE6r</a>"[..]),
        ("text/xml; charset=us-ascii", utf_8),
        ("application/xml; charset=windows-1252", utf_8),
        ("application/octet-stream", &wide[..]),
        ("text/plain; charset=utf-8", &wide[..]),
    ];
    let mut parts = labelled.map(|(label, body)| part(label, body)).to_vec();
    parts.extend([
        [&b"Content-Type: text/xml\r\nContent-Transfer-Encoding: 8bit\r\n\r\n"[..], latin].concat(),
        b"Content-Transfer-Encoding: Quoted-Printable\r\n\r\n<a>bl=C3=A5=\r\nb=C3=A6r</a>".to_vec(),
        b"Content-Transfer-Encoding: x-uuencode\r\n\r\nbegin 644 a\r\n//&$^8FS#I6+#IG(\\+V$^\r\n`\r\nend"
            .to_vec(),
        part("application/octet-stream; name=a.eml", part("text/xml", latin)),
        part("application/force-download; name=a.xml", latin),
        part("application/pdf; name=a.xml", latin),
        part("application/x-xml", latin),
        // These are no documents.
        part("application/applefile; name=a.xml", b"\0\x05\x16\x07"),
        part("application/msword; name=a.doc", latin),
        part("text/html", latin),
    ]);
    talk.post(mixed("", &parts), "250");
    let expected: Vec<_> = labelled
        .iter()
        .map(|(_, body)| *body)
        .chain([latin, utf_8, utf_8, latin, latin, latin, latin])
        .collect();
    assert_eq!(site.reports(0), [] as [Value; 0]);
    assert_eq!(site.notifications("read", expected.len()).iter().map(body_of).collect::<Vec<_>>(), expected);
}

#[test]
fn the_same_bytes_are_a_duplicate_only_with_a_date_or_an_id() {
    let (site, mut talk) = start();
    for (n, header) in
        [(1, "Subject: a"), (2, "Date: Thu, 1 Jan 2026 10:00:00 +0000"), (3, "Message-ID: <a@b>")]
    {
        (0..2).for_each(|_| talk.post(format!("{header}\r\n\r\n{}\r\n", json!({"n": n})), "250"));
    }
    assert_eq!(arrived(&site, 4), [1, 1, 2, 3]);
}

#[test]
fn no_mail_vanishes() {
    let (site, mut talk) = start();
    let mails = [
        (b"Subject: a\r\n\r\n{\"n\": 1}\r\n".to_vec(), "{\"n\": 1}\r\n", "application/json"),
        (part("text/plain; charset=iso-8859-1", b"bl\xE5"), "blå", "text/plain"),
        (part("text/plain", b"bl\xE5b\xE6r og r\xF8dgr\xF8d"), "blåbær og rødgrød", "text/plain"),
        (
            part("text/html", "<style type='text/css'>p {}</style><td>Sum</td><td>5</td>"),
            "Sum 5",
            "text/plain",
        ),
        (part("text/html", "<html><b>Fish</b> &amp; chips</html>"), "Fish & chips", "text/plain"),
        (
            mixed("", &[part("text/plain", "[Plain]"), part("text/html", "<p>Rich</p>")]),
            "[Plain]",
            "text/plain",
        ),
        (b"No header here\r\n".to_vec(), "No header here\r\n", "text/plain"),
        (b"Alert: fire\r\nin hall 2\r\n".to_vec(), "Alert: fire\r\nin hall 2\r\n", "text/plain"),
        (b"Subject: a\r\n b\r\n{\"n\": 2}\r\n".to_vec(), "{\"n\": 2}\r\n", "application/json"),
        (b"Subject: a\r\nbadly folded\r\n\r\nText\r\n".to_vec(), "Text\r\n", "text/plain"),
        (part("application/pdf; name=a.pdf", "%PDF"), "", "text/plain"),
        (Vec::new(), "", "text/plain"),
    ];
    for (index, (mail, body, media_type)) in mails.iter().enumerate() {
        talk.post(mail, "250");
        let event = &site.events(index + 1)[index];
        assert_eq!(event["body"], *body);
        assert!(text(&event["content_type"]).starts_with(media_type), "{event}");
    }

    let faults = [
        ("Content-Type: message/rfc822\r\n\r\n".repeat(5000).into_bytes(), "nested too deeply"),
        (mixed("", &vec![b"\r\na".to_vec(); 2000]), "more than 1000 parts"),
        (
            b"Content-Type: text/xml\r\nContent-Transfer-Encoding: base64\r\n\r\n<a/>\r\n".to_vec(),
            "not valid base64",
        ),
    ];
    for (index, (mail, cause)) in faults.iter().enumerate() {
        talk.post(mail, "250");
        let report = &site.reports(index + 1)[index];
        assert!(text(&report["detail"]).contains(cause), "{}", report["detail"]);
        assert!(mail.ends_with(&body_of(&report["event"])));
    }
}
