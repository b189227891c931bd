//! Ways to read keys off a vertex. Any number of keys share one probe, and differ in its reading.

use crate::graph::hash_bytes;
use crate::graph::topic::segments;
use crate::matcher::leaf::{Case, Place};
use crate::matcher::scale::Scale;

/// The most bytes of a prefix or suffix that make its key.
const MAX_AFFIX: usize = 96;
/// The most bytes of a word that make its key. Each length in use costs a pass over the text.
const MAX_WORD: usize = 8;
/// The most segments of a topic filter that make its key.
const MAX_SEGMENTS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Probe {
    /// Reads 0.
    Exists,
    /// Reads the term's symbol.
    Is,
    /// The same, if the path leads to no other vertex.
    IsOnly,
    /// Reads each shared set that the term is in.
    IsIn,
    /// Reads 0 if the value is on the scale.
    Measures(Scale),
    Fragment(Fragment),
    Topic(TopicShape),
}

impl Probe {
    /// Whether it reads at every place in a text.
    #[inline]
    pub(super) fn is_word(self) -> bool {
        matches!(self, Self::Fragment(Fragment { place: Place::Within, .. }))
    }
}

/// Reads the hash of each run of `length` bytes at that place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Fragment {
    pub(super) case: Case,
    place: Place,
    length: u8,
}

impl Fragment {
    /// The probe by which every text with this needle, which is not empty, gives all the readings of the needle itself.
    pub(super) fn of(case: Case, place: Place, needle: &str) -> Self {
        let most = match place {
            Place::Whole => 0,
            Place::Start | Place::End => MAX_AFFIX,
            Place::Within => MAX_WORD,
        };
        Self { case, place, length: needle.len().min(most) as u8 }
    }

    #[inline(always)]
    pub(super) fn read(self, text: &str, mut each: impl FnMut(u32)) {
        let (text, length) = (text.as_bytes(), usize::from(self.length));
        let mut give = |bytes: &[u8]| each(hash_bytes(0, bytes) as u32);
        match self.place {
            _ if text.len() < length => {}
            Place::Whole => give(text),
            Place::Start => give(&text[..length]),
            Place::End => give(&text[text.len() - length..]),
            Place::Within => {
                // A run is at most a word, so it slides through one and needs a single multiplication.
                let slide = |run: u64, &byte: &u8| run << 8 | u64::from(byte);
                let mut run = text[..length - 1].iter().fold(0, slide);
                for byte in &text[length - 1..] {
                    run = slide(run, byte) & u64::MAX >> (64 - 8 * length);
                    each((run.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32);
                }
            }
        }
    }
}

/// Reads the hash of a topic's segments, less those where filters of this shape have a wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct TopicShape {
    length: u8,
    /// A bit for each `+`.
    skipped: u16,
    /// Whether more segments may follow.
    is_open: bool,
}

impl TopicShape {
    /// The filter's shape, and the reading of every topic that it covers.
    pub(super) fn of(filter: &str) -> (Self, u32) {
        let fixed = segments(filter).take_while(|&segment| segment != "#").take(MAX_SEGMENTS);
        let length = fixed.clone().count();
        let skipped = fixed.enumerate().filter(|(_, segment)| *segment == "+").map(|(at, _)| 1 << at).sum();
        let shape = Self { length: length as u8, skipped, is_open: segments(filter).count() > length };
        (shape, shape.hash(&mut segments(filter)).unwrap_or_default())
    }

    pub(super) fn read(self, topic: &str) -> Option<u32> {
        let mut rest = segments(topic);
        self.hash(&mut rest).filter(|_| self.is_open || rest.next().is_none())
    }

    fn hash<'a>(self, segments: &mut impl Iterator<Item = &'a str>) -> Option<u32> {
        let mut hash = 0;
        for at in 0..self.length {
            let segment = segments.next()?;
            if self.skipped >> at & 1 == 0 {
                hash = hash_bytes(hash, segment.as_bytes());
            }
        }
        Some(hash as u32)
    }
}
