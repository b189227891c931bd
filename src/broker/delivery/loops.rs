//! Ending loops of rules that branch, whose events would multiply at each turn until the hop limit.
//!
//! A rule *re-enters* when it fires on an event that comes of its own output. That alone is free, so a rule may
//! get back any number of its parts, one by one. What counts is a re-entry at which the loop *branches*. It is
//! counted against the event on which the rule that branched first fired in the chain, so each item of a splitter
//! has a count of its own. Past the limit, a rule that re-enters is stopped for all that comes of that event.
//! The counts are in memory: after a restart a loop gets as many again. In a cluster each broker counts for the
//! rules that it runs, and sees in the journals where a loop branches between one of those and another broker's.

use std::hash::{DefaultHasher, Hash, Hasher};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::unsent::Unsent;
use crate::broker::Broker;
use crate::broker::cluster::Duty;
use crate::broker::reports::Stage;
use crate::store::{Cause, Position, RevisionId, StoreError, StoredEvent, Uid};

/// A key is forgotten when between once and twice this many others have been used since.
const KEPT: usize = 100_000;
/// A re-entry that makes more counts at once. Fewer count only if several of them come round.
const FEW_OUTPUTS: usize = 10;

#[derive(Default)]
pub(super) struct Loops(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    /// By the cause of the event that was fired on.
    reentries: Recent<Uid>,
    branches: Recent<Position>,
    stopped: Recent<(RevisionId, Position)>,
    /// By rule and first event: the re-entries that came round by other brokers of a mesh, where no branch can be seen.
    returns: Recent<(RevisionId, Uid)>,
    /// A digest of each gateway's subscription with a trail by which an event has come back to it.
    trails: Recent<u64>,
    /// By that subscription and first event: how many of those there are.
    ways: Recent<(RevisionId, Uid)>,
    /// Only in a cluster: each re-entry, by its rule and its event.
    counted: Recent<(RevisionId, Position)>,
}

/// What the counts cannot tell of a firing.
#[derive(Clone, Copy, PartialEq)]
enum Hint {
    None,
    /// A rule at another broker re-enters on an event with the same cause.
    HasSibling,
    /// It was counted, and then its write was overtaken.
    IsRepeat,
}

struct Recent<K> {
    new: HashMap<K, usize>,
    old: HashMap<K, usize>,
}

impl<K> Default for Recent<K> {
    fn default() -> Self {
        Self { new: HashMap::default(), old: HashMap::default() }
    }
}

impl<K: Eq + Hash> Recent<K> {
    fn get(&self, key: &K) -> usize {
        self.new.get(key).or_else(|| self.old.get(key)).copied().unwrap_or(0)
    }

    /// Gives the count with this one.
    fn count(&mut self, key: K) -> usize {
        if self.new.len() >= KEPT {
            self.old = std::mem::take(&mut self.new);
        }
        let count = self.new.entry(key).or_insert_with_key(|key| self.old.remove(key).unwrap_or(0));
        *count += 1;
        *count
    }
}

impl Loops {
    /// Counts a firing on an event with this cause.
    fn refuses(&self, journal: RevisionId, cause: &Cause, outputs: usize, limit: usize, hint: Hint) -> bool {
        let Counts { reentries, branches, stopped, .. } = &mut *self.0.lock();
        let starts = || cause.chain.iter().map(|(_, start)| *start);
        let start_of = |rule| cause.chain.iter().find(|(passed, _)| *passed == rule).map(|(_, start)| *start);
        // Even where it is new to the chain: ten rules that feed each other have millions of chains with no repeat.
        let over = starts().find(|start| stopped.get(&(journal, *start)) > 0).or_else(|| {
            let own = start_of(journal)?;
            if hint != Hint::IsRepeat {
                let has_sibling = reentries.count(cause.uid) > 1 || hint == Hint::HasSibling;
                if outputs > FEW_OUTPUTS {
                    branches.count(own);
                } else if has_sibling {
                    branches.count(start_of(cause.journal).unwrap_or(own));
                }
            }
            starts().find(|start| branches.get(start) > limit)
        });
        over.map(|start| stopped.count((journal, start))).is_some()
    }
}

impl Broker {
    /// Call it once for each event of which a subscription is about to make so many others.
    pub(super) fn loop_fault(
        &self,
        journal: RevisionId,
        event: &StoredEvent,
        outputs: usize,
    ) -> Option<Unsent> {
        let (limit, cause) = (self.settings.reentries, event.cause.as_ref()?);
        if let Some(root) = self.returned_to(journal, cause)
            && self.delivery.loops.0.lock().returns.count((journal, root)) > limit
        {
            let detail = format!(
                "rules at several brokers are in a loop that has come back to this one more than {limit} times for \
                 one event (`limits.reentries`), and it takes no more of what comes of that event"
            );
            return Some(Unsent::Failed(Stage::Loop, detail));
        }
        self.delivery
            .loops
            .refuses(journal, cause, outputs, limit, self.hint(journal, event.position, cause))
            .then(|| {
                let detail = format!(
                    "rules are in a loop that has branched more than {limit} times for one event \
                 (`limits.reentries`), and this one takes no more of what comes of that event"
                );
                Unsent::Failed(Stage::Loop, detail)
            })
    }

