//! The rules read backwards: what an event must assert for a triple to be entailed.

use hashbrown::HashSet;

use super::Ontology;
use super::rules::Rule;
use crate::graph::{Kind, OwnedTerm, Term, TermId};

/// A search gives up after this many classes, or properties.
const MOST_VISITS: usize = 4096;

/// The properties of the asserted arcs from which an arc can follow.
#[derive(Default)]
pub(crate) struct Sources {
    /// Those whose arcs run the same way.
    pub(crate) forward: Vec<OwnedTerm>,
    pub(crate) backward: Vec<OwnedTerm>,
    /// Whether it can follow from a chain of them, whose first link has its subject and last its object.
    pub(crate) has_chains: bool,
    /// Whether it can also follow from a type that is itself entailed.
    pub(crate) has_types: bool,
}

/// Each rule under the term that it leads to, with the term that it belongs to.
pub(super) struct Reversed {
    rules: Vec<(TermId, Rule, TermId)>,
    gives_types: bool,
}

impl Reversed {
    fn new(ontology: &Ontology) -> Self {
        let (mut rules, mut gives_types) = (Vec::new(), false);
        for owner in ontology.terms.ids() {
            for &rule in ontology.rules.of(owner) {
                let target = match rule {
                    Rule::SuperClass(class) | Rule::Domain(class) | Rule::Range(class) => {
                        gives_types = true;
                        class
                    }
                    Rule::SuperProperty(property) | Rule::Inverse(property) => property,
                    Rule::Transitive => owner,
                };
                rules.push((target, rule, owner));
            }
        }
        rules.sort_unstable();
        Self { rules, gives_types }
    }

    fn leading_to(&self, term: TermId) -> impl Iterator<Item = (Rule, TermId)> {
        let rules = &self.rules[self.rules.partition_point(|rule| rule.0 < term)..];
        rules.iter().take_while(move |rule| rule.0 == term).map(|&(_, rule, owner)| (rule, owner))
    }
}

impl Ontology {
    fn reversed(&self) -> &Reversed {
        self.reversed.get_or_init(|| Reversed::new(self))
    }

    /// None if they are too many.
    pub(crate) fn sources_of(&self, property: &OwnedTerm) -> Option<Sources> {
        match self.terms.find(property.as_term()) {
            Some(known) => self.sources_of_arcs(vec![(known, false)]),
            None => Some(Sources { forward: vec![property.clone()], ..Sources::default() }),
        }
    }

    /// What gives a vertex one of these types: the classes under them, and its arcs, forward from it or
    /// backward, whose domains and ranges those are. None if they are too many.
    pub(crate) fn sources_of_types<'a>(
        &'a self,
        classes: impl Iterator<Item = Term<'a>>,
    ) -> Option<(Vec<Term<'a>>, Sources)> {
        let mut found = Vec::from_iter(classes);
        let mut pending = Vec::from_iter(found.iter().filter_map(|&class| self.terms.find(class)));
        let (mut seen, mut arcs) = (HashSet::<TermId>::from_iter(pending.iter().copied()), Vec::new());
        while let Some(class) = pending.pop() {
            for (rule, owner) in self.reversed().leading_to(class) {
                match rule {
                    Rule::SuperClass(_) if seen.insert(owner) => {
                        pending.push(owner);
                        found.extend(self.named(owner));
                    }
                    Rule::Domain(_) => arcs.push((owner, false)),
                    Rule::Range(_) => arcs.push((owner, true)),
                    _ => {}
                }
                if seen.len() + arcs.len() > MOST_VISITS {
                    return None;
                }
            }
        }
        Some((found, self.sources_of_arcs(arcs)?))
    }

    /// Each property has beside it whether its arcs run backward.
    fn sources_of_arcs(&self, mut pending: Vec<(TermId, bool)>) -> Option<Sources> {
        let (reversed, mut seen, mut sources) = (self.reversed(), HashSet::new(), Sources::default());
        while let Some((property, is_backward)) = pending.pop() {
            if !seen.insert((property, is_backward)) {
                continue;
            }
            let list = if is_backward { &mut sources.backward } else { &mut sources.forward };
            list.extend(self.named(property).map(Term::to_owned));
            sources.has_types |= property == self.rules.rdf_type && reversed.gives_types;
            for (rule, owner) in reversed.leading_to(property) {
                match rule {
                    Rule::SuperProperty(_) => pending.push((owner, is_backward)),
                    Rule::Inverse(_) => pending.push((owner, !is_backward)),
                    Rule::Transitive => sources.has_chains = true,
                    _ => {}
                }
                if seen.len() + pending.len() > MOST_VISITS {
                    return None;
                }
            }
        }
        Some(sources)
    }

    /// Rules pass through a class or property that has no name, but no event can assert it.
    fn named(&self, term: TermId) -> Option<Term<'_>> {
        (self.terms.kind(term) == Kind::Iri).then(|| self.terms.get(term))
    }
}
