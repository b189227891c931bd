//! Covering a range: taking in what this broker wants, sending on what others do, and telling what is still owed.

use std::sync::Arc;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use super::Node;
use super::calls::{Answer, Call};
use super::entering::Arrival;
use super::letter::{Label, read_content};
use super::parcel::{Parcel, Parcels};
use super::routing::{Leg, Plan, Range};
use super::sorting::{Sorter, Wants};
use crate::broker::mesh::Holding;
use crate::broker::{BrokerError, clock};

/// A receipt with more is taken to owe its whole range, since each becomes a journal.
const MOST_OWED: usize = 1024;
const CAUSE_CHARS: usize = 500;

/// What became of some parcels, by their places. All else is on disk at each broker of the range that wants it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Receipt {
    /// The ranges that could not be reached, and want them.
    pub(super) owed: Vec<(Range, Vec<usize>)>,
    /// Those that some broker would neither take nor pass on, and why.
    pub(super) refused: Vec<(usize, String)>,
}

/// Parcels, and the places of those that each leg of a plan wants.
pub(super) struct Sorted {
    pub(super) parcels: Vec<Parcel>,
    pub(super) legs: Vec<(Leg, Vec<usize>)>,
}

/// What goes with some parcels from the broker that sends them off.
pub(super) struct Terms {
    /// Whether that broker is trying them again, so that no relay need keep a copy.
    pub(super) is_held: bool,
    /// The ranges that it holds earlier events for. These are owed there too, so as not to overtake those.
    pub(super) behind: Vec<Range>,
    pub(super) deadline: Instant,
}

impl Terms {
    fn queue_for(&self, range: Range) -> Option<Range> {
        // Of ranges that hold one another, the widest is the least.
        self.behind.iter().copied().filter(|behind| behind.covers(range)).min()
    }
}

impl Node {
    /// None if this broker cannot answer for the range now.
    pub(super) async fn relay(
        self: &Arc<Self>,
        range: Range,
        parcels: Vec<Parcel>,
        terms: Terms,
    ) -> Option<Receipt> {
        let (plan, me) = (self.plan(range).await?, Range::only(self.table.lock().await.id()));
        let (sorted, arrivals, refused) =
            self.blocking(move |node| Ok(node.sort(plan, parcels))).await.ok()?;
        let entering = async {
            let all = Vec::from_iter(arrivals.iter().map(|arrival| arrival.place));
            match terms.queue_for(me) {
                Some(queue) => (queue, all),
                // A disk that hangs here must not leave the whole range owed.
                None => {
                    (me, timeout_at(terms.deadline, self.enter(arrivals)).await.ok().flatten().unwrap_or(all))
                }
            }
        };
        let ((mut receipt, absent), unentered) = tokio::join!(self.send_on(&sorted, &terms), entering);
        // The origin holds them too. This copy reaches a broker that comes back while the origin is away.
        if !terms.is_held
            && let Err(error) = self.hold(sorted.parcels, absent).await
        {
            tracing::warn!("cannot hold events for an absent broker of the mesh: {error}");
        }
        receipt.refused.extend(refused);
        receipt.owed.extend(Some(unentered).filter(|(_, places)| !places.is_empty()));
        Some(receipt)
    }

    fn sort(&self, plan: Plan, parcels: Vec<Parcel>) -> (Sorted, Vec<Arrival>, Vec<(usize, String)>) {
        let (mut sorter, mut places) = (self.sorter(&plan), vec![Vec::new(); plan.legs.len()]);
        let (mut arrivals, mut refused) = (Vec::new(), Vec::new());
        for (at, parcel) in parcels.iter().enumerate() {
            match self.inspect(&mut sorter, at, parcel) {
                Ok((legs, arrival)) => {
                    legs.into_iter().for_each(|leg| places[leg].push(at));
                    arrivals.extend(arrival);
                }
                Err(cause) => {
                    refused.push((at, format!("the broker {} refused it: {cause}", self.trust.me().peer)))
                }
            }
        }
        drop(sorter);
        if let Some((_, cause)) = refused.first() {
            self.meters.refused.inc_by(refused.len() as u64);
            tracing::warn!(count = refused.len(), "an event of the mesh is not passed on: {cause}");
        }
        (Sorted { parcels, legs: plan.legs.into_iter().zip(places).collect() }, arrivals, refused)
    }

