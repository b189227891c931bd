//! Sending off a journal's events: this broker's own, which it signs, and the parcels that it holds.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, try_join_all};
use tokio::time::{Instant, sleep};

use super::Node;
use super::calls::MOST_BYTES;
use super::finding::Addressees;
use super::letter::Label;
use super::parcel::Parcel;
use super::relay::{Receipt, Sorted, Terms};
use super::routing::{Plan, Range};
use super::trust::Member;
use crate::broker::mesh::{Carrier, Load};
use crate::broker::peers::{Refusal, Transit};
use crate::broker::{BrokerError, thaw_into};
use crate::store::StoredEvent;

/// It leaves room for the rest of a call.
const MOST_PARCEL_BYTES: usize = MOST_BYTES - (1 << 20);
/// How long a batch waits for a range's journal that is about to be empty.
const CATCHING_UP: Duration = Duration::from_millis(400);
const NOT_CURRENT: &str = "this broker has no fresh word from the mesh";

/// By topic and organisations.
type Directory = HashMap<(String, Vec<String>), Addressees>;

impl Carrier for Node {
    fn carry(self: Arc<Self>, load: Load) -> BoxFuture<'static, Result<Vec<Refusal>, String>> {
        match load {
            Load::Published(events) => async move { self.send_published(events).await }.boxed(),
            Load::Held { range, parcels } => async move { self.send_held(&range, parcels).await }.boxed(),
        }
    }
}

impl Node {
    /// For the journal of a range, which is [`Range::ALL`] for what has not left yet.
    async fn terms(self: &Arc<Self>, range: Range) -> Result<Terms, String> {
        let caught_up_by = Instant::now() + CATCHING_UP;
        loop {
            let queues =
                self.blocking(|node| node.broker.range_queues()).await.map_err(|error| error.to_string())?;
            let queues =
                queues.into_iter().filter_map(|(bits, is_ending)| Some((Range::parse(&bits)?, is_ending)));
            let (behind, are_ending): (Vec<_>, Vec<_>) =
                queues.filter(|(queue, _)| *queue != range && range.covers(*queue)).unzip();
            // Without a pause, steady events would keep a queue going for ever.
            if !are_ending.contains(&true) || Instant::now() >= caught_up_by {
                let deadline = Instant::now() + self.broker.delivery_timeout();
                return Ok(Terms { is_held: range != Range::ALL, behind, deadline });
            }
            sleep(CATCHING_UP / 20).await;
        }
    }

    async fn send_published(self: &Arc<Self>, events: Vec<Arc<StoredEvent>>) -> Result<Vec<Refusal>, String> {
        // Some may have been published under other settings.
        let shared = events.into_iter().enumerate().filter(|(_, event)| self.broker.shares(&event.topic));
        let letters = Vec::from_iter(
            shared.map(|(index, event)| (index, Label::for_event(&self.broker, &event), event)),
        );
        let directory = self.directory(letters.iter().map(|(_, label, _)| label).collect()).await?;
        let terms = self.terms(Range::ALL).await?;
        let plan = self.plan(Range::ALL).await.ok_or(NOT_CURRENT)?;
        let signed = self.blocking(move |node| node.sign_all(plan, letters, &directory)).await;
        let (sorted, indexes, mut refusals) = signed.map_err(|error| error.to_string())?;
        let (Receipt { owed, refused }, _) = self.send_on(&sorted, &terms).await;
        self.hold(sorted.parcels, owed).await.map_err(|error| error.to_string())?;
        self.meters.sent.inc_by(indexes.len() as u64);
        refusals.extend(refused.into_iter().map(|(at, detail)| Refusal { index: indexes[at], detail }));
        Ok(refusals)
    }

    async fn directory(self: &Arc<Self>, labels: Vec<&Label>) -> Result<Directory, String> {
        let sealed = labels.into_iter().filter(|label| !label.to.is_empty());
        let keys = BTreeSet::from_iter(sealed.map(|label| (label.topic.clone(), label.to.clone())));
        let found =
            try_join_all(Vec::from_iter(keys.iter().map(|(topic, to)| self.addressees(topic, to)))).await?;
        Ok(keys.into_iter().zip(found).collect())
    }

