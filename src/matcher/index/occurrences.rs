//! Where in an event's texts a needle may be. Without this, each candidate would search every element
//! of a large array, or all of a long text.
//!
//! A listing costs a pass over all the texts, so it is made only once plain searches have cost as much.

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::probe::Fragment;
use super::words::{Lengths, Run, Words};
use crate::graph::{TermId, Terms};
use crate::matcher::leaf::{Case, Place};

/// Costs are in the time that sieving one byte takes. This is that of listing or testing a short text.
pub(super) const COST_OF_A_TERM: usize = 24;
/// A plain search reads about this many bytes in that time.
const BYTES_SEARCHED: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Occurrence {
    reading: u32,
    pub(super) vertex: TermId,
    offset: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Listed {
    Fragments(Fragment),
    Words(Lengths),
}

#[derive(Default)]
struct Listing {
    /// What plain searches have cost.
    forgone: usize,
    /// In order.
    all: Option<Vec<Occurrence>>,
}

/// What has been worked out of one event's texts.
#[derive(Default)]
pub(super) struct Occurrences {
    listings: HashMap<(Case, Listed), Listing>,
    /// Long texts in other cases.
    recased: HashMap<(TermId, Case), String>,
}

pub(super) struct Texts<'a> {
    pub(super) terms: &'a Terms,
    pub(super) words: &'a Words,
    pub(super) known: &'a mut Occurrences,
}

impl Occurrences {
    #[inline]
    pub(super) fn clear(&mut self) {
        if !(self.listings.is_empty() && self.recased.is_empty()) {
            *self = Self::default();
        }
    }
}

fn with_reading(all: &[Occurrence], reading: u32) -> &[Occurrence] {
    let rest = &all[all.partition_point(|one| one.reading < reading)..];
    &rest[..rest.partition_point(|one| one.reading == reading)]
}

impl Texts<'_> {
    /// A long text, whose case is changed once for all searches.
    pub(super) fn in_case(&mut self, vertex: TermId, case: Case) -> &str {
        let text = self.terms.get(vertex).parts().0;
        match case {
            Case::AsWritten => text,
            _ => self.known.recased.entry((vertex, case)).or_insert_with(|| case.apply(text).into_owned()),
        }
    }

    /// Whether a long text has the needle.
    pub(super) fn contains(&mut self, vertex: TermId, case: Case, needle: &str) -> bool {
        let cost = self.terms.get(vertex).text.len() / BYTES_SEARCHED;
        let starts = self.of(case, Place::Within, needle, cost).and_then(|(all, into_needle)| {
            let rest = &all[all.partition_point(|one| one.vertex < vertex)..];
            let own = &rest[..rest.partition_point(|one| one.vertex == vertex)];
            let starts = own.iter().filter_map(|one| (one.offset as usize).checked_sub(into_needle));
            (own.len() * needle.len() <= cost).then(|| starts.collect::<SmallVec<[_; 4]>>())
        });
        let text = self.in_case(vertex, case);
        match starts {
            Some(starts) => starts.iter().any(|&at| text.as_bytes()[at..].starts_with(needle.as_bytes())),
            None => text.contains(needle),
        }
    }

    /// All places where the needle is and perhaps others, by vertex, and how far into the needle their
    /// offsets are. With none, the caller is to search plainly, at the given cost.
    pub(super) fn of(
        &mut self,
        case: Case,
        place: Place,
        needle: &str,
        cost: usize,
    ) -> Option<(&[Occurrence], usize)> {
        let words = self.words;
        if needle.is_empty() {
            return None;
        }
        if let Some(fragment) = Fragment::of(place, needle) {
            let all = self.listing(case, Listed::Fragments(fragment), cost)?;
            return Some((with_reading(all, fragment.read(needle)?), 0));
        }
        let all = self.listing(case, Listed::Words(Lengths::with(needle)), cost)?;
        // The needle's own key is among these, unless its pattern had too many keys to keep it.
        let runs = Run::all_of(needle).enumerate().filter(|&(_, run)| words.finds(run));
        runs.map(|(at, run)| (with_reading(all, run.reading()), at)).min_by_key(|(found, _)| found.len())
    }

    fn listing(&mut self, case: Case, listed: Listed, cost: usize) -> Option<&[Occurrence]> {
        let (terms, words) = (self.terms, self.words);
        let listing = self.known.listings.entry((case, listed)).or_default();
        if listing.forgone < terms.len() * COST_OF_A_TERM + terms.text_len() {
            listing.forgone += cost;
            return None;
        }
        Some(listing.all.get_or_insert_with(|| {
            let mut all = Vec::new();
            for vertex in terms.ids() {
                let text = case.apply(terms.get(vertex).parts().0);
                let mut add =
                    |reading, offset: usize| all.push(Occurrence { reading, vertex, offset: offset as u32 });
                match listed {
                    Listed::Fragments(fragment) => {
                        fragment.read(&text).into_iter().for_each(|reading| add(reading, 0))
                    }
                    Listed::Words(lengths) => words.find(&text, lengths, add),
                }
            }
            all.sort_unstable();
            all
        }))
    }
}
