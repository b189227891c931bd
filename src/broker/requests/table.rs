//! The requests that wait. Nothing else knows where a caller is, or decides which of a broker's outcomes came first.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::{Notify, watch};

use super::request::{Fault, Outcome, Reply, Request};
use super::seats::Post;
use crate::broker::cluster::Cluster;
use crate::broker::writer::Write;
use crate::broker::{BrokerError, clock};
use crate::store::{Record, StoredEvent, Timestamp, Uid};

/// For so long after a request's deadline, the other brokers of a cluster leave it to its home.
const DEFERENCE: Timestamp = 1000;

pub(super) struct Table {
    state: Mutex<State>,
    /// Tells that the agenda has a new first entry.
    advanced: Notify,
    gauge: Gauge,
    cluster: Option<Arc<Cluster>>,
}

#[derive(Default)]
struct State {
    waiting: HashMap<Uid, Waiting>,
    /// When each that is confirmed and not claimed is to be ended with a fault.
    agenda: BTreeSet<(Timestamp, [u8; Uid::BYTES])>,
}

struct Waiting {
    request: Arc<Request>,
    /// When this broker ends it as timed out.
    due: Timestamp,
    /// Its listener's. There is none after a restart.
    post: Option<Arc<Post>>,
    is_handed: bool,
    /// Whether its event is known to be in the log, and to be no duplicate.
    is_confirmed: bool,
    is_claimed: bool,
    fault: Option<Fault>,
    outcome: watch::Sender<Option<Outcome>>,
}

impl Waiting {
    fn is_open(&self) -> bool {
        !self.is_claimed && self.fault.is_none() && clock::now() < self.request.deadline
    }

    fn is_vacant(&self) -> bool {
        self.is_open() && !self.post.as_ref().is_some_and(|post| post.is_open())
    }

    fn appointment(&self) -> Option<(Timestamp, [u8; Uid::BYTES])> {
        let time = if self.fault.is_some() { 0 } else { self.due };
        (self.is_confirmed && !self.is_claimed).then_some((time, self.request.uid.0))
    }
}

impl Table {
    pub(super) fn new(gauge: Gauge, cluster: Option<Arc<Cluster>>) -> Self {
        Self { state: Mutex::default(), advanced: Notify::new(), gauge, cluster }
    }

    pub(super) fn len(&self) -> usize {
        self.state.lock().waiting.len()
    }

    /// Before its event is written, since a handler may read that before the caller hears of the sync.
    pub(super) fn open(self: &Arc<Self>, request: Request, post: Option<Arc<Post>>) -> Ticket {
        let request = Arc::new(request);
        let outcome = self.insert(&mut self.state.lock(), request.clone(), post);
        Ticket { holder: Some((self.clone(), request)), outcome, departing: None }
    }

    /// For one that is in the log, and may be open already.
    pub(super) fn enter(&self, request: Request, post: Option<Arc<Post>>) {
        let (state, uid) = (&mut *self.state.lock(), request.uid);
        if !state.waiting.contains_key(&uid) {
            self.insert(state, Arc::new(request), post);
        }
        self.change(state, uid, |waiting| waiting.is_confirmed = true);
    }

    fn insert(
        &self,
        state: &mut State,
        request: Arc<Request>,
        post: Option<Arc<Post>>,
    ) -> watch::Receiver<Option<Outcome>> {
        let is_home = self.cluster.as_ref().is_none_or(|cluster| request.home == Some(cluster.me));
        let (outcome, receiver) = watch::channel(None);
        let waiting = Waiting {
            due: request.deadline + if is_home { 0 } else { DEFERENCE },
            request,
            post,
            is_handed: false,
            is_confirmed: false,
            is_claimed: false,
            fault: None,
            outcome,
        };
        // Another broker of a mesh gives the uid, and may give it twice.
        self.remove(state, waiting.request.uid);
        state.waiting.insert(waiting.request.uid, waiting);
        self.gauge.inc();
        receiver
    }

    /// For a second caller. It also gives the request, whose requester that must be.
    pub(super) fn join(&self, uid: Uid) -> Option<(Arc<Request>, Ticket)> {
        let state = self.state.lock();
        let Waiting { request, outcome, .. } = state.waiting.get(&uid)?;
        Some((request.clone(), Ticket { holder: None, outcome: outcome.subscribe(), departing: None }))
    }

