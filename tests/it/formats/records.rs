//! JSON, JSON Lines, forms and CSV with no mapping.

use triplewire::{LiftErrorKind, Limits};

use super::*;

#[test]
fn json_keeps_its_types_and_its_objects_apart() {
    let text = r#"{"a b": "x", "n": [3, 3.50, 3e2, null, true], "l": [{"p": 1}, {"q": 2}]}"#;
    let mut event = one(&builtin(), Document::new(text));
    assert_says(
        &mut event,
        "tw:this f:a%20b 'x' ; f:n 3, 3.50, 3e2, tw:null, true ; f:l [ f:p 1 ], [ f:q 2 ]",
    );
    assert!(!says(&mut event, "?l f:p 1 ; f:q 2"));
}

#[test]
fn a_bad_line_costs_no_other_and_has_the_documents_position() {
    let text = "\u{feff}{\"a\": }\r\n\r\n  \r\n{\"a\": 1}\r\n\u{feff}{\"a\": 2}\r{\"é\": tru}\n{}";
    let expected = ["line 1, column 7: expected a JSON value", "x#2", "x#3", "line 6, column 7:", "x#5"];
    assert_starts(&outcomes(&builtin(), Document::new(text).id("x")), &expected);
    assert!(events(&builtin(), file("a.jsonl", "\n")).is_empty());
    assert_starts(builtin().read(&file("a.jsonl", "\n")).unwrap().warnings(), &["the document is empty"]);
}

