//! Applying an ontology's rules to a graph until nothing more follows.

use std::cell::RefCell;

use hashbrown::{HashMap, HashSet};

use super::rules::{Rule, Rules};
use crate::graph::{Arcs, Kind, TermId, Terms, Triple};

/// A graph whose entailments would not fit in memory.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the ontology entails more than the limit of {limit} triples; look for a long transitive chain")]
pub(crate) struct EntailmentError {
    limit: usize,
}

/// What the ontology knows of one of the graph's terms.
#[derive(Clone, Copy, PartialEq)]
enum Known {
    NotAsked,
    Nothing,
    As(TermId),
    /// A class or property that has no name: rules pass through it, and no triple shows it.
    Anonymous(TermId),
}

/// Memory that one thread reuses from event to event.
#[derive(Default)]
struct Scratch {
    known: Vec<Known>,
    /// The graph's ids for the ontology's terms.
    imported: HashMap<TermId, TermId>,
    derived: HashSet<Triple>,
    pending: Vec<Triple>,
    transitive: Vec<Triple>,
}

/// Above this, a scratch table is freed: clearing it would cost every later event its capacity.
const MAX_KEPT_CAPACITY: usize = 8192;

pub(super) fn entail(
    rules: &Rules,
    ontology: &Terms,
    terms: &mut Terms,
    arcs: &mut Arcs,
    limit: usize,
) -> Result<(), EntailmentError> {
    thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());
    if rules.is_empty() || !arcs.pushed().iter().any(|arc| rules.may_apply(terms.hash(arc.p))) {
        return Ok(());
    }
    SCRATCH.with_borrow_mut(|scratch| {
        scratch.known.clear();
        scratch.known.resize(terms.len(), Known::NotAsked);
        let result = Run { rules, ontology, terms, arcs, scratch, limit }.run();
        if scratch.derived.capacity() > MAX_KEPT_CAPACITY {
            *scratch = Scratch::default();
        }
        scratch.imported.clear();
        scratch.derived.clear();
        scratch.pending.clear();
        scratch.transitive.clear();
        result
    })
}

struct Run<'a> {
    rules: &'a Rules,
    ontology: &'a Terms,
    terms: &'a mut Terms,
    arcs: &'a mut Arcs,
    scratch: &'a mut Scratch,
    limit: usize,
}

impl Run<'_> {
    fn run(&mut self) -> Result<(), EntailmentError> {
        for asserted in 0..self.arcs.pushed().len() {
            self.apply(self.arcs.pushed()[asserted], true);
            self.drain(true)?;
        }
        let mut closed = 0;
        while closed < self.scratch.transitive.len() {
            closed = self.scratch.transitive.len();
            self.close_transitive()?;
        }
        Ok(())
    }

    fn drain(&mut self, may_extend_a_chain: bool) -> Result<(), EntailmentError> {
        let mut is_link = may_extend_a_chain;
        while let Some(triple) = self.scratch.pending.pop() {
            self.apply(triple, is_link);
            is_link = true;
        }
        if self.scratch.derived.len() > self.limit {
            return Err(EntailmentError { limit: self.limit });
        }
        Ok(())
    }

    /// Derives what follows from one triple in one step. `is_link` is false for a triple that
    /// transitivity gave: it joins nothing that its links do not.
    #[inline]
    fn apply(&mut self, triple: Triple, is_link: bool) {
        let Triple { s, p, o } = triple;
        let Some(property) = self.known(p) else { return };
        let rules = self.rules;
        for &rule in rules.of(property) {
            // RDF has no literal subjects, so a literal gets no type and no inverse arc.
            let object_is_resource = self.terms.kind(o).is_resource();
            match rule {
                Rule::SuperProperty(parent) => self.derive(s, parent, o),
                Rule::Inverse(inverse) if object_is_resource => self.derive(o, inverse, s),
                Rule::Domain(class) => self.derive_type(s, class),
                Rule::Range(class) if object_is_resource => self.derive_type(o, class),
                Rule::Transitive if is_link => self.scratch.transitive.push(triple),
                _ => {}
            }
        }
        if property == rules.rdf_type
            && let Some(class) = self.known(o)
        {
            for &rule in rules.of(class) {
                if let Rule::SuperClass(parent) = rule {
                    let o = self.import(parent);
                    self.add(Triple { s, p, o });
                }
            }
        }
    }

    /// Joins the links of each transitive property by a search from each subject.
    fn close_transitive(&mut self) -> Result<(), EntailmentError> {
        let mut links = self.scratch.transitive.clone();
        links.sort_unstable();
        links.dedup();
        let leaving = |s: TermId, p: TermId| {
            let run = &links[links.partition_point(|link| (link.s, link.p) < (s, p))..];
            run.iter().take_while(move |link| (link.s, link.p) == (s, p)).map(|link| link.o)
        };
        let mut last_search = vec![usize::MAX; self.terms.len()];
        let mut frontier = Vec::new();
        for (search, run) in links.chunk_by(|a, b| (a.s, a.p) == (b.s, b.p)).enumerate() {
            let Triple { s, p, .. } = run[0];
            frontier.extend(run.iter().map(|link| link.o));
            frontier.iter().for_each(|o| last_search[o.index()] = search);
            while let Some(reached) = frontier.pop() {
                for o in leaving(reached, p) {
                    if std::mem::replace(&mut last_search[o.index()], search) != search {
                        frontier.push(o);
                        self.add(Triple { s, p, o });
                        self.drain(false)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn derive(&mut self, s: TermId, property: TermId, o: TermId) {
        let p = self.import(property);
        self.add(Triple { s, p, o });
    }

    fn derive_type(&mut self, s: TermId, class: TermId) {
        let o = self.import(class);
        self.derive(s, self.rules.rdf_type, o);
    }

    fn add(&mut self, triple: Triple) {
        if self.scratch.derived.insert(triple) {
            self.scratch.pending.push(triple);
            let anonymous = |id: TermId| matches!(self.scratch.known[id.index()], Known::Anonymous(_));
            if ![triple.s, triple.p, triple.o].into_iter().any(anonymous) {
                self.arcs.push(triple);
            }
        }
    }

    /// The ontology's id for one of the graph's terms.
    #[inline]
    fn known(&mut self, id: TermId) -> Option<TermId> {
        let known = &mut self.scratch.known[id.index()];
        if *known == Known::NotAsked {
            let found = match self.terms.kind(id) {
                Kind::Iri => self.ontology.find_hashed(self.terms.get(id), self.terms.hash(id)),
                _ => None,
            };
            *known = found.map_or(Known::Nothing, Known::As);
        }
        match *known {
            Known::As(term) | Known::Anonymous(term) => Some(term),
            Known::NotAsked | Known::Nothing => None,
        }
    }

    /// The graph's id for one of the ontology's terms.
    fn import(&mut self, term: TermId) -> TermId {
        *self.scratch.imported.entry(term).or_insert_with(|| {
            let (id, known) = match self.ontology.kind(term) {
                Kind::Blank => (self.terms.fresh_blank(), Known::Anonymous(term)),
                _ => (
                    self.terms.intern_hashed(self.ontology.get(term), self.ontology.hash(term)),
                    Known::As(term),
                ),
            };
            self.scratch.known.resize(self.terms.len(), Known::NotAsked);
            self.scratch.known[id.index()] = known;
            id
        })
    }
}
