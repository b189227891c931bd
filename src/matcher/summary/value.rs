//! What a key asks of the vertex at the end of its path, as bytes that sort and compare cheaply.

use smallvec::SmallVec;

use super::topics;
use crate::graph::{Kind, Term};
use crate::matcher::leaf::{Case, Place};
use crate::matcher::scale::Interval;

/// The most bytes of one term, needle, filter or property.
pub(super) const MOST_TEXT: usize = 512;
pub(super) const MOST_TERMS: usize = 4096;
/// Each is filed apart.
pub(super) const MOST_FILTERS: usize = 4;
/// Sets with more bytes are not compared member by member.
const SMALL_SET: usize = 256;

/// No text holds it.
const BETWEEN: u8 = 0xFF;
// An atom's first byte is the number of its term's kind, or one of these. They are part of the format.
const FIRST_NEEDLE: u8 = 16;
const FILTER: u8 = 32;
const RANGES: u8 = 33;
const CASES: [Case; 4] = [Case::AsWritten, Case::Lower, Case::Upper, Case::Folded];
const PLACES: [Place; 4] = [Place::Whole, Place::Start, Place::End, Place::Within];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sort {
    /// Any vertex.
    Exists,
    /// One of some terms.
    Terms,
    Needle(Case, Place),
    /// A topic under one of some filters.
    Filters,
    /// A value in an interval, or a geometry that touches a box.
    Ranges,
}

/// Sorted *atoms*, each a tag and a text, or else the ends of intervals. The default is [`Sort::Exists`].
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Value(SmallVec<[u8; 24]>);