    /// If it can still be answered.
    pub(super) fn request(&self, uid: Uid) -> Option<Arc<Request>> {
        self.state.lock().waiting.get(&uid).filter(|it| it.is_open()).map(|it| it.request.clone())
    }

    /// Says whether a reader of its handler's journal gets it. That of a stream which has ended is anyone's.
    pub(super) fn hand(&self, uid: Uid, post: Option<&Arc<Post>>, is_leasing: bool) -> bool {
        let mut state = self.state.lock();
        let Some(waiting) = state.waiting.get_mut(&uid).filter(|it| it.is_open()) else { return false };
        match waiting.post.as_ref().filter(|chosen| chosen.is_open()) {
            Some(chosen) if post.is_some_and(|post| Arc::ptr_eq(post, chosen)) => {}
            Some(chosen) if chosen.is_leasing && is_leasing => {}
            Some(_) => return false,
            None if post.is_some() => waiting.post = post.cloned(),
            // A program that pulls is away for as long as it works on this.
            None => waiting.post.iter().for_each(|pulls| pulls.expect_until(waiting.request.deadline)),
        }
        waiting.is_handed = true;
        true
    }

    pub(super) fn post(&self, uid: Uid) -> Option<Arc<Post>> {
        self.state.lock().waiting.get(&uid)?.post.clone()
    }

    /// Whether it can be answered, and is with no stream that is open.
    pub(super) fn is_vacant(&self, uid: Uid) -> bool {
        self.state.lock().waiting.get(&uid).is_some_and(Waiting::is_vacant)
    }

    /// Gives it to a stream, if it is vacant.
    pub(super) fn offer(&self, uid: Uid, post: Arc<Post>) {
        if let Some(waiting) = self.state.lock().waiting.get_mut(&uid).filter(|it| it.is_vacant()) {
            waiting.post = Some(post);
        }
    }

    /// The sole right to answer it at this broker.
    pub(super) fn claim(self: &Arc<Self>, uid: Uid) -> Option<Claim> {
        let claim = |waiting: &mut Waiting| {
            waiting.is_open().then(|| {
                waiting.post.iter().for_each(|post| post.note_reply());
                waiting.is_claimed = true;
                Claim { table: self.clone(), request: waiting.request.clone(), is_answer: true }
            })
        };
        self.change(&mut self.state.lock(), uid, claim).flatten()
    }

    /// It is ended a moment later, so the caller may hold any lock.
    pub(super) fn fail(&self, uid: Uid, fault: Fault) {
        self.change(&mut self.state.lock(), uid, |waiting| {
            if waiting.is_open() {
                waiting.post.iter().for_each(|post| post.note_failure());
                waiting.fault = Some(fault);
            }
        });
    }

    /// Those that were meant for this listener, and that it has not read.
    pub(super) fn unread_by(&self, post: &Arc<Post>) -> Vec<Uid> {
        let is_unread =
            |it: &&Waiting| !it.is_handed && it.post.as_ref().is_some_and(|it| Arc::ptr_eq(it, post));
        self.state.lock().waiting.values().filter(is_unread).map(|it| it.request.uid).collect()
    }

    /// Waits until one has failed or timed out. It may be dropped at any point.
    pub(super) async fn next_fault(self: &Arc<Self>) -> (Claim, Fault) {
        loop {
            let wait = {
                let state = &mut *self.state.lock();
                match (state.agenda.first().copied(), clock::now()) {
                    (Some((time, uid)), now) if time <= now => {
                        let claimed = self.change(state, Uid(uid), |waiting| {
                            waiting.is_claimed = true;
                            let fault = waiting.fault.clone().unwrap_or_else(|| waiting.request.timed_out());
                            (
                                Claim {
                                    table: self.clone(),
                                    request: waiting.request.clone(),
                                    is_answer: false,
                                },
                                fault,
                            )
                        });
                        return claimed.expect("the agenda names only those that wait");
                    }
                    (first, now) => first.map(|(time, _)| Duration::from_millis(time.abs_diff(now))),
                }
            };
            match wait {
                Some(wait) => drop(tokio::time::timeout(wait, self.advanced.notified()).await),
                None => self.advanced.notified().await,
            }
        }
    }

