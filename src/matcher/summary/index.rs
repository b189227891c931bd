//! Matching an event against many summaries, on the arc index.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use hashbrown::HashMap;
use smallvec::{SmallVec, smallvec};

use super::table::{Row, Table};
use super::value::{Sort, Value};
use super::{Summary, SummaryDigest};
use crate::graph::{GraphName, Needs, Term};
use crate::lift::Event;
use crate::matcher::budget::{DEFAULT_STEP_BUDGET, steps_for};
use crate::matcher::index::{Index, Outcome, Scratch};
use crate::matcher::key::{Anchor, Combination, Fact, Key, Keys, Path};
use crate::matcher::term_set::TermSet;
use crate::ontology::Ontology;

static NO_ONTOLOGY: LazyLock<Ontology> = LazyLock::new(Ontology::default);

/// The index keeps the room of what it has lost, so it is built again once it is down to this share of its peak.
const LEAST_FILLED: usize = 4;

/// Tells an entry from all others. Its hashes have secret keys, so nobody can prepare two that collide.
type Print = [u64; 2];

#[derive(Default)]
pub(crate) struct SummaryIndex {
    index: Index,
    /// Each summary's place in `summaries`. A [`Wanted`] shares it.
    places: Arc<HashMap<SummaryDigest, u32>>,
    summaries: Vec<Option<Summary>>,
    free_places: Vec<u32>,
    hashers: [RandomState; 2],
    /// The number under which the index has each distinct entry.
    numbers: HashMap<Print, u32>,
    /// By those numbers, the places of the summaries that have the entry.
    holders: Vec<SmallVec<[u32; 4]>>,
    free_numbers: Vec<u32>,
    /// The most entries that the summaries have had in all, and how many they have now.
    peak: usize,
    entries: usize,
}

/// Which summaries want one event. It keeps its memory, so keep one for each thread.
#[derive(Default)]
pub(crate) struct Wanted {
    places: Arc<HashMap<SummaryDigest, u32>>,
    by_place: Vec<bool>,
    scratch: Scratch,
    outcome: Outcome,
}

impl Wanted {
    /// A summary that was not in the index may want anything.
    pub(crate) fn by(&self, summary: &Summary) -> bool {
        !summary.is_empty() && self.places.get(&summary.digest()).is_none_or(|&at| self.by_place[at as usize])
    }
}

impl SummaryIndex {
    pub(crate) fn has(&self, summary: &Summary) -> bool {
        self.places.contains_key(&summary.digest())
    }

    pub(crate) fn insert(&mut self, summary: &Summary) {
        if self.has(summary) {
            return;
        }
        let place = take_free(&mut self.free_places, &mut self.summaries);
        self.summaries[place as usize] = Some(summary.clone());
        Arc::make_mut(&mut self.places).insert(summary.digest(), place);
        self.entries += summary.entries();
        self.peak = self.peak.max(self.entries);
        let table = summary.table();
        let mut facts = vec![None; table.keys.len()];
        for (row, print) in table.rows.iter().zip(self.prints(&table)) {
            let number = *self.numbers.entry(print).or_insert_with(|| {
                let number = take_free(&mut self.free_numbers, &mut self.holders);
                let (keys, needs) = keys_of(&table, row, &mut facts);
                self.index.insert_keys(number.into(), &keys, needs, &NO_ONTOLOGY);
                number
            });
            let holders = &mut self.holders[number as usize];
            if holders.last() != Some(&place) {
                holders.push(place);
            }
        }
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&SummaryDigest) -> bool) {
        let places = self.places.iter().filter(|(digest, _)| !keep(digest)).map(|(_, &place)| place);
        let gone = Vec::from_iter(places.filter_map(|at| Some((at, self.summaries[at as usize].take()?))));
        self.entries -= gone.iter().map(|(_, summary)| summary.entries()).sum::<usize>();
        if self.entries * LEAST_FILLED < self.peak {
            let kept = std::mem::take(self).summaries;
            return kept.iter().flatten().for_each(|summary| self.insert(summary));
        }
        for (place, summary) in gone {
            Arc::make_mut(&mut self.places).remove(&summary.digest());
            self.free_places.push(place);
            for print in self.prints(&summary.table()) {
                let Some(&number) = self.numbers.get(&print) else { continue };
                let holders = &mut self.holders[number as usize];
                holders.retain(|holder| *holder != place);
                if holders.is_empty() {
                    holders.shrink_to_fit();
                    self.numbers.remove(&print);
                    self.free_numbers.push(number);
                    self.index.remove(number.into());
                }
            }
        }
    }

    /// Where the event's graphs go past a limit, every summary wants it.
    pub(crate) fn matches(&self, event: &mut Event, wanted: &mut Wanted) {
        let Wanted { places, by_place, scratch, outcome } = wanted;
        if !Arc::ptr_eq(places, &self.places) {
            *places = Arc::clone(&self.places);
        }
        let is_ready = event.prepare(&NO_ONTOLOGY, self.index.needs()).is_ok();
        by_place.clear();
        by_place.resize(self.summaries.len(), !is_ready);
        if !is_ready {
            return;
        }
        self.index.search(event.graph(), steps_for(event.graph(), DEFAULT_STEP_BUDGET), scratch, outcome);
        for number in outcome.ids.drain(..).chain(outcome.failures.drain(..).map(|(number, _)| number)) {
            self.holders[number as usize].iter().for_each(|&place| by_place[place as usize] = true);
        }
        outcome.candidates = 0;
    }

    /// One for each row, whatever the order of its keys.
    fn prints(&self, table: &Table) -> Vec<Print> {
        let sites =
            Vec::from_iter(table.sites.iter().map(|it| self.hashers.each_ref().map(|by| by.hash_one(it))));
        let keys = Vec::from_iter(table.keys.iter().map(|key| {
            [0, 1]
                .map(|half| self.hashers[half].hash_one((sites[key.site as usize][half], key.value.bytes())))
        }));
        let add = |sum: Print, key: usize| [0, 1].map(|half| sum[half].wrapping_add(keys[key][half]));
        table.rows.iter().map(|row| row.keys().fold([0; 2], add)).collect()
    }

    /// How many distinct entries are filed, and how many there is room for.
    #[cfg(test)]
    pub(super) fn filed(&self) -> (usize, usize) {
        (self.index.len(), self.holders.len())
    }
}

