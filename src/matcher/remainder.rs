//! Deciding conditions with no index: what is left of a pattern whose tree holds, and all of it for the reference engine.

use super::EvaluationError;
use super::evaluate::Evaluation;
use crate::lift::{Event, LiftError};
use crate::ontology::Ontology;
use crate::pattern::Condition;

/// The conditions of a pattern that its tree does not decide.
pub(super) type Remainder = [Condition];

/// One that is false outweighs one that cannot be decided.
pub(super) fn holds(
    conditions: &[Condition],
    event: &mut Event,
    ontology: &Ontology,
    budget: u64,
) -> Result<Result<bool, EvaluationError>, LiftError> {
    let mut verdict = Ok(true);
    for Condition { query, .. } in conditions {
        event.prepare(ontology, query.needs)?;
        match (Evaluation { query, event: event.graph(), ontology, budget }).holds() {
            Ok(true) => {}
            Ok(false) => return Ok(Ok(false)),
            Err(error) => verdict = Err(error),
        }
    }
    Ok(verdict)
}
