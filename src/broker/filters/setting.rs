//! Changing a topic's filters.

use std::sync::Arc;

use super::Sieve;
use crate::broker::access::Action;
use crate::broker::cluster::Rider;
use crate::broker::routes::queued_entry;
use crate::broker::writer::Write;
use crate::broker::{Broker, BrokerError};
use crate::pattern::filter::{FilterList, Filters};
use crate::store::Record;

impl Broker {
    /// Checks and parses a list that a user gives a topic.
    pub(in crate::broker) fn prepare_filters(
        &self,
        user: &str,
        topic: &str,
        list: &FilterList,
    ) -> Result<Arc<Sieve>, BrokerError> {
        let filters = list.within(self.settings.pattern_limits).map_err(BrokerError::Invalid)?;
        self.settings.modules.check_filters(&filters).map_err(BrokerError::Invalid)?;
        self.check_stylesheets(&filters)?;
        self.check_reroutes(user, &filters)?;
        // Subtopics inherit the list, which would let the user read or rewrite their events.
        if filters.has_transform() || filters.targets().next().is_some() {
            let below = format!("{}/#", topic.trim_end_matches('/'));
            self.access.check_grant(user, Action::Administer, &below)?;
        }
        Ok(Sieve::new(Arc::new(filters)))
    }

    pub(in crate::broker) fn check_stylesheets(&self, filters: &Filters) -> Result<(), BrokerError> {
        filters.all().iter().try_for_each(|filter| {
            self.check_stylesheet(&filter.pattern)?
                .map_err(|cause| BrokerError::Invalid(filter.label.place(cause)))
        })
    }

    pub(in crate::broker) fn check_reroutes(&self, user: &str, filters: &Filters) -> Result<(), BrokerError> {
        filters.all().iter().try_for_each(|filter| {
            match filter.target().map_or(Ok(()), |to| self.check_publish(user, to)) {
                Err(BrokerError::Forbidden(cause)) => Err(BrokerError::Forbidden(filter.label.place(cause))),
                checked => checked,
            }
        })
    }

    /// Writes `record`, and puts the filters in force. A route that no longer has a transform on its way
    /// is queued, since its journal may hold events that new ones must not overtake.
    pub(in crate::broker) fn replace_filters(
        &self,
        topic: &str,
        sieve: Option<Arc<Sieve>>,
        mut record: Record,
    ) -> Result<(), BrokerError> {
        let _turn = self.begin_change()?;
        let (old, routes) = (self.topics.filters.lists().unwrap_or_default(), &self.roster.routes);
        let new = old.with(topic, sieve);
        let released = match old.has_transforms() {
            true => routes.select(|route| old.detain(route) && !new.detain(route)),
            false => Vec::new(),
        };
        record.entries.extend(released.iter().map(|revision| queued_entry(*revision, true)));
        let riders = vec![Rider::Concerns(released.clone())];
        self.writer.write(Write { record, riders, ..Write::default() }).wait()?;
        if self.is_clustered() {
            return Ok(());
        }

        let gate = self.gate.change();
        released.iter().for_each(|revision| routes.set_queued(*revision, true));
        self.topics.filters.replace(new);
        drop(gate);
        released.into_iter().for_each(|revision| self.roster.due.mark_matched(revision));
        Ok(())
    }
}