    /// For an event that is to leave by a gateway, which may ask more than once. Such a subscription never re-enters,
    /// but ten that hear each other have millions of chains with no repeat. The parts of a split event have one chain.
    pub(super) fn bridge_fault(&self, journal: RevisionId, event: &StoredEvent) -> Option<Unsent> {
        let (limit, trail) = (self.settings.reentries, event.cause.as_ref()?.trail.as_ref()?);
        let (key, mut digest) = ((journal, trail.root), DefaultHasher::new());
        (key, &trail.rules).hash(&mut digest);
        let Counts { trails, ways, .. } = &mut *self.delivery.loops.0.lock();
        let count = if trails.count(digest.finish()) == 1 { ways.count(key) } else { ways.get(&key) };
        (count > limit).then(|| {
            let detail = format!(
                "gateways are in a loop that has come to this subscription by more than {limit} ways for one event \
                 (`limits.reentries`), and it takes no more of what comes of that event"
            );
            Unsent::Failed(Stage::Loop, detail)
        })
    }

    fn hint(&self, journal: RevisionId, position: Position, cause: &Cause) -> Hint {
        if !self.is_clustered() || cause.chain.iter().all(|(passed, _)| *passed != journal) {
            return Hint::None;
        }
        if self.delivery.loops.0.lock().counted.count((journal, position)) > 1 {
            return Hint::IsRepeat;
        }
        // A view that cannot be read fails the firing's next step.
        match self.has_sibling_elsewhere(journal, position, cause) {
            Ok(true) => Hint::HasSibling,
            _ => Hint::None,
        }
    }

    /// Of two siblings only the later has one, as on one broker. The outputs of one firing are neighbours in the log.
    fn has_sibling_elsewhere(
        &self,
        journal: RevisionId,
        position: Position,
        cause: &Cause,
    ) -> Result<bool, StoreError> {
        for &(rule, _) in cause.chain.iter().filter(|(rule, _)| !self.is_mine(Duty::Journal(*rule))) {
            let Some(subscription) = self.store.subscription_of(rule)? else { continue };
            let near =
                position.saturating_sub(FEW_OUTPUTS as Position)..position + Position::from(rule < journal);
            for found in self.store.journal(subscription.revision.number(), near, FEW_OUTPUTS + 1)? {
                let event = self.store.event(found)?;
                if event.is_some_and(|event| event.cause.as_ref().is_some_and(|other| other.uid == cause.uid))
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    const HOPS: u8 = 64;

    /// The cause of what `rule` makes of the event at `position`, whose own cause has `chain`.
    fn cause(rule: RevisionId, position: Position, chain: &[(RevisionId, Position)]) -> Cause {
        let (mut uid, mut chain) = (Cause::NO_EVENT, chain.to_vec());
        uid.0[..8].copy_from_slice(&position.to_le_bytes());
        if chain.iter().all(|(passed, _)| *passed != rule) {
            chain.push((rule, position));
        }
        Cause { chain, ..Cause::outside(uid, rule) }
    }

    /// How many events come of one, and how many are refused, if each rule takes the outputs of all others and
    /// makes as many of each as `fans` has for it.
    fn run(fans: &[usize], limit: usize) -> (Position, usize) {
        let (loops, mut last, mut refused) = (Loops::default(), 1, 0);
        let mut waiting = VecDeque::from([(1, 0, Cause::outside(Cause::NO_EVENT, 2))]);
        while let Some((position, hops, of)) = waiting.pop_front() {
            for (rule, &fan) in (1..).zip(fans).filter(|(rule, _)| *rule != of.journal && hops < HOPS) {
                if loops.refuses(rule, &of, fan, limit, Hint::None) {
                    refused += 1;
                    continue;
                }
                for _ in 0..fan {
                    last += 1;
                    waiting.push_back((last, hops + 1, cause(rule, position, &of.chain)));
                }
                assert!(last < 50_000, "rules with {fans:?} outputs do not stop");
            }
        }
        (last, refused)
    }

    #[test]
    fn loops_that_branch_end_after_the_limit() {
        for fans in [&[2, 1][..], &[1, 2], &[2, 2], &[10, 10], &[150, 1], &[1; 3], &[2; 4], &[1; 10]] {
            let (events, refused) = run(fans, 100);
            assert!(events > 100 && refused > 0, "{fans:?}");
        }
    }

    #[test]
    fn a_loop_that_does_not_branch_is_left_to_the_hop_limit() {
        assert_eq!(run(&[1, 1], 1), (1 + Position::from(HOPS), 0));
    }

    #[test]
    fn a_firing_that_is_made_again_is_no_branch_and_one_with_a_sibling_elsewhere_is() {
        for (hint, is_refused) in [(Hint::IsRepeat, false), (Hint::HasSibling, true)] {
            let (loops, back) = (Loops::default(), cause(2, 2, &cause(1, 1, &[]).chain));
            assert!(!loops.refuses(1, &back, 1, 0, Hint::None));
            let again = if is_refused { cause(2, 3, &back.chain) } else { back };
            assert_eq!(loops.refuses(1, &again, 1, 0, hint), is_refused);
        }
    }

    #[test]
    fn a_rule_gets_back_any_number_of_its_parts() {
        let (loops, manager, worker) = (Loops::default(), 1, 2);
        let split = cause(manager, 1, &[]);
        for part in 2..2 + 2 * KEPT as Position {
            assert!(!loops.refuses(manager, &cause(worker, part, &split.chain), 2, 1, Hint::None));
        }
        assert!(loops.0.lock().reentries.new.len() <= KEPT);
    }
}
