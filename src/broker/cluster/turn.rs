//! The right to change subscriptions and settings, which one broker has at a time.
//!
//! Its threads share it, and their own locks order them as they do with no cluster. It comes before those locks.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::frame::Op;
use super::premises::{Assumed, Premises};
use super::roll::{MemberId, Roll};
use super::{Cluster, away};
use crate::broker::{Broker, BrokerError};
use crate::store::jetstream::Sequence;

/// After so long with another broker waiting, no further thread is let in.
const SLICE: Duration = Duration::from_millis(20);
/// Unless it has waited so long: one that is in may be waiting for it.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Turns {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    phase: Phase,
    /// The message that gave the latest turn.
    ticket: Sequence,
    /// Counts the stays on the roll.
    stay: u64,
    holding: usize,
    waiting: usize,
    is_wanted: bool,
}

#[derive(Clone, Copy, Default)]
enum Phase {
    #[default]
    Idle,
    Asked,
    Held(Instant),
}

impl State {
    fn is_over(&self) -> bool {
        self.is_wanted && matches!(self.phase, Phase::Held(since) if since.elapsed() > SLICE)
    }
}

impl Turns {
    /// For the follower, once memory has all up to the message.
    pub(super) fn observe(&self, roll: &Roll, me: MemberId) {
        let Some(holder) = roll.turn.filter(|holder| holder.member == me) else { return };
        let mut state = self.state.lock();
        state.is_wanted = roll.waiting.iter().any(|member| *member != me);
        if matches!(state.phase, Phase::Asked) && holder.since > state.ticket {
            (state.phase, state.ticket) = (Phase::Held(Instant::now()), holder.since);
            self.changed.notify_all();
        }
    }

    /// The writes of those who still hold it are void.
    pub(super) fn end_stay(&self) {
        let mut state = self.state.lock();
        (state.phase, state.holding, state.stay) = (Phase::Idle, 0, state.stay + 1);
        self.changed.notify_all();
    }
}

/// While a thread has this, its broker has followed all changes, and no other broker makes any.
pub(in crate::broker) struct Turn<'a> {
    cluster: &'a Cluster,
    stay: u64,
    _assumed: Assumed,
}

impl Cluster {
    fn take_turn(&self) -> Result<Turn<'_>, BrokerError> {
        let (mut state, start) = (self.turns.state.lock(), Instant::now());
        let stay = state.stay;
        state.waiting += 1;
        let outcome = loop {
            match state.phase {
                _ if state.stay != stay => break Err(away()),
                Phase::Held(_)
                    if state.holding == 0 || !state.is_over() || start.elapsed() > LONGEST_WAIT =>
                {
                    break Ok(());
                }
                Phase::Idle if self.check_link().is_err() => break Err(away()),
                Phase::Idle => {
                    drop(self.send(&Op::TakeTurn));
                    state.phase = Phase::Asked;
                }
                _ => drop(self.turns.changed.wait_for(&mut state, LONGEST_WAIT)),
            }
        };
        state.waiting -= 1;
        outcome?;
        state.holding += 1;
        let assumed = Premises { turn: Some(state.ticket), ..Premises::default() }.assume();
        Ok(Turn { cluster: self, stay, _assumed: assumed })
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let Turns { state, changed } = &self.cluster.turns;
        let mut state = state.lock();
        if state.stay != self.stay {
            return;
        }
        state.holding -= 1;
        if state.holding == 0 && (state.waiting == 0 || state.is_over()) {
            drop(self.cluster.send(&Op::EndTurn));
            state.phase = Phase::Idle;
        }
        changed.notify_all();
    }
}

impl Broker {
    /// None if there is no cluster, or this thread has it already.
    pub(in crate::broker) fn take_turn(&self) -> Result<Option<Turn<'_>>, BrokerError> {
        let cluster = self.cluster.as_ref().filter(|_| Premises::current().turn.is_none());
        cluster.map(|cluster| cluster.take_turn()).transpose()
    }

    /// Takes the turn, and then `changing`.
    pub(in crate::broker) fn begin_change(
        &self,
    ) -> Result<(MutexGuard<'_, ()>, Option<Turn<'_>>), BrokerError> {
        let turn = self.take_turn()?;
        Ok((self.changing.lock(), turn))
    }
}
