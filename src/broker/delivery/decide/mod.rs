//! Deciding, in log order, which candidates of a subscription enter its journal, and keeping its slices.
//!
//! One record has a page's decisions, the rows that they changed and the progress, so each counts exactly once.

mod docket;
mod holdings;
mod members;
mod notebook;
mod sitting;

use self::docket::Docket;
use self::holdings::Holdings;
pub(super) use self::members::Members;
use self::sitting::Sitting;
use crate::broker::journal::span;
use crate::broker::subscriptions::{stored_pattern, stored_subscription};
use crate::broker::{Broker, BrokerError};
use crate::store::{MatchSet, Name, Position, Record, Revision, RevisionId, StoredSubscription, member_lane};

/// What came of deciding a page.
enum Step {
    /// Rows of an earlier revision's slices were removed, and nothing was decided.
    Cleared,
    Reached(Position),
    /// It waits for another rule.
    Blocked,
}

impl Broker {
    /// The position that a read should find decided, unless no subscription has candidates. This does not block.
    pub(crate) fn decision_horizon(&self) -> Option<Position> {
        self.roster.due.has_candidates().then(|| self.store.head())
    }

    pub(crate) fn is_decided(&self, name: &Name, through: Position) -> Result<bool, BrokerError> {
        Ok(self.first_undecided(&self.subscription(name)?, through)?.is_none())
    }

    pub(in crate::broker) fn first_undecided(
        &self,
        subscription: &StoredSubscription,
        through: Position,
    ) -> Result<Option<Position>, BrokerError> {
        let after = subscription.decided.max(self.store.floor()?);
        let first = self.candidates(&self.revisions(subscription, after)?, after, through, 1)?.pop();
        Ok(first.map(|(position, _)| position))
    }

    /// Whether a revision has a candidate, or an event for its slices, after one position and up to another.
    pub(super) fn has_undecided(
        &self,
        revision: &Revision,
        after: Position,
        through: Position,
    ) -> Result<bool, BrokerError> {
        if !revision.has_candidates {
            return Ok(false);
        }
        let slices = (0..stored_subscription(revision)?.slice_count()).map(|at| member_lane(revision.id, at));
        for lane in [revision.number()].into_iter().chain(slices) {
            if !self.store.journal(lane, span(revision, after, through), 1)?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Decides a page of candidates, and says whether there may be more.
    pub(in crate::broker) fn decide(&self, journal: RevisionId) -> Result<bool, BrokerError> {
        // Retention must not see a candidate as decided, and miss that it was let in.
        let _keeping = self.keeping.read();
        let head = self.store.head();
        let Some(subscription) = &self.store.subscription_of(journal)? else { return Ok(false) };
        let after = subscription.decided.max(self.store.floor()?);
        let (fills, current) = (&self.roster.fills, subscription.revision.id);
        let is_filling = fills.has(journal);
        let holdings = is_filling.then(|| Holdings::read(self, journal)).transpose()?;
        // This cannot wait until nothing is undecided, which under load is never.
        if holdings.as_ref().is_some_and(|holdings| holdings.is_ready_for(current))
            && let Some(ending) = fills.ending(journal, current)
        {
            self.writer.submit(Record { entries: vec![ending], ..Record::default() }).wait()?;
            fills.end(journal, current);
            return Ok(true);
        }
        for revision in &self.revisions(subscription, after)? {
            let (through, is_last) = (head.min(revision.in_force.end - 1), revision.id == current);
            let is_behind = holdings.as_ref().is_some_and(|holdings| !holdings.is_ready_for(revision.id));
            if is_behind || self.has_undecided(revision, after, through)? {
                return Ok(match self.decide_page(subscription, revision, holdings, after..through)? {
                    Step::Cleared => true,
                    Step::Reached(decided) => decided < head || is_filling || !is_last,
                    Step::Blocked => false,
                });
            }
            if !is_last && through < revision.in_force.end - 1 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Of the positions after the start of the range, and up to its end.
    fn decide_page(
        &self,
        subscription: &StoredSubscription,
        revision: &Revision,
        mut holdings: Option<Holdings>,
        positions: std::ops::Range<Position>,
    ) -> Result<Step, BrokerError> {
        let (journal, pattern) = (subscription.journal, stored_pattern(revision.id, &revision.definition)?);
        if let Some(holdings) = &mut holdings {
            holdings.follow(self, revision, &pattern)?;
            if let Some(mut entries) = holdings.clear_some(self, journal)? {
                entries.push(holdings.entry(journal));
                self.writer.submit(Record { entries, ..Record::default() }).wait()?;
                return Ok(Step::Cleared);
            }
        }
        let docket = Docket::draw(self, (subscription, revision, &pattern), holdings.as_ref(), positions)?;
        let mut sitting = Sitting::new(self, subscription, revision, &pattern);
        let start = std::time::Instant::now();
        let (decided, is_waiting) = sitting.hear(&docket)?;
        self.roster.costs.charge_processing(revision.id, start.elapsed());
        if let Some(holdings) = &mut holdings {
            holdings.note_scanned(decided);
        }
        if decided > subscription.decided || holdings.is_some() {
            sitting.commit(decided, holdings.map(|holdings| holdings.entry(journal)))?;
            self.release_branches(journal);
            // Readers stop at the first undecided candidate, and watch the revision that is current now.
            let current = self.store.subscription_of(journal)?.map(|current| current.revision.id);
            self.wakeups.wake([&MatchSet::from_iter(current)]);
        }
        Ok(if is_waiting { Step::Blocked } else { Step::Reached(decided) })
    }
}
