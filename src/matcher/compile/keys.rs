//! From a tree to its keys. Leaving a key out costs time, never a match, so every limit here drops keys.

use std::cmp::Reverse;

use smallvec::smallvec;

use super::words;
use crate::graph::value::{Operator, Value};
use crate::matcher::key::{Anchor, Combination, Fact, Key, Keys, Path};
use crate::matcher::leaf::{Search, Test};
use crate::matcher::scale::{Interval, Position, Scale};
use crate::matcher::tree::{Step, Tree, is_home};

/// The most properties in a path.
const MAX_PATH: usize = 8;
/// The most keys in a combination.
const MAX_KEYS: usize = 16;
/// How many combinations a conjunction of disjunctions may become, unless one alone has more.
const MAX_PRODUCT: usize = 24;

pub(super) fn keys(tree: &Tree, anchor: Anchor) -> Keys {
    let mut finder = Finder { found: Keys::default(), slots: Vec::new() };
    let start = finder.start(anchor);
    let combinations = finder.tree(tree, start);
    Keys { combinations, ..finder.found }
}

/// The end of a path.
#[derive(Clone, Copy)]
struct End {
    path: usize,
    length: usize,
}

/// Combinations of which one must be there. None at all is false; one with no keys, true.
type Choice = Vec<Combination>;

fn anything(is_proof: bool) -> Choice {
    vec![Combination { is_proof, ..Combination::default() }]
}

fn no_proof(mut choice: Choice) -> Choice {
    choice.iter_mut().for_each(|combination| combination.is_proof = false);
    choice
}

struct Finder {
    found: Keys,
    slots: Vec<End>,
}

impl Finder {
    fn start(&mut self, anchor: Anchor) -> End {
        self.found.paths.push(Path::Start(anchor));
        End { path: self.found.paths.len() - 1, length: 0 }
    }

    fn key(&mut self, at: End, fact: Fact, is_proof: bool) -> Combination {
        self.found.keys.push(Key { path: at.path, fact });
        Combination { keys: smallvec![self.found.keys.len() as u32 - 1], guards: smallvec![], is_proof }
    }

    fn tree(&mut self, tree: &Tree, at: End) -> Choice {
        match tree {
            Tree::OneOf(terms) => {
                terms.iter().map(|term| self.key(at, Fact::Is(term.clone()), true)).collect()
            }
            Tree::Compare(..) => self.all(std::slice::from_ref(tree), at),
            Tree::All(parts) => self.all(parts, at),
            Tree::Any(parts) => {
                let choice: Choice = parts.iter().flat_map(|part| self.tree(part, at)).collect();
                if choice.iter().any(|combination| combination.keys.is_empty()) {
                    anything(false)
                } else {
                    choice
                }
            }
            Tree::Arc(..) if at.length == MAX_PATH => no_proof(self.anywhere(tree)),
            Tree::Arc(step, inner) if step.is_backward => {
                let mut choice = no_proof(self.anywhere(inner));
                // The arc's subject has it, wherever that is.
                let subject = self.start(Anchor::Anywhere);
                let end = self.step(subject, step);
                choice
                    .iter_mut()
                    .filter(|c| c.keys.is_empty())
                    .for_each(|c| *c = self.key(end, Fact::Exists, false));
                choice
            }
            Tree::Arc(step, inner) => {
                let end = self.step(at, step);
                let mut choice = self.one_of_many(inner, end);
                for combination in choice.iter_mut().filter(|combination| combination.keys.is_empty()) {
                    *combination = self.key(end, Fact::Exists, combination.is_proof);
                }
                choice
            }
            Tree::Test(test, _) => self.test(test, at),
            Tree::Bind(inner) => {
                self.slots.push(at);
                let choice = self.tree(inner, at);
                self.slots.pop();
                choice
            }
            Tree::Back(slot, inner) => {
                no_proof(self.tree(inner, self.slots[self.slots.len() - 1 - *slot as usize]))
            }
            // Keys from elsewhere do not show that the path to here exists.
            Tree::At(..) | Tree::Anywhere(_) if at.length > 0 => {
                no_proof(self.tree(tree, End { length: 0, ..at }))
            }
            Tree::At(term, inner) if is_home(term) => {
                let home = self.start(Anchor::Home);
                self.tree(inner, home)
            }
            Tree::At(term, inner) => {
                let start = self.start(Anchor::Anywhere);
                let factors =
                    vec![vec![self.key(start, Fact::Is(term.clone()), false)], self.tree(inner, start)];
                product(factors)
            }
            Tree::Anywhere(inner) => self.anywhere(inner),
            Tree::Same(_) | Tree::CompareSlot(..) | Tree::Not(_) => anything(false),
        }
    }

