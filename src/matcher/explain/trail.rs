//! The arcs along which a property path leads from one vertex to another.

use hashbrown::HashSet;
use oxrdf::Term;
use spargebra::algebra::PropertyPathExpression as Path;

use super::inquiry::{Inquiry, Source, Stopped};
use super::names::shorten;
use crate::graph::{TermId, Triple};

/// A vertex, and the last arc on the way to it, by its place in [`Walk::arcs`].
type Reached = (TermId, Option<usize>);

struct Walk<'a> {
    inquiry: &'a Inquiry<'a>,
    source: Source<'a>,
    /// Each with the arc before it.
    arcs: Vec<(Triple, Option<usize>)>,
}

/// None if the path does not lead there, or the graph lacks one of the vertices.
pub(super) fn trail(
    inquiry: &Inquiry<'_>,
    source: Source<'_>,
    from: &Term,
    path: &Path,
    to: &Term,
) -> Result<Option<Vec<Triple>>, Stopped> {
    let (Some(from), Some(to)) = (source.id(from), source.id(to)) else { return Ok(None) };
    let mut walk = Walk { inquiry, source, arcs: Vec::new() };
    let ends = walk.follow(path, &[(from, None)], false)?;
    Ok(ends.into_iter().find(|&(vertex, _)| vertex == to).map(|(_, last)| {
        let backwards = std::iter::successors(last, |&at| walk.arcs[at].1);
        let mut arcs: Vec<_> = backwards.map(|at| walk.arcs[at].0).collect();
        arcs.reverse();
        arcs
    }))
}

/// The properties that lead from `tw:this` to the vertex, as a path. None for `tw:this` itself.
pub(super) fn way_to(
    inquiry: &Inquiry<'_>,
    source: Source<'_>,
    vertex: &Term,
) -> Result<Option<String>, Stopped> {
    let any_arcs = Path::ZeroOrMore(Box::new(Path::NegatedPropertySet(Vec::new())));
    let arcs = trail(inquiry, source, &source.term(TermId::THIS), &any_arcs, vertex)?;
    Ok(arcs.filter(|arcs| !arcs.is_empty()).map(|arcs| {
        let properties: Vec<_> = arcs.iter().map(|arc| inquiry.names.term(&source.term(arc.p))).collect();
        shorten(properties.join("/"))
    }))
}

impl Walk<'_> {
    /// Each vertex that the path leads to from any of the starts, once.
    fn follow(
        &mut self,
        path: &Path,
        starts: &[Reached],
        is_backward: bool,
    ) -> Result<Vec<Reached>, Stopped> {
        self.inquiry.spend(8 + starts.len())?;
        let mut ends = match path {
            Path::NamedNode(iri) => {
                let property = self.source.property(iri);
                self.step(starts, is_backward, |p| Some(p) == property)?
            }
            Path::NegatedPropertySet(set) => {
                let excluded: HashSet<_> = set.iter().filter_map(|iri| self.source.property(iri)).collect();
                self.step(starts, is_backward, |p| !excluded.contains(&p))?
            }
            Path::Reverse(inner) => self.follow(inner, starts, !is_backward)?,
            Path::Sequence(a, b) => {
                let (first, second) = if is_backward { (b, a) } else { (a, b) };
                let middles = self.follow(first, starts, is_backward)?;
                self.follow(second, &middles, is_backward)?
            }
            Path::Alternative(a, b) => {
                [self.follow(a, starts, is_backward)?, self.follow(b, starts, is_backward)?].concat()
            }
            Path::ZeroOrOne(inner) => [starts, &self.follow(inner, starts, is_backward)?].concat(),
            Path::ZeroOrMore(inner) => [starts, &self.repeat(inner, starts, is_backward)?].concat(),
            Path::OneOrMore(inner) => self.repeat(inner, starts, is_backward)?,
        };
        let mut seen = HashSet::new();
        ends.retain(|&(vertex, _)| seen.insert(vertex));
        Ok(ends)
    }

    fn repeat(
        &mut self,
        path: &Path,
        starts: &[Reached],
        is_backward: bool,
    ) -> Result<Vec<Reached>, Stopped> {
        let (mut ends, mut seen, mut frontier) = (Vec::new(), HashSet::new(), starts.to_vec());
        while !frontier.is_empty() {
            frontier = self.follow(path, &frontier, is_backward)?;
            frontier.retain(|&(vertex, _)| seen.insert(vertex));
            ends.extend_from_slice(&frontier);
        }
        Ok(ends)
    }

    fn step(
        &mut self,
        starts: &[Reached],
        is_backward: bool,
        takes: impl Fn(TermId) -> bool,
    ) -> Result<Vec<Reached>, Stopped> {
        let sorted = if is_backward { self.source.arcs.backward() } else { self.source.arcs.forward() };
        let mut ends = Vec::new();
        for &(vertex, before) in starts {
            self.inquiry.spend(4 * sorted.from(vertex).len())?;
            for arc in sorted.from(vertex).iter().filter(|arc| takes(arc.p)) {
                ends.push((arc.o, Some(self.arcs.len())));
                self.arcs.push((if is_backward { arc.reversed() } else { *arc }, before));
            }
        }
        Ok(ends)
    }
}
