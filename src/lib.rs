//! A content-based publish/subscribe broker that matches events by meaning.

mod graph;

mod ontology;
pub use ontology::{Ontology, OntologyBuilder, OntologyError};

mod pattern;
pub use pattern::{Pattern, Subscription, SubscriptionError};
