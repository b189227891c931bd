//! Hierarchies and entailment.
