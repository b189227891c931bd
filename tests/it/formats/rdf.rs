use triplewire::{LiftErrorKind, Limits};

use super::*;

fn rdf_xml(prolog: &str, content: &str) -> String {
    format!(
        "{prolog}<r:RDF xmlns:r='http://www.w3.org/1999/02/22-rdf-syntax-ns#' xmlns='urn:x:'>{content}</r:RDF>"
    )
}

fn kind_of_error(name: &str, text: &str) -> LiftErrorKind {
    lift(&builtin(), file(name, text)).remove(0).unwrap_err().kind()
}

#[test]
fn every_syntax_has_this_as_its_base() {
    let xml = rdf_xml(
        "\r\n<?xml version='1.0' encoding='ISO-8859-1'?><!DOCTYPE r:RDF [<!ENTITY x \"urn:x:\">]>",
        "<r:Description r:about=''><note>a\r\nb</note><to r:resource='&x;o'/></r:Description>",
    );
    let json_ld =
        r#"{"@context": {"@vocab": "urn:x:"}, "@id": "", "note": "a\nb", "to": {"@id": "urn:x:o"}}"#;
    for (name, text) in [
        ("a.nt", "<> <urn:x:note> \"a\\nb\" .\n<> <urn:x:to> <urn:x:o> ."),
        ("a.ttl", "@prefix : <urn:x:> . <> :note '''a\nb''' ; :to :o ."),
        ("a.ttl", "@prefix : <urn:x:> .\r\n<> :note '''a\\nb''' ;\r\n:to :o ."),
        ("a.trig", "@prefix : <urn:x:> . { <> :note 'a\\nb' ; :to :o }"),
        ("a.rdf", &xml),
        ("a.jsonld", json_ld),
    ] {
        let mut event = one(&builtin(), file(name, text).id("x"));
        assert_says(&mut event, "tw:this :note 'a\\nb' ; :to :o");
        assert_eq!((event.id(), event.body()), (Some("x"), text.as_bytes()));
    }
    assert_says(
        &mut one(&builtin(), file("a.jsonld", json_ld)),
        "GRAPH tw:source { tw:this f:to [ f:\\@id 'urn:x:o' ] }",
    );
    assert_says(&mut one(&builtin(), file("a.rdf", &xml)), "GRAPH tw:source { tw:this a rdf:RDF }");
}

#[test]
fn a_files_line_ends_do_not_change_its_long_strings() {
    for graph in ["<> :note '''a\nb''' .", ":g {\n<> :note '''a\nb''' }"] {
        for end in ["\r\n", "\r"] {
            let text = format!("@prefix : <urn:x:> . # note\n{graph}\n").replace('\n', end);
            assert_says(&mut one(&builtin(), file("a.trig", &text)), "tw:this :note 'a\\nb'");
        }
    }
    let meant = "<> <urn:x:note> '''a\r\nb''' .\n";
    assert_says(&mut one(&builtin(), file("a.ttl", meant)), "tw:this :note 'a\\r\\nb'");
}

#[test]
fn an_empty_document_is_one_empty_event() {
    for name in ["a.nt", "a.nq", "a.ttl", "a.trig", "a.rdf"] {
        assert!(!says(&mut one(&builtin(), file(name, "")), "?s ?p ?o"));
        assert_starts(builtin().read(&file(name, "\r\n")).unwrap().warnings(), &["the document is empty"]);
    }
}

#[test]
fn each_graph_is_an_event_and_none_can_write_the_envelope() {
    let quads = "<> <urn:x:n> _:a <urn:g> .\n<> <urn:x:m> _:a .\n_:a <urn:x:n> \"2\" <urn:g> .\n\
                 <> <urn:triplewire:topic> \"/fake\" <urn:triplewire:envelope> .\n<> <urn:x:n> _:a _:h .";
    let trig = "PREFIX : <urn:x:> <urn:g> { <> :n _:a } <> :m _:a . GRAPH <urn:g> { _:a :n '2' } \
                <urn:triplewire:envelope> { <> <urn:triplewire:topic> '/fake' } [] { <> :n [] }";
    for document in [file("a.nq", quads).id("x"), file("a.trig", trig).id("x")] {
        assert_eq!(outcomes(&builtin(), document), ["urn:g", "x#2", "urn:triplewire:envelope", "x#4"]);
        let mut events = events(&builtin(), document);
        assert_says(&mut events[0], "tw:this :n [ :n '2' ] FILTER NOT EXISTS { ?s :m ?o }");
        assert!(!says(&mut events[2], "GRAPH tw:envelope { ?s ?p '/fake' }"));
    }
}

#[test]
fn a_bad_quad_fails_its_whole_graph_and_no_other() {
    let good = |graph| format!("<urn:a> <urn:b> \"c\" <urn:{graph}> .\n");
    for (bad, expected) in [
        (
            "<urn:a> <urn:b> \"c <urn:h> .\n",
            &["urn:g", "line 3, column 29: expected the literal's", "urn:i"][..],
        ),
        ("<urn:a> <b> \"c\" <urn:h> .\n", &["urn:g", "line 3, column 10: \"b\" is not an IRI", "urn:i"]),
        ("<urn:a> <urn:b> \"c\" <urn:h>\n", &["urn:g", "line 3, column 28: expected `.`", "urn:i"]),
        ("nonsense\n", &["urn:g", "urn:h", "line 3, column 1: expected a subject", "urn:i"]),
    ] {
        let text = [good("g"), good("h"), bad.into(), good("i")].concat();
        assert_starts(&outcomes(&builtin(), file("a.nq", &text)), expected);
    }
    let cut_short = [good("g"), good("h"), "<urn:a> <urn:b".into()].concat();
    assert_starts(&outcomes(&builtin(), file("a.nq", &cut_short)), &["urn:g", "line 3, column 15:"]);
}

