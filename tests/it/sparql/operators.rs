use super::{asks, column, conditions, values};

#[test]
fn booleans_have_an_order() {
    conditions(&[
        ("true", "?v > false", Some(true)),
        ("true", "?v >= false", Some(true)),
        ("'1'^^xsd:boolean", "?v < true", Some(false)),
        ("true", "false < true", Some(true)),
    ]);
}

#[test]
fn unlike_types_are_unequal_and_have_no_order() {
    conditions(&[
        ("'12'", "?v > 5", None),
        ("'12'", "?v = 12", Some(false)),
        ("'12'", "?v NOT IN (5)", Some(true)),
        ("f:A", "?v >= f:A", None),
        ("'a'^^f:type", "?v = 'a'^^f:type", Some(true)),
        ("'a'^^f:type", "?v <= 'a'^^f:type", None),
        ("'a'^^f:type", "?v = 'b'^^f:type", None),
        ("f:A", "?v IN ()", Some(false)),
    ]);
}

#[test]
fn an_ill_formed_value_is_of_no_known_type() {
    conditions(&[
        ("'x'^^xsd:gYear", "?v != 5", None),
        ("'2024'^^xsd:gYear", "?v != 5", Some(true)),
        ("'P1D'^^xsd:yearMonthDuration", "?v != 'a'", None),
        ("'2024-03-01T12:00:00'^^xsd:dateTimeStamp", "?v < '2030-01-01T00:00:00Z'^^xsd:dateTime", None),
        (
            "'2024-03-01T12:00:00Z'^^xsd:dateTimeStamp",
            "?v < '2030-01-01T00:00:00Z'^^xsd:dateTime",
            Some(true),
        ),
    ]);
}

#[test]
fn a_time_with_no_zone_is_unknown_within_14_hours() {
    let noon = "'2024-03-01T12:00:00'^^xsd:dateTime";
    conditions(&[
        (noon, "?v != '2024-03-01T12:00:00Z'^^xsd:dateTime", None),
        (noon, "?v < '2024-03-02T01:00:00Z'^^xsd:dateTime", None),
        (noon, "?v < '2024-03-02T03:00:00Z'^^xsd:dateTime", Some(true)),
        (noon, "?v + 'P1D'^^xsd:dayTimeDuration = '2024-03-02T12:00:00'^^xsd:dateTime", Some(true)),
        ("'PT24H'^^xsd:duration", "?v = 'P1D'^^xsd:dayTimeDuration", Some(true)),
    ]);
}

#[test]
fn so_is_a_time_of_day_or_a_part_of_a_date() {
    let noon = "'12:00:00'^^xsd:time";
    conditions(&[
        (noon, "?v = '12:00:00Z'^^xsd:time", None),
        (noon, "?v NOT IN ('13:00:00Z'^^xsd:time)", None),
        (noon, "?v = '13:00:00'^^xsd:time", Some(false)),
        (noon, "?v >= '12:00:00'^^xsd:time", Some(true)),
        ("'2024'^^xsd:gYear", "?v != '2024Z'^^xsd:gYear", None),
        ("'2024'^^xsd:gYear", "?v != '2025Z'^^xsd:gYear", Some(true)),
        ("'soon'^^xsd:gYear", "?v <= ?v", None),
        ("'P1M'^^xsd:duration", "?v = 'P30D'^^xsd:duration", Some(false)),
        ("'P1M'^^xsd:duration", "?v <= 'P1M'^^xsd:duration", Some(true)),
    ]);
}

#[test]
fn a_duration_is_added_on_either_side() {
    values(&[("'P1D'^^xsd:dayTimeDuration + '2024-02-28'^^xsd:date", "2024-02-29")]);
}

