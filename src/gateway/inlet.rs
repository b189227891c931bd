//! One source's end in the broker: its publishes, its reports, its memory and its state.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::sources::Declared;
use super::state::{LastError, Phase};
use crate::broker::gateways::{Incoming, Miss, Past, Taken};
use crate::broker::requests::{Asked, Reply};
use crate::broker::{Broker, BrokerError, Pending, Published};
use crate::rules::{CORRELATION_ID, correlation_id};

/// A source gives no more at once, unless it has to.
pub(super) const BATCH_MESSAGES: usize = 256;
pub(super) const BATCH_BYTES: usize = 4 << 20;

pub(super) fn has_room(messages: usize, bytes: usize) -> bool {
    messages < BATCH_MESSAGES && bytes < BATCH_BYTES
}

/// For the caller of a request.
pub(super) struct Answer {
    /// The request's reply address.
    pub(super) to: String,
    /// The request's own. It is not among the reply's headers.
    pub(super) correlation_id: Option<String>,
    pub(super) reply: Reply,
}

pub(super) struct Inlet {
    pub(super) broker: Arc<Broker>,
    declared: Arc<Declared>,
    /// How many faults there were since it last got ahead.
    faults: Mutex<u32>,
    /// One for each request that waits, of which the broker has a limit.
    waiting: Mutex<JoinSet<()>>,
    answers: (mpsc::UnboundedSender<Answer>, tokio::sync::Mutex<mpsc::UnboundedReceiver<Answer>>),
}

/// The cause of a fault that is not the server's.
pub(super) fn here(error: impl std::fmt::Display) -> String {
    format!("in this broker: {error}")
}

impl Inlet {
    pub(super) fn new(broker: Arc<Broker>, declared: Arc<Declared>) -> Self {
        declared.state.enter(Phase::Connecting);
        let (sender, receiver) = mpsc::unbounded_channel();
        Self {
            broker,
            declared,
            faults: Mutex::new(0),
            waiting: Mutex::default(),
            answers: (sender, receiver.into()),
        }
    }

    pub(super) fn id(&self) -> &str {
        self.declared.id()
    }

    pub(super) fn topic(&self) -> &str {
        &self.declared.intake.topic
    }

    /// The source's key of that name.
    pub(super) fn content_type(&self) -> Option<&str> {
        self.declared.intake.content_type.as_deref()
    }

    /// For what the source keeps at its server. Brokers that read one file differ in it, and those of a cluster do not.
    pub(super) fn upstream_name(&self) -> String {
        format!("triplewire-{}-{}", self.id(), self.broker.name())
    }

    /// The most that a message of many events may have. A larger one is to be given with a fault, and no body.
    pub(super) fn most_bytes(&self) -> usize {
        self.broker.settings.request_bytes
    }

