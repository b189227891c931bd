//! The bytes of a summary.

use super::*;

/// It has a key of each sort.
fn sample() -> Summary {
    summary_of([
        json!({"topic": "/a/+/c", "sparql": "ASK { ?e f:kind ?k ; f:n ?n FILTER(?k IN ('a', 'b') && ?n > 2.5) }"}),
        json!({"selector": "name LIKE 'Ab%' AND size BETWEEN -3 AND 4000"}),
        json!({"xpath": "/order/line"}),
        json!({"regex": "(?i)flood"}),
        ask("tw:this f:day ?d FILTER(?d >= '2030-01-01T00:00:00Z'^^xsd:dateTime)"),
        ask("tw:this f:name ?n FILTER(?n >= 'm')"),
        ask("tw:this f:at ?w FILTER(geof:sfWithin(?w, 'POLYGON((0 0, 2 0, 2 1, 0 0))'))"),
    ])
}

#[test]
fn the_bytes_are_the_same_in_every_process_and_release() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/.fuzz/seeds/summary/keys");
    let stored = Summary::from_bytes(&std::fs::read(path).unwrap()).unwrap();
    assert_eq!(stored, sample());
    assert_eq!(serde_json::from_value::<Summary>(json!(stored)).unwrap(), stored);
    assert!(wants(&stored, &Document::new(r#"{"at": "POINT(1.5 0.5)"}"#)));
    assert!(!wants(&stored, &Document::new(r#"{"at": "POINT(0.5 1.5)", "name": "l"}"#)));
}

#[test]
fn bad_bytes_are_refused_with_their_cause() {
    // The version and one property, then one site. Each case goes on from the site's sort.
    let site = |rest: &[u8]| [&[1, 1, 1, b'p', 1], rest].concat();
    // One entry of eight keys again and again, for a bit each.
    let crowd = [&site(&[0, 1, 0, 1, 0x20, 1, 8])[..], &[0; 8], &[0xFF, 0xFF, 7], &[0; 17_000]].concat();
    // A long term again and again, for a byte each.
    let echoes = [&site(&[0, 1, 0, 0xFF, 0x7F, 0x2F, 0x80, 3, 2])[..], &[b'a'; 398], &[0; 17_000]].concat();
    for (bytes, cause) in [
        (vec![], "cut short"),
        (vec![2, 0, 0, 0], "version"),
        (vec![1, 0, 0, 0, 0], "after its end"),
        (vec![1; Summary::MOST_BYTES + 1], "64 KiB"),
        (site(&[30]), "scale"),
        (site(&[0, 9]), "path is too long"),
        (site(&[0, 1, 5]), "not listed"),
        (site(&[0, 1, 0, 1, 0x22, 2, 0xC3]), "no meaning"),
        (site(&[0, 1, 0, 1, 0x21, 19]), "no meaning"),
        (site(&[0, 1, 0, 1, 0x40]), "drops more"),
        (site(&[0, 1, 0, 1, 0xA1]), "counts up"),
        (site(&[3, 1, 0, 1, 5, 0x7F, 0xF8, 0]), "range"),
        (site(&[3, 1, 0, 1, 0, 2]), "range"),
        (site(&[0, 1, 0, 1, 0x20, 1, 9]), "too many keys"),
        (site(&[0, 1, 0, 1, 0x20, 1, 1, 0, 1, 1]), "not listed"),
        (crowd, "too many entries"),
        (echoes, "1 MiB"),
    ] {
        let error = Summary::from_bytes(&bytes).unwrap_err();
        assert!(error.contains(cause), "{error}, and not {cause}");
    }
}

#[test]
fn numbered_names_take_little_and_come_back_the_same() {
    let names = (0..3000_u32)
        .map(|number| format!("sensor-{}", number * 7 + number * number % 5 + number / 500 * 200));
    let mut names = Vec::from_iter(names.chain(["", "9", "10", "09", "0a", "a9", "b0"].map(String::from)));
    let summary = of_names(names.clone());
    names.sort_unstable();
    names.dedup();
    assert!(summary.table().keys.iter().map(|key| key.value.text()).eq(&names));
    assert!(summary.size() < 2 * names.len(), "{summary:?}");
}
