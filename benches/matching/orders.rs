//! `orders`: orders of 2 to 12 lines in N-Quads, over a taxonomy of 4,681 product classes. Queries
//! have nine shapes, with joins, a cycle, a union, a negation, a word and a test across variables.

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::workload::{Popularity, Quads, Syntax, Workload, ask, iri, turtle};

const LEVELS: usize = 4;
const CARRIERS: u32 = 60;

pub struct Orders {
    firms: Popularity,
    countries: Popularity,
    words: Popularity,
}

impl Default for Orders {
    fn default() -> Self {
        Self {
            firms: Popularity::among(20_000),
            countries: Popularity::among(150),
            words: Popularity::among(3000),
        }
    }
}

/// A class is named by an octal digit for each level.
fn class(level: usize, number: u32) -> String {
    if level == 0 { "P".into() } else { format!("P{number:0level$o}") }
}

fn some_class(random: &mut StdRng, level: usize) -> String {
    class(level, random.random_range(0..8u32.pow(level as u32)))
}

fn number(lexical: impl std::fmt::Display, datatype: &str) -> String {
    format!("\"{lexical}\"^^<http://www.w3.org/2001/XMLSchema#{datatype}>")
}

fn price_below(random: &mut StdRng, top: u32) -> String {
    number(format!("{}.{:02}", random.random_range(0..top), random.random_range(0..100)), "decimal")
}

impl Orders {
    fn firm(&self, random: &mut StdRng) -> String {
        iri(format!("firm{}", self.firms.draw(random)))
    }

    fn country(&self, random: &mut StdRng) -> String {
        format!("\"C{}\"", self.countries.draw(random))
    }

    fn word(&self, random: &mut StdRng) -> String {
        format!("w{}x", self.words.draw(random))
    }
}

impl Workload for Orders {
    fn syntax(&self) -> Syntax {
        Syntax::NQuads
    }

    fn ontology(&self) -> String {
        let roles = ["seller", "buyer"].map(|role| format!(":{role} rdfs:subPropertyOf :party"));
        let kinds = ["Rush", "Standing"].map(|kind| format!(":{kind}Order rdfs:subClassOf :Order"));
        let taxonomy = (1..=LEVELS).flat_map(|level| {
            (0..8u32.pow(level as u32)).map(move |number| {
                format!(":{} rdfs:subClassOf :{}", class(level, number), class(level - 1, number / 8))
            })
        });
        turtle(roles.into_iter().chain(kinds).chain(taxonomy))
    }

    fn event(&mut self, random: &mut StdRng, serial: usize) -> String {
        let (mut quads, order) = (Quads::new(serial), iri(format!("order{serial}")));
        quads.add(&order, "a", &iri(["Order", "RushOrder", "StandingOrder"].choose(random).unwrap()));
        let [seller, _] = ["seller", "buyer"].map(|role| {
            let firm = self.firm(random);
            quads.add(&order, role, &firm);
            quads.add(&firm, "country", &self.country(random));
            firm
        });
        quads.add(&order, "carrier", &iri(format!("carrier{}", random.random_range(0..CARRIERS))));
        quads.add(&order, "total", &price_below(random, 100_000));
        quads.add(&order, "note", &format!("\"{}\"", [(); 6].map(|()| self.word(random)).join(" ")));
        for place in 0..random.random_range(2..=12) {
            let [line, product] = ['l', 'p'].map(|letter| format!("_:e{serial}{letter}{place}"));
            quads.add(&order, "line", &line);
            quads.add(&line, "product", &product);
            quads.add(&line, "quantity", &number(random.random_range(1..=100), "integer"));
            quads.add(&line, "price", &price_below(random, 1000));
            quads.add(&product, "a", &iri(some_class(random, LEVELS)));
            quads.add(
                &product,
                "maker",
                &if random.random_bool(0.2) { seller.clone() } else { self.firm(random) },
            );
            quads.add(&product, "listPrice", &price_below(random, 1000));
            if random.random_bool(0.5) {
                quads.add(&line, "discount", &number(random.random_range(1..=40), "integer"));
            }
        }
        quads.text
    }

    fn query(&self, random: &mut StdRng) -> String {
        let [narrow, other, wide] = [[3, 4, 4, 4], [3, 4, 4, 4], [1, 1, 2, 2]].map(|levels| {
            let level = *levels.choose(random).unwrap();
            iri(some_class(random, level))
        });
        let firm = self.firm(random);
        let bought_in = format!("?o :buyer [ :country {} ] .", self.country(random));
        let carried = format!("?o :carrier :carrier{} .", random.random_range(0..CARRIERS));
        let item = "?o :line ?l . ?l :product ?p .";
        let mut between = |low: u32, high: u32| random.random_range(low..=high);
        ask(&match between(1, 9) {
            1 => format!(
                "?o a :Order ; :seller {firm} . {item} ?p a {wide} . ?l :quantity ?n FILTER(?n >= {})",
                between(1, 100)
            ),
            2 => {
                let low = between(0, 899);
                let high = low + between(50, 400);
                format!(
                    "{bought_in} {item} ?p a {narrow} . ?l :price ?n FILTER(?n >= {low}.5 && ?n < {high})"
                )
            }
            3 => format!("?o a :RushOrder ; :party {firm} ; :total ?n FILTER(?n > {})", between(0, 99_999)),
            4 => format!("?o :line [ :product [ a {narrow} ] ], [ :product [ a {other} ] ]"),
            5 => format!("{carried} {bought_in} {item} {{ ?p a {narrow} }} UNION {{ ?p a {other} }}"),
            6 => format!("{bought_in} {item} ?o :seller ?s . ?p :maker ?s ; a {narrow}"),
            7 => format!("{carried} {item} ?p a {narrow} FILTER NOT EXISTS {{ ?l :discount [] }}"),
            8 => format!("{carried} {bought_in} ?o :note ?n FILTER(CONTAINS(?n, \"{}\"))", self.word(random)),
            _ => format!("{item} ?p a {wide} ; :maker {firm} ; :listPrice ?m . ?l :price ?n FILTER(?n > ?m)"),
        })
    }
}
