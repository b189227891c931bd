//! An ontology's schema triples, as the rules that they give to each class and property.
//!
//! Only direct parents are kept. An event walks up from its own classes, so a hierarchy costs
//! its size to load and its depth to use.

use crate::graph::vocab::{owl, rdf, rdfs};
use crate::graph::{TermId, Terms, Triple};

/// What follows from a triple. The terms are the ontology's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rule {
    /// Of a class: its members are members of this one.
    SuperClass(TermId),
    /// Of a property: its arcs are arcs of this one.
    SuperProperty(TermId),
    /// Of a property: its arcs, reversed, are arcs of this one.
    Inverse(TermId),
    Domain(TermId),
    Range(TermId),
    Transitive,
}

/// About how many classes are a class or lie under it, and what share of all classes that is.
#[derive(Clone, Copy)]
pub(crate) struct Breadth {
    pub(crate) classes: u32,
    pub(crate) share: f32,
}

pub(super) struct Rules {
    pub(super) rdf_type: TermId,
    rules: Vec<Rule>,
    /// Where each term's rules start.
    starts: Vec<u32>,
    /// For each class, about how many classes are it or lie under it. 0 for other terms.
    breadth: Vec<f32>,
    classes: f32,
    /// A Bloom filter of `rdf:type` and the properties that have rules, by their terms' hashes.
    active: [u64; ACTIVE_WORDS],
}

const ACTIVE_WORDS: usize = 64;

/// A word of the filter, and three of its bits.
#[inline]
fn mark(hash: u64) -> (usize, u64) {
    ((hash >> 32) as usize % ACTIVE_WORDS, 1 << (hash % 64) | 1 << (hash >> 6 & 63) | 1 << (hash >> 12 & 63))
}

impl Rules {
    pub(super) fn new(terms: &mut Terms, triples: &[Triple]) -> Self {
        let rdf_type = terms.iri(rdf::TYPE);
        let mut owned = Vec::new();
        for &Triple { s, p, o } in triples.iter().filter(|triple| terms.kind(triple.o).is_resource()) {
            match (terms.get(p).text, terms.get(o).text) {
                (rdfs::SUB_CLASS_OF, _) => owned.push((s, Rule::SuperClass(o))),
                (rdfs::SUB_PROPERTY_OF, _) => owned.push((s, Rule::SuperProperty(o))),
                (rdfs::DOMAIN, _) => owned.push((s, Rule::Domain(o))),
                (rdfs::RANGE, _) => owned.push((s, Rule::Range(o))),
                (owl::EQUIVALENT_CLASS, _) => owned.extend(both_ways(s, o, Rule::SuperClass)),
                (owl::EQUIVALENT_PROPERTY, _) => owned.extend(both_ways(s, o, Rule::SuperProperty)),
                (owl::INVERSE_OF, _) => owned.extend(both_ways(s, o, Rule::Inverse)),
                (rdf::TYPE, owl::SYMMETRIC_PROPERTY) => owned.push((s, Rule::Inverse(s))),
                (rdf::TYPE, owl::TRANSITIVE_PROPERTY) => owned.push((s, Rule::Transitive)),
                _ => {}
            }
        }
        owned.sort_unstable();
        owned.dedup();

        let mut starts = vec![0; terms.len() + 1];
        owned.iter().for_each(|(owner, _)| starts[owner.index() + 1] += 1);
        for term in 1..starts.len() {
            starts[term] += starts[term - 1];
        }
        let mut active = [0; ACTIVE_WORDS];
        let properties =
            owned.iter().filter(|(_, rule)| !matches!(rule, Rule::SuperClass(_))).map(|(owner, _)| *owner);
        for (word, bits) in properties.chain([rdf_type]).map(|property| mark(terms.hash(property))) {
            active[word] |= bits;
        }
        let rules = owned.into_iter().map(|(_, rule)| rule).collect();
        let mut rules = Self { rdf_type, rules, starts, breadth: Vec::new(), classes: 0.0, active };
        rules.measure_classes(terms);
        rules
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// False if nothing follows from an arc of the property with this hash.
    #[inline]
    pub(super) fn may_apply(&self, hash: u64) -> bool {
        let (word, bits) = mark(hash);
        self.active[word] & bits == bits
    }

    #[inline]
    pub(super) fn of(&self, term: TermId) -> &[Rule] {
        &self.rules[self.starts[term.index()] as usize..self.starts[term.index() + 1] as usize]
    }

    pub(super) fn breadth(&self, class: TermId) -> Option<Breadth> {
        let breadth = self.breadth[class.index()];
        (breadth > 0.0).then(|| Breadth { classes: breadth as u32, share: (breadth / self.classes).min(1.0) })
    }

    fn parents(&self, class: TermId) -> impl Iterator<Item = TermId> {
        self.of(class).iter().filter_map(|rule| match rule {
            Rule::SuperClass(parent) => Some(*parent),
            _ => None,
        })
    }

    /// Sums subtrees from the leaves up. Diamonds count twice and cycles too little, which is
    /// good enough for ranking keys.
    fn measure_classes(&mut self, terms: &Terms) {
        let mut breadth = vec![0.0_f32; terms.len()];
        let mut waiting = vec![0_u32; terms.len()];
        for class in terms.ids() {
            for parent in self.parents(class) {
                waiting[parent.index()] += 1;
                breadth[parent.index()] = 1.0;
                breadth[class.index()] = 1.0;
            }
        }
        let classes = breadth.iter().sum::<f32>();
        let mut ready: Vec<_> = terms.ids().filter(|class| waiting[class.index()] == 0).collect();
        while let Some(class) = ready.pop() {
            for parent in self.parents(class) {
                breadth[parent.index()] = (breadth[parent.index()] + breadth[class.index()]).min(classes);
                waiting[parent.index()] -= 1;
                if waiting[parent.index()] == 0 {
                    ready.push(parent);
                }
            }
        }
        (self.breadth, self.classes) = (breadth, classes);
    }
}

fn both_ways(a: TermId, b: TermId, rule: fn(TermId) -> Rule) -> [(TermId, Rule); 2] {
    [(a, rule(b)), (b, rule(a))]
}
