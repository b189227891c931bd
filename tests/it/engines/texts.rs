//! Crowds of searches in text, on long texts and on large arrays of short ones.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use triplewire::Subscription;

use super::{Pair, seeds};

/// Some change their length with their case, and one its lower case with its place in a word.
const RARE_LETTERS: &[char] = &['A', 'B', 'K', '\u{212A}', 'ſ', 'ß', 'Σ', 'ς', 'İ', 'é'];

struct Draw {
    random: StdRng,
    /// Texts and needles are made of these, so that they often meet.
    words: Vec<String>,
    /// Which searches and views most of the crowd use, so that they are worth a listing.
    habit: [usize; 2],
}

impl Draw {
    fn new(seed: u64) -> Self {
        let habit = [seed as usize % 6, seed as usize / 2 % 4];
        let mut draw = Self { random: StdRng::seed_from_u64(seed), words: Vec::new(), habit };
        draw.words = (0..300).map(|_| (0..2 + draw.below(10)).map(|_| draw.letter()).collect()).collect();
        draw
    }

    fn below(&mut self, bound: usize) -> usize {
        self.random.random_range(0..bound)
    }

    fn letter(&mut self) -> char {
        match self.below(8) {
            0 => *RARE_LETTERS.choose(&mut self.random).unwrap(),
            _ => self.random.random_range('a'..='k'),
        }
    }

    fn word(&mut self) -> String {
        self.words.choose(&mut self.random).unwrap().clone()
    }

    /// A word, a part of one, or one with a letter more, which may have its key and yet be absent.
    fn needle(&mut self) -> String {
        let word = self.word();
        match self.below(8) {
            0 => word.chars().take(self.below(6)).collect(),
            1 => format!("{}{word}", self.letter()),
            2 => format!("{word}{}", self.letter()),
            _ => word,
        }
    }

    fn usually(&mut self, habit: usize, bound: usize) -> usize {
        if self.below(4) == 0 { self.below(bound) } else { self.habit[habit] }
    }

    fn test(&mut self) -> String {
        let (a, b) = (self.needle(), self.needle());
        let (text, a) = match self.usually(1, 4) {
            0 => ("?t", a),
            1 => ("LCASE(?t)", a.to_lowercase()),
            2 => ("UCASE(STR(?t))", a.to_uppercase()),
            _ => ("STR(?t)", a),
        };
        match self.usually(0, 6) {
            0 | 3 => format!("CONTAINS({text}, '{a}')"),
            1 => format!("{}({text}, '{a}')", ["STRSTARTS", "STRENDS"][self.below(2)]),
            2 => format!("REGEX({text}, '({a}|{b}) ?[a-f]')"),
            4 => format!("REGEX({text}, '{a}', 'i')"),
            _ => format!("{text} = '{a}'"),
        }
    }

    fn query(&mut self) -> String {
        let (test, other) = (self.test(), self.test());
        let body = match self.below(12) {
            0 => format!("tw:this <urn:text> ?t FILTER(!({test}))"),
            1 => format!("tw:this <urn:text> ?t FILTER({test} || {other})"),
            2 => format!("tw:this <urn:text> ?t FILTER({test} && {other})"),
            3 => format!("FILTER NOT EXISTS {{ tw:this <urn:text> ?t FILTER({test}) }}"),
            4 => format!("?s <urn:text> ?t FILTER({test})"),
            5 | 6 => format!("tw:this <urn:item> [ <urn:text> ?t ; <urn:n> ?n ] FILTER({test} && ?n > 1)"),
            _ => format!("tw:this <urn:text> ?t FILTER({test})"),
        };
        format!("ASK {{ {body} }}")
    }

    fn text(&mut self, most_words: usize) -> String {
        let words: Vec<_> = (0..=self.below(most_words)).map(|_| self.word()).collect();
        match self.below(10) {
            0 => format!("\"{}\"@en", words.join(" ")),
            1 => format!("\"{}\"^^<urn:type>", words.join(" ")),
            2 => format!("<urn:{}>", words.concat()),
            _ => format!("\"{}\"", words.join(" ")),
        }
    }

    fn event(&mut self, texts: usize, most_words: usize) -> String {
        let mut triples = String::new();
        for item in 0..texts {
            triples += &format!("<urn:triplewire:this> <urn:text> {} .\n", self.text(most_words));
            if item % 2 == 1 {
                triples += &format!("<urn:triplewire:this> <urn:item> _:i{item} .\n");
                triples += &format!("_:i{item} <urn:text> {} .\n", self.text(most_words));
                triples += &format!("_:i{item} <urn:n> \"{}\"^^<{INTEGER}> .\n", self.below(4));
            }
        }
        triples
    }
}

const INTEGER: &str = "http://www.w3.org/2001/XMLSchema#integer";

#[test]
fn engines_agree_on_long_texts_and_large_arrays_of_texts() {
    let (mut matched, mut tried) = (0, 0);
    for seed in seeds(0..6) {
        println!("seed {seed}");
        let (mut draw, mut pair) = (Draw::new(seed), Pair::new(String::new()));
        for (texts, most_words) in [(60, 2), (2, 300)] {
            for _ in 0..200 {
                assert!(pair.insert(draw.below(300) as u64, Subscription::sparql(draw.query())));
            }
            matched += pair.agreed(&draw.event(texts, most_words), None).len();
            tried += pair.subscriptions.len();
        }
        (0..300).for_each(|number| pair.remove(number));
    }
    assert!(
        (10..90).contains(&(100 * matched / tried)),
        "{matched} of {tried} tries matched, which tests little"
    );
}