#[test]
fn a_substring_may_reach_outside_its_text() {
    values(&[
        ("SUBSTR('1é345', 2, 2)", "é3"),
        ("SUBSTR('12345', -3, 5)", "1"),
        ("SUBSTR('12345', 5, -3)", ""),
        ("SUBSTR('12345', 9)", ""),
        ("SUBSTR('12345', 2, 9223372036854775807)", "2345"),
        ("SUBSTR('12345', '2'^^xsd:byte, 99999999999999999999)", "2345"),
        ("SUBSTR('12345', 1.5)", "-"),
        ("SUBSTR(12345, 1)", "-"),
        ("LANG(SUBSTR('ab'@en, 2))", "en"),
    ]);
}

#[test]
fn effective_boolean_values() {
    conditions(&[
        ("'chat'@fr", "?v", Some(true)),
        ("''@fr", "?v", Some(false)),
        ("'two'^^xsd:integer", "?v", Some(false)),
        ("0.00", "?v", Some(false)),
        ("f:A", "?v", None),
    ]);
}

#[test]
fn terms_stay_as_they_were_written() {
    for value in ["2.50", "1e3", "'07'^^xsd:int", "'2024-03-01T12:00:00.50+00:00'^^xsd:dateTime"] {
        for aggregate in ["MIN", "MAX", "SAMPLE"] {
            let join = format!("{{ SELECT ({aggregate}(?v) AS ?m) {{ tw:this f:d ?v }} }} tw:this f:d ?m");
            assert!(asks(&format!("<> f:d {value} ."), &join), "{aggregate} of {value}");
        }
    }
    conditions(&[
        ("2.50", "STR(COALESCE(?v, 0)) = '2.50'", Some(true)),
        ("2.50", "STR(IF(true, ?v, 0)) = '2.50'", Some(true)),
        ("2.50", "sameTerm(?v, STRDT('2.50', xsd:decimal))", Some(true)),
        ("-2.50", "sameTerm(?v, -2.50)", Some(true)),
        ("+5", "sameTerm(?v, +5) && ?v = +5 && ?v IN (+5.0)", Some(true)),
        ("'a'", "isLiteral(STRDT(?v, rdf:langString))", None),
        ("'7'^^xsd:int", "DATATYPE(COALESCE(?v)) = xsd:int", Some(true)),
        ("'7'^^<sealed:urn:x>", "DATATYPE(COALESCE(?v)) = <sealed:urn:x>", Some(true)),
    ]);
    values(&[("IF(1 < 2, 2.50, 1 + 1)", "2.50")]);
}

#[test]
fn aggregates_take_any_term() {
    let body = "<> f:v 5 ; f:w f:A ; f:t 'a'@en ; f:n 2.0, 2.00, 10, 9 ; f:line [ f:q 3 ], [ f:r 4 ] .";
    let of = |aggregate: &str, pattern: &str| {
        column(body, &format!("SELECT ({aggregate} AS ?x) {{ tw:this {pattern} }}"))
    };
    assert_eq!(of("GROUP_CONCAT(?v)", "f:v ?v"), ["5"]);
    assert_eq!(of("GROUP_CONCAT(?v)", "f:w ?v"), ["urn:triplewire:field:A"]);
    assert_eq!(of("LANG(GROUP_CONCAT(?v))", "f:t ?v"), [""]);
    assert_eq!(of("SUM(DISTINCT ?v)", "f:n ?v"), ["23"]);
    assert_eq!(of("MAX(?v)", "f:n ?v"), ["10"]);
    assert_eq!(of("MAX(?v)", "f:line ?l OPTIONAL { ?l f:q ?v }"), ["3"]);
    assert_eq!(of("COUNT(DISTINCT *)", "f:line []"), ["1"]);
}

#[test]
fn new_blank_nodes_are_not_the_events_own() {
    for number in 0..12 {
        assert!(!asks("<> f:a [ f:b [] ] .", &format!("?s ?p ?o FILTER(?o = BNODE('n{number}'))")));
    }
    let made = || column("<> f:v 1, 2 .", "SELECT (BNODE() AS ?x) { tw:this f:v ?v }");
    assert_ne!(made()[0], made()[1]);
    assert_eq!(made(), made());
}
