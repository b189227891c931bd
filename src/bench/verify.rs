//! Comparing an engine's answers with the index's.

use serde::{Deserialize, Serialize};

use super::Input;
use super::engine::{Desk, Engine, Own};
use crate::matcher;

/// What one event matched, in order.
pub(super) struct Answer {
    pub(super) ids: Vec<u64>,
    pub(super) undecided: Vec<u64>,
}

impl Answer {
    pub(super) fn of(desk: &Desk) -> Self {
        let [ids, undecided] = [&desk.ids, &desk.undecided].map(|numbers| {
            let mut numbers = numbers.clone();
            numbers.sort_unstable();
            numbers
        });
        Self { ids, undecided }
    }

    /// Its matches that `other` decided to be misses.
    fn beyond(&self, other: &Self) -> impl Iterator<Item = u64> {
        let lacks =
            |id: &u64| other.ids.binary_search(id).is_err() && other.undecided.binary_search(id).is_err();
        self.ids.iter().copied().filter(lacks)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Verdict {
    /// Matches that are missing, extra or given twice.
    pub(super) differences: usize,
    pub(super) first: Option<String>,
}

/// The index's answers to the events, one after another.
pub(super) fn expected(input: &Input) -> Result<impl Iterator<Item = Result<Answer, String>>, String> {
    let (mut index, mut desk) = (Own::matcher(input, matcher::Engine::Index), Desk::default());
    index.load()?;
    Ok(input.events.iter().enumerate().map(move |(event, sample)| {
        index.run(event, &mut desk).map_err(|cause| format!("{}: {cause}", sample.name))?;
        Ok(Answer::of(&desk))
    }))
}

pub(super) fn verify(input: &Input, answers: &[Answer]) -> Result<Verdict, String> {
    let mut verdict = Verdict::default();
    for ((answer, sample), expected) in answers.iter().zip(&input.events).zip(expected(input)?) {
        let expected = expected?;
        let missing = expected.beyond(answer).map(|id| (id, "is missing"));
        let extra = answer.beyond(&expected).map(|id| (id, "is matched, but not by the index"));
        let repeated = answer.ids.windows(2).filter(|pair| pair[0] == pair[1]);
        for (id, fault) in missing.chain(extra).chain(repeated.map(|pair| (pair[0], "is given twice"))) {
            verdict.differences += 1;
            let describe = || format!("on {}, subscription {id} ({}) {fault}", sample.name, input.id(id));
            verdict.first.get_or_insert_with(describe);
        }
    }
    Ok(verdict)
}