    /// Runs a call of the broker that blocks.
    pub(super) async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Broker) -> Result<T, BrokerError> + Send + 'static,
    ) -> Result<T, BrokerError> {
        let broker = self.broker.clone();
        let done = tokio::task::spawn_blocking(move || work(&broker)).await;
        done.unwrap_or_else(|error| Err(BrokerError::Unavailable(error.to_string())))
    }

    /// Publishes in order. Once it succeeds, each message is durable as events or in a report, and may be acknowledged.
    pub(super) async fn publish(&self, messages: Vec<Incoming>) -> Result<(), String> {
        let (messages, mut done) = (Arc::<[Incoming]>::from(messages), 0);
        while done < messages.len() {
            let (all, declared) = (messages.clone(), self.declared.clone());
            let queued = self.call(move |broker| {
                let (mut taken, mut heard) = (Vec::new(), Vec::new());
                let take =
                    |message| broker.take_in(&declared.intake, message, &mut heard).map(|it| taken.push(it));
                let fault = all[done..].iter().take(BATCH_MESSAGES).try_for_each(take).err();
                Ok((taken, heard, fault))
            });
            let (taken, heard, fault) = queued.await.map_err(here)?;
            let count = taken.len();
            self.settle(taken, &messages[done..]).await.map_err(here)?;
            if !heard.is_empty() {
                let forgotten = self.call(move |broker| Ok(broker.forget_echoes(heard))).await;
                forgotten.map_err(here)?.synced().await.map_err(here)?;
            }
            done += count;
            match fault {
                Some(BrokerError::TooFast { wait, .. }) => tokio::time::sleep(wait).await,
                // Those before it may have had the memory that it needs.
                Some(error) if count == 0 => return Err(here(error)),
                _ => {}
            }
        }
        self.got_ahead(0);
        Ok(())
    }

    async fn settle(&self, taken: Vec<(Taken, Past)>, messages: &[Incoming]) -> Result<(), BrokerError> {
        let (mut misses, state) = (Vec::new(), &self.declared.state);
        for ((taken, past), message) in taken.into_iter().zip(messages) {
            let published = match taken {
                Taken::Published(pending) => {
                    let Published { events, left_out, .. } = pending.synced().await?;
                    state.events.inc_by(events.iter().filter(|event| !event.duplicate).count() as u64);
                    left_out.map_or(Ok(0), |(count, first)| {
                        Err(format!("{count} of its items left out; {first}"))
                    })
                }
                Taken::Asked(pending) => self.ask(pending, message).await?,
                Taken::Returned(arrived) => arrived.synced().await?.pop().map_or(Ok(1), |it| Err(it.detail)),
                // The topic's setting `invalid` has had it reported.
                Taken::Refused(error @ BrokerError::SetAside { .. }) => {
                    state.failures.inc();
                    *state.last_error.lock() = LastError::now(self.refuse(message, &error));
                    Ok(0)
                }
                Taken::Refused(error) => Err(self.refuse(message, &error)),
            };
            match published {
                Ok(events) => _ = state.events.inc_by(events as u64),
                Err(_) if message.is_repeat => {}
                Err(detail) => misses.push(message.miss(detail, past)),
            }
        }
        self.report(misses).await
    }

    /// Waits until a request is in the log. Its reply comes by [`Inlet::answer`].
    async fn ask(&self, pending: Pending, message: &Incoming) -> Result<Result<usize, String>, BrokerError> {
        let ticket = match pending.asked().await {
            Ok(Asked { ticket: Some(ticket), .. }) => Ok(ticket),
            Ok(Asked { published, .. }) => {
                let Some(uid) = published.events.first().map(|request| request.uid) else { return Ok(Ok(0)) };
                self.call(move |broker| broker.rejoin("", uid)).await
            }
            Err(error @ BrokerError::Unanswered(_)) => return Ok(Err(self.refuse(message, &error))),
            Err(error) => return Err(error),
        };
        let (answer, mut waiting) = (self.answering(message), self.waiting.lock());
        while waiting.try_join_next().is_some() {}
        waiting.spawn(async move {
            let reply = async { ticket?.reply().await }.await;
            answer(reply.map_or_else(|error| Reply::of_error(&error), Arc::unwrap_or_clone));
        });
        Ok(Ok(1))
    }

    /// Tells the caller, if one waits, and gives the cause.
    fn refuse(&self, message: &Incoming, error: &BrokerError) -> String {
        if self.broker.is_a_request(&self.declared.intake, message) {
            self.answering(message)(Reply::of_error(error));
        }
        error.to_string()
    }

    fn answering(&self, request: &Incoming) -> impl FnOnce(Reply) + use<> {
        let (to, answers) = (request.reply_to.clone().unwrap_or_default(), self.answers.0.clone());
        let correlation_id = correlation_id(&request.headers).map(str::to_owned);
        move |mut reply: Reply| {
            reply.headers.retain(|(name, _)| !name.eq_ignore_ascii_case(CORRELATION_ID));
            drop(answers.send(Answer { to, correlation_id, reply }));
        }
    }

    /// The next reply to send upstream, once, for a message that could be answered. To drop the wait loses none.
    pub(super) async fn answer(&self) -> Answer {
        self.answers.1.lock().await.recv().await.expect("the inlet has a sender")
    }

    /// Returns once the reports are durable.
    pub(super) async fn report(&self, misses: Vec<Miss>) -> Result<(), BrokerError> {
        let (Some(first), state) = (misses.first(), &self.declared.state) else { return Ok(()) };
        let cause = self.declared.conceal(&first.detail);
        tracing::warn!(source = self.id(), count = misses.len(), "a source has missed events: {cause}");
        let gaps = misses.iter().filter(|miss| miss.event.is_none()).count() as u64;
        let (failures, declared) = (misses.len() as u64 - gaps, self.declared.clone());
        let queue = move |broker: &Broker| {
            broker.report_misses(declared.id(), (&declared.intake.topic, &declared.errors), &misses)
        };
        self.call(queue).await?.synced().await?;
        *state.last_error.lock() = LastError::now(cause);
        state.gaps.inc_by(gaps);
        state.failures.inc_by(failures);
        Ok(())
    }

    /// Reports that messages were lost before the source could bring them.
    pub(super) async fn report_gap(&self, detail: String) -> Result<(), String> {
        self.report(vec![Miss { detail, ..Miss::default() }]).await.map_err(here)
    }

    /// What the source last noted, which outlasts a restart. It is empty at first.
    pub(super) async fn note(&self) -> Result<Vec<u8>, String> {
        let id = self.id().to_owned();
        Ok(self.call(move |broker| broker.source_note(&id)).await.map_err(here)?.unwrap_or_default())
    }

    pub(super) async fn set_note(&self, note: Vec<u8>) -> Result<(), String> {
        let id = self.id().to_owned();
        let queued = self.call(move |broker| Ok(broker.set_source_note(&id, note))).await;
        queued.map_err(here)?.synced().await.map_err(here)
    }

    /// It follows its server, so nothing that is sent there from now on is missed.
    pub(super) fn connected(&self) {
        self.declared.state.enter(Phase::Connected);
    }

    /// It has published so many events by other means than [`Inlet::publish`], perhaps none. Back-off starts anew.
    pub(super) fn got_ahead(&self, events: usize) {
        self.declared.state.events.inc_by(events as u64);
        self.connected();
        if std::mem::take(&mut *self.faults.lock()) > 0 {
            tracing::info!(source = self.id(), "a source is back");
        }
    }

    /// Says how long to wait before starting again. The same fault again is not logged.
    pub(super) fn failed(&self, cause: String) -> Duration {
        let (state, mut faults) = (&self.declared.state, self.faults.lock());
        state.enter(Phase::Retrying);
        state.retries.inc();
        let mut last = state.last_error.lock();
        if *faults == 0 || last.as_ref().is_none_or(|last| last.detail != cause) {
            tracing::warn!(source = self.id(), "a source is retrying: {cause}");
        }
        (*faults, *last) = (faults.saturating_add(1), LastError::now(cause));
        self.broker.backoff(*faults)
    }

    /// For a source that has followed its server for so long with no fault, though nothing came.
    pub(super) fn was_steady(&self, time: Duration) {
        if time > self.broker.delivery_timeout() * 2 {
            *self.faults.lock() = 0;
        }
    }
}

/// In a cluster, the source may have moved to another broker.
impl Drop for Inlet {
    fn drop(&mut self) {
        self.declared.state.enter(Phase::Elsewhere);
    }
}
