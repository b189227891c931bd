//! The steps behind an entailed triple.
//!
//! Entailment keeps no reasons, since every event would pay for them. This applies the same rules
//! again, breadth first so that derivations are short, and notes where each triple came from.

use std::collections::VecDeque;

use hashbrown::{HashMap, HashSet};

use super::Ontology;
use super::rules::Rule;
use crate::graph::vocab::{owl, rdf, rdfs};
use crate::graph::{Kind, Term, TermId, Terms, Triple};

/// What keeping one triple and its reason counts for.
const STEPS_FOR_A_FACT: u64 = 8;

/// One use of one of the ontology's triples.
pub(crate) struct Inference {
    pub(crate) conclusion: [oxrdf::Term; 3],
    /// Each is asserted, or the conclusion of an earlier inference.
    pub(crate) premises: Vec<[oxrdf::Term; 3]>,
    pub(crate) axiom: [oxrdf::Term; 3],
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Vertex {
    Event(TermId),
    /// A term that the event lacks, such as a class with no name.
    Ontology(TermId),
}

type Fact = [Vertex; 3];

#[derive(Clone, Copy)]
struct Reason {
    /// The class or property whose rule it is.
    owner: TermId,
    rule: Rule,
    premises: (Fact, Option<Fact>),
}

struct Tracer<'a> {
    ontology: &'a Ontology,
    terms: &'a Terms,
    /// None for an asserted triple.
    reasons: HashMap<Fact, Option<Reason>>,
    queue: VecDeque<Fact>,
    /// Arcs of transitive properties: the links by subject, and all of them by object.
    leaving: HashMap<[Vertex; 2], Vec<Vertex>>,
    arriving: HashMap<[Vertex; 2], Vec<Vertex>>,
    steps: &'a mut u64,
}

impl Ontology {
    /// The inferences that lead from the `asserted` triples to the `wanted` ones, premises first.
    /// None if they take more than `steps`, which is counted down.
    pub(crate) fn trace(
        &self,
        terms: &Terms,
        asserted: &[Triple],
        wanted: &[Triple],
        steps: &mut u64,
    ) -> Option<Vec<Inference>> {
        let fact = |triple: &Triple| [triple.s, triple.p, triple.o].map(Vertex::Event);
        let mut tracer = Tracer {
            ontology: self,
            terms,
            reasons: asserted.iter().map(|triple| (fact(triple), None)).collect(),
            queue: asserted.iter().map(fact).collect(),
            leaving: HashMap::new(),
            arriving: HashMap::new(),
            steps,
        };
        for goal in wanted.iter().map(fact) {
            while !tracer.reasons.contains_key(&goal)
                && let Some(next) = tracer.queue.pop_front()
            {
                tracer.apply(next)?;
            }
        }
        Some(tracer.inferences(wanted.iter().map(fact)))
    }
}

