use triplewire::MappingError;

use super::*;

fn load(manifest: &str) -> Result<Mappings, MappingError> {
    Mappings::builder().files("m", [("mapping.toml", manifest)])?.build()
}

/// A schema for documents with the key `a`, in which `x:` is `urn:x:`.
fn schema(map: &str) -> Mappings {
    load(&format!("when.keys = 'a'\nnamespaces.x = 'urn:x:'\n[map]\n{map}")).unwrap()
}

#[test]
fn the_manuals_example_serves_json_forms_and_tables() {
    let manual = include_str!("../../../docs/map-schemas.md");
    let block = |language: &str| {
        manual.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap()
    };
    let mappings = load(block("toml")).unwrap();
    let (form, table) =
        ("order=A+17&total=99.50&status=P&customer=c9", "Order;Total;Status;Customer\nA 17;99,5;p;c9");
    for text in [block("json"), form, table] {
        let mut event = one(&mappings, Document::new(text));
        assert_eq!((event.id(), event.mapping(), event.warnings()), (Some("A 17"), Some("m"), &[][..]));
        assert_says(
            &mut event,
            "tw:this a schema:Order ; schema:price 99.5 ; schema:orderStatus schema:OrderProcessing ;
             schema:customer <https://shop.example/customers/c9> GRAPH tw:source { tw:this ?key 'A 17' }",
        );
    }
    let graph = block("turtle").trim_end().trim_end_matches('.');
    assert_says(&mut one(&mappings, Document::new(block("json"))), graph);
}

#[test]
fn paths_and_functions_select_values() {
    let text = r#"{"a": [{"b": [1, [2]]}, {"b": 3}], "c.d": "x", "Unit price": " ", "m": {"p": "y", "q": "z"}, "$id": 0}"#;
    for (from, expected) in [
        ("a.b", "1, 2, 3"),
        ("a[1].b", "3"),
        ("$.a[0].b[0]", "1"),
        ("$id", "0"),
        ("\"c.d\"", "'x'"),
        ("upper-case(m.*)", "'Y', 'Z'"),
        ("first(missing, Unit price, m.p)", "'y'"),
        ("concat(m.p, ' ''n'' ', m.q)", "\"y 'n' z\""),
        ("matches(m.p, '^[xy]$')", "true"),
    ] {
        let mut event = one(&schema(&format!("'x:v' = '''{from}'''")), Document::new(text));
        assert_says(
            &mut event,
            &format!(
                "tw:this :v {expected} FILTER NOT EXISTS {{ tw:this :v ?v FILTER(?v NOT IN ({expected})) }}"
            ),
        );
    }
}

