//! The leaves of a tree that are more than a constant or a comparison.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use super::budget::spend;
use super::scale::{Interval, Scale};
use super::term_set::TermSet;
use crate::graph::topic::topic_matches;
use crate::graph::value::Operator;
use crate::graph::{Kind, Term, TermId, Terms};
use crate::pattern::expression::geometry::{Region, Shape};
use crate::pattern::expression::{self, Context, Derived, Expr, Item};
use crate::pattern::regex;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Test {
    /// The vertex is a topic that this filter covers.
    Topic(Box<str>),
    /// A search of the vertex's text gives `outcome`. A vertex with no text gives neither outcome.
    Text {
        view: View,
        search: Search,
        outcome: bool,
    },
    /// The test's vertices are a row of the set.
    In(Arc<TermSet>),
    Expression(Opaque),
    Region(Box<Region>),
}

/// Which text of a vertex is searched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct View {
    /// Under `STR`, which takes IRIs and all literals, not strings alone.
    pub(super) any_term: bool,
    pub(super) case: Case,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Case {
    #[default]
    AsWritten,
    Lower,
    Upper,
    /// Each character as one that stands for all its cases. It is for keys alone.
    Folded,
}

impl Case {
    pub(super) fn apply(self, text: &str) -> Cow<'_, str> {
        let mut recased = match self {
            Self::AsWritten => return text.into(),
            _ if text.is_ascii() => text.to_owned(),
            // This letter alone has a lower case that depends on its neighbours.
            Self::Lower if text.contains('Σ') => text.to_lowercase(),
            Self::Lower => map_past_ascii(text, char::to_lowercase),
            Self::Upper => map_past_ascii(text, char::to_uppercase),
            Self::Folded => map_past_ascii(text, |c| [Self::fold(c)]),
        };
        if self == Self::Upper {
            recased.make_ascii_uppercase()
        } else {
            recased.make_ascii_lowercase()
        }
        recased.into()
    }

    pub(super) fn fold(c: char) -> char {
        let upper =
            Some(c.to_uppercase()).filter(|upper| upper.len() == 1).and_then(|mut upper| upper.next());
        upper.unwrap_or(c).to_lowercase().next().unwrap_or(c)
    }
}

/// Stretches of ASCII are copied whole, so that one curly quote does not slow all the text after it.
fn map_past_ascii<I: IntoIterator<Item = char>>(mut text: &str, map: impl Fn(char) -> I) -> String {
    let mut mapped = String::with_capacity(text.len());
    loop {
        let (ascii, rest) =
            text.split_at(text.bytes().position(|byte| !byte.is_ascii()).unwrap_or(text.len()));
        mapped.push_str(ascii);
        let mut rest = rest.chars();
        let Some(c) = rest.next() else { return mapped };
        mapped.extend(map(c));
        text = rest.as_str();
    }
}

/// Where in a text a needle must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Place {
    Whole,
    Start,
    End,
    Within,
}

pub(super) type Needle = (Case, Place, Box<str>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Search {
    Needle(Place, Box<str>),
    Regex {
        pattern: Box<str>,
        flags: Box<str>,
        automaton: Derived<regex::Lazy>,
        /// Needles of which each match has one. They are kept only once a large array has needed them.
        words: Derived<OnceLock<Option<Box<[Needle]>>>>,
    },
}

/// Any other expression. Its inputs are the test's vertices.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Opaque {
    expression: Expr,
    size: u64,
    /// Where the vertex must lie for the expression to be true, if that is known.
    pub(super) range: Derived<Option<(Scale, Interval)>>,
}

impl Opaque {
    pub(super) fn new(expression: Expr, range: Option<(Scale, Interval)>) -> Self {
        Self { size: expression.size(), expression, range: Derived(range) }
    }
}

struct Vertices<'a>(&'a Terms, &'a [TermId]);

impl Context for Vertices<'_> {
    fn input(&self, number: usize) -> Option<Item<'_>> {
        let vertex = *self.1.get(number)?;
        let term = self.0.get(vertex);
        spend(term.text.len() as u64 / 256);
        Some(if term.kind == Kind::Blank {
            Item::new(Kind::Blank, vertex.0.to_string())
        } else {
            term.into()
        })
    }

    fn spend(&self, steps: u64) {
        spend(steps);
    }
}

impl Test {
    /// `vertices` are the tree's own vertex, then those of the test's slots. Run it within a budget.
    pub(super) fn holds(&self, terms: &Terms, vertices: &[TermId]) -> bool {
        let term = terms.get(vertices[0]);
        match self {
            Self::Topic(filter) => topic_matches(filter, term.text),
            Self::Text { view, search, outcome } => {
                search.in_term(*view, term, || search.in_text(&view.case.apply(term.parts().0)))
                    == Some(*outcome)
            }
            Self::In(set) => set.contains(terms, vertices),
            Self::Expression(opaque) => opaque.expression.truth(&Vertices(terms, vertices)) == Some(true),
            Self::Region(region) => Shape::of(term).is_some_and(|shape| region.holds(&shape, &spend)),
        }
    }

    /// About how many steps it takes, beside those for the length of the text.
    pub(super) fn cost(&self) -> u64 {
        match self {
            Self::Topic(_) | Self::Text { .. } | Self::In(_) | Self::Region(_) => 4,
            Self::Expression(opaque) => 32 + 6 * opaque.size,
        }
    }
}

impl Search {
    /// `in_text` searches the term's text as the view has it, if the term's kind leaves that to decide.
    pub(super) fn in_term(
        &self,
        view: View,
        term: Term<'_>,
        in_text: impl FnOnce() -> Option<bool>,
    ) -> Option<bool> {
        match (term.kind, self) {
            (Kind::Blank, _) => None,
            _ if view.any_term => in_text(),
            (Kind::Lang, Self::Needle(Place::Whole, _)) => Some(false),
            (Kind::String | Kind::Lang, _) => in_text(),
            _ => None,
        }
    }

    pub(super) fn in_text(&self, text: &str) -> Option<bool> {
        Some(match self {
            Self::Needle(Place::Whole, needle) => *text == **needle,
            Self::Needle(Place::Start, needle) => text.starts_with(&**needle),
            Self::Needle(Place::End, needle) => text.ends_with(&**needle),
            Self::Needle(Place::Within, needle) => text.contains(&**needle),
            Self::Regex { pattern, flags, automaton, .. } => {
                automaton.0.get(pattern, flags, &spend)?.is_match(text, &spend)
            }
        })
    }
}

/// A comparison of values that `graph::value` leaves to `spareval`.
#[cold]
pub(super) fn compare_rare(a: oxrdf::Term, operator: Operator, b: oxrdf::Term) -> bool {
    expression::compare(&a.as_ref().into(), operator, &b.as_ref().into()) == Some(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cases_agree_with_the_plain_mappings_on_every_letter() {
        for c in ('\0'..='\u{1FFFF}').filter(|c| c.is_alphabetic()) {
            let text = format!("aB{c} {c}Cd");
            assert_eq!(Case::Lower.apply(&text), text.to_lowercase());
            assert_eq!(Case::Upper.apply(&text), text.to_uppercase());
            assert_eq!(Case::Folded.apply(&text), text.chars().map(Case::fold).collect::<String>());
        }
    }
}