#[test]
fn a_bad_graph_of_trig_costs_no_other() {
    for bad in [
        ":h { <> :n 1 . <> :n ; :m '}' . <> :n 2 }",
        ":h { <> no:n 1 } # {",
        ":h { <> :n 'open }\n}",
        ":h { <> :n 1 .",
        "GRAPH :h { <> :n <a b> , '''{\n}''' }",
        "no:h { <> :n 1 }",
        "nonsense",
    ] {
        let text = format!("@prefix : <urn:x:> .\n:g {{ <> :n '{{' }}\n{bad}\n:i {{ <> :n 3 }}");
        assert_starts(&outcomes(&builtin(), file("a.trig", &text)), &["urn:x:g", "line ", "urn:x:i"]);
    }
}

#[test]
fn errors_have_positions() {
    let xml = rdf_xml("<?xml version='1.0'?>\n", "\n<A r:about='a b'/>");
    for (name, text, expected) in [
        ("a.ttl", "<> a <urn:A> .\n<> a no:A .", "line 2, column 6: The prefix no: has not been declared"),
        ("a.rdf", &xml, "line 3: "),
        (
            "a.rdf",
            rdf_xml("", "<A/>").trim_end_matches("</r:RDF>"),
            "line 1, column 81: this is not well-formed XML",
        ),
        ("a.rdf", "<A xmlns='urn:x:'><b>1</b>", "line 1, column 27: the text ends inside"),
        ("a.jsonld", "{\n\"@id\" 1}", "line 2, column 7: expected `:`"),
    ] {
        assert_starts(&outcomes(&builtin(), file(name, text)), &[expected]);
    }
}

#[test]
fn remote_contexts_are_refused_by_name() {
    for context in [r#""urn:far""#, r#"[{}, "urn:far"]"#, r#"{"@import": "urn:far"}"#] {
        let text = format!(r#"{{"@context": {context}, "a": 1}}"#);
        assert_starts(
            &outcomes(&builtin(), file("a.jsonld", &text)),
            &["the JSON-LD context \"urn:far\" is not"],
        );
    }
}

#[test]
fn expansion_and_nesting_are_bounded() {
    let entity = |n: usize| format!("<!ENTITY e{} \"{}\">", n + 1, format!("&e{n};").repeat(10));
    let doctype =
        format!("<!DOCTYPE r:RDF [<!ENTITY e0 \"text\">{}]>", (0..8).map(entity).collect::<String>());
    assert_eq!(kind_of_error("a.rdf", &rdf_xml(&doctype, "<A><b>&e8;</b></A>")), LiftErrorKind::Limit);
    let deep = rdf_xml("", &("<A><b>".repeat(200) + &"</b></A>".repeat(200)));
    assert_eq!(kind_of_error("a.rdf", &deep), LiftErrorKind::Limit);
    let objects: Vec<_> = (0..500).map(|n| format!(":{n}")).collect();
    let long = format!("@prefix : <urn:{}> . <> a {} .", "x".repeat(50_000), objects.join(","));
    assert_eq!(kind_of_error("a.ttl", &long), LiftErrorKind::Limit);
}

#[test]
fn deep_json_ld_fits_the_stack() {
    let mappings = Mappings::builder().limits(Limits::default().nesting(1024)).build().unwrap();
    let deep = "{\"urn:x:n\":".repeat(1024) + "1" + &"}".repeat(1024);
    assert_says(&mut one(&mappings, file("a.jsonld", &deep)), "?s :n 1");
    for (open, close) in
        [(r#"{"@graph":"#, "}"), (r#"{"@included":"#, "}"), (r#"{"@reverse":{"urn:x:r":"#, "}}")]
    {
        let deep = open.repeat(250) + r#"{"urn:x:n": 1}"# + &close.repeat(250);
        assert_says(&mut one(&mappings, file("a.jsonld", &deep)), "?s :n 1");
    }
    let terms: String = (0..5000).map(|n| format!("\"t{n}\": \"t{}\", ", n + 1)).collect();
    let chain = format!(r#"{{"@context": {{{terms} "t5000": "urn:x:n"}}, "t0": 1}}"#);
    assert_says(&mut one(&mappings, file("a.jsonld", &chain)), "?s :n 1");
}

#[test]
fn json_ld_names_that_a_space_spoils_get_a_warning() {
    let warnings = |keys: &str| {
        let text = format!(r#"{{"@context": {{"@vocab": "urn:x:", "own term": "urn:x:own"}}, {keys}}}"#);
        builtin().read(&file("a.jsonld", &text)).unwrap().warnings().to_vec()
    };
    for keys in [r#""@id": "a b", "n": 1"#, r#""@type": ["A", "a b"]"#, r#""n": {"a b": 1}"#] {
        assert_starts(&warnings(keys), &["\"a b\" has a space"]);
    }
    assert_starts(&warnings(r#""@type": "A", "own term": "a b""#), &[]);
}
