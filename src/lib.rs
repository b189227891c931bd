//! A content-based publish/subscribe broker that matches events by meaning.
//!
//! A program can embed the matcher alone. With `default-features = false` that is all there is, and it needs no runtime:
//!
//! ```
//! use triplewire::{Document, Event, Mappings, Matcher, Matches, Ontology, Subscription};
//!
//! let matcher = Matcher::new(Ontology::builder().build());
//! matcher.insert(7, &Subscription::sparql("ASK { tw:this f:celsius ?c FILTER(?c > 30) }").pattern()?);
//!
//! let (mappings, mut event, mut matches) = (Mappings::builder().build()?, Event::default(), Matches::default());
//! mappings.read(&Document::new(r#"{"room": "attic", "celsius": 34.5}"#))?.lift(0, &mut event)?;
//! matcher.matches(&mut event, &mut matches)?;
//! assert_eq!(matches.ids(), [7]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `server` | `Server`, which is the whole broker, and the traits that extend it. It can poll over HTTP and join a cluster |
//! | `mesh` | `server`, and its part in a mesh |
//! | `amqp`, `mail`, `mqtt`, `nats`, `postgres` | `server`, and the gateways in and out for that system |
//! | `client` | `client`, for programs that talk to a broker |
//! | `cli` | `server`, `mesh`, `client`, and the `triplewire` program |
//!
//! The default is `cli` and all the gateways. `workloads` and `peers` are for this package's benchmarks. What these pages
//! show stays compatible in later releases; the modules that they hide do not.

#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, reason = "the lower layers also serve the broker and the commands")
)]

mod support;

mod graph;

mod ontology;
pub use ontology::{Ontology, OntologyBuilder, OntologyError};

mod pattern;
pub use pattern::{Pattern, Subscription, SubscriptionError};

mod lift;

pub use lift::{
    Batch, Document, Event, LiftError, LiftErrorKind, Limits, MappingError, Mappings, MappingsBuilder,
    Position,
};

#[cfg(feature = "server")]
pub use lift::enable_workers;

mod matcher;
pub use matcher::{Answer, Bindings, Engine, EvaluationError, Matcher, Matches};

#[cfg(feature = "client")]
pub mod client;

#[cfg(feature = "server")]
mod rules;

#[cfg(feature = "server")]
mod broker;
#[cfg(feature = "server")]
pub use broker::access::{Action, Authority, AuthorityError, Credentials, Identity};
#[cfg(feature = "server")]
pub use broker::modules::{Authorizer, Filter, ModuleError, Transform, Transformed};
#[cfg(feature = "server")]
mod store;

#[cfg(feature = "server")]
mod config;
#[cfg(feature = "server")]
mod gateway;
#[cfg(feature = "server")]
mod http;
#[cfg(feature = "mesh")]
mod mesh;

#[cfg(feature = "server")]
mod server;
#[cfg(feature = "server")]
pub use server::{Server, ServerBuilder, ServerError};

// For `cargo fuzz`, and in no other build of the library.
#[cfg(all(any(test, fuzzing), feature = "mesh", feature = "client"))]
#[doc(hidden)]
pub mod fuzz;

// For this package's benchmarks, and no part of the library's interface.
#[cfg(feature = "workloads")]
#[doc(hidden)]
pub mod workload;

#[cfg(feature = "cli")]
mod bench;

// The binary's own code, which is no part of the library's interface.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
