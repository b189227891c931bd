//! Dividing the work that no request starts. Each piece goes to the member that ranks highest for it, so a change
//! of members moves only the pieces that it must.
//!
//! No piece runs on two brokers. A member stops all of its duties before it adopts a new roll, a newcomer waits until
//! all have adopted one that has it, and the writes of one that was expelled are void.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Cluster;
use super::frame::Op;
use super::roll::{MemberId, Roll};
use crate::broker::Broker;
use crate::store::RevisionId;
use crate::store::jetstream::PRESENCE_LIFE;

/// How long after a renewal of its presence a broker goes on. The rest of that presence's life is for tries under way.
pub(super) const LEASE: Duration = PRESENCE_LIFE.saturating_sub(Duration::from_secs(2));

#[derive(Clone, Copy)]
pub(crate) enum Duty<'a> {
    /// A subscription's courier.
    Journal(RevisionId),
    /// By its id. Only the brokers that have it in their configuration are considered.
    Source(&'a str),
    /// By a name: what one broker does for all.
    Chore(&'static str),
}

impl Duty<'_> {
    /// The same in every version.
    pub(super) fn key(self) -> u64 {
        match self {
            Self::Journal(journal) => journal,
            Self::Source(name) | Self::Chore(name) => {
                u64::from_be_bytes(std::array::from_fn(|at| blake3::hash(name.as_bytes()).as_bytes()[at]))
            }
        }
    }
}

/// The finaliser of SplitMix64.
pub(super) fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

impl Roll {
    pub(super) fn owner(&self, duty: Duty<'_>) -> Option<MemberId> {
        let (key, is_source) = (duty.key(), matches!(duty, Duty::Source(_)));
        let able = self.members.iter().filter(|(_, member)| !is_source || member.sources.contains(&key));
        able.map(|(id, _)| *id).max_by_key(|id| mix(mix(key) ^ id))
    }

    /// Whether no other member may still run what is this one's.
    fn has_room_for(&self, member: MemberId) -> bool {
        self.members
            .get(&member)
            .is_some_and(|own| self.members.values().all(|other| other.adopted >= own.joined))
    }
}

impl Cluster {
    pub(super) fn has_lease(&self) -> bool {
        self.renewed.lock().is_some_and(|renewed| renewed.elapsed() < LEASE)
    }

    pub(in crate::broker) fn has_member(&self, member: MemberId) -> bool {
        self.roll.borrow().members.contains_key(&member)
    }

    /// By the latest roll, which its members may not have adopted yet.
    pub(in crate::broker) fn owner_of(&self, duty: Duty<'_>) -> Option<MemberId> {
        self.roll.borrow().owner(duty)
    }

    /// Returns once the duty is not that member's.
    pub(in crate::broker) async fn await_move(&self, duty: Duty<'_>, from: MemberId) {
        self.await_roll(|roll| roll.owner(duty) != Some(from)).await;
    }

    /// Waits until this broker is on the roll.
    pub(in crate::broker) async fn next_stay(&self) -> CancellationToken {
        let mut stays = self.stay.subscribe();
        let stay = stays.wait_for(|stay| stay.as_ref().is_some_and(|stay| !stay.is_cancelled())).await;
        stay.ok().and_then(|stay| stay.clone()).expect("the cluster has the sender")
    }

    pub(super) async fn await_roll(&self, test: impl Fn(&Roll) -> bool) {
        let _ = self.roll.subscribe().wait_for(|roll| test(roll)).await;
    }

    /// Says whether the duties that `roll` gives this broker may start.
    async fn adopt(&self, roll: &Arc<Roll>) -> bool {
        let is_adopted = roll
            .members
            .get(&self.me)
            .is_some_and(|own| own.adopted >= roll.version && own.loading_since.is_none());
        if !is_adopted && self.send(&Op::Adopt(roll.version)).synced().await.is_err() {
            return false;
        }
        self.await_roll(|roll| roll.has_room_for(self.me)).await;
        *self.term.write() = roll.clone();
        true
    }
}

/// Runs `work`, which asks [`Broker::is_mine`] and ends once its token is cancelled. In a cluster it is stopped and
/// started again at each change of members, and does not run while this broker is none of them.
pub(crate) async fn on_duty<F: Future<Output = ()>>(
    broker: &Broker,
    stopping: &CancellationToken,
    work: impl Fn(CancellationToken) -> F,
) {
    let Some(cluster) = &broker.cluster else { return work(stopping.clone()).await };
    while !stopping.is_cancelled()
        && let Some(stay) = stopping.run_until_cancelled(cluster.next_stay()).await
    {
        let _on_duty = cluster.on_duty.lock().await;
        let (roll, term) = (cluster.roll.borrow().clone(), stay.child_token());
        let _guard = term.clone().drop_guard();
        let end = async {
            let is_changed = cluster.await_roll(|now| now.version != roll.version);
            term.run_until_cancelled(stopping.run_until_cancelled(is_changed)).await;
            term.cancel();
        };
        let serve = async {
            if !term.is_cancelled() && term.run_until_cancelled(cluster.adopt(&roll)).await == Some(true) {
                work(term.clone()).await;
            }
        };
        tokio::join!(end, serve);
    }
}

impl Broker {
    /// For work that [`on_duty`] runs. This does not block.
    pub(crate) fn is_mine(&self, duty: Duty<'_>) -> bool {
        self.cluster.as_ref().is_none_or(|cluster| cluster.term.read().owner(duty) == Some(cluster.me))
    }

    /// False once another broker may have taken over, as after a long pause. For what the log cannot make void.
    pub(in crate::broker) fn has_lease(&self) -> bool {
        self.cluster.as_ref().is_none_or(|cluster| cluster.has_lease())
    }
}
