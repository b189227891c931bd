//! Documents that are published later. They wait in the store, and memory holds only a count for each owner.

mod alarm;
mod fire;
mod set;
mod timer;

pub(super) use alarm::Alarm;
pub(crate) use fire::run;
use serde::Serialize;
pub(super) use timer::Timer;

use self::timer::{Index, Ticket};
use super::access::{ANONYMOUS, Action};
use super::writer::Write;
use super::{Broker, BrokerError, clock};
use crate::store::{Record, Uid};

/// What is shown of a timer.
#[derive(Serialize, utoipa::ToSchema)]
pub(crate) struct Waiting {
    /// That of its first event.
    #[schema(value_type = String)]
    uid: Uid,
    topic: String,
    due: String,
    /// When it was set.
    set: String,
    owner: Option<String>,
    /// How many events its document holds.
    events: usize,
    /// The event that a rule made it of.
    #[schema(value_type = Option<String>)]
    cause: Option<Uid>,
}

#[derive(Serialize, utoipa::ToSchema)]
pub(crate) struct WaitingPage {
    timers: Vec<Waiting>,
    /// The `after` of the next page.
    next: Option<String>,
}

impl From<Timer> for Waiting {
    fn from(timer: Timer) -> Self {
        Self {
            uid: timer.uid,
            due: clock::format(timer.due),
            set: clock::format(timer.set),
            owner: timer.publisher,
            events: timer.events,
            cause: timer.cause.map(|cause| cause.uid),
            topic: timer.topic,
        }
    }
}

impl Broker {
    /// A timer is for its owner, and for the administrators of its topic.
    pub(super) fn may_see_timer(&self, user: &str, timer: &Timer) -> bool {
        (timer.owner() == user && self.access.existed_at(user, timer.set))
            || self.access.may(user, Action::Administer, &timer.topic)
    }

    /// One that the user may not see is as if it were not there.
    fn visible_timer(&self, user: &str, uid: &str) -> Result<Timer, BrokerError> {
        let found = uid.parse().ok().map(|uid| Timer::load(&*self.store, uid)).transpose()?.flatten();
        found.filter(|timer| self.may_see_timer(user, timer)).ok_or_else(|| {
            BrokerError::NotFound(format!(
                "no timer waits under the uid {uid:?}, which must be that of its first event; \
                 it may have fired or been cancelled"
            ))
        })
    }

    pub(crate) fn timer(&self, user: &str, uid: &str) -> Result<Waiting, BrokerError> {
        self.visible_timer(user, uid).map(Waiting::from)
    }

    /// If this succeeds, the timer has not fired and never will.
    pub(crate) fn cancel_timer(&self, user: &str, uid: &str) -> Result<(), BrokerError> {
        self.insist(|| {
            let _turn = self.wakeups.alarm.turn.lock();
            let timer = self.visible_timer(user, uid)?;
            let record = Record { entries: timer.removal(), ..Record::default() };
            self.writer.write(Write { record, riders: timer.still_waits(), ..Write::default() }).wait()
        })
    }

    /// The user's own, in the order in which they fire.
    pub(crate) fn timers(
        &self,
        user: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<WaitingPage, BrokerError> {
        let after = after.map(Ticket::parse).transpose()?;
        let mut tickets = Index::Owner(user).read(&*self.store, after, limit + 1)?;
        let next = (tickets.len() > limit).then(|| tickets[limit - 1].to_string());
        tickets.truncate(limit);
        let mut timers = Vec::new();
        for ticket in tickets {
            let timer = Timer::load(&*self.store, ticket.uid())?;
            timers.extend(timer.filter(|timer| self.may_see_timer(user, timer)).map(Waiting::from));
        }
        Ok(WaitingPage { timers, next })
    }

    /// The first `limit` that rules have set for an event, of those that the user may see.
    pub(super) fn timers_of(&self, user: &str, cause: Uid, limit: usize) -> Result<Vec<Timer>, BrokerError> {
        let (mut timers, mut after) = (Vec::new(), None);
        while timers.len() < limit {
            let tickets = Index::Cause(cause).read(&*self.store, after, limit)?;
            for ticket in &tickets {
                let timer = Timer::load(&*self.store, ticket.uid())?;
                timers.extend(timer.filter(|timer| self.may_see_timer(user, timer)));
            }
            if tickets.len() < limit {
                break;
            }
            after = tickets.last().copied();
        }
        timers.truncate(limit);
        Ok(timers)
    }
}

impl Timer {
    fn owner(&self) -> &str {
        self.publisher.as_deref().unwrap_or(ANONYMOUS)
    }
}
