//! What larger events and a larger ontology cost.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use triplewire::Matcher;

use crate::pipeline::{JSON, Pipeline, fill, ontology, parse};
use crate::timing::{race, race_events, seconds};
use crate::{Choice, heading};

const SUBSCRIPTIONS: u64 = 100_000;

/// A number below `bound` that follows from `seed` and looks random.
fn scatter(seed: u64, bound: u64) -> u64 {
    (seed.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 20) % bound
}

/// A name, a subscription by its number, and an element of the event's array by its number.
type Shape = (&'static str, fn(u64) -> String, fn(u64) -> String);

const SHAPES: &[Shape] = &[
    ("strings", |n| format!(r#"tw:this f:items "t{n}""#), |n| format!(r#""t{}""#, scatter(n, 100_000_000))),
    (
        "numbers",
        |n| format!("tw:this f:items ?x FILTER(?x >= {} && ?x < {})", n * 100_000, n * 100_000 + 1000),
        |n| scatter(n, 100_000 * SUBSCRIPTIONS).to_string(),
    ),
    (
        "objects",
        |n| format!(r#"tw:this f:items [ f:sku "s{n}" ; f:price ?p ] FILTER(?p > {})"#, scatter(n, 1000)),
        |n| format!(r#"{{"sku":"s{}","price":{}}}"#, scatter(n, 10 * SUBSCRIPTIONS), scatter(n * 7, 1000)),
    ),
    (
        "objects, any root",
        |n| format!(r#"?item f:sku "s{n}" ; f:price ?p FILTER(?p > {})"#, scatter(n, 1000)),
        |n| format!(r#"{{"sku":"s{}","price":{}}}"#, scatter(n, 10 * SUBSCRIPTIONS), scatter(n * 7, 1000)),
    ),
    ("words: CONTAINS", |n| search(&format!(r#"CONTAINS(?t, "{}")"#, word(n))), line),
    ("words: under LCASE", |n| search(&format!(r#"CONTAINS(LCASE(?t), "{}")"#, word(n))), line),
    ("words: REGEX", |n| search(&format!(r#"REGEX(?t, "{} [a-z]+")"#, word(n))), line),
    ("words: prefixes", |n| search(&format!(r#"STRSTARTS(?t, "Re: {}")"#, word(n))), line),
    ("words: suffixes", |n| search(&format!(r#"STRENDS(?t, "{} again")"#, word(n))), line),
    (
        "words: in objects",
        |n| {
            format!(
                r#"tw:this f:items [ f:name ?t ; f:price ?p ] FILTER(CONTAINS(?t, "{}") && ?p > 9)"#,
                word(n)
            )
        },
        |n| format!(r#"{{"name":{},"price":{}}}"#, line(n), scatter(n * 7, 1000)),
    ),
    (
        ONE_TEXT,
        |n| search(&format!(r#"CONTAINS(?t, "{}")"#, word(n))),
        |n| word(scatter(n, 100 * SUBSCRIPTIONS)),
    ),
];

/// Its elements are joined into a string, not an array.
const ONE_TEXT: &str = "words: in one text";

/// Six to nine letters.
fn word(number: u64) -> String {
    let mut letters = StdRng::seed_from_u64(number);
    (0..letters.random_range(6..10)).map(|_| letters.random_range('a'..='z')).collect()
}

/// One in a hundred has a word that is searched for.
fn line(number: u64) -> String {
    format!(r#""Re: {} again""#, word(scatter(number, 100 * SUBSCRIPTIONS)))
}

fn search(test: &str) -> String {
    format!("tw:this f:items ?t FILTER({test})")
}

pub fn run(choice: &Choice) {
    if SHAPES.iter().any(|(name, ..)| choice.has(name)) {
        heading("Array of | µs at 100 elements | 1,000 | 10,000 | 100,000 | Largest step | That of P");
    }
    SHAPES.iter().copied().filter(|(name, ..)| choice.has(name)).for_each(arrays);
    if choice.has("classes") {
        heading("Classes | Depth | Load, s | Match, µs");
        (2..=5).for_each(classes);
    }
}

fn arrays((name, pattern, element): Shape) {
    let (matcher, mut pipeline) = (Matcher::new(ontology("")), Pipeline::new(JSON));
    let query = |number| format!("ASK {{ {} }}", pattern(number));
    fill(&matcher, 0..SUBSCRIPTIONS, query);
    let [open, between, close] = if name == ONE_TEXT { ["\"", " ", "\""] } else { ["[", ",", "]"] };
    let sets = [100, 1000, 10_000, 100_000].map(|size: u64| {
        let items = |event| (event * size..(event + 1) * size).map(element).collect::<Vec<_>>().join(between);
        let event = |number| format!(r#"{{"items":{open}{}{close}}}"#, items(number));
        (0..100_000 / size).map(event).collect::<Vec<_>>()
    });
    pipeline.check(&matcher, &sets[0], query);
    let times = race_events(&sets, |event| _ = pipeline.run(&matcher, event));
    let parsing = race_events(&sets, |event| parse(JSON, event));
    let cells = times.map(|time| format!("{time:.0}")).join(" | ");
    println!("| {name} | {cells} | {:.1} | {:.1} |", largest_step(times), largest_step(parsing));
}

fn largest_step(times: [f64; 4]) -> f64 {
    times.windows(2).map(|pair| pair[1] / pair[0]).fold(0.0, f64::max)
}

/// A tree of ten subclasses to a class. Events have leaves, and subscriptions any class with a constant.
fn classes(depth: u32) {
    let (leaves, all) = (10u64.pow(depth), (10u64.pow(depth + 1) - 1) / 9);
    let axiom = |class| {
        format!(
            "<urn:c{class}> <http://www.w3.org/2000/01/rdf-schema#subClassOf> <urn:c{}> .\n",
            (class - 1) / 10
        )
    };
    let (turtle, mut loaded): (String, _) = ((1..all).map(axiom).collect(), None);
    let load = seconds(|| loaded = Some(ontology(&turtle)));
    let (matcher, mut pipeline) = (Matcher::new(loaded.unwrap()), Pipeline::new("application/n-triples"));
    let query = |n| format!("ASK {{ ?x a <urn:c{}> ; <urn:site> <urn:s{}> }}", scatter(n, all), n % 10_000);
    fill(&matcher, 0..SUBSCRIPTIONS, query);
    let event = |n| {
        let class = all - 1 - scatter(n, leaves);
        format!(
            "_:x <http://www.w3.org/1999/02/22-rdf-syntax-ns#type> <urn:c{class}> .\n_:x <urn:site> <urn:s{n}> .\n"
        )
    };
    let events: Vec<_> = (0..5000).map(event).collect();
    pipeline.check(&matcher, &events, query);
    let [time] = race(&events, [&mut |event| _ = pipeline.run(&matcher, event)]);
    println!("| {all} | {depth} | {load:.2} | {time:.2} |");
}
