use oxrdf::vocab::xsd;
use oxrdf::{Literal, Term};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::json;

use super::*;

fn filled(template: &str, content_type: &str, value: Option<&Term>) -> String {
    Template::parse(template, content_type, &["v"]).unwrap().fill(|_| value.map(Value::Term)).unwrap()
}

#[test]
fn any_text_comes_back_from_a_parser_of_the_type() {
    let pieces =
        ["\"", "\\", "'", "<", ">", "&", ",", "\n", "\r", "\t", " ", "=", "+", "%", "é", "{{v}}", "]]>", "a"];
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..500 {
        let text: String =
            (0..random.random_range(0..8)).map(|_| *pieces.choose(&mut random).unwrap()).collect();
        let term = Term::from(Literal::new_simple_literal(&text));
        let fill = |template, content_type| filled(template, content_type, Some(&term));

        let json = fill(r#"{"a": "\"{{v}}\\", "b": {"c": {{ ?v }}}}"#, "application/json");
        let json: serde_json::Value = serde_json::from_str(&json).unwrap();
        assert_eq!(json, json!({"a": format!("\"{text}\\"), "b": {"c": text}}));

        let csv = fill("{{v}},\"<{{v}}>\",{{v}}\n", "text/csv");
        let mut rows = csv::ReaderBuilder::new().has_headers(false).from_reader(csv.as_bytes());
        let rows: Vec<_> = rows.records().map(Result::unwrap).collect();
        assert_eq!(rows, [vec![text.clone(), format!("<{text}>"), text.clone()]]);

        let form = fill("a={{v}}&b=1", "application/x-www-form-urlencoded");
        let form: Vec<_> = form_urlencoded::parse(form.as_bytes()).map(|(_, value)| value).collect();
        assert_eq!(form, [&text, "1"]);

        let xml = fill("<a b='{{v}}'>{{v}}</a>", "application/xml");
        let mut reader = quick_xml::Reader::from_str(&xml);
        let Ok(quick_xml::events::Event::Start(start)) = reader.read_event() else { panic!("{xml}") };
        let values: Vec<_> = start.attributes().map(|one| one.unwrap().unescape_value().unwrap()).collect();
        assert_eq!(values, [&*text]);
        let content = reader.read_text(start.name()).unwrap();
        assert!(!content.contains('<'));
        assert_eq!(quick_xml::escape::unescape(&content).unwrap(), text);
    }
}

#[test]
fn a_placeholder_outside_json_s_quotes_is_a_typed_value() {
    for (text, datatype, json) in [
        ("6.50", xsd::DECIMAL, "6.50"),
        ("+007", xsd::INTEGER, "7"),
        ("-.5E3", xsd::DOUBLE, "-0.5E3"),
        ("100.", xsd::DECIMAL, "100"),
        ("0", xsd::INT, "0"),
        ("9007199254740993", xsd::LONG, "9007199254740993"),
        ("INF", xsd::DOUBLE, r#""INF""#),
        ("1, 2", xsd::INTEGER, r#""1, 2""#),
        ("1", xsd::BOOLEAN, "true"),
        ("12", xsd::STRING, r#""12""#),
    ] {
        let term = Literal::new_typed_literal(text, datatype).into();
        assert_eq!(filled("{{v}}", "application/json", Some(&term)), json);
    }
    assert_eq!(filled(r#"[{{v}}, "{{v}}"]"#, "application/json", None), r#"[null, ""]"#);
}

#[test]
fn what_cannot_be_filled_safely_is_refused() {
    for (template, content_type, cause) in [
        ("{{w}}", "text/plain", "there are v, event.id"),
        ("{{v", "text/plain", "never closed"),
        (r#"{"a": {{v}}"#, "application/json", "valid JSON"),
        (r#""\{{v}}""#, "application/json", "valid JSON"),
        ("{ {{v}}: 1}", "application/json", "valid JSON"),
        ("<script\ndefer>{{v}}</script>", "text/html", "nothing can be escaped"),
        ("<style media='all'>{{v}}</style>", "text/html", "nothing can be escaped"),
        ("a {{v}}", "text/csv", "needs quotes"),
        ("<a href={{v}}>", "text/html", "attribute's quotes"),
        ("<SCRIPT>f('{{v}}')</SCRIPT>", "text/html", "nothing can be escaped"),
        ("<a><![CDATA[{{v}}]]></a>", "text/xml", "nothing can be escaped"),
        ("{{v}}", "text/turtle", "cannot be escaped"),
        ("{{v}}", "text/plain; charset=latin1", "UTF-8"),
        ("{{v}}", "text/plain\r\nA: b", "not a media type"),
    ] {
        let refusal = Template::parse(template, content_type, &["v"]).unwrap_err();
        assert!(refusal.contains(cause), "{template}: {refusal}");
    }
    assert_eq!(filled("<!-- it's --><p>{{v}}</p>", "text/html", None), "<!-- it's --><p></p>");
}

#[test]
fn the_output_is_bounded() {
    let (template, large) = (Template::parse(&"{{v}}".repeat(99), "text/plain", &["v"]), "x".repeat(1 << 20));
    assert!(
        template.unwrap().fill(|_| Some(Value::Text(large.as_str().into()))).unwrap_err().contains("limit")
    );
}