#[test]
fn types_read_many_spellings_and_warn_of_the_rest() {
    for (setting, value, expected) in [
        ("type = 'string'", "3.50", Some("'3.50'")),
        ("type = 'integer'", r#"" 12.0 ""#, Some("12")),
        ("type = 'integer'", "12.5", None),
        ("type = 'xsd:decimal'", "25e-1", Some("2.5")),
        ("type = 'decimal'", r#""-12,000.25""#, Some("-12000.25")),
        ("type = 'decimal'", r#""12.000,25""#, Some("12000.25")),
        ("type = 'decimal'", r#""1\u00a0200,5""#, Some("1200.5")),
        ("type = 'integer'", r#""1,234,567""#, Some("1234567")),
        ("type = 'decimal'", r#""1,250""#, None),
        ("type = 'decimal'", r#""1,250,5""#, None),
        ("type = 'decimal'", r#""(1,200.50)""#, Some("-1200.5")),
        ("type = 'decimal'", r#""7.75-""#, Some("-7.75")),
        ("type = 'decimal'", r#""(-1)""#, None),
        ("type = 'decimal'", r#""１２．５""#, Some("12.5")),
        ("type = 'decimal'", r#""10²""#, None),
        ("type = 'decimal'", r#""1.250""#, Some("1.25")),
        ("type = 'integer'", r#""1.250.000""#, Some("1250000")),
        ("type = 'integer'", r#""1.000""#, None),
        ("type = 'integer', point = ','", r#""1.000""#, Some("1000")),
        ("type = 'integer', point = '.'", r#""1,200""#, Some("1200")),
        ("type = 'decimal', point = ','", r#""1,250""#, Some("1.25")),
        ("type = 'decimal', point = ','", r#""1.5""#, None),
        ("type = 'decimal', point = '.'", r#""1.200,5""#, None),
        ("type = 'date', dates = 'day-first'", r#""02/11/2024""#, Some("'2024-11-02'^^xsd:date")),
        ("type = 'date', dates = 'day-first'", r#""11/23/2024""#, None),
        (
            "type = 'dateTime', dates = 'month-first'",
            r#""2/11/2024 2:30 PM""#,
            Some("'2024-02-11T14:30:00Z'^^xsd:dateTime"),
        ),
        (
            "type = 'dateTime', dates = 'serial'",
            r#""45598.6041666667""#,
            Some("'2024-11-02T14:30:00Z'^^xsd:dateTime"),
        ),
        ("type = 'date'", r#""45598""#, None),
        ("type = 'decimal', point = ','", "1.250", Some("1.25")),
        ("type = 'decimal', point = ',', default = '1.250'", "null", Some("1.25")),
        ("codes = { y = 1 }", r#""Ｙ""#, Some("1")),
        ("type = 'double'", r#""2,5""#, Some("2.5E0")),
        ("type = 'boolean'", r#""ON""#, Some("true")),
        ("type = 'date'", r#""15 Mar 2024""#, Some("'2024-03-15'^^xsd:date")),
        ("type = 'date'", r#""02/11/2024""#, None),
        ("type = 'dateTime'", r#""2024-03-15 10:00Z""#, Some("'2024-03-15T10:00:00Z'^^xsd:dateTime")),
        ("type = 'iri'", r#""https://a.example/b c""#, Some("<https://a.example/b%20c>")),
        ("type = 'x:T'", "1", Some("'1'^^:T")),
        ("type = 'string'", "{}", None),
        ("language = 'de-AT'", r#""Jänner""#, Some("'Jänner'@de-at")),
        ("iri = 'x:n/{.}'", r#""a/b> <é""#, Some("<urn:x:n/a%2Fb%3E%20%3Cé>")),
        ("separator = ';', type = 'integer'", r#""1; 2;""#, Some("1, 2")),
        ("codes = { y = 1.5 }", r#""Y""#, Some("1.5")),
        ("codes = { y = 1 }, default = 0", r#""n""#, Some("0")),
        ("codes = { y = 1 }", r#""n""#, None),
    ] {
        let mappings = schema(&format!("class = 'x:A'\n'x:v' = {{ from = 'a', {setting} }}"));
        let mut event = one(&mappings, Document::new(&format!("{{\"a\": {value}}}")));
        assert_eq!(
            event.warnings().len(),
            usize::from(expected.is_none()),
            "{value}: {:?}",
            event.warnings()
        );
        assert_eq!(
            says(&mut event, &format!("tw:this :v {}", expected.unwrap_or("?v"))),
            expected.is_some(),
            "{value}"
        );
    }
}

#[test]
fn an_ambiguous_value_is_refused_with_the_setting_that_settles_it() {
    let table = file("a.csv", "a;b\n1.200;02/11/2024\n12,25;\n");
    let mappings = schema(
        "class = 'x:A'\n'x:a' = { from = 'a', type = 'decimal' }\n'x:b' = { from = 'b', type = 'date' }",
    );
    let expected = [
        "`x:a` (from `a`): \"1.200\" is ambiguous without `point",
        "`x:b` (from `b`): \"02/11/2024\" is ambiguous without `dates",
    ];
    assert_starts(events(&mappings, table)[0].warnings(), &expected);
    let mappings = schema("'x:a' = { from = 'a', type = 'decimal', point = ',' }");
    assert_says(&mut events(&mappings, table)[0], "tw:this :a ?a FILTER(?a = 1200)");
}

#[test]
fn nodes_stay_apart_and_see_the_values_around_them() {
    let mappings = schema(
        r#"'x:none' = { 'x:v' = 'missing' }
        'x:line' = { from = 'a', iri = '{url}', class = ['x:A', 'x:B'], 'x:n' = 'n', 'x:of' = '^.id' }"#,
    );
    let text = r#"{"id": 7, "a": [{"n": 1, "url": "urn:x:one"}, {"n": 2}, null]}"#;
    let mut event = one(&mappings, Document::new(text));
    assert_says(
        &mut event,
        "tw:this :line :one, ?b . :one :n 1 . ?b a :A, :B ; :n 2 ; :of 7 FILTER isBlank(?b)",
    );
    assert!(!says(&mut event, "{ ?s :none ?o } UNION { ?s :n 1, 2 }"));
}

#[test]
fn items_fail_alone_and_keep_their_own_text() {
    let mappings = load(
        "when.keys = 'list'\nsplit = { items = 'list', id = 'id' }\n\
         [map]\n'f:n' = { from = 'n', type = 'integer', required = true }\n'f:of' = '$.name'",
    )
    .unwrap();
    let text = "{\"name\": \"z\", \"list\": [\n{\"id\": 5, \"n\": 1},\n{\"n\": \"one\"},\n{}, {\"n\":  2}]}";
    let required = "mapping `m`: `f:n` (from `n`) is required, but";
    let expected = [
        "5",
        &format!("line 3: {required} \"one\" is not an integer"),
        &format!("line 4: {required} it has no value"),
        "x#4",
    ];
    assert_eq!(outcomes(&mappings, Document::new(text).id("x")), expected);
    let mut last = lift(&mappings, Document::new(text)).pop().unwrap().unwrap();
    assert_eq!(last.body(), b"{\"n\":  2}");
    assert_says(&mut last, "tw:this f:of 'z' GRAPH tw:source { tw:this f:n 2 }");

    let lines = "{\"list\": []}\n{\"other\": 1}\n{\"l\\u0069st\": [{\"id\": \"a\", \"n\": 1}, {}]}";
    assert_starts(&outcomes(&mappings, Document::new(lines)), &["ok", "a", "line 3: mapping"]);
}

#[test]
fn keys_choose_the_mapping_unless_one_is_named() {
    let mappings = schema("'x:v' = ['a', 'b']");
    let chosen = |document| {
        events(&mappings, document).iter().map(|event| event.mapping().is_some()).collect::<Vec<_>>()
    };
    assert_eq!(
        chosen(Document::new("{\"a\": null, \"b\": 1}\n{\"b\": \"a\"}\n{\"c\": {\"a\": 1}}")),
        [true, false, false]
    );
    assert_eq!(chosen(file("a.csv", "a,b\n,1\n")), [true]);
    assert_eq!(chosen(Document::new("b=1").mapping("m")), [true]);
    assert_starts(
        &outcomes(&mappings, Document::new("c=1").mapping("m")),
        &["mapping `m`: it gave no triples"],
    );
    assert_starts(
        &outcomes(&mappings, file("a.ttl", "").mapping("m")),
        &["mapping `m`: it cannot read Turtle"],
    );
}

#[test]
fn a_mistake_in_a_schema_is_named_with_its_place() {
    for (rule, expected) in [
        ("clas = 'f:A'", "column 1: unknown key `clas`; did you mean `class`?"),
        ("'no:v' = 'a'", "column 1: the prefix `no` is not in [namespaces]"),
        ("'f:v' = { form = 'a' }", "column 11: unknown key `form`; did you mean `from`?"),
        ("'f:v' = { from = 'a', type = 'int' }", "column 30: there is no type `int`"),
        ("'f:v' = { type = 'date' }", "column 9: `f:v` needs `from`"),
        ("'f:v' = { from = 'a', value = 1 }", "column 18: `from` cannot be given with `value`"),
        ("'f:v' = { value = 'x', type = 'date' }", "column 19: \"x\" is not a date"),
        ("'f:v' = { iri = 'f:{a' }", "column 17: expected `}` at the end"),
        ("'f:v' = 'lowercase(a)'", "column 9: there is no function `lowercase`; did you mean `lower-case`?"),
        ("'f:v' = 'Price (EUR)'", "is written in double quotes"),
        ("'f:v' = 'matches(a)'", "column 9: `matches` takes 2 arguments"),
        ("'f:v' = { from = 'a', point = ',' }", "column 31: this needs the type integer"),
        ("'f:v' = { from = 'a', type = 'date', dates = 'us' }", "column 46: expected \"day-first\""),
        ("'f:v' = 1", "column 9: expected a path or a table"),
    ] {
        let error = load(&format!("[map]\n{rule}")).err().unwrap().to_string();
        assert!(error.contains("mapping.toml, line 2, ") && error.contains(expected), "{error}");
    }
}
