//! Crowds of patterns for each kind of key, on events with no value, one value or a large array in a field.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use triplewire::Subscription;

use super::{Pair, seeds};

const XSD: &str = "http://www.w3.org/2001/XMLSchema#";

struct Draw(StdRng);

impl Draw {
    fn below(&mut self, bound: usize) -> usize {
        self.0.random_range(0..bound)
    }

    fn one_of(&mut self, choices: &[&'static str]) -> &'static str {
        choices.choose(&mut self.0).unwrap()
    }

    fn word(&mut self) -> String {
        (0..=self.below(4))
            .map(|_| self.one_of(&["k", "K", "\u{212A}", "s", "ſ", "ς", "Σ", "İ", "i", " "]))
            .collect()
    }

    fn number(&mut self) -> String {
        format!("{}{}", self.below(24) as i32 - 4, self.one_of(&["", "", ".0", ".5"]))
    }

    fn time(&mut self) -> String {
        format!(
            "2026-01-0{}T00:00:0{}{}",
            1 + self.below(3),
            self.below(3),
            self.one_of(&["Z", "Z", "", "+14:00"])
        )
    }

    fn field(&mut self) -> &'static str {
        self.one_of(&["<urn:a>", "<urn:a>", "<urn:b>"])
    }

    fn value(&mut self) -> String {
        let (text, datatype) = match self.below(12) {
            0 | 1 => (self.word(), "string"),
            2 => (format!("{}{}", self.one_of(&["", " "]), self.number()), "string"),
            3 => (self.time(), "string"),
            4 => (self.time(), "dateTime"),
            5 => (self.time()[..10].to_owned(), self.one_of(&["date", "string"])),
            6 => (
                self.one_of(&["NaN", "INF", "-INF", "1"]).into(),
                self.one_of(&["double", "float", "boolean", "string"]),
            ),
            _ => (self.number(), self.one_of(&["decimal", "decimal", "double", "float"])),
        };
        format!("\"{text}\"^^<{XSD}{datatype}>")
    }

    fn test(&mut self, kind: usize, x: &str) -> String {
        let order = self.one_of(&["<", "<=", ">", ">=", "="]);
        match kind {
            0 => format!("{x} {order} {}", self.number()),
            1 => format!("{x} >= {} && {x} < {}", self.number(), self.number()),
            2 => format!("{x} {order} '{}'", if self.below(2) == 0 { self.time() } else { self.word() }),
            3 => format!(
                "xsd:{}({x}) {order} {}",
                self.one_of(&["integer", "decimal", "double"]),
                self.number()
            ),
            4 => format!("'{}'^^xsd:dateTime {order} xsd:dateTime({x})", self.time()),
            5 => format!("xsd:date({x}) {order} '{}'^^xsd:date", &self.time()[..10]),
            6 => format!(
                "REGEX({x}, '{}{}{}', 'i')",
                self.word(),
                self.one_of(&["", "[a-z]", "[kσ]+", "|"]),
                self.word()
            ),
            7 => format!("CONTAINS({}({x}), '{}')", self.one_of(&["", "LCASE", "UCASE"]), self.word()),
            8 => format!("{x} NOT IN ({}, {})", self.value(), self.value()),
            _ => format!("{x} = {}", self.value()),
        }
    }

    fn condition(&mut self, kind: usize, subject: &str, x: &str) -> String {
        let (field, test) = (self.field(), self.test(kind, x));
        match self.below(8) {
            0 => format!("FILTER NOT EXISTS {{ {subject} {field} {x} FILTER({test}) }}"),
            1 => format!("FILTER NOT EXISTS {{ {subject} {field} {} }}", self.value()),
            2 => format!("{subject} {field} {x} FILTER(!({test}))"),
            _ => format!("{subject} {field} {x} FILTER({test})"),
        }
    }

    /// Few kinds at a time, so that buckets overflow.
    fn query(&mut self, kinds: [usize; 2]) -> String {
        let (start, subject) = match self.below(6) {
            0 => ("tw:this <urn:item> ?s .", "?s"),
            1 => ("?s a <urn:Item> .", "?s"),
            _ => ("", "tw:this"),
        };
        let conditions: Vec<_> =
            (0..=self.below(2)).map(|at| self.condition(kinds[at], subject, &format!("?x{at}"))).collect();
        format!("ASK {{ {start} {} }}", conditions.join(" "))
    }

    fn event(&mut self) -> String {
        let mut text = String::new();
        let items = *[0, 1, 3, 40].choose(&mut self.0).unwrap();
        let own = *[0, 1, 2, 3, 70].choose(&mut self.0).unwrap();
        for item in 0..items {
            text += &format!("<urn:triplewire:this> <urn:item> _:i{item} .\n");
            text += &format!("_:i{item} <http://www.w3.org/1999/02/22-rdf-syntax-ns#type> <urn:Item> .\n");
            (0..self.below(3))
                .for_each(|_| text += &format!("_:i{item} {} {} .\n", self.field(), self.value()));
        }
        (0..own)
            .for_each(|_| text += &format!("<urn:triplewire:this> {} {} .\n", self.field(), self.value()));
        text
    }
}

#[test]
fn engines_agree_on_every_kind_of_key() {
    let (mut matched, mut tried) = (0, 0);
    for seed in seeds(0..10) {
        println!("seed {seed}");
        let (mut draw, mut pair) = (Draw(StdRng::seed_from_u64(seed)), Pair::new(String::new()));
        let kinds = [seed as usize % 10, draw.below(10)];
        for _ in 0..3 {
            for _ in 0..130 {
                assert!(pair.insert(draw.below(220) as u64, Subscription::sparql(draw.query(kinds))));
            }
            for _ in 0..2 {
                matched += pair.agreed(&draw.event(), None).len();
                tried += pair.subscriptions.len();
            }
        }
        (0..220).for_each(|number| pair.remove(number));
    }
    assert!(
        (10..90).contains(&(100 * matched / tried)),
        "{matched} of {tried} tries matched, which tests little"
    );
}
