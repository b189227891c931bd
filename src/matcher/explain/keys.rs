//! A plan's keys in words.

use super::names::{Names, list, quote};
use super::tree::{in_graph, text_test};
use crate::graph::Term;
use crate::matcher::key::{Anchor, Combination, Fact, Keys, Path};
use crate::matcher::scale::{Interval, Scale};

/// Whether an event needs nothing in particular to have the combination.
pub(super) fn is_idle(keys: &Keys, combination: &Combination) -> bool {
    let mut all = combination.keys.iter().map(|&key| &keys.keys[key as usize]);
    all.all(|key| key.is_absent || matches!(&key.fact, Fact::IsTopicUnder(filter) if &**filter == "/#"))
}

pub(super) fn describe(names: &Names, keys: &Keys, combination: &Combination) -> Vec<String> {
    let term = |term: Term<'_>| names.term(&term.to_rdf());
    let describe = |&number: &u32| {
        let key = &keys.keys[number as usize];
        let fact = match &key.fact {
            Fact::Exists => "exists".into(),
            Fact::Is(constant) => format!("is {}", term(constant.as_term())),
            Fact::IsOnly(constant) => format!("is only {}", term(constant.as_term())),
            Fact::IsIn(set) => format!("is one of {}", list(set.iter().map(term))),
            Fact::Measures(scale) => {
                let guard = combination.guards.iter().find(|(guarded, _)| *guarded == number);
                range(*scale, guard.map_or(Interval::ALL, |&(_, interval)| interval))
            }
            Fact::Has(case, place, text) => text_test(*case, *place, text),
            Fact::IsTopicUnder(filter) => return format!("the topic is under {}", quote(filter)),
        };
        format!("{}{} {fact}", if key.is_absent { "not: " } else { "" }, path(names, keys, key.path))
    };
    combination.keys.iter().map(describe).collect()
}

fn path(names: &Names, keys: &Keys, mut at: usize) -> String {
    let mut properties = Vec::new();
    loop {
        let start = match &keys.paths[at] {
            Path::Step { parent, graph, property } => {
                properties.insert(0, names.iri(property.as_term().text) + in_graph(*graph));
                at = *parent;
                continue;
            }
            Path::Start(Anchor::Home) => "tw:this",
            Path::Start(Anchor::Anywhere) => "[any]",
            Path::Start(Anchor::Root) => "[root]",
        };
        return format!("{start} {}", properties.join("/")).trim_end().into();
    }
}

fn range(scale: Scale, interval: Interval) -> String {
    let what = match scale {
        // A text's place on its scale cannot be turned back into the text.
        Scale::Text => return "is a string in a range".into(),
        Scale::Address => return "is an address in a range".into(),
        Scale::Number => "is a number",
        Scale::DateTime => "is a time",
        Scale::Date => "is a date",
        Scale::AsNumber => "casts to a number",
        Scale::AsDateTime => "casts to a time",
        Scale::AsDate => "casts to a date",
        Scale::Longitude => "reaches a longitude",
        Scale::Latitude => "reaches a latitude",
    };
    let end = |word: &str, place: f64| {
        let shown = match scale {
            _ if !place.is_finite() => None,
            Scale::Longitude | Scale::Latitude => Some(((place * 1e4).round() / 1e4 + 0.0).to_string()),
            Scale::Number | Scale::AsNumber if place == 0.0 || (1e-6..1e18).contains(&place.abs()) => {
                Some(place.to_string())
            }
            Scale::Number | Scale::AsNumber => Some(format!("{place:e}")),
            _ => jiff::Timestamp::from_second(place as i64).ok().map(|time| time.to_string()),
        };
        shown.map(|shown| format!(" {word} {shown}")).unwrap_or_default()
    };
    format!("{what}{}{}", end("from", interval.low), end("up to", interval.high))
}
