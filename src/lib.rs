//! A content-based publish/subscribe broker that matches events by meaning.

mod graph;

mod ontology;