fn take_free<T: Default>(free: &mut Vec<u32>, items: &mut Vec<T>) -> u32 {
    free.pop().unwrap_or_else(|| {
        items.push(T::default());
        items.len() as u32 - 1
    })
}

/// A row as the index takes it. `facts` keeps those of the table's keys that are not ranges.
fn keys_of(table: &Table, row: &Row, facts: &mut [Option<SmallVec<[Fact; 1]>>]) -> (Keys, Needs) {
    let (mut found, mut needs) = (Keys::default(), Needs::default());
    let (mut all, mut choice) = (Combination::default(), 0..0);
    for at in row.keys() {
        let (site, value) = (&table.sites[table.keys[at].site as usize], &table.keys[at].value);
        found.paths.push(Path::Start(site.anchor));
        for (graph, property) in &site.steps {
            let (parent, graph) = (found.paths.len() - 1, *graph);
            found.paths.push(Path::Step { parent, graph, property: property.clone() });
            needs |= Needs::of_arc(graph, property.as_term().text);
        }
        if site.steps.is_empty() && site.anchor != Anchor::Home {
            needs |= GraphName::Default;
        }
        let (path, first) = (found.paths.len() - 1, found.keys.len() as u32);
        let key = |fact| Key { path, fact, is_absent: false };
        if value.sort() == Sort::Ranges {
            found.keys.extend(site.scales().map(|scale| key(Fact::Measures(scale))));
            all.guards.extend((first..).zip(value.ranges()));
        } else {
            let facts = facts[at].get_or_insert_with(|| facts_of(value));
            found.keys.extend(facts.iter().cloned().map(key));
            // Only one choice is filed, so that an entry never multiplies.
            if facts.len() > 1 {
                choice = first..found.keys.len() as u32;
                continue;
            }
        }
        all.keys.extend(first..found.keys.len() as u32);
    }
    let with = |key| Combination { keys: all.keys.iter().copied().chain([key]).collect(), ..all.clone() };
    found.combinations = if choice.is_empty() { vec![all] } else { choice.map(with).collect() };
    (found, needs)
}

/// One of them must hold.
fn facts_of(value: &Value) -> SmallVec<[Fact; 1]> {
    match value.sort() {
        Sort::Terms if value.has_one_atom() => value.terms().map(|term| Fact::Is(term.to_owned())).collect(),
        Sort::Terms => {
            let (origin, terms) = (blake3::hash(value.bytes()).into(), value.terms().map(Term::to_owned));
            smallvec![Fact::IsIn(Arc::new(TermSet::new(origin, 1, terms.collect())))]
        }
        Sort::Needle(case, place) => smallvec![Fact::Has(case, place, value.text().into())],
        Sort::Filters => value.texts().map(|filter| Fact::IsTopicUnder(filter.into())).collect(),
        Sort::Exists | Sort::Ranges => smallvec![Fact::Exists],
    }
}
