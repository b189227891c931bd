//! The worked example of docs/mappings.md.

use std::path::Path;

use super::*;

const ORDERS: &str = include_str!("../../../examples/mappings/orders.xml");

fn orders() -> Mappings {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/mappings/orders");
    Mappings::builder().folder(folder).unwrap().build().unwrap()
}

#[test]
fn the_subscription_finds_the_costly_line() {
    let mut events = lift_all(&orders(), Document::new(ORDERS)).unwrap();
    assert_eq!(events.iter().map(Event::id).collect::<Vec<_>>(), [Some("A-1"), Some("A-2")]);
    let facts = "tw:this a schema:Order ; schema:seller 'Café Supplies' ; schema:orderDate ?v";
    assert_eq!(values(&mut events[0], facts), ["2026-03-14T10:05:00Z"]);

    let subscription = include_bytes!("../../../examples/mappings/orders.subscriptions.jsonl");
    let pattern = Subscription::from_json(subscription).unwrap().pattern().unwrap();
    let name = |event: &mut Event| match Matcher::new(Ontology::default()).answer(&pattern, event).unwrap() {
        Answer::Rows(rows) => rows.value(0, "name").map(str::to_owned),
        other => panic!("{other:?}"),
    };
    assert_eq!(events.iter_mut().map(name).collect::<Vec<_>>(), [None, Some("Espresso machine".into())]);
}

#[test]
fn the_schema_refuses_a_price_that_is_no_number() {
    let error = lift_all(&orders(), Document::new(&ORDERS.replace("19.9", "cheap"))).unwrap_err();
    assert_says(error, &["line 10", "mapping `orders`", "'cheap'"]);
}

#[test]
fn the_manual_shows_the_files_as_they_are() {
    for file in [
        ORDERS,
        include_str!("../../../examples/mappings/orders/mapping.toml"),
        include_str!("../../../examples/mappings/orders/lift.xsl"),
    ] {
        assert!(include_str!("../../../docs/mappings.md").contains(file), "docs/mappings.md lacks:\n{file}");
    }
}