impl Value {
    fn of_atoms<'a>(atoms: impl IntoIterator<Item = (u8, &'a str)>) -> Self {
        let mut value = Self::default();
        for (tag, text) in atoms {
            value.push_atom(&[tag]);
            value.0.extend_from_slice(text.as_bytes());
        }
        value
    }

    /// Whoever takes the atom from outside must then ask [`Value::is_valid`].
    pub(super) fn push_atom(&mut self, atom: &[u8]) {
        if !self.0.is_empty() {
            self.0.push(BETWEEN);
        }
        self.0.extend_from_slice(atom);
    }

    /// Terms that are too many or too long give what they start with.
    pub(super) fn of_terms<'a>(terms: impl IntoIterator<Item = Term<'a>>) -> Self {
        let mut terms: SmallVec<[_; 4]> = terms.into_iter().collect();
        if terms.len() > MOST_TERMS || terms.iter().any(|term| term.text.len() > MOST_TEXT) {
            return Self::of_common_start(terms);
        }
        terms.sort_unstable_by_key(|term| (term.kind, term.text));
        terms.dedup();
        Self::of_atoms(terms.iter().map(|term| (term.kind as u8, term.text)))
    }

    pub(super) fn of_common_start<'a>(terms: impl IntoIterator<Item = Term<'a>>) -> Self {
        let common = |a: &'a str, b: &'a str| &a[..a.floor_char_boundary(shared(a.as_bytes(), b.as_bytes()))];
        let start = terms.into_iter().map(|term| term.parts().0).reduce(common);
        Self::of_needle(Case::AsWritten, Place::Start, start.unwrap_or_default(), MOST_TEXT)
    }

    /// Keeps at most so many bytes of the needle.
    pub(super) fn of_needle(case: Case, place: Place, needle: &str, most: usize) -> Self {
        let (place, kept) = match place {
            _ if needle.len() <= most => (place, needle),
            Place::End => (place, &needle[needle.ceil_char_boundary(needle.len() - most)..]),
            Place::Whole => (Place::Start, &needle[..needle.floor_char_boundary(most)]),
            Place::Start | Place::Within => (place, &needle[..needle.floor_char_boundary(most)]),
        };
        let tag = FIRST_NEEDLE + case as u8 * PLACES.len() as u8 + place as u8;
        Self::of_atoms((!kept.is_empty() || place == Place::Whole).then_some((tag, kept)))
    }

    /// Filters that are too many or too long give one that covers them. A filter of all topics asks nothing.
    pub(super) fn of_filters(mut filters: Vec<String>) -> Self {
        if filters.len() > MOST_FILTERS {
            filters = Vec::from_iter(filters.into_iter().reduce(|a, b| topics::join(&a, &b)));
        }
        for filter in &mut filters {
            while filter.len() > MOST_TEXT {
                *filter = topics::wider(filter);
            }
        }
        if filters.iter().any(|filter| filter == topics::ALL) {
            return Self::default();
        }
        filters.sort_unstable();
        filters.dedup();
        Self::of_atoms(filters.iter().map(|filter| (FILTER, filter.as_str())))
    }

    /// Of those that start alike, the widest sorts first.
    pub(super) fn of_ranges(ranges: impl IntoIterator<Item = Interval>) -> Self {
        let mut bytes = SmallVec::from_slice(&[RANGES]);
        for Interval { low, high } in ranges {
            // What touches an interval whose ends have crossed touches each of them.
            let ends = match low.is_nan() || high.is_nan() {
                true => [f64::NEG_INFINITY; 2],
                false => [low.min(high), -high],
            };
            for bits in ends.map(|end| (end + 0.0).to_bits()) {
                bytes
                    .extend_from_slice(&(if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }).to_be_bytes());
            }
        }
        Self(bytes)
    }

    pub(super) fn sort(&self) -> Sort {
        match self.0.first() {
            None => Sort::Exists,
            Some(&(..FIRST_NEEDLE)) => Sort::Terms,
            Some(&tag @ FIRST_NEEDLE..FILTER) => {
                let number = usize::from(tag - FIRST_NEEDLE);
                Sort::Needle(CASES[number / PLACES.len()], PLACES[number % PLACES.len()])
            }
            Some(&FILTER) => Sort::Filters,
            Some(_) => Sort::Ranges,
        }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Not for ranges. [`Sort::Exists`] has one, which is empty.
    pub(super) fn atoms(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split(|&byte| byte == BETWEEN)
    }

    pub(super) fn has_one_atom(&self) -> bool {
        !self.0.contains(&BETWEEN)
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = &str> {
        self.atoms().map(|atom| str::from_utf8(&atom[1..]).expect("it is valid"))
    }

    /// That of its first atom.
    pub(super) fn text(&self) -> &str {
        self.texts().next().unwrap_or_default()
    }

    pub(super) fn terms(&self) -> impl Iterator<Item = Term<'_>> {
        self.atoms().zip(self.texts()).map(|(atom, text)| Term::new(Kind::ALL[usize::from(atom[0])], text))
    }

    pub(super) fn ranges(&self) -> impl Iterator<Item = Interval> {
        let end = |bytes: [u8; 8]| {
            let bits = u64::from_be_bytes(bytes);
            f64::from_bits(if bits >> 63 == 1 { bits ^ 1 << 63 } else { !bits })
        };
        let ends = self.0[1..].as_chunks::<8>().0.as_chunks::<2>().0;
        ends.iter().map(move |&[low, high]| Interval { low: end(low), high: 0.0 - end(high) })
    }

    /// How many entries of the index it takes.
    pub(super) fn filings(&self) -> usize {
        if self.sort() == Sort::Filters { self.atoms().count() } else { 1 }
    }

    /// Whether its atoms are as the functions above make them.
    pub(super) fn is_valid(&self) -> bool {
        let (sort, mut last) = (self.sort(), None);
        let most = match sort {
            Sort::Exists => return true,
            Sort::Terms => MOST_TERMS,
            Sort::Needle(..) => 1,
            Sort::Filters => MOST_FILTERS,
            Sort::Ranges => return false,
        };
        self.atoms().enumerate().all(|(at, atom)| {
            let Some((&tag, text)) = atom.split_first() else { return false };
            let is_of_its_sort = match sort {
                Sort::Terms => Kind::ALL.get(usize::from(tag)).is_some_and(|&kind| kind != Kind::Blank),
                Sort::Needle(_, place) => place == Place::Whole || !text.is_empty(),
                _ => tag == FILTER,
            };
            let is_text = text.len() <= MOST_TEXT && str::from_utf8(text).is_ok();
            at < most && is_of_its_sort && is_text && last.replace(atom) < Some(atom)
        })
    }

    /// True only if it holds of every vertex that the other does. Both are of one site.
    pub(super) fn covers(&self, other: &Self) -> bool {
        match (self.sort(), other.sort()) {
            (Sort::Exists, _) => true,
            (Sort::Ranges, Sort::Ranges) => {
                self.ranges().zip(other.ranges()).all(|(a, b)| a.low <= b.low && b.high <= a.high)
            }
            (Sort::Terms, Sort::Terms) if self.0.len() <= SMALL_SET && other.0.len() < self.0.len() => {
                other.atoms().all(|atom| self.atoms().any(|own| own == atom))
            }
            (Sort::Needle(Case::AsWritten, Place::Start), Sort::Terms) if other.0.len() <= SMALL_SET => {
                other.terms().all(|term| term.parts().0.starts_with(self.text()))
            }
            (Sort::Needle(case, Place::Start), Sort::Needle(same, Place::Start | Place::Whole)) => {
                case == same && other.0[1..].starts_with(&self.0[1..])
            }
            (Sort::Filters, Sort::Filters) => {
                other.texts().all(|narrow| self.texts().any(|wide| topics::covers(wide, narrow)))
            }
            _ => false,
        }
    }
}

/// How many bytes the two start with alike.
pub(super) fn shared(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