    /// The legs that want a parcel, and its event if this broker does.
    fn inspect(
        &self,
        sorter: &mut Sorter<'_>,
        place: usize,
        parcel: &Parcel,
    ) -> Result<(Vec<usize>, Option<Arrival>), String> {
        let (signer, label) = (self.trust.verify(parcel)?, Label::of(parcel)?);
        if label.until <= clock::now() {
            return Err(format!("its origin's journal limit passed at {}", clock::format(label.until)));
        }
        let open = || self.trust.open(parcel)?.map(|content| read_content(&content)).transpose();
        let mut event = if parcel.is_sealed() { None } else { open()? };
        let Wants { is_own, legs } = match &event {
            Some(event) => sorter.by_content(&label.topic, event),
            None => sorter.by_label(&label),
        };
        let is_own = is_own && self.broker.shares(&label.topic);
        if is_own && parcel.is_sealed() {
            event = open()?;
        }
        Ok((legs, event.filter(|_| is_own).map(|event| Arrival { place, signer, topic: label.topic, event })))
    }

    /// Also gives what is owed to those of its own legs in which nobody answers.
    pub(super) async fn send_on(
        &self,
        Sorted { parcels, legs }: &Sorted,
        terms: &Terms,
    ) -> (Receipt, Vec<(Range, Vec<usize>)>) {
        let (mut receipt, mut absent, mut sent) = (Receipt::default(), Vec::new(), Vec::new());
        for (leg, places) in legs.iter().filter(|(_, places)| !places.is_empty()) {
            match terms.queue_for(leg.range) {
                Some(queue) => {
                    receipt.owed.push((queue, places.clone()));
                    absent.extend(leg.via.is_empty().then(|| (leg.range, places.clone())));
                }
                None => sent.push((leg, places)),
            }
        }
        let answers = sent.iter().map(|(leg, places)| self.send_by(leg, (parcels, places), terms));
        let answers = join_all(Vec::from_iter(answers)).await;
        for ((leg, places), answer) in sent.into_iter().zip(answers) {
            match answer {
                Some(Receipt { owed, refused }) => {
                    self.meters.forwarded.inc_by(places.len() as u64);
                    receipt.owed.extend(owed);
                    receipt.refused.extend(refused);
                }
                None => {
                    receipt.owed.push((leg.range, places.clone()));
                    absent.push((leg.range, places.clone()));
                }
            }
        }
        (receipt, absent)
    }

    async fn send_by(
        &self,
        leg: &Leg,
        (parcels, places): (&[Parcel], &[usize]),
        terms: &Terms,
    ) -> Option<Receipt> {
        let call = |patience| Call::Cover {
            range: leg.range,
            patience,
            is_held: terms.is_held,
            behind: terms.behind.iter().copied().filter(|behind| leg.range.covers(*behind)).collect(),
            parcels: Parcels(places.iter().map(|at| parcels[*at].clone()).collect()),
        };
        let read = |answer| match answer {
            Answer::Covered(receipt) => receipt.of_places(leg.range, places),
            _ => None,
        };
        self.call_range(leg, terms.deadline, call, read).await.ok()
    }

    pub(super) async fn hold(
        self: &Arc<Self>,
        parcels: Vec<Parcel>,
        owed: Vec<(Range, Vec<usize>)>,
    ) -> Result<(), BrokerError> {
        if owed.is_empty() {
            return Ok(());
        }
        let holdings = owed.into_iter().map(|(range, parcels)| Holding { range: range.to_string(), parcels });
        let holdings = Vec::from_iter(holdings);
        // After a restart, the table must know that somebody is in those ranges.
        let hold = move |node: &Arc<Self>| {
            node.save(false)?;
            let named =
                |parcel: &Parcel| (Label::of(parcel).ok().map(|label| label.name()), parcel.to_bytes());
            node.broker.hold_for_ranges(&holdings, |at| named(&parcels[at]))
        };
        self.blocking(hold).await
    }
}

impl Receipt {
    /// In the sender's own places. None if it speaks of parcels or brokers that it was not asked about.
    fn of_places(self, range: Range, places: &[usize]) -> Option<Self> {
        let place = |at: usize| places.get(at).copied();
        let owe = |(owed, parcels): (Range, Vec<usize>)| {
            let parcels = parcels.into_iter().map(place).collect::<Option<_>>()?;
            range.covers(owed).then_some((owed, parcels))
        };
        let owed = match self.owed.len() {
            ..=MOST_OWED => self.owed.into_iter().map(owe).collect::<Option<_>>()?,
            _ => vec![(range, places.to_vec())],
        };
        let refuse =
            |(at, cause): (usize, String)| Some((place(at)?, cause.chars().take(CAUSE_CHARS).collect()));
        Some(Self { owed, refused: self.refused.into_iter().map(refuse).collect::<Option<_>>()? })
    }
}
