use encoding_rs::{Encoding, GBK, ISO_8859_2, SHIFT_JIS, WINDOWS_1251, WINDOWS_1252};

use super::*;

fn encoded(text: &str, encoding: &'static Encoding) -> Vec<u8> {
    encoding.encode(text).0.into_owned()
}

/// Asserts the value of `f:a`, and returns the document's warnings.
#[track_caller]
fn warnings_of(document: Document<'_>, value: &str) -> Vec<String> {
    let mappings = builtin();
    assert_says(&mut one(&mappings, document), &format!("tw:this f:a '{value}'"));
    mappings.read(&document).unwrap().warnings().to_vec()
}

#[test]
fn a_mark_outranks_the_charset_and_that_the_declaration() {
    let xml = "\n<?xml version='1.0' encoding = 'windows-1251'?><r><a>Łódź</a></r>";
    let label = "text/xml; charset=\"ISO-8859-2\"";
    let marked: Vec<_> = format!("\u{feff}{xml}").encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [marked, format!("\u{feff}{xml}").into(), encoded(xml, ISO_8859_2)] {
        assert!(warnings_of(Document::new(&bytes).content_type(label), "Łódź").is_empty());
    }
    let declared = encoded(&xml.replace("Łódź", "Київ"), WINDOWS_1251);
    assert!(warnings_of(Document::new(&declared), "Київ").is_empty());
    assert_eq!(
        warnings_of(Document::new(&declared).content_type("text/xml; charset=utf-8"), "Київ").len(),
        1
    );
}

#[test]
fn a_label_that_cannot_be_right_is_passed_over() {
    assert!(warnings_of(Document::new("<?xml version='1.0' encoding='utf-16'?><r a='é'/>"), "é").is_empty());
    let json = |label| Document::new(r#"{"a": "é"}"#).content_type(label);
    assert!(warnings_of(json("application/json; charset=us-ascii"), "é").is_empty());
    assert_starts(&warnings_of(json("application/json; charset=x"), "é"), &["the encoding \"x\" is unknown"]);
}

#[test]
fn an_undeclared_encoding_is_guessed_with_a_warning() {
    for (value, encoding) in [
        ("Malmö", WINDOWS_1252),
        ("São João da Conceição, à côté du théâtre français", WINDOWS_1252),
        ("Землетрясение у побережья Камчатки", WINDOWS_1251),
        ("東京都で震度五の地震がありました", SHIFT_JIS),
        ("四川省发生六级地震，暂无人员伤亡报告", GBK),
    ] {
        let bytes = encoded(&format!("{{\"a\": \"{value}\"}}"), encoding);
        let expected = format!("the text is not valid UTF-8, so it was read as {}", encoding.name());
        assert_eq!(warnings_of(Document::new(&bytes), value), [expected]);
    }
}

#[test]
fn a_stray_byte_in_utf8_costs_its_own_line_and_no_item_of_a_feed() {
    let mappings = builtin();
    let lines = ["{\"a\": \"éé\"}\n{\"a\": \"".as_bytes(), b"\xC3\"}\n{}"].concat();
    let expected = ["ok", "line 2, column 8: the bytes here are not valid UTF-8", "ok"];
    assert_eq!(outcomes(&mappings, Document::new(&lines)), expected);
    let xml = ["<r><a>é".as_bytes(), b"\xC3</a></r>"].concat();
    assert_starts(&warnings_of(Document::new(&xml), "é\u{fffd}"), &["line 1, column 8: the bytes here"]);
}
