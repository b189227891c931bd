use super::*;

const FORM: &str = "application/x-www-form-urlencoded";

#[test]
fn content_tells_the_format_where_the_label_is_generic() {
    let mappings = builtin();
    for (text, expected, count) in [
        ("\n {\"a\": 1}\n", "application/json", 1),
        ("{\n\"a\": [\n{}\n]\n}", "application/json", 1),
        ("[1, 2]", "application/json", 1),
        ("{\"a\": 1}\r\n\r\n{\"a\": 2}", "application/json", 2),
        (r#"{"@context": {"a": "urn:a"}, "a": 1}"#, "application/ld+json", 1),
        (r#"{"@context": "https://vocabulary.example/", "a": 1}"#, "application/json", 1),
        ("<a><b>1</b></a>", "application/xml", 1),
        ("<!--a:b--><x:a xmlns:x='urn:x'/>", "application/xml", 1),
        ("<r:RDF xmlns:r='http://www.w3.org/1999/02/22-rdf-syntax-ns#'/>", "application/rdf+xml", 1),
        ("# note\n<urn:a> <urn:b> \"c\" .", "application/n-triples", 1),
        ("<urn:a> <urn:b> _:c .\n<urn:a> <urn:b> _:c <urn:g> .", "application/n-quads", 2),
        ("<urn:a> <urn:b> _:c .\n<urn:a> <urn:b> 1, 2 .", "text/turtle", 1),
        ("prefix : <urn:x:> <> a :A .", "text/turtle", 1),
        ("[] a <urn:A> .", "text/turtle", 1),
        ("@prefix : <urn:x:> . :g { <> a :A } :h { <> a :B }", "application/n-quads", 2),
        ("a=1&b=x+y", FORM, 1),
        ("a;b\n1;2\n3;4\n", "text/csv", 2),
    ] {
        for label in [None, Some(FORM), Some("application/octet-stream")] {
            let events = events(&mappings, Document::new(text).content_type(label));
            assert_eq!((events[0].content_type(), events.len()), (expected, count), "{text} as {label:?}");
        }
    }
}

#[test]
fn a_media_type_outranks_an_extension_and_that_the_content() {
    let mappings = builtin();
    let label = "Application/Vnd.Shop+JSON; version=2";
    let mut event = one(&mappings, file("a.csv", "{\"a\": 1}").content_type(label));
    assert_eq!(event.content_type(), label);
    assert_says(&mut event, "tw:this f:a 1");
    assert_says(
        &mut one(&mappings, file("A.CSV", "a=1\nb").content_type("text/plain")),
        "tw:this f:a\\=1 'b'",
    );
    assert_starts(&outcomes(&mappings, file("a.json", "a=1")), &["line 1, column 1: expected a JSON value"]);
    assert_eq!(outcomes(&mappings, file("a.json", "{}\n{}\n").id("x")), ["x#1", "x#2"]);
}

#[test]
fn other_data_is_an_event_with_an_empty_graph() {
    let mappings = builtin();
    for (bytes, label, expected, warnings) in [
        (&b"[INFO] disk full, again\nstill full, sorry\n"[..], Some("text/plain"), "text/plain", 0),
        (b"{\"a\": 1}", Some("application/x-secret"), "application/x-secret", 0),
        (b"\x89PNG\r\n\x1A\n\0\0\0\rIHDR", Some("image/png"), "image/png", 0),
        (b"\x89PNG\r\n\x1A\n\0\0\0\rIHDR", Some(FORM), "application/octet-stream", 1),
        (b"disk full", Some(FORM), "text/plain", 1),
        (b"<!DOCTYPE html><p>Hello", None, "text/plain", 1),
        (b"", None, "text/plain", 0),
    ] {
        let document = Document::new(bytes).content_type(label);
        assert_eq!(mappings.read(&document).unwrap().warnings().len(), warnings, "{expected}");
        let mut event = one(&mappings, document);
        assert_eq!((event.body(), event.content_type()), (bytes, expected));
        assert!(!says(&mut event, "?s ?p ?o"));
    }
}

#[test]
fn json_below_a_note_is_not_taken_for_a_table() {
    let lines = "{\"a\": 1, \"b\": 2}\n".repeat(2);
    let refused = "line 1, column 1: expected a JSON value; JSON allows no";
    for (text, expected) in [
        (format!("// export\n{lines}"), &[refused, "ok", "ok"][..]),
        (format!("```json\n{lines}```\n"), &[refused, "ok", "ok", "line 4"]),
        ("// export\n{\n\"a\": 1,\n\"b\": 2\n}".into(), &[refused]),
    ] {
        assert_starts(&outcomes(&builtin(), Document::new(&text)), expected);
    }
}

#[test]
fn broken_or_packed_data_is_refused_with_the_cause() {
    let mappings = builtin();
    let broken = Document::new("{\"a\": 1,}").content_type(FORM);
    assert_starts(&outcomes(&mappings, broken), &["line 1, column 9: expected a key"]);
    assert_starts(
        &outcomes(&mappings, file("a.json", b"\x1F\x8B\x08\0")),
        &["the data is compressed with gzip"],
    );
}