impl Tracer<'_> {
    fn apply(&mut self, fact: Fact) -> Option<()> {
        let [s, p, o] = fact;
        let rules = &self.ontology.rules;
        let Some(property) = self.known(p) else { return Some(()) };
        let object_is_resource = !matches!(o, Vertex::Event(id) if !self.terms.kind(id).is_resource());
        let rdf_type = self.vertex(rules.rdf_type);
        for &rule in rules.of(property) {
            let conclusion = match rule {
                Rule::SuperProperty(parent) => [s, self.vertex(parent), o],
                Rule::Inverse(inverse) if object_is_resource => [o, self.vertex(inverse), s],
                Rule::Domain(class) => [s, rdf_type, self.vertex(class)],
                Rule::Range(class) if object_is_resource => [o, rdf_type, self.vertex(class)],
                Rule::Transitive => {
                    self.join(fact, property)?;
                    continue;
                }
                _ => continue,
            };
            self.add(conclusion, Reason { owner: property, rule, premises: (fact, None) })?;
        }
        if let Some(class) = self.known(o).filter(|_| p == rdf_type) {
            for &rule in rules.of(class) {
                if let Rule::SuperClass(parent) = rule {
                    self.add(
                        [s, p, self.vertex(parent)],
                        Reason { owner: class, rule, premises: (fact, None) },
                    )?;
                }
            }
        }
        Some(())
    }

    /// Extends arcs by one link at a time. An arc that transitivity gave is no link.
    fn join(&mut self, fact: Fact, property: TermId) -> Option<()> {
        let [s, p, o] = fact;
        self.arriving.entry([o, p]).or_default().push(s);
        let onward = self.leaving.get(&[o, p]).into_iter().flatten();
        let mut pairs: Vec<_> = onward.map(|&end| (fact, [o, p, end])).collect();
        if self.reasons[&fact].is_none_or(|reason| reason.rule != Rule::Transitive) {
            self.leaving.entry([s, p]).or_default().push(o);
            pairs
                .extend(self.arriving.get(&[s, p]).into_iter().flatten().map(|&start| ([start, p, s], fact)));
        }
        pairs.into_iter().try_for_each(|(first, second)| {
            let reason = Reason { owner: property, rule: Rule::Transitive, premises: (first, Some(second)) };
            self.add([first[0], p, second[2]], reason)
        })
    }

    fn add(&mut self, fact: Fact, reason: Reason) -> Option<()> {
        *self.steps = self.steps.checked_sub(STEPS_FOR_A_FACT)?;
        if !self.reasons.contains_key(&fact) {
            self.reasons.insert(fact, Some(reason));
            self.queue.push_back(fact);
        }
        Some(())
    }

    fn known(&self, vertex: Vertex) -> Option<TermId> {
        match vertex {
            Vertex::Event(id) if self.terms.kind(id) == Kind::Iri => {
                self.ontology.terms.find(self.terms.get(id))
            }
            Vertex::Event(_) => None,
            Vertex::Ontology(id) => Some(id),
        }
    }

    fn vertex(&self, known: TermId) -> Vertex {
        let named = Some(self.ontology.terms.get(known)).filter(|term| term.kind != Kind::Blank);
        named.and_then(|term| self.terms.find(term)).map_or(Vertex::Ontology(known), Vertex::Event)
    }

    fn inferences(&self, goals: impl DoubleEndedIterator<Item = Fact>) -> Vec<Inference> {
        let stated: HashSet<Triple> = self.ontology.triples.iter().copied().collect();
        let (mut inferences, mut seen) = (Vec::new(), HashSet::new());
        // A hierarchy can be deeper than any stack.
        let mut pending: Vec<_> = goals.rev().map(|goal| (goal, false)).collect();
        while let Some((fact, has_premises)) = pending.pop() {
            let Some(Some(reason)) = self.reasons.get(&fact) else { continue };
            let premises = std::iter::once(reason.premises.0).chain(reason.premises.1);
            if has_premises {
                inferences.extend(self.axiom(reason, &stated).map(|Triple { s, p, o }| Inference {
                    conclusion: self.to_rdf(fact),
                    premises: premises.map(|premise| self.to_rdf(premise)).collect(),
                    axiom: self.to_rdf([s, p, o].map(Vertex::Ontology)),
                }));
            } else if seen.insert(fact) {
                pending.push((fact, true));
                pending.extend(premises.rev().map(|premise| (premise, false)));
            }
        }
        inferences
    }

    /// The triple that gave the rule, as the ontology states it.
    fn axiom(&self, reason: &Reason, stated: &HashSet<Triple>) -> Option<Triple> {
        let id = |iri| self.ontology.terms.find(Term::iri(iri));
        let find = |s, p, o| Some(Triple { s, p: id(p)?, o }).filter(|triple| stated.contains(triple));
        let one_way = |p, other| find(reason.owner, p, other);
        let either_way = |p, other| one_way(p, other).or_else(|| find(other, p, reason.owner));
        let is_a = |class| one_way(rdf::TYPE, id(class)?);
        match reason.rule {
            Rule::SuperClass(parent) => {
                one_way(rdfs::SUB_CLASS_OF, parent).or_else(|| either_way(owl::EQUIVALENT_CLASS, parent))
            }
            Rule::SuperProperty(parent) => one_way(rdfs::SUB_PROPERTY_OF, parent)
                .or_else(|| either_way(owl::EQUIVALENT_PROPERTY, parent)),
            Rule::Inverse(inverse) => {
                either_way(owl::INVERSE_OF, inverse).or_else(|| is_a(owl::SYMMETRIC_PROPERTY))
            }
            Rule::Domain(class) => one_way(rdfs::DOMAIN, class),
            Rule::Range(class) => one_way(rdfs::RANGE, class),
            Rule::Transitive => is_a(owl::TRANSITIVE_PROPERTY),
        }
    }

    fn to_rdf(&self, fact: Fact) -> [oxrdf::Term; 3] {
        fact.map(|vertex| match vertex {
            Vertex::Event(id) => self.terms.to_rdf(id),
            Vertex::Ontology(id) if self.ontology.terms.kind(id) == Kind::Blank => {
                oxrdf::BlankNode::new_unchecked(format!("o{}", id.0)).into()
            }
            Vertex::Ontology(id) => self.ontology.terms.to_rdf(id),
        })
    }
}
