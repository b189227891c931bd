//! From a tree to its keys. Leaving a key out costs time, never a match, so every limit here drops keys.

use std::cmp::Reverse;
use std::sync::Arc;

use smallvec::smallvec;

use super::words;
use crate::graph::Kind;
use crate::graph::topic::segments;
use crate::graph::value::Operator;
use crate::matcher::key::{Anchor, Combination, Fact, Key, Keys, MAX_TOPIC_SEGMENTS, Path};
use crate::matcher::leaf::{Search, Test};
use crate::matcher::scale::{Interval, Position, Scale};
use crate::matcher::tree::{Step, Tree, is_home};
use crate::pattern::expression::geometry::Bounds;

/// The most properties in a path.
const MAX_PATH: usize = 8;
/// The most keys in a combination.
const MAX_KEYS: usize = 16;
/// How many combinations a conjunction of disjunctions may become, unless one alone has more.
const MAX_PRODUCT: usize = 24;

pub(super) fn keys(tree: &Tree, anchor: Anchor) -> Keys {
    let mut finder = Finder {
        found: Keys { paths: Vec::with_capacity(16), keys: Vec::with_capacity(12), combinations: Vec::new() },
        slots: Vec::new(),
    };
    let start = finder.start(anchor);
    let combinations = finder.tree(tree, start);
    Keys { combinations, ..finder.found }
}

/// The end of a path.
#[derive(Clone, Copy)]
struct End {
    path: usize,
    length: usize,
    /// Whether there is just one vertex there, so that a key from there says what is true of it.
    is_one: bool,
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
        End { path: self.found.paths.len() - 1, length: 0, is_one: anchor != Anchor::Anywhere }
    }

    fn key(&mut self, at: End, fact: Fact, is_proof: bool) -> Combination {
        self.found.keys.push(Key { path: at.path, fact, is_absent: false });
        Combination { keys: smallvec![self.found.keys.len() as u32 - 1], guards: smallvec![], is_proof }
    }

    fn absent(&mut self, path: usize, fact: Fact, is_proof: bool) -> Combination {
        self.found.keys.push(Key { path, fact, is_absent: true });
        Combination { keys: smallvec![self.found.keys.len() as u32 - 1], guards: smallvec![], is_proof }
    }

    fn asks_for_nothing(&self, combination: &Combination) -> bool {
        combination.keys.iter().all(|&key| self.found.keys[key as usize].is_absent)
    }

    fn tree(&mut self, tree: &Tree, at: End) -> Choice {
        match tree {
            Tree::OneOf(terms) => {
                terms.iter().map(|term| self.key(at, Fact::Is(term.clone()), true)).collect()
            }
            // Only a NaN differs from itself.
            Tree::Compare(Operator::NotEqual, term)
                if !matches!(term.as_term().kind, Kind::Double | Kind::Typed) =>
            {
                vec![self.absent(at.path, Fact::IsOnly(term.clone()), false)]
            }
            Tree::Compare(Operator::NotEqual, _) => anything(false),
            _ if bounds(tree).is_some() => self.all(std::slice::from_ref(tree), at),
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
                for combination in &mut choice {
                    if self.asks_for_nothing(combination) {
                        let mut exists = self.key(end, Fact::Exists, combination.keys.is_empty());
                        extend(&mut exists, combination);
                        *combination = exists;
                    }
                }
                choice
            }
            Tree::Test(test, slots) => self.test(test, slots.is_empty(), at),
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
                no_proof(self.tree(tree, End { length: 0, is_one: false, ..at }))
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
            Tree::Not(inner) if at.is_one => self.negation(inner, at),
            Tree::Same(_) | Tree::Compare(..) | Tree::CompareSlot(..) | Tree::Not(_) => anything(false),
        }
    }

    /// Where a tree is false, so is each single key that would prove it.
    fn negation(&mut self, tree: &Tree, at: End) -> Choice {
        let mut factors = Vec::new();
        for combination in self.tree(tree, at) {
            let only =
                if let [key] = combination.keys[..] { Some(&self.found.keys[key as usize]) } else { None };
            let Some(Key { path, fact, .. }) = only.filter(|key| combination.is_proof && !key.is_absent)
            else {
                factors.push(anything(false));
                continue;
            };
            let (path, fact, guard) = (*path, fact.clone(), combination.guards.first());
            let mut choice = vec![self.absent(path, fact.clone(), guard.is_none())];
            // With no value in the range, there is none on its scale or one outside it.
            if let Some(&(_, Interval { low, high })) = guard {
                let outside =
                    [Interval { high: low, ..Interval::ALL }, Interval { low: high, ..Interval::ALL }];
                // An open end leaves its infinity, which the range may or may not include.
                for interval in outside {
                    let mut beyond = self.key(End { path, ..at }, fact.clone(), false);
                    beyond.guards.push((beyond.keys[0], interval));
                    choice.push(beyond);
                }
            }
            factors.push(choice);
        }
        product(factors)
    }

    fn step(&mut self, from: End, step: &Step) -> End {
        self.found.paths.push(Path::Step {
            parent: from.path,
            graph: step.graph,
            property: step.property.clone(),
        });
        End { path: self.found.paths.len() - 1, length: from.length + 1, is_one: false }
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
                    range.1 = range.1.meet(bounds);
                    range.2 &= is_sharp;
                }
                (Some(_), _) => factors.push(anything(false)),
                (None, _) => factors.push(self.tree(part, at)),
            }
        }
        if let Some((scale, interval, is_sharp)) = range {
            let mut combination = self.key(at, Fact::Measures(scale), is_sharp);
            combination.guards.push((combination.keys[0], interval));
            factors.push(vec![combination]);
        }
        product(factors)
    }

    fn in_box(&mut self, at: End, Bounds { west, east, south, north }: Bounds) -> Combination {
        let mut both = Combination::default();
        for (scale, low, high) in [(Scale::Longitude, west, east), (Scale::Latitude, south, north)] {
            let mut one = self.key(at, Fact::Measures(scale), false);
            one.guards.push((one.keys[0], Interval { low, high }));
            extend(&mut both, &one);
        }
        both
    }

    /// `is_alone` says that the test reads no other vertex.
    fn test(&mut self, test: &Test, is_alone: bool, at: End) -> Choice {
        match test {
            Test::Topic(filter) => {
                let is_whole = segments(filter).count() <= MAX_TOPIC_SEGMENTS;
                vec![self.key(at, Fact::IsTopicUnder(filter.clone()), is_whole)]
            }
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
            Test::Region(region) => match region.boxes() {
                Some(boxes) => boxes.map(|bounds| self.in_box(at, bounds)).collect(),
                None => anything(false),
            },
            Test::In(set) if is_alone => vec![self.key(at, Fact::IsIn(Arc::clone(set)), true)],
            Test::Text { .. } | Test::Expression(_) | Test::In(_) => anything(false),
        }
    }
}

/// Where a comparison needs its value, and whether it is true all over the inside of that.
fn bounds(tree: &Tree) -> Option<(Scale, Interval, bool)> {
    match tree {
        Tree::Compare(operator, constant) => {
            let position = Position::of(constant.as_term())?;
            Some((position.scale, position.span().where_true(*operator)?, position.doubt == 0.0))
        }
        Tree::Test(test, _) => match &**test {
            Test::Expression(opaque) => opaque.range.0.map(|(scale, interval)| (scale, interval, false)),
            _ => None,
        },
        _ => None,
    }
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
