//! From patterns to a summary, by way of the keys that the index would file them under.

use std::collections::VecDeque;
use std::sync::Arc;

use super::codec::MOST_STEPS;
use super::table::{Clause, Site, Step, Table};
use super::value::{MOST_TEXT, Sort, Value};
use super::{Summary, expand, shrink, topics};
use crate::graph::vocab::tw;
use crate::graph::{GraphName, Term};
use crate::matcher::DEFAULT_STEP_BUDGET;
use crate::matcher::compile::{self, Background, Sets};
use crate::matcher::key::{Anchor, Combination, Fact, Keys, Path};
use crate::matcher::scale::{Interval, Scale};
use crate::matcher::term_set::TermSet;
use crate::ontology::Ontology;
use crate::pattern::Pattern;

/// How many entries the ontology may make of one.
const MOST_PRODUCT: usize = 32;
/// A pattern with more entries than this has long lists of terms, which shrink better one by one.
const MOST_MERGED: usize = 32;
/// The sets from `tw:ontology` that are kept for later patterns.
const KEPT_SETS: usize = 16;

/// Makes the summary of any number of patterns, in bounded memory.
pub(crate) struct Summarizer {
    ontology: Arc<Ontology>,
    within: Vec<String>,
    sets: Sets,
    recent_sets: VecDeque<Arc<TermSet>>,
    table: Table,
}

impl Summarizer {
    /// `ontology` is the one that the patterns are matched under. Only events under the filters `within` matter.
    pub(crate) fn new(ontology: Arc<Ontology>, within: &[String]) -> Self {
        let (sets, recent_sets, table) = Default::default();
        Self { ontology, within: within.to_vec(), sets, recent_sets, table }
    }

    pub(crate) fn add(&mut self, pattern: &Pattern) {
        let own = pattern.topic().unwrap_or(topics::ALL);
        let filters = match self.within.iter().any(|shared| topics::covers(shared, own)) {
            true => vec![own.to_owned()],
            false => self.within.iter().filter_map(|shared| topics::meet(shared, own)).collect(),
        };
        if filters.is_empty() {
            return;
        }
        let steps = vec![(GraphName::Envelope, Term::iri(tw::TOPIC).to_owned())];
        let topic =
            Clause { site: Site { steps, ..Site::start(Anchor::Home) }, value: Value::of_filters(filters) };
        let topic = Vec::from_iter((topic.value.sort() == Sort::Filters).then_some(topic));

        let background =
            Background { ontology: &self.ontology, sets: &self.sets, budget: DEFAULT_STEP_BUDGET };
        let keys = compile::compile(pattern, &background).keys;
        self.keep_sets(&keys);
        if keys.combinations.len() <= MOST_MERGED {
            let entries = keys.combinations.iter().filter_map(|one| self.clauses(&keys, one)).collect();
            merged(entries).into_iter().for_each(|clauses| self.add_entry(clauses, &topic));
            return;
        }
        for combination in &keys.combinations {
            if let Some(clauses) = self.clauses(&keys, combination) {
                self.add_entry(clauses, &topic);
            }
        }
    }

    pub(crate) fn finish(self) -> Summary {
        Summary::of(self.table, Summary::MOST_BYTES)
    }

    /// The bytes of the values that it holds.
    #[cfg(test)]
    pub(super) fn held(&self) -> usize {
        self.table.keys.iter().map(|key| key.value.bytes().len()).sum()
    }

    fn keep_sets(&mut self, keys: &Keys) {
        for key in &keys.keys {
            if let Fact::IsIn(set) = &key.fact
                && !self.recent_sets.contains(set)
            {
                self.recent_sets.truncate(KEPT_SETS - 1);
                self.recent_sets.push_front(Arc::clone(set));
            }
        }
    }

