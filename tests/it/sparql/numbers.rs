use super::{asks, column, conditions, values};

#[test]
fn numbers_of_any_length_compare_by_value() {
    conditions(&[
        ("0.1234567890123456789012", "?v > 0.1", Some(true)),
        ("0.1000000000000000000001", "?v > 0.1", Some(true)),
        ("0.1000000000000000000001", "?v = 0.10000000000000000000010", Some(true)),
        ("-0.0000000000000000000001", "?v < 0", Some(true)),
        ("12345678901234567890123", "?v > 5", Some(true)),
        ("12345678901234567890123", "?v = 12345678901234567890124", Some(false)),
        ("-12345678901234567890123", "?v > -12345678901234567890124", Some(true)),
        ("12345678901234567890123", "?v > 1e22 && isNumeric(?v) && ?v", Some(true)),
        ("'18446744073709551615'^^xsd:unsignedLong", "?v > 0", Some(true)),
        ("9007199254740993", "?v > 9007199254740992", Some(true)),
        ("9007199254740993", "?v = 9007199254740992e0", Some(true)),
        ("0.12345678901234567", "?v = 0.12345678901234567e0", Some(true)),
        ("'1200'^^xsd:byte", "isNumeric(?v)", Some(false)),
    ]);
}

#[test]
fn plain_json_numbers_are_not_missed() {
    assert!(asks(r#"{"lat":0.0012345678901234567}"#, "tw:this f:lat ?v FILTER(?v > 0 && ?v < 1)"));
    assert!(asks(r#"{"id":18446744073709551615}"#, "tw:this f:id ?v FILTER(?v > 0)"));
    assert!(asks(r#"{"z":0}"#, "tw:this f:z ?v FILTER(?v / 2.5 < 1)"));
}

#[test]
fn arithmetic_is_exact_and_quotients_round() {
    conditions(&[
        ("0.30000000000000004", "?v * 1.19 > 0.3", Some(true)),
        ("0.0", "?v / 1.5 = 0", Some(true)),
        ("1000000.5", "?v / (?v / 7) > 0", Some(true)),
        ("10", "?v / 3 * 1.19 > 1", Some(true)),
        ("1", "?v / 0 > 1", None),
    ]);
    values(&[
        ("0.30000000000000004 * 1.19", "0.3570000000000000476"),
        ("2 / 3", "0.666666666666666667"),
        ("-2 / 3", "-0.666666666666666667"),
        ("1 / 400000000000000000000", "0.0000000000000000000025"),
        ("9223372036854775807 + 1", "9223372036854775808"),
        ("4294967296 * -4294967296 * 4294967296", "-79228162514264337593543950336"),
        ("DATATYPE(9223372036854775807 + 1)", "http://www.w3.org/2001/XMLSchema#integer"),
        ("0.1 - 0.1000000000000000000001", "-0.0000000000000000000001"),
        ("1e0 / 0", "INF"),
        ("ABS(-0.1234567890123456789012)", "0.1234567890123456789012"),
        ("FLOOR(-0.1234567890123456789012)", "-1"),
        ("CEIL(0.1234567890123456789012)", "1"),
        ("ROUND(-2.5)", "-2"),
        ("ROUND(-2.5e0)", "-2"),
        ("ROUND(2.5)", "3"),
    ]);
}

#[test]
fn repeated_squares_end_as_doubles() {
    let squares: String = (0..40).map(|n| format!("BIND(?v{n} * ?v{n} AS ?v{}) ", n + 1)).collect();
    assert_eq!(column("", &format!("SELECT (?v40 AS ?x) {{ BIND(3 AS ?v0) {squares} }}")), ["INF"]);
}

#[test]
fn casts_follow_xpath() {
    values(&[
        ("xsd:integer(' 12 ')", "12"),
        ("xsd:integer('1.5')", "-"),
        ("xsd:integer(-0.9)", "0"),
        ("xsd:integer(1e20)", "100000000000000000000"),
        ("xsd:decimal('0.00123456789012345678900')", "0.001234567890123456789"),
        ("xsd:decimal('1e3')", "-"),
        ("xsd:double(0.0012345678901234567) = 0.0012345678901234567e0", "true"),
        ("xsd:double('infinity')", "-"),
        ("xsd:boolean(' true ')", "true"),
        ("xsd:boolean('yes')", "-"),
        ("xsd:date(' 2024-03-01 ')", "2024-03-01"),
    ]);
}

#[test]
fn a_whole_float_keeps_all_its_digits() {
    conditions(&[
        ("'123456792'^^xsd:float", "xsd:integer(?v) = 123456792", Some(true)),
        ("1152921504606846976e0", "xsd:integer(?v) > 1152921504606846976", Some(false)),
        ("-1152921504606846976e0", "xsd:decimal(?v) = -1152921504606846976", Some(true)),
    ]);
    values(&[("xsd:integer(-0e0)", "0"), ("xsd:integer(1e0 / 0)", "-"), ("xsd:decimal(0.1e0)", "0.1")]);
}

#[test]
fn a_number_is_cast_to_its_canonical_string() {
    values(&[
        ("xsd:string(+007)", "7"),
        ("xsd:string(2.00)", "2"),
        ("xsd:string(0.12345678901234567890120)", "0.1234567890123456789012"),
        ("xsd:string(999999e0)", "999999"),
        ("xsd:string(1e6)", "1.0E6"),
        ("xsd:string(1e-6)", "0.000001"),
        ("xsd:string('-1.5e-7'^^xsd:float)", "-1.5E-7"),
        ("xsd:string(-0e0)", "-0"),
        ("xsd:string(-1e0 / 0)", "-INF"),
    ]);
}

#[test]
fn a_float_sorts_among_doubles_as_it_compares() {
    let body = "<> f:v '0.1'^^xsd:float, 0.100000001e0, 0.100000002e0 .";
    let sorted = ["0.100000001e0", "0.1", "0.100000002e0"];
    assert_eq!(column(body, "SELECT ?x { tw:this f:v ?x } ORDER BY ?x"), sorted);
}

#[test]
fn long_numbers_are_summed_and_sorted() {
    let body = "<> f:v 0.0012345678901234567, -3, 10, 9, -20000000000000000000, -3.5, 2e0 .";
    let sorted = ["-20000000000000000000", "-3.5", "-3", "0.0012345678901234567", "2e0", "9", "10"];
    assert_eq!(column(body, "SELECT ?x { tw:this f:v ?x } ORDER BY ?x"), sorted);
    let body = "<> f:v 0.0012345678901234567, 1 .";
    assert_eq!(column(body, "SELECT (SUM(?v) AS ?x) { tw:this f:v ?v }"), ["1.0012345678901234567"]);
    assert!(asks(body, "{ SELECT (AVG(?v) AS ?a) { tw:this f:v ?v } } FILTER(?a > 0.5006 && ?a < 0.5007)"));
}

#[test]
fn nan_is_in_no_order() {
    for nan in ["'NaN'^^xsd:double", "'NaN'^^xsd:float"] {
        for condition in ["?v > 5", "?v <= 5", "?v >= ?v", "?v = ?v", "?v"] {
            conditions(&[(nan, condition, Some(false))]);
        }
        conditions(&[("5", &format!("?v < {nan}"), Some(false))]);
    }
}