    fn step(&mut self, from: End, step: &Step) -> End {
        self.found.paths.push(Path::Step {
            parent: from.path,
            graph: step.graph,
            property: step.property.clone(),
        });
        End { path: self.found.paths.len() - 1, length: from.length + 1 }
    }

    fn anywhere(&mut self, tree: &Tree) -> Choice {
        let start = self.start(Anchor::Anywhere);
        self.one_of_many(tree, start)
    }

    /// The keys of a tree at the end of a path that can lead to several vertices. Two keys prove
    /// nothing there, since each may be true of another.
    fn one_of_many(&mut self, tree: &Tree, at: End) -> Choice {
        let mut choice = self.tree(tree, at);
        choice.iter_mut().for_each(|combination| combination.is_proof &= combination.keys.len() <= 1);
        choice
    }

    fn all(&mut self, parts: &[Tree], at: End) -> Choice {
        let mut factors = Vec::with_capacity(parts.len());
        let mut range: Option<(Scale, Interval, bool)> = None;
        for part in parts {
            match (bounds(part), &mut range) {
                (Some(bounds), None) => range = Some(bounds),
                (Some((scale, bounds, is_sharp)), Some(range)) if scale == range.0 => {
                    range.1 =
                        Interval { low: range.1.low.max(bounds.low), high: range.1.high.min(bounds.high) };
                    range.2 &= is_sharp;
                }
                _ if matches!(part, Tree::Compare(..)) => factors.push(anything(false)),
                _ => factors.push(self.tree(part, at)),
            }
        }
        if let Some((scale, interval, is_sharp)) = range {
            let mut combination = self.key(at, Fact::Measures(scale), is_sharp);
            combination.guards.push((combination.keys[0], interval));
            factors.push(vec![combination]);
        }
        product(factors)
    }

    fn test(&mut self, test: &Test, at: End) -> Choice {
        match test {
            Test::Topic(filter) => vec![self.key(at, Fact::IsTopicUnder(filter.clone()), false)],
            Test::Text { view, search, outcome: true } => {
                let needles = match search {
                    Search::Needle(place, needle) => Some(vec![(view.case, *place, needle.clone())]),
                    Search::Regex { pattern, flags, .. } => words::of_regex(pattern, flags, view.case),
                };
                let Some(needles) =
                    needles.filter(|needles| needles.iter().all(|(.., text)| !text.is_empty()))
                else {
                    return anything(false);
                };
                needles
                    .into_iter()
                    .map(|(case, place, text)| self.key(at, Fact::Has(case, place, text), false))
                    .collect()
            }
            Test::Text { .. } | Test::Expression(_) => anything(false),
        }
    }
}

/// Where a comparison needs its value, and whether it is true all over the inside of that.
fn bounds(tree: &Tree) -> Option<(Scale, Interval, bool)> {
    let Tree::Compare(operator, constant) = tree else { return None };
    let Position { scale, middle, doubt } = Position::of(Value::of(constant.as_term()))?;
    let (low, high) = (middle - doubt, middle + doubt);
    let interval = match operator {
        Operator::Equal => Interval { low, high },
        Operator::Less | Operator::LessOrEqual => Interval { high, ..Interval::ALL },
        Operator::Greater | Operator::GreaterOrEqual => Interval { low, ..Interval::ALL },
        Operator::NotEqual => return None,
    };
    Some((scale, interval, doubt == 0.0))
}

/// The combinations that take one from each factor. The longest lists are the likeliest to be of
/// rare values, so they are the last to be left out.
fn product(mut factors: Vec<Choice>) -> Choice {
    if factors.iter().any(Vec::is_empty) {
        return Vec::new();
    }
    factors.sort_by_key(|factor| Reverse(factor.len()));
    let mut factors = factors.into_iter();
    let mut choice = factors.next().unwrap_or_else(|| anything(true));
    for factor in factors {
        if let [only] = &factor[..] {
            choice.iter_mut().for_each(|combination| extend(combination, only));
        } else if choice.len() * factor.len() <= MAX_PRODUCT {
            let pairs = choice.iter().flat_map(|a| factor.iter().map(move |b| (a.clone(), b)));
            let join = |(mut a, b)| {
                extend(&mut a, b);
                a
            };
            choice = pairs.map(join).collect();
        } else {
            choice = no_proof(choice);
        }
    }
    choice
}

fn extend(combination: &mut Combination, other: &Combination) {
    let taken = &other.keys[..other.keys.len().min(MAX_KEYS - combination.keys.len())];
    combination.keys.extend_from_slice(taken);
    combination.guards.extend(other.guards.iter().filter(|(key, _)| taken.contains(key)).copied());
    combination.is_proof &= other.is_proof && taken.len() == other.keys.len();
}
