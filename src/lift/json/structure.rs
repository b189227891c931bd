//! The graph of a JSON value, a form or a CSV row when no mapping takes it.

use super::{RecentKeys, Sink};
use crate::graph::vocab::tw;
use crate::graph::{Arcs, Kind, Term, TermId, Terms, Triple};
use crate::lift::names;

/// A subject and the property that waits for a value. At the root there is no property yet.
#[derive(Clone, Copy)]
pub(in crate::lift) struct Place {
    subject: TermId,
    property: Option<TermId>,
}

impl Place {
    pub(in crate::lift) const ROOT: Self = Self { subject: TermId::THIS, property: None };
}

pub(in crate::lift) struct Structure<'a> {
    pub(in crate::lift) terms: &'a mut Terms,
    pub(in crate::lift) arcs: &'a mut Arcs,
    pub(in crate::lift) keys: &'a mut RecentKeys,
}

impl Structure<'_> {
    #[inline(always)]
    fn property(&mut self, place: Place) -> TermId {
        match place.property {
            Some(property) => property,
            None => self.root_property(),
        }
    }

    #[cold]
    fn root_property(&mut self) -> TermId {
        self.terms.iri(names::RDF_VALUE)
    }

    #[inline(always)]
    fn add(&mut self, place: Place, o: TermId) {
        let p = self.property(place);
        self.arcs.push(Triple { s: place.subject, p, o });
    }
}

impl Sink for Structure<'_> {
    type Place = Place;

    #[inline(always)]
    fn literal(&mut self, place: Place, kind: Kind, text: &str) {
        let value = self.terms.intern(Term::new(kind, text));
        self.add(place, value);
    }

    fn null(&mut self, place: Place) {
        let null = self.terms.iri(tw::NULL);
        self.add(place, null);
    }

    #[inline]
    fn object(&mut self, place: Place) -> Place {
        if place.property.is_none() {
            return place;
        }
        let subject = self.terms.fresh_blank();
        self.add(place, subject);
        Place { subject, property: None }
    }

    #[inline(always)]
    fn key(&mut self, object: Place, key: &str) -> Place {
        Place { subject: object.subject, property: Some(self.keys.property(self.terms, key)) }
    }

    fn array(&mut self, place: Place) -> Place {
        Place { subject: place.subject, property: Some(self.property(place)) }
    }
}