#[test]
fn what_only_other_languages_allow_is_named() {
    for (text, cause) in [
        ("[1, ]", "no comma after the last item"),
        ("{\"a\": 1 // one\n}", "no comments"),
        ("[NaN]", "no NaN"),
        ("[-Infinity]", "no NaN or Infinity"),
        ("```json\n{}\n```", "no Markdown code fence"),
    ] {
        let [error] = outcomes(&builtin(), file("a.json", text)).try_into().unwrap();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn indented_json_is_not_cut_into_lines() {
    let (mappings, document) = (builtin(), file("a.jsonl", "{\n\"a\": [\n1\n]\n}\n"));
    assert_says(&mut one(&mappings, document), "tw:this f:a 1");
    assert_starts(mappings.read(&document).unwrap().warnings(), &["this is one JSON text"]);
}

#[test]
fn rows_of_units_and_totals_get_a_warning() {
    let mappings = builtin();
    let warnings = |text| mappings.read(&file("a.csv", text)).unwrap().warnings().to_vec();
    let expected = [
        "line 2 is an event, though it looks like a row of units",
        "line 5 is an event, though it looks like a row of totals",
    ];
    assert_eq!(warnings("site,level\n,cm\na,1\nb,2\nTotal:,3\n"), expected);
    assert!(warnings("site,level\na,n/a\nTotal,1\nb,2\n").is_empty());
}

#[test]
fn the_first_decimal_comma_that_no_mapping_reads_gets_a_warning() {
    let rows = events(&builtin(), file("a.csv", "site;level\na;1,200\nb;2,5\nc;3,5\n"));
    assert_eq!(rows.iter().map(|row| row.warnings().len()).collect::<Vec<_>>(), [0, 1, 0]);
    assert_starts(rows[1].warnings(), &["\"2,5\" is text that no cast reads as a number"]);
}

#[test]
fn a_header_of_two_rows_or_over_no_rows_gets_a_warning() {
    let mappings = builtin();
    for (text, expected) in [
        ("", "the table is empty"),
        ("1a,Ann\n", "the table has a header and no rows"),
        (
            "Who,,Sum\nid,name,total\n1,Ann,2\n",
            "line 2 is an event, though it looks like a row of column names",
        ),
    ] {
        assert_starts(mappings.read(&file("a.csv", text)).unwrap().warnings(), &[expected]);
    }
    let errors = outcomes(&mappings, file("a.csv", "Who,,Sum,\nid,name,net,tax\n1,Ann,2,3\n"));
    assert!(errors[0].contains("column 4, which the header does not name"), "{errors:?}");
}

#[test]
fn a_form_is_an_object_of_strings() {
    let mut event =
        one(&builtin(), file("a.form", "n=1&n=2&&to=J%C3%BCrgen+%26+Co&old=J%FCrgen&flag&x=5%\r\n"));
    assert_says(
        &mut event,
        "tw:this f:n '1', '2' ; f:to 'Jürgen & Co' ; f:old 'Jürgen' ; f:flag '' ; f:x '5%'",
    );
    assert_says(&mut one(&builtin(), file("a.form", "a=%C4%E0&_charset_=windows-1251")), "tw:this f:a 'Да'");
}

#[test]
fn a_table_gives_the_same_rows_however_it_was_saved() {
    let mappings = builtin();
    for text in [
        "name,size,note\nAnn,\"1,5\",\"two\nlines\"\nBo,\"2,5\",\n",
        "\u{feff}name;size;note\r\nAnn;1,5;\"two\r\nlines\"\r\n;;\r\nBo;2,5;",
        "name\tsize\tnote\t\rAnn\t1,5\t\"two\rlines\"\t\rBo\t2,5\t\t\r",
        "```csv\nname;size;note\nAnn;1,5;\"two\nlines\"\nBo;2,5;\n```\n",
        "sep=:\nname:size:note\nAnn:1,5:\"two\nlines\"\nBo:2,5:\n",
        "\n\n name | size | note\n Ann | 1,5 | \"two\nlines\" \n Bo | 2,5 |\n",
        "Sizes, by name;;\nExported;today\n\nname;size;note\nAnn;1,5;\"two\nlines\"\nname;size;note\nBo;2,5;\n",
    ] {
        let [mut ann, mut bo] = events(&mappings, file("a.csv", text)).try_into().unwrap();
        assert_says(&mut ann, "tw:this f:name 'Ann' ; f:size '1,5' ; f:note 'two\\nlines'");
        assert_eq!(bo.body(), b"name,size,note\r\nBo,\"2,5\",\r\n", "{text}");
        assert!(!says(&mut bo, "tw:this f:note ?note"));
    }
}

#[test]
fn odd_headers_lose_no_column() {
    assert_says(&mut one(&builtin(), file("a.csv", ",a,a\n1,2,3")), "tw:this f:column1 '1' ; f:a '2', '3'");
    let mut rows = events(&builtin(), file("a.csv", "note\nx; y\nz\nw\n"));
    assert_says(&mut rows[0], "tw:this f:note 'x; y'");
    let mappings = builtin();
    let batch = mappings.read(&file("a.csv", "1,2\n3,4")).unwrap();
    assert_starts(batch.warnings(), &["line 1 was taken as the header, though it holds \"1\""]);
}

#[test]
fn a_bad_row_costs_no_other() {
    let text = "a,b\n\"x\ny\",1\n2,\"open\n3,5\" disk\n4,5,6\n\"7\",8\n9\n";
    let expected = ["ok", "line 4, column 3: this quote", "ok", "line 6: the row has 3 values", "ok", "ok"];
    assert_starts(&outcomes(&builtin(), file("a.csv", text)), &expected);
    let short = lift(&builtin(), file("a.csv", text)).pop().unwrap().unwrap();
    assert_eq!(short.warnings(), ["the row has 1 of the header's 2 columns"]);
}

#[test]
fn limits_bind_each_event_and_name_themselves() {
    let limits = Limits::default().body_bytes(30).nesting(2).triples(3);
    let mappings = Mappings::builder().limits(limits).build().unwrap();
    let text = format!("[[1, 2, 3]]\n[[[1]]]\n[1, 2, 3, 4]\n\"{}\"", "x".repeat(29));
    let expected = [
        "ok",
        "line 2, column 3: nested deeper than the limit of 2 levels (`limits.nesting`)",
        "line 3: the event asserts more than the limit of 3 triples (`limits.triples`)",
        "line 4: the event's body has 31 bytes; the body size limit is 30 (`limits.event_bytes`)",
    ];
    assert_eq!(outcomes(&mappings, file("a.jsonl", &text)), expected);
    for (name, text) in
        [("a.ttl", "<> a <a>, <b>, <c>, <d> ."), ("a.form", "a&b&c&d"), ("a.csv", "a,b,c,d\n1,2,3,4")]
    {
        assert_eq!(lift(&mappings, file(name, text)).remove(0).unwrap_err().kind(), LiftErrorKind::Limit);
    }
}