    /// Keeps the agenda in step.
    fn change<T>(&self, state: &mut State, uid: Uid, change: impl FnOnce(&mut Waiting) -> T) -> Option<T> {
        let waiting = state.waiting.get_mut(&uid)?;
        if let Some(before) = waiting.appointment() {
            state.agenda.remove(&before);
        }
        let changed = change(waiting);
        if let Some(after) = waiting.appointment() {
            if state.agenda.first().is_none_or(|first| after < *first) {
                self.advanced.notify_one();
            }
            state.agenda.insert(after);
        }
        Some(changed)
    }

    /// With no outcome, its callers hear that it was withdrawn.
    pub(super) fn end(&self, uid: Uid, outcome: Option<Outcome>) {
        let removed = self.remove(&mut self.state.lock(), uid);
        if let Some(waiting) = removed.filter(|_| outcome.is_some()) {
            waiting.outcome.send_replace(outcome);
        }
    }

    /// Its caller has left, or its write has failed.
    fn withdraw(&self, request: &Request) {
        let mut state = self.state.lock();
        let is_in_log = state.waiting.get(&request.uid).is_some_and(|it| it.is_confirmed);
        if is_in_log && request.is_durable() {
            return;
        }
        let _removed = self.remove(&mut state, request.uid);
        drop(state);
        if let Some(cluster) = self.cluster.as_ref().filter(|_| is_in_log) {
            let record = Record { entries: vec![request.removal()], ..Record::default() };
            drop(cluster.submit(Write { record, ..Write::default() }));
        }
    }

    fn remove(&self, state: &mut State, uid: Uid) -> Option<Waiting> {
        let waiting = state.waiting.remove(&uid)?;
        if let Some(appointment) = waiting.appointment() {
            state.agenda.remove(&appointment);
        }
        self.gauge.dec();
        Some(waiting)
    }
}

/// If it is dropped unfinished, the request waits on.
pub(super) struct Claim {
    table: Arc<Table>,
    pub(super) request: Arc<Request>,
    /// Whether it is the handler's.
    pub(super) is_answer: bool,
}

impl Claim {
    /// Lets its callers go, though it is not ended yet.
    pub(super) fn tell(&self, outcome: Outcome) {
        if let Some(waiting) = self.table.state.lock().waiting.get(&self.request.uid) {
            waiting.outcome.send_replace(Some(outcome));
        }
    }

    /// Whether another broker has ended the request meanwhile.
    pub(super) fn is_void(&self) -> bool {
        !self.table.state.lock().waiting.contains_key(&self.request.uid)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.table
            .change(&mut self.table.state.lock(), self.request.uid, |waiting| waiting.is_claimed = false);
    }
}

/// A caller's interest in an outcome.
pub(crate) struct Ticket {
    /// While it has this, dropping it withdraws the request.
    holder: Option<(Arc<Table>, Arc<Request>)>,
    outcome: watch::Receiver<Option<Outcome>>,
    /// Its event, if that has yet to be sent to another broker of the mesh.
    #[cfg_attr(not(feature = "mesh"), allow(dead_code))]
    pub(super) departing: Option<Arc<StoredEvent>>,
}

impl Ticket {
    pub(super) fn settled(outcome: Outcome) -> Self {
        Self { holder: None, outcome: watch::channel(Some(outcome)).1, departing: None }
    }

    /// Its event is in the log.
    pub(super) fn confirm(&mut self) {
        if let Some((table, request)) = &self.holder {
            table.change(&mut table.state.lock(), request.uid, |waiting| waiting.is_confirmed = true);
        }
        self.holder.take_if(|(_, request)| request.is_durable());
    }

    pub(crate) async fn reply(mut self) -> Result<Arc<Reply>, BrokerError> {
        match self.outcome.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone()) {
            Some(outcome) => outcome.map_err(BrokerError::Unanswered),
            None => Err(BrokerError::Unavailable("the request was withdrawn; send it again".into())),
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Some((table, request)) = &self.holder {
            table.withdraw(request);
        }
    }
}
