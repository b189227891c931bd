//! Dividing the subscriptions among the brokers' indexes, and finding a broker for each part.
//!
//! A broker indexes one partition and never more, so that its memory is bounded whatever happens to the others. Only
//! brokers that are set to the same count work together. So a cluster can change it, by a new set of brokers.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::try_join_all;
use futures_util::stream::FuturesUnordered;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};

use super::Cluster;
use super::calls::{Errand, encode};
use super::duties::mix;
use super::roll::{MemberId, Roll};
use crate::broker::BrokerError;
use crate::store::jetstream::Sequence;
use crate::store::{RevisionId, revision_of};

/// After so long with no answer the next broker is asked too. Each further wait is twice as long.
const FIRST_WAIT: Duration = Duration::from_secs(1);
/// Long enough for a dead broker to be missed, and for another to take its place.
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::broker) struct Partition {
    /// From 0. It is `count` for a broker that has none yet.
    index: u16,
    count: u16,
}

impl Default for Partition {
    fn default() -> Self {
        Self::first_of(1)
    }
}

impl Partition {
    /// What a broker starts with.
    pub(in crate::broker) fn first_of(count: u16) -> Self {
        Self { index: if count == 1 { 0 } else { count }, count }
    }

    #[inline]
    pub(in crate::broker) fn is_whole(self) -> bool {
        self.count == 1
    }

    pub(super) fn is_sound(self) -> bool {
        self.count > 0 && self.index <= self.count
    }

    /// A revision's lanes go with it. It is the same in every version.
    pub(in crate::broker) fn holds(self, number: RevisionId) -> bool {
        self.is_whole() || mix(revision_of(number)) % u64::from(self.count) == u64::from(self.index)
    }

    /// With this one.
    fn siblings(self) -> impl Iterator<Item = Self> {
        (0..self.count).map(move |index| Self { index, ..self })
    }

    fn unheld(self) -> BrokerError {
        BrokerError::Unavailable(format!(
            "no broker has partition {} of the subscriptions, so no event can be matched; the setting \
             cluster.partitions needs at least {} brokers",
            self.index + 1,
            self.count
        ))
    }
}

impl Roll {
    fn holders(&self, partition: Partition) -> impl Iterator<Item = MemberId> {
        self.members.iter().filter(move |(_, member)| member.partition == partition).map(|(id, _)| *id)
    }

    /// For a newcomer: one with the fewest holders, and the one that it `has` if that is among them.
    pub(super) fn neediest(&self, has: Partition) -> Partition {
        has.siblings().min_by_key(|it| (self.holders(*it).count(), *it != has)).unwrap_or(has)
    }

    /// If `left` has no holder any more, the newest member that can be spared takes it.
    pub(super) fn refill(&mut self, left: Partition, at: Sequence) {
        let richest = left.siblings().max_by_key(|it| self.holders(*it).count()).unwrap_or(left);
        if self.holders(left).next().is_none() && self.holders(richest).count() > 1 {
            let spare = self.members.values_mut().filter(|member| member.partition == richest);
            if let Some(spare) = spare.max_by_key(|member| member.joined) {
                (spare.partition, spare.loading_since) = (left, Some(at));
            }
        }
    }
}

impl Cluster {
    /// Fails while a partition has no broker.
    pub(super) fn check_partitions(&self) -> Result<(), BrokerError> {
        let roll = self.roll.borrow();
        let unheld = self.first_partition.siblings().find(|it| roll.holders(*it).next().is_none());
        unheld.map_or(Ok(()), |partition| Err(partition.unheld()))
    }

    /// Puts a question to a broker of each partition but `own`, with that partition before it. It blocks.
    pub(in crate::broker) fn ask_partitions<T: DeserializeOwned>(
        &self,
        own: Partition,
        question: &[u8],
    ) -> Result<Vec<T>, BrokerError> {
        let others = own.siblings().filter(|partition| *partition != own);
        self.runtime.block_on(try_join_all(others.map(|partition| self.ask(partition, question))))
    }

    /// In the order in which they are asked. It differs from broker to broker, so that all have work.
    fn ranked_holders(&self, partition: Partition) -> Vec<MemberId> {
        let (roll, mut silent) = (self.roll.borrow(), self.silent.lock());
        silent.retain(|_, since| since.elapsed() < PATIENCE);
        let mut holders = Vec::from_iter(roll.holders(partition));
        holders.sort_by_key(|id| {
            (roll.members[id].loading_since.is_some(), silent.get(id).copied(), mix(self.me ^ mix(*id)))
        });
        holders
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        partition: Partition,
        question: &[u8],
    ) -> Result<T, BrokerError> {
        let (question, end) = (&[&encode(&partition), question].concat(), Instant::now() + PATIENCE);
        let (mut calls, mut wait) = (FuturesUnordered::new(), FIRST_WAIT);
        loop {
            self.check_link()?;
            let member = *self.ranked_holders(partition).first().ok_or_else(|| partition.unheld())?;
            calls.push(async move { (member, self.call(member, Errand::Match, question).await) });
            let (slow, cause) = tokio::select! {
                Some((member, answer)) = calls.next() => match answer {
                    Err(BrokerError::Unavailable(cause)) => {
                        sleep_until(Instant::now() + PAUSE).await;
                        (member, cause)
                    }
                    answer => return answer,
                },
                () = sleep_until(end.min(Instant::now() + wait)) => {
                    wait *= 2;
                    (member, "its broker does not answer".to_owned())
                }
            };
            self.silent.lock().insert(slow, Instant::now());
            if Instant::now() >= end {
                return Err(BrokerError::Unavailable(format!(
                    "partition {} of the subscriptions cannot be matched, so nothing was written: {cause}",
                    partition.index + 1
                )));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IteratorRandom;
    use rand::{Rng, SeedableRng};

    use super::super::frame::{Application, Stamp};
    use super::*;

    #[test]
    fn each_number_is_in_one_partition_and_they_are_even() {
        let partitions = || Partition::first_of(4).siblings();
        assert!((1..1000).all(|number| partitions().filter(|it| it.holds(number)).count() == 1));
        assert!((1..1000).all(|number| !Partition::first_of(4).holds(number)));
        for partition in partitions() {
            let held = (0..40_000).step_by(4).filter(|number| partition.holds(*number)).count();
            assert!((2300..2700).contains(&held), "{held}");
        }
    }

    #[test]
    fn every_partition_has_a_broker_whenever_there_are_enough() {
        let (random, mut roll) = (&mut StdRng::seed_from_u64(1), Roll::default());
        for at in 1..2000 {
            let before = roll.clone();
            match roll.members.keys().copied().choose(random) {
                Some(member) if random.random_range(0..16) < roll.members.len() => roll.expel(member, at),
                _ => {
                    let partition = Partition::first_of(random.random_range(2..4));
                    let stamp = Stamp { member: random.random(), generation: 1, serial: 1 };
                    roll.join(stamp, Application { partition, ..Application::default() }, at);
                }
            }
            for count in 2..4 {
                let brokers = roll.members.values().filter(|it| it.partition.count == count).count();
                let held =
                    Partition::first_of(count).siblings().filter(|it| roll.holders(*it).next().is_some());
                assert_eq!(held.count(), brokers.min(count.into()));
            }
            let has_moved = |id: &&MemberId| {
                before.members.get(id).is_some_and(|it| it.partition != roll.members[id].partition)
            };
            assert!(roll.members.keys().filter(has_moved).count() <= 1);
        }
    }
}