    /// Those of the keys that mean the same at every broker, on the entailed graph. None if no event has them.
    fn clauses(&self, keys: &Keys, combination: &Combination) -> Option<Vec<Clause>> {
        let present = combination.keys.iter().filter(|&&at| !keys.keys[at as usize].is_absent);
        let present = Vec::from_iter(present.map(|&at| (at, site_of(keys, keys.keys[at as usize].path))));
        let guard = |key: u32| {
            combination.guards.iter().find(|guard| guard.0 == key).map_or(Interval::ALL, |it| it.1)
        };
        let mut clauses = Vec::with_capacity(present.len());
        for (at, (start, site)) in &present {
            let is_a_subject = || {
                let others = present.iter().filter(|(_, (other, _))| other == start);
                let mut firsts = others.filter_map(|(_, (_, site))| site.steps.first());
                firsts.any(|step| expand::keeps_its_subject(&self.ontology, step))
            };
            if site.steps.len() > MOST_STEPS
                || site.steps.iter().any(is_local)
                || site.steps.is_empty() && !is_a_subject()
            {
                continue;
            }
            let (scale, value) = match &keys.keys[*at as usize].fact {
                Fact::Exists => (None, Value::default()),
                Fact::Is(term) | Fact::IsOnly(term) => (None, Value::of_terms([term.as_term()])),
                Fact::IsIn(set) if set.iter().next().is_none() => return None,
                Fact::IsIn(set) => (None, Value::of_terms(set.iter())),
                Fact::Has(case, place, needle) => (None, Value::of_needle(*case, *place, needle, MOST_TEXT)),
                // The latitudes of a box are the key after its longitudes.
                Fact::Measures(Scale::Longitude) => {
                    (Some(Scale::Longitude), Value::of_ranges([guard(*at), guard(at + 1)]))
                }
                Fact::Measures(Scale::Latitude) | Fact::IsTopicUnder(_) => continue,
                Fact::Measures(scale) => (Some(*scale), Value::of_ranges([guard(*at)])),
            };
            clauses.push(Clause { site: Site { scale, ..site.clone() }, value });
        }
        Some(clauses)
    }

    fn add_entry(&mut self, clauses: Vec<Clause>, topic: &[Clause]) {
        let factors = clauses.into_iter().filter_map(|clause| expand::alternatives(&self.ontology, clause));
        let mut factors = Vec::from_iter(factors);
        factors.sort_by_key(Vec::len);
        let mut entries = vec![topic.to_vec()];
        for mut factor in factors {
            if let ([entry], 1) = (&mut entries[..], factor.len()) {
                entry.append(&mut factor);
            } else if entries.len() * factor.len() <= MOST_PRODUCT {
                let pairs = entries.iter().flat_map(|entry| factor.iter().map(move |clause| (entry, clause)));
                entries =
                    pairs.map(|(entry, clause)| entry.iter().chain([clause]).cloned().collect()).collect();
            }
        }
        for mut entry in entries {
            simplify(&mut entry);
            self.table.push(entry);
        }
        shrink::make_room(&mut self.table);
    }
}

/// The place of a path's start among the paths, and its site.
fn site_of(keys: &Keys, path: usize) -> (usize, Site) {
    match &keys.paths[path] {
        Path::Start(anchor) => (path, Site::start(*anchor)),
        Path::Step { parent, graph, property } => {
            let (start, mut site) = site_of(keys, *parent);
            site.steps.push((*graph, property.clone()));
            (start, site)
        }
    }
}

/// Whether each broker gives it a value of its own.
fn is_local((graph, property): &Step) -> bool {
    *graph == GraphName::Envelope && [tw::TIME, tw::PUBLISHER].contains(&property.as_term().text)
}

fn has_long_property(clause: &Clause) -> bool {
    clause.site.steps.iter().any(|(_, property)| property.as_term().text.len() > MOST_TEXT)
}

/// Makes one of the entries that differ only in the terms of one key.
fn merged(mut entries: Vec<Vec<Clause>>) -> Vec<Vec<Clause>> {
    let only_difference = |a: &[Clause], b: &[Clause]| {
        let mut places = (0..a.len().min(b.len())).filter(|&at| a[at] != b[at]);
        let at = places.next().filter(|_| a.len() == b.len() && places.next().is_none())?;
        let are_terms = [a, b].iter().all(|entry| entry[at].value.sort() == Sort::Terms);
        (are_terms && a[at].site == b[at].site).then_some(at)
    };
    loop {
        let mut pairs = (0..entries.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
        let found = pairs.find_map(|(a, b)| Some((a, b, only_difference(&entries[a], &entries[b])?)));
        let Some((a, b, at)) = found else { return entries };
        let other = entries.remove(b);
        entries[a][at].value = Value::of_terms(entries[a][at].value.terms().chain(other[at].value.terms()));
    }
}

/// Drops the keys that others imply or that cannot be written, and puts last those that can best be spared.
fn simplify(entry: &mut Vec<Clause>) {
    entry.retain(|clause| !has_long_property(clause));
    for at in (0..entry.len()).rev() {
        let Clause { site, value } = &entry[at];
        let leads_to = |other: &Site| match site.anchor {
            Anchor::Anywhere => {
                (0..other.steps.len()).any(|from| other.steps[from..].starts_with(&site.steps))
            }
            anchor => anchor == other.anchor && other.steps.starts_with(&site.steps),
        };
        let mut others = entry.iter().enumerate().filter(|&(other, _)| other != at);
        if value.sort() == Sort::Exists && others.any(|(_, other)| leads_to(&other.site)) {
            entry.remove(at);
        }
    }
    entry.sort_by_key(|clause| match clause.value.sort() {
        Sort::Filters => 0,
        Sort::Terms | Sort::Needle(..) => 1,
        Sort::Ranges => 2,
        Sort::Exists => 3,
    });
}
