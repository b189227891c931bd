//! Building an event's `tw:properties` and views.

use super::{Event, Origin};
use crate::graph::vocab::tw;
use crate::graph::{GraphName, Needs, TermId, View};
use crate::lift::LiftError;
use crate::lift::format::Format;
use crate::lift::views::properties::{self, Fields};

impl Event {
    pub(super) fn build_properties(&mut self) -> Result<(), LiftError> {
        let fields = match self.source_format() {
            Format::Json | Format::JsonLines => Fields::Json,
            Format::Form | Format::Csv | Format::Xml => Fields::Text,
            _ => Fields::Typed,
        };
        let is_asserted = self.origin == Origin::Body && self.source_format() == self.reading.format;
        if !is_asserted && !self.built.has(GraphName::Source) {
            self.build_source()?;
        }
        let mut arcs = std::mem::take(self.graph.arcs_mut(GraphName::Properties));
        arcs.clear();
        let (terms, structure) =
            self.graph.split_mut(if is_asserted { GraphName::Default } else { GraphName::Source });
        let count = if is_asserted { self.asserted_triples } else { structure.pushed().len() };
        let taken = properties::add_headers(&self.envelope.headers, terms, &mut arcs);
        properties::add_fields(&structure.pushed()[..count], fields, &taken, terms, &mut arcs);
        arcs.seal();
        *self.graph.arcs_mut(GraphName::Properties) = arcs;
        self.built |= GraphName::Properties;
        Ok(())
    }

    pub(super) fn build_views(&mut self, needs: Needs) -> Result<(), LiftError> {
        let mut outcome = Ok(());
        for view in View::ALL.into_iter().filter(|&view| needs.has(view)) {
            if outcome.is_ok() && !self.built.has(view) {
                let before = self.graph.arcs(GraphName::Views).pushed().len();
                outcome = self.build_view(view);
                match outcome {
                    Ok(()) => self.built |= view,
                    Err(_) => self.graph.arcs_mut(GraphName::Views).truncate(before),
                }
            }
        }
        self.graph.arcs_mut(GraphName::Views).seal();
        outcome
    }

    fn build_view(&mut self, view: View) -> Result<(), LiftError> {
        let syntax = self.source_format().syntax();
        let terms = &mut self.graph.terms;
        let (p, o) = match view {
            View::Text => {
                (terms.iri(tw::TEXT), terms.string(&self.reading.charset.decode(&self.body).content))
            }
            View::Syntax => (terms.iri(tw::SYNTAX), terms.string(syntax)),
        };
        self.graph.add(GraphName::Views, TermId::THIS, p, o);
        Ok(())
    }
}