    /// Those that anybody wants, with the place of each in the load.
    fn sign_all(
        &self,
        plan: Plan,
        letters: Vec<(usize, Label, Arc<StoredEvent>)>,
        directory: &Directory,
    ) -> Result<(Sorted, Vec<usize>, Vec<Refusal>), BrokerError> {
        let (mut sorter, mut places) = (self.sorter(&plan), vec![Vec::new(); plan.legs.len()]);
        let (mut parcels, mut indexes, mut refusals) = (Vec::new(), Vec::new(), Vec::new());
        let is_anything_wanted = plan.legs.iter().any(|leg| !leg.summary.is_empty());
        let mut thawed = self.broker.mappings().new_event();
        for (index, label, event) in letters {
            let addressees = directory.get(&(label.topic.clone(), label.to.clone()));
            let shortfall = addressees.and_then(|addressees| addressees.shortfall.clone());
            refusals.extend(shortfall.map(|detail| Refusal { index, detail }));
            let sealed_for = addressees.map(|addressees| addressees.members.as_slice());
            if !is_anything_wanted || sealed_for.is_some_and(<[_]>::is_empty) {
                continue;
            }
            thaw_into(&event, &mut thawed)?;
            let legs =
                if sealed_for.is_some() { sorter.by_label(&label) } else { sorter.by_event(&mut thawed) }
                    .legs;
            if legs.is_empty() {
                continue;
            }
            match self.sign(&label, &self.broker.transit_as_it_is(&event, &thawed), sealed_for) {
                Ok(parcel) => {
                    legs.into_iter().for_each(|leg| places[leg].push(parcels.len()));
                    parcels.push(parcel);
                    indexes.push(index);
                }
                Err(detail) => refusals.push(Refusal { index, detail }),
            }
        }
        drop(sorter);
        Ok((Sorted { parcels, legs: plan.legs.into_iter().zip(places).collect() }, indexes, refusals))
    }

    fn sign(
        &self,
        label: &Label,
        event: &Transit,
        sealed_for: Option<&[Arc<Member>]>,
    ) -> Result<Parcel, String> {
        let [label, content] = [serde_json::to_vec(label), serde_json::to_vec(event)]
            .map(|json| json.expect("all keys are strings"));
        let parcel = self.trust.sign(&label, &content, sealed_for)?;
        if parcel.size() > MOST_PARCEL_BYTES {
            return Err(format!("with its graph it is over the mesh's limit of {MOST_PARCEL_BYTES} bytes"));
        }
        Ok(parcel)
    }

    /// If only a part of the range is still away, that part gets a journal of its own.
    async fn send_held(self: &Arc<Self>, range: &str, stored: Vec<Bytes>) -> Result<Vec<Refusal>, String> {
        let range = Range::parse(range).ok_or("the journal names no range")?;
        let (mut parcels, mut indexes, mut refusals) = (Vec::new(), Vec::new(), Vec::new());
        for (index, bytes) in stored.iter().enumerate() {
            match Parcel::from_bytes(bytes) {
                Ok(parcel) => {
                    parcels.push(parcel);
                    indexes.push(index);
                }
                Err(detail) => refusals.push(Refusal { index, detail }),
            }
        }
        let terms = self.terms(range).await?;
        let Receipt { owed, refused } = self.relay(range, parcels.clone(), terms).await.ok_or(NOT_CURRENT)?;
        if owed.iter().any(|(owed, _)| *owed == range) {
            return Err(format!("no broker in the range {range} takes events"));
        }
        self.hold(parcels, owed).await.map_err(|error| error.to_string())?;
        refusals.extend(refused.into_iter().map(|(at, detail)| Refusal { index: indexes[at], detail }));
        Ok(refusals)
    }
}
