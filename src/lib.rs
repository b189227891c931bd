//! A content-based publish/subscribe broker that matches events by meaning.

mod graph;

mod ontology;
pub use ontology::{Ontology, OntologyBuilder, OntologyError};

mod pattern;
pub use pattern::{Pattern, Subscription, SubscriptionError};

mod lift;

pub use lift::{
    Batch, Document, Event, LiftError, LiftErrorKind, Limits, MappingError, Mappings, MappingsBuilder, Position,
};
