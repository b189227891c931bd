//! Keys: facts that an event must have for a pattern to match, and that are cheap to read off it.

use std::sync::Arc;

use smallvec::SmallVec;

use super::leaf::{Case, Place};
use super::scale::{Interval, Scale};
use super::term_set::TermSet;
use crate::graph::{GraphName, OwnedTerm};

/// The most segments of a topic filter that make its key.
pub(super) const MAX_TOPIC_SEGMENTS: usize = 16;

/// Where a path starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Anchor {
    /// At `tw:this`.
    Home,
    /// At any vertex, each path at its own.
    Anywhere,
    /// At the one vertex on which the pattern's tree is tried.
    Root,
}

/// A sequence of properties from an anchor. A parent is an earlier path of the same [`Keys`].
#[derive(Debug)]
pub(super) enum Path {
    Start(Anchor),
    Step { parent: usize, graph: GraphName, property: OwnedTerm },
}

/// What is true of some vertex at the end of a path.
#[derive(Clone, Debug)]
pub(super) enum Fact {
    Exists,
    Is(OwnedTerm),
    /// It is this term, and the path leads to no other vertex.
    IsOnly(OwnedTerm),
    IsIn(Arc<TermSet>),
    /// It has a value on this scale, which a guard then looks at.
    Measures(Scale),
    Has(Case, Place, Box<str>),
    IsTopicUnder(Box<str>),
}

#[derive(Debug)]
pub(super) struct Key {
    pub(super) path: usize,
    pub(super) fact: Fact,
    /// Whether the event must lack it.
    pub(super) is_absent: bool,
}

/// Keys that must all be there, by their places in [`Keys::keys`].
#[derive(Clone, Debug, Default)]
pub(super) struct Combination {
    pub(super) keys: SmallVec<[u32; 8]>,
    /// For each [`Fact::Measures`] among the keys, where the value must lie.
    pub(super) guards: SmallVec<[(u32, Interval); 2]>,
    /// Whether the tree is sure to hold where the keys are there and the values well inside their guards.
    pub(super) is_proof: bool,
}

/// Wherever a tree holds, the event has one of the combinations.
#[derive(Debug, Default)]
pub(super) struct Keys {
    pub(super) paths: Vec<Path>,
    pub(super) keys: Vec<Key>,
    pub(super) combinations: Vec<Combination>,
}
