//! A subscription's journal across its revisions: its entries, its backlog, and acknowledging them.

use std::ops::Range;

use oxrdf::Variable;

use super::cluster::Rider;
use super::subscriptions::stored_pattern;
use super::writer::{Commit, Write};
use super::{Broker, BrokerError, Cursor};
use crate::store::{Name, Position, Progress, Record, Revision, RevisionId, StoredSubscription};

impl Broker {
    pub(super) fn cursor(&self, journal: RevisionId, position: Position) -> Cursor {
        Cursor { store: self.store.identity(), journal, position }
    }

    /// The cursor of a subscription's last acknowledgement, or of its creation.
    pub(crate) fn acknowledged(&self, subscription: &StoredSubscription) -> Cursor {
        self.cursor(subscription.journal, subscription.acknowledged.position)
    }

    /// The variables of a subscription's `SELECT`, in their order.
    pub(crate) fn selected_variables(&self, name: &Name) -> Result<Vec<Variable>, BrokerError> {
        let Revision { id, definition, .. } = self.subscription(name)?.revision;
        let (pattern, mut variables) = (stored_pattern(id, &definition)?, Vec::new());
        if let Some(spargebra::Query::Select { pattern, .. }) = pattern.query().map(|query| &query.algebra) {
            pattern.on_in_scope_variable(|variable| variables.push(variable.clone()));
        }
        Ok(variables)
    }

    /// The position of a cursor, if it is one that this subscription gave out.
    pub(super) fn resolve(&self, subscription: &StoredSubscription, cursor: &str) -> Option<Position> {
        let end = self.store.head().max(subscription.acknowledged.position);
        self.cursor(subscription.journal, end).resolve(cursor)
    }

    /// The revisions that were in force at some position after `after`, oldest first.
    pub(super) fn revisions(
        &self,
        subscription: &StoredSubscription,
        after: Position,
    ) -> Result<Vec<Revision>, BrokerError> {
        let current = &subscription.revision;
        let mut revisions = Vec::new();
        if after + 1 < current.in_force.start && current.id != subscription.journal {
            revisions = self.store.replaced_revisions(subscription.journal, after)?;
            // It may have been replaced again since it was read.
            revisions.retain(|revision| revision.id < current.id);
        }
        revisions.push(current.clone());
        Ok(revisions)
    }

    /// The first `limit` candidates after `after` and up to `through`, each with the index of its revision.
    pub(super) fn candidates(
        &self,
        revisions: &[Revision],
        after: Position,
        through: Position,
        limit: usize,
    ) -> Result<Vec<(Position, usize)>, BrokerError> {
        let mut found = Vec::new();
        for (at, revision) in revisions.iter().enumerate().filter(|(_, revision)| revision.has_candidates) {
            if found.len() < limit {
                let positions = self.store.journal(
                    revision.number(),
                    span(revision, after, through),
                    limit - found.len(),
                )?;
                found.extend(positions.into_iter().map(|position| (position, at)));
            }
        }
        Ok(found)
    }

    /// How many entries are not acknowledged.
    pub(crate) fn backlog(&self, subscription: &StoredSubscription) -> Result<u64, BrokerError> {
        let after = subscription.acknowledged.position.max(self.store.floor()?);
        let ahead = self.acknowledged_ahead(subscription.journal, after)?;
        Ok(self.unacknowledged(subscription, self.store.head())?.saturating_sub(ahead))
    }

    /// How many candidates have yet to be let into the journal or passed over.
    pub(crate) fn undecided(&self, subscription: &StoredSubscription) -> Result<u64, BrokerError> {
        let (after, head) = (subscription.decided.max(self.store.floor()?), self.store.head());
        let count =
            |revision: &Revision| self.store.journal_len(revision.number(), span(revision, after, head));
        let revisions = self.revisions(subscription, after)?;
        Ok(revisions.iter().filter(|revision| revision.has_candidates).map(count).sum::<Result<_, _>>()?)
    }

    pub(super) fn unacknowledged(
        &self,
        subscription: &StoredSubscription,
        through: Position,
    ) -> Result<u64, BrokerError> {
        let after = subscription.acknowledged.position.max(self.store.floor()?);
        let count = |revision: &Revision| self.store.journal_len(revision.id, span(revision, after, through));
        Ok(self.revisions(subscription, after)?.iter().map(count).sum::<Result<_, _>>()?)
    }

    /// Acknowledges everything up to a cursor. It gives the write, if that is still to be waited for.
    pub(crate) fn acknowledge(&self, name: &Name, cursor: &str) -> Result<Option<Commit>, BrokerError> {
        let subscription = self.subscription(name)?;
        let position = self.resolve(&subscription, cursor).ok_or_else(|| {
            BrokerError::Conflict(format!(
                "the cursor is not one that this broker gave out for the subscription {:?}",
                name.id
            ))
        })?;
        if position <= subscription.acknowledged.position {
            return Ok(None);
        }
        let count = subscription.acknowledged.count + self.unacknowledged(&subscription, position)?;
        self.end_leases(subscription.journal, position);
        let progress = vec![(subscription.journal, Progress { position, count })];
        let record = Record { progress, ..Record::default() };
        if !self.roster.due.is_driven(subscription.revision.id) {
            return Ok(Some(self.writer.submit(record)));
        }
        // Its courier has a copy of the subscription, and may be waiting to try one of these events again.
        let riders = vec![Rider::Concerns(vec![subscription.journal])];
        self.writer.write(Write { record, riders, ..Write::default() }).wait()?;
        self.changes.note();
        self.roster.due.mark_changed([subscription.journal]);
        Ok(None)
    }
}

/// The positions after `after`, up to and including `through`, at which a revision was in force.
pub(super) fn span(revision: &Revision, after: Position, through: Position) -> Range<Position> {
    revision.in_force.start.max(after + 1)..revision.in_force.end.min(through + 1)
}
