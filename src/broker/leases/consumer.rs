//! One of the readers that share a journal.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::allotment::{Allotment, Outlook, Remainder};
use super::client::Client;
use super::table::{Grant, Holder};
use super::{Pool, token};
use crate::broker::reader::{Fetched, Gap, UNDECIDED_PAUSE};
use crate::broker::{Broker, BrokerError, Cursor, Notification, Page, Reader};
use crate::store::{Failure, Name};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Terms {
    /// Of each lease.
    pub(crate) time: Duration,
    /// How many it holds at most.
    pub(crate) limit: usize,
    /// Whether its leases end when it does.
    pub(crate) is_stream: bool,
}

#[derive(Serialize)]
pub(crate) struct Leased {
    pub(crate) lease: String,
    /// From 1.
    pub(crate) attempt: u32,
}

type LeasedPage = Page<(Notification, Leased)>;

/// Where a consumer's leases come from.
enum Lessor {
    Own(Arc<Pool>, Arc<Holder>),
    /// With the allotment for the next page.
    Keeper(Box<Client>, Option<Allotment>),
}

pub(crate) struct Consumer {
    broker: Arc<Broker>,
    name: Name,
    terms: Terms,
    reader: Reader,
    lessor: Lessor,
    /// For the next page.
    failure: Option<Failure>,
    /// When it should look again, whatever happens.
    next_chance: Option<Instant>,
    /// The journal's cursor when it was last read.
    acknowledged: Cursor,
    outlook: Outlook,
}

impl Consumer {
    pub(crate) fn new(broker: Arc<Broker>, name: Name, terms: Terms) -> Result<Self, BrokerError> {
        let mut reader = Reader::subscription(broker.clone(), name.clone(), None)?;
        reader.is_leasing = true;
        if terms.is_stream {
            reader = reader.for_stream();
        }
        let subscription = broker.subscription(&name)?;
        let keys: serde_json::Value = serde_json::from_str(&subscription.revision.definition)
            .map_err(|error| BrokerError::damaged(format_args!("the subscription {:?}", name.id), error))?;
        if keys.get("to").is_some() {
            return Err(BrokerError::Conflict(format!(
                "the subscription {:?} has a destination in `to`, so its events cannot be leased",
                name.id
            )));
        }
        if subscription.journal != reader.cursor().journal {
            return Err(BrokerError::no_subscription(&name.id));
        }
        let lessor = match Client::new(&broker, (name.clone(), subscription.journal), terms) {
            Some(client) => Lessor::Keeper(Box::new(client), None),
            None => Lessor::Own(broker.pool(&subscription)?, Arc::default()),
        };
        let (acknowledged, outlook) = (reader.cursor(), Outlook::default());
        Ok(Self {
            broker,
            name,
            terms,
            reader,
            lessor,
            failure: None,
            next_chance: None,
            acknowledged,
            outlook,
        })
    }

    /// It is safe to acknowledge: it never covers an entry that some consumer still has.
    pub(crate) fn cursor(&self) -> Cursor {
        self.acknowledged
    }

    /// Returns when there may be something to lease.
    pub(crate) async fn woken(&mut self) {
        let lapse = tokio::time::sleep_until(self.next_chance.unwrap_or_else(Instant::now).into());
        let (lessor, limit, outlook) = (&mut self.lessor, self.terms.limit, self.outlook);
        let change = async move {
            match lessor {
                Lessor::Own(pool, holder) => pool.await_change(holder, limit, outlook).await,
                // Boxed, so that an idle stream of a lone broker need not make room for it.
                Lessor::Keeper(client, _) => Box::pin(client.await_change(outlook)).await,
            }
        };
        tokio::select! {
            biased;
            () = self.reader.woken() => {}
            () = lapse, if self.next_chance.is_some() => {}
            () = change => {}
        }
    }

    /// In a cluster, this gets the leases for the next page.
    pub(crate) async fn prepare(&mut self) -> Result<(), BrokerError> {
        if let Lessor::Keeper(client, allotment @ None) = &mut self.lessor {
            self.failure = self.reader.rearm().or(self.failure.take());
            *allotment = Some(client.lease().await?);
        }
        Ok(())
    }

    /// An entry that cannot be had is a gap, and counts as done.
    pub(crate) fn next_page(&mut self) -> Result<LeasedPage, BrokerError> {
        let (grants, mut page) = self.lease()?;
        let (mut remainder, mut size, mut grants) = (Remainder::default(), 0, grants.into_iter());
        while size < self.reader.page_bytes()
            && let Some(Grant { position, serial, attempt, revision }) = grants.next()
        {
            match self.reader.fetch(position, &revision)? {
                Fetched::Event(notification) => {
                    size += notification.size();
                    let lease = token(notification.cursor, serial);
                    page.events.push((*notification, Leased { lease, attempt }));
                }
                Fetched::Passed(gap) => {
                    page.gap = page.gap.or(gap);
                    remainder.passed.push(position);
                }
            }
        }
        remainder.unused.extend(grants.map(|grant| (grant.position, grant.serial)));
        remainder.has_gap = page.gap.is_some();
        if !remainder.is_empty() {
            page.is_full = true;
            match &self.lessor {
                Lessor::Own(pool, _) => {
                    self.broker.take_back(pool, (&self.name, self.acknowledged.journal), remainder)?
                }
                Lessor::Keeper(client, _) => client.give_back(remainder),
            }
        }
        Ok(page)
    }

    fn lease(&mut self) -> Result<(Vec<Grant>, LeasedPage), BrokerError> {
        let allotment = match &mut self.lessor {
            Lessor::Own(pool, holder) => {
                self.failure = self.reader.rearm();
                self.broker.allot(pool, (&self.name, &mut self.reader), holder, self.terms)?
            }
            Lessor::Keeper(_, allotment) => allotment.take().expect("each page is prepared"),
        };
        let Allotment {
            grants,
            acknowledged,
            revision,
            has_gap,
            is_full,
            is_undecided,
            next_chance,
            outlook,
        } = allotment;
        let pause = next_chance.into_iter().chain(is_undecided.then_some(UNDECIDED_PAUSE)).min();
        (self.acknowledged.position, self.outlook) = (acknowledged, outlook);
        self.next_chance = pause.map(|pause| Instant::now() + pause);
        // A new revision may have had entries before it was watched.
        let is_full = self.reader.watch(revision) || is_full;
        let (gap, failure) = (has_gap.then_some(Gap::GONE), self.failure.take());
        Ok((
            grants,
            Page { events: Vec::new(), cursor: self.acknowledged, gap, failure, is_full, is_undecided },
        ))
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        if let (Lessor::Own(pool, holder), true) = (&self.lessor, self.terms.is_stream) {
            pool.release_all(holder);
        }
    }
}
