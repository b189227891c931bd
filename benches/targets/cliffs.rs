//! Subscriptions of one awkward shape each, at 1,000 and at 100,000. Their constants are drawn so
//! that few match, which leaves the cost of the search.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use triplewire::Matcher;

use crate::pipeline::{JSON, Pipeline, fill, ontology, parse};
use crate::timing::race;
use crate::{Choice, heading};

const SPAN: u32 = 10_000_000;
const WORDS: u64 = 3_000_000;
const PLACES: u32 = 100_000;
const TAGS: u32 = 100;
/// The words in an event's text, and what a row's name says of them. Searches for words get all three.
const TEXTS: [(usize, &str); 3] = [(12, ""), (125, ", 1 kB"), (1250, ", 10 kB")];

type Shape = (&'static str, fn(&mut StdRng) -> String);

const SHAPES: &[Shape] = &[
    ("ranges: one field", |r| ranges(r, 1, 100)),
    ("ranges: two fields", |r| ranges(r, 2, SPAN / 300)),
    ("ranges: three fields", |r| ranges(r, 3, SPAN / 50)),
    ("ranges: five fields", |r| ranges(r, 5, SPAN / 10)),
    ("ranges: thresholds", |r| {
        format!("f:n0 ?x FILTER(?x > {})", r.random_range(SPAN - SPAN / 1000..SPAN * 2))
    }),
    ("ranges: times", |r| during(r, "?t", "^^xsd:dateTime")),
    ("ranges: times, cast from JSON", |r| during(r, "xsd:dateTime(?t)", "^^xsd:dateTime")),
    ("ranges: times as text", |r| during(r, "?t", "")),
    ("prefixes", |r| format!(r#"f:path ?p FILTER(STRSTARTS(?p, "{}"))"#, &path(r)[..r.random_range(12..20)])),
    ("suffixes", |r| format!(r#"f:path ?p FILTER(STRENDS(?p, "{}"))"#, &path(r)[r.random_range(8..14)..])),
    ("words: CONTAINS", |r| format!(r#"f:text ?t FILTER(CONTAINS(?t, "{}"))"#, word(r))),
    ("words: under LCASE", |r| format!(r#"f:text ?t FILTER(CONTAINS(LCASE(?t), "{}"))"#, word(r))),
    ("words: REGEX", |r| format!(r#"f:text ?t FILTER(REGEX(?t, "({}|{}) [a-z]+"))"#, word(r), word(r))),
    ("words: REGEX, any case", |r| format!(r#"f:text ?t FILTER(REGEX(?t, "{}.* [a-z]", "i"))"#, word(r))),
    ("words: of any length", |r| {
        // Short needles that are words would match every long text.
        let needle =
            if r.random_ratio(1, 100) { format!("{}#", &word(r)[..r.random_range(0..4)]) } else { word(r) };
        format!(r#"f:text ?t FILTER(CONTAINS(?t, "{needle}"))"#)
    }),
    ("or across fields", |r| {
        let (user, number) = (word(r), r.random_range(0..SPAN));
        format!(
            r#"f:user ?u ; f:n0 ?x ; f:n1 ?y FILTER(?u = "{user}" || ?x = {number} || ?y > {})"#,
            SPAN + number
        )
    }),
    ("common and rare", |r| format!(r#"f:status "ok" ; f:user "{}""#, word(r))),
    ("common and rare: the rare looks common", |r| tagged(r, 1)),
    ("common and rare: the same, with three common", |r| tagged(r, 3)),
    ("negation: NOT EXISTS", |r| {
        let absent = |field, value: &str| format!(r#"FILTER NOT EXISTS {{ tw:this f:{field} "{value}" }}"#);
        format!("f:status [] {} {}", absent("user", &word(r)), absent("status", "ok"))
    }),
    ("negation: NOT IN", |r| format!(r#"f:status ?s FILTER(?s NOT IN ("{}", "ok"))"#, word(r))),
    ("negation: of a range", |r| {
        format!("f:n0 ?x FILTER(!(?x < {}))", r.random_range(SPAN - SPAN / 1000..SPAN * 2))
    }),
    ("negation: no value in a range", |r| {
        format!(
            "f:status [] FILTER NOT EXISTS {{ tw:this f:n0 ?x FILTER(?x < {}) }}",
            r.random_range(SPAN..SPAN * 2)
        )
    }),
    ("negation: beside a range", |r| {
        format!(r#"f:user ?u ; {} FILTER(?u != "{}")"#, ranges(r, 1, 100), word(r))
    }),
    ("tw:ontology", |r| {
        let (region, range) = (r.random_range(1..PLACES / 100), ranges(r, 1, SPAN / 1000));
        format!(
            "f:place ?c ; {range} GRAPH tw:ontology {{ [] skos:notation ?c ; skos:broader+ <urn:p{region}> }}"
        )
    }),
];

/// Five to nine letters.
fn word(random: &mut StdRng) -> String {
    letters(&mut StdRng::seed_from_u64(random.random_range(0..WORDS)))
}

fn letters(random: &mut StdRng) -> String {
    (0..random.random_range(5..10)).map(|_| random.random_range('a'..='z')).collect()
}

fn path(random: &mut StdRng) -> String {
    format!("/files/{:07}/{:07}", random.random_range(0..SPAN), random.random_range(0..SPAN))
}

fn time(second: u32) -> String {
    jiff::Timestamp::from_second(1_750_000_000 + i64::from(second)).unwrap().to_string()
}

fn ranges(random: &mut StdRng, fields: usize, width: u32) -> String {
    let arcs: Vec<_> = (0..fields).map(|field| format!("f:n{field} ?x{field}")).collect();
    (0..fields).fold(arcs.join(" ; "), |text, field| {
        let low = random.random_range(0..SPAN - width);
        format!("{text} FILTER(?x{field} >= {low} && ?x{field} < {})", low + width)
    })
}

fn during(random: &mut StdRng, value: &str, datatype: &str) -> String {
    let start = random.random_range(0..SPAN);
    let [from, until] = [start, start + 100].map(time);
    format!(r#"f:time ?t FILTER({value} >= "{from}"{datatype} && {value} < "{until}"{datatype})"#)
}

/// Any of many tags, which events often have, and one of two alarms, which they never have.
fn tagged(random: &mut StdRng, tags: usize) -> String {
    let tags: String =
        (0..tags).map(|_| format!(r#"f:tags "t{}" ; "#, random.random_range(0..TAGS))).collect();
    format!("{tags} f:alarm {} ; {}", random.random_range(0..2), ranges(random, 1, SPAN / 2))
}

fn tagged_event(random: &mut StdRng) -> String {
    let tags = [(); 20].map(|()| format!(r#""t{}""#, random.random_range(0..TAGS))).join(",");
    format!(r#"{{"tags":[{tags}],"n0":{}}}"#, random.random_range(0..SPAN))
}

fn json_event(random: &mut StdRng, words: usize) -> String {
    let numbers =
        [0, 1, 2, 3, 4].map(|field| format!(r#""n{field}":{}"#, random.random_range(0..SPAN))).join(",");
    // What makes a text long is not drawn from the needles' words, so that it still has few matches.
    let text = (0..words)
        .map(|at| if at < TEXTS[0].0 { word(random) } else { letters(random) })
        .collect::<Vec<_>>()
        .join(" ");
    let (user, path, time) = (word(random), path(random), time(random.random_range(0..SPAN)));
    let place = random.random_range(0..PLACES);
    format!(
        r#"{{"status":"ok","user":"{user}",{numbers},"time":"{time}","path":"{path}","place":"P{place}","text":"Re: {text}"}}"#
    )
}

/// JSON has no typed times.
fn timed_event(random: &mut StdRng) -> String {
    let time =
        format!("\"{}\"^^<http://www.w3.org/2001/XMLSchema#dateTime>", time(random.random_range(0..SPAN)));
    let arc = |field, value| format!("<urn:triplewire:this> <urn:triplewire:field:{field}> {value} .\n");
    arc("time", time) + &arc("user", format!("{:?}", word(random)))
}

/// A tree of places, ten to a parent.
fn gazetteer() -> String {
    let place = |n| format!("<urn:p{n}> skos:notation \"P{n}\" ; skos:broader <urn:p{}> .\n", n / 10);
    (1..PLACES)
        .map(place)
        .fold("@prefix skos: <http://www.w3.org/2004/02/skos/core#> .".into(), |all, one| all + &one)
}

pub fn run(choice: &Choice) {
    heading("Shape | P, µs | At 1,000, µs | At 100,000, µs | Growth | Ours / P | Matches an event");
    for &(name, pattern) in SHAPES.iter().filter(|(name, _)| choice.has(name)) {
        let query =
            |number| format!("ASK {{ tw:this {} }}", pattern(&mut StdRng::seed_from_u64(WORDS + number)));
        let ontology = ontology(&if name == "tw:ontology" { gazetteer() } else { String::new() });
        let matchers = [1000, 100_000].map(|count| {
            let matcher = Matcher::new(ontology.clone());
            fill(&matcher, 0..count, query);
            matcher
        });
        for &(words, size) in if name.starts_with("words") { &TEXTS[..] } else { &TEXTS[..1] } {
            let mut random = StdRng::seed_from_u64(u64::MAX);
            let event = |_| match name {
                "ranges: times" => timed_event(&mut random),
                _ if name.starts_with("common and rare:") => tagged_event(&mut random),
                _ => json_event(&mut random, words),
            };
            let events: Vec<_> = (0..2000.min(250_000 / words)).map(event).collect();
            let media_type = if name == "ranges: times" { "application/n-triples" } else { JSON };
            row(&format!("{name}{size}"), media_type, &events, &matchers, query);
        }
    }
}

fn row(
    name: &str,
    media_type: &'static str,
    events: &[String],
    [few, many]: &[Matcher; 2],
    query: impl Fn(u64) -> String,
) {
    let [mut on_few, mut on_many] = [media_type; 2].map(Pipeline::new);
    on_many.check(many, events, query);
    let matches = on_many.matches_an_event(many, events);
    let [p, small, large] = race(
        events,
        [&mut |event| parse(media_type, event), &mut |event| _ = on_few.run(few, event), &mut |event| {
            _ = on_many.run(many, event)
        }],
    );
    let (growth, ratio) = (large / small, large / p);
    println!("| {name} | {p:.2} | {small:.2} | {large:.2} | {growth:.1} | {ratio:.1} | {matches:.1} |");
}
