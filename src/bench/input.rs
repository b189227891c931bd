//! What one point gives to an engine: an ontology, subscriptions and events.

use std::fmt::Write;
use std::sync::{Arc, LazyLock};

use oxrdf::Term;

use super::{Axis, Origin, Point};
use crate::graph::{GraphName, TermId, Triple};
use crate::lift::{Batch, Document, Event, Mappings};
use crate::ontology::Ontology;
use crate::pattern::{Pattern, Subscription};
use crate::workload::{Kind, Parameter, Workload};

pub(crate) struct Input {
    pub(super) ontology: Arc<Ontology>,
    pub(super) mappings: &'static Mappings,
    pub(super) events: Vec<Sample>,
    pub(super) subscriptions: Subscriptions,
    /// How many subscriptions are used.
    pub(super) count: usize,
}

pub(super) enum Subscriptions {
    Generated(Box<Workload>),
    Listed(Vec<Subscription>),
}

/// One event, before it is parsed.
pub(super) struct Sample {
    pub(super) name: String,
    pub(super) source: Source,
}

pub(super) enum Source {
    Generated {
        text: String,
        media_type: &'static str,
    },
    File(Document<'static>),
    /// One of a file's many. It stays in its file, since an item's graph may tell of what is around it.
    Part(Arc<Batch<'static>>, usize),
}

impl Sample {
    pub(super) fn lift(&self, mappings: &Mappings, event: &mut Event) -> Result<(), String> {
        let mut whole = |document: &Document<'_>| mappings.read(document)?.lift(0, event);
        let lifted = match &self.source {
            Source::Generated { text, media_type } => whole(&Document::new(text).content_type(*media_type)),
            Source::File(document) => whole(document),
            Source::Part(batch, index) => batch.lift(*index, event),
        };
        lifted.map_err(|error| error.to_string())
    }
}

impl Input {
    /// With the built-in ontologies and mappings, as a broker has them.
    pub(crate) fn generate(kind: Kind, point: &Point) -> Result<Self, String> {
        static BUILT_IN: LazyLock<Result<Mappings, String>> =
            LazyLock::new(|| Mappings::builder().build().map_err(|error| error.to_string()));
        let workload = Workload::new(kind, point.count(Axis::Seed) as u64, &point.parameters())
            .map_err(|error| error.to_string())?;
        let ontology = Ontology::builder().turtle(&workload.ontology()).map_err(|error| error.to_string())?;
        let sample = |(number, text): (usize, String)| Sample {
            name: format!("event {number}"),
            source: Source::Generated { text, media_type: workload.media_type() },
        };
        Ok(Self {
            ontology: Arc::new(ontology.build()),
            mappings: BUILT_IN.as_ref().map_err(Clone::clone)?,
            events: workload.events().enumerate().map(sample).collect(),
            count: point.count(Axis::Subscriptions),
            subscriptions: Subscriptions::Generated(Box::new(workload)),
        })
    }

    /// What the user's files offer to a plan.
    pub(crate) fn origin(&self) -> Origin {
        Origin::Files { subscriptions: self.count, events: self.events.len() }
    }

    /// Whether all the subscriptions are valid.
    pub(crate) fn check(&self) -> Result<(), String> {
        (0..self.count).try_for_each(|number| pattern(&self.subscription(number)).map(drop))
    }

    /// Keeps the first subscriptions and events, as many as the point has.
    pub(crate) fn cut_to(mut self, point: &Point) -> Self {
        self.events.truncate(point.count(Axis::Workload(Parameter::Events)));
        Self { count: self.count.min(point.count(Axis::Subscriptions)), ..self }
    }

    /// It always has an id.
    pub(super) fn subscription(&self, number: usize) -> Subscription {
        match &self.subscriptions {
            Subscriptions::Generated(workload) => {
                Subscription::sparql(workload.query(number as u64)).with_id(format!("s{number}"))
            }
            Subscriptions::Listed(subscriptions) => subscriptions[number].clone(),
        }
    }

    pub(super) fn id(&self, number: u64) -> String {
        match &self.subscriptions {
            Subscriptions::Generated(_) => format!("s{number}"),
            Subscriptions::Listed(all) => all[number as usize].id().unwrap_or_default().into(),
        }
    }

    /// In Turtle.
    pub(super) fn ontology_text(&self) -> String {
        match &self.subscriptions {
            Subscriptions::Generated(workload) => workload.ontology(),
            Subscriptions::Listed(_) => self.ontology.snapshot(),
        }
    }

    /// An event's default graph under `ontology`, in N-Triples, or in N-Quads if it is given a name.
    /// No two events share the label of a blank node.
    pub(super) fn statements(
        &self,
        number: usize,
        ontology: &Ontology,
        name: &str,
    ) -> Result<String, String> {
        let (sample, mut event) = (&self.events[number], Event::default());
        let lifted = sample.lift(self.mappings, &mut event);
        lifted
            .and_then(|()| {
                event
                    .prepare(ontology, crate::graph::GraphName::Default.into())
                    .map_err(|error| error.to_string())
            })
            .map_err(|cause| format!("{}: {cause}", sample.name))?;
        let graph = event.graph();
        let term = |id: TermId| match graph.terms.to_rdf(id) {
            Term::BlankNode(node) => format!("_:e{number}{}", node.as_str()),
            term => term.to_string(),
        };
        let (mut text, end) = (String::new(), if name.is_empty() { "." } else { " ." });
        for &triple in graph.arcs(GraphName::Default).forward().all() {
            if graph.to_rdf(triple).is_some() {
                let Triple { s, p, o } = triple;
                let _ = writeln!(text, "{} {} {} {name}{end}", term(s), term(p), term(o));
            }
        }
        Ok(text)
    }
}

pub(super) fn pattern(subscription: &Subscription) -> Result<Pattern, String> {
    let id = subscription.id().unwrap_or_default();
    subscription.pattern().map_err(|error| format!("subscription {id}: {error}"))
}
