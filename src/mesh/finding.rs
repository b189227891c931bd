//! Finding brokers. A question goes down the same tree as an event, led by the markers that brokers put in their summaries.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Node;
use super::calls::{Answer, Call};
use super::node::Unanswered;
use super::routing::{Leg, Range};
use super::trust::{Card, Member};
use crate::broker::mesh::TO;

/// The header of a question that is not for an organisation.
const FIND: &str = "mesh-find";
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// How long an organisation's brokers are taken to be the same.
const RECIPIENTS_LIFE: Duration = Duration::from_secs(2);

/// About one topic, which the brokers must share. A new kind goes last.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Question {
    /// Its brokers, the absent ones too.
    Organisation(String),
    /// Those that could take a request now.
    Handlers,
    /// Those that read a broadcast topic now. All brokers are asked.
    Readers,
}

impl Question {
    /// The header that it is routed by.
    pub(super) fn marker(&self) -> (String, String) {
        match self {
            Self::Organisation(name) => (TO.into(), name.clone()),
            Self::Handlers | Self::Readers => (FIND.into(), "handlers".into()),
        }
    }
}

/// A broker, on the word of another.
#[derive(Serialize, Deserialize)]
pub(super) struct Found {
    pub(super) card: Card,
    pub(super) address: Bytes,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Findings {
    pub(super) found: Vec<Found>,
    /// A broker that may be up has not answered.
    pub(super) is_unsure: bool,
    /// A range is away whose brokers are too many to be known one by one.
    pub(super) has_gap: bool,
}

/// Those whom an event is sealed for.
#[derive(Clone, Default)]
pub(super) struct Addressees {
    pub(super) members: Vec<Arc<Member>>,
    /// What its publisher should know.
    pub(super) shortfall: Option<String>,
}

/// By topic and organisation, as they were found lately.
#[derive(Default)]
pub(super) struct Recipients(Mutex<HashMap<(String, String), (Instant, Addressees)>>);

impl Node {
    /// This broker may be among them. None if it has no fresh word from the mesh.
    pub(super) async fn find(
        self: &Arc<Self>,
        topic: &str,
        question: &Question,
        patience: Duration,
    ) -> Option<Findings> {
        self.find_in(Range::ALL, topic, question, Instant::now() + patience.min(PATIENCE)).await
    }

    pub(super) async fn find_in(
        self: &Arc<Self>,
        range: Range,
        topic: &str,
        question: &Question,
        deadline: Instant,
    ) -> Option<Findings> {
        let (plan, asked) = (self.plan(range).await?, (topic.to_owned(), question.clone()));
        let sort = move |node: &Arc<Self>| {
            let ((topic, question), is_in_range) = (&asked, plan.own.is_some());
            let wanted = node.sorter(&plan).by_headers(topic, &[question.marker()]).legs;
            let legs = plan
                .legs
                .into_iter()
                .enumerate()
                .filter(|(at, _)| matches!(question, Question::Readers) || wanted.contains(at));
            Ok((is_in_range && node.is_an_answer(topic, question), Vec::from_iter(legs.map(|(_, leg)| leg))))
        };
        let (is_own, legs) = self.blocking(sort).await.ok()?;
        let ask = |leg| self.find_by(leg, topic, question, deadline);
        let mut all = Findings::default();
        if is_own {
            all.found
                .push(Found { card: self.trust.card().clone(), address: self.network.address().to_bytes() });
        }
        for Findings { found, is_unsure, has_gap } in join_all(Vec::from_iter(legs.iter().map(ask))).await {
            all.found.extend(found);
            (all.is_unsure, all.has_gap) = (all.is_unsure || is_unsure, all.has_gap || has_gap);
        }
        Some(all)
    }

    /// It may block.
    fn is_an_answer(&self, topic: &str, question: &Question) -> bool {
        self.broker.shares(topic)
            && match question {
                Question::Organisation(name) => self.trust.me().organisation.as_ref() == Some(name),
                Question::Handlers => self.broker.is_request_topic(topic) && self.handles(topic),
                Question::Readers => !self.broker.is_request_topic(topic) && self.handles(topic),
            }
    }

    async fn find_by(&self, leg: &Leg, topic: &str, question: &Question, deadline: Instant) -> Findings {
        let call = |patience| Call::Find {
            range: leg.range,
            patience,
            topic: topic.into(),
            question: question.clone(),
        };
        let read = |answer| if let Answer::Found(findings) = answer { Some(findings) } else { None };
        match (self.call_range(leg, deadline, call, read).await, question) {
            (Ok(findings), _) => findings,
            (Err(Unanswered::Busy), _) => Findings { is_unsure: true, ..Findings::default() },
            (Err(Unanswered::Away), Question::Organisation(name)) => self.absent_of(name, leg.range).await,
            (Err(Unanswered::Away), _) => Findings::default(),
        }
    }

    async fn absent_of(&self, organisation: &str, range: Range) -> Findings {
        let table = self.table.lock().await;
        let records = table.records().filter(|record| range.has(record.contact.id));
        let mut found = Vec::from_iter(records.map(|record| Found {
            card: Card(record.card.clone()),
            address: record.contact.address.clone(),
        }));
        let has_gap = !table.has_all_records_of(range);
        drop(table);
        found.retain(|found| self.member_of(organisation, found).is_some());
        Findings { found, is_unsure: false, has_gap }
    }

    /// Only its own certificate says whose a broker is.
    fn member_of(&self, organisation: &str, found: &Found) -> Option<Arc<Member>> {
        self.trust
            .check(&found.card)
            .ok()
            .filter(|member| member.organisation.as_deref() == Some(organisation))
    }

    /// The other brokers of these organisations. An error is worth another try.
    pub(super) async fn addressees(
        self: &Arc<Self>,
        topic: &str,
        organisations: &[String],
    ) -> Result<Addressees, String> {
        let mut all = Addressees::default();
        for organisation in organisations {
            let Addressees { members, shortfall } = self.brokers_of(topic, organisation).await?;
            all.members.extend(members);
            all.shortfall = all.shortfall.or(shortfall);
        }
        all.members.sort_by_key(|member| member.peer);
        all.members.dedup_by_key(|member| member.peer);
        Ok(all)
    }

    async fn brokers_of(self: &Arc<Self>, topic: &str, organisation: &str) -> Result<Addressees, String> {
        let (key, asked) = ((topic.to_owned(), organisation.to_owned()), Instant::now());
        let is_recent = |(then, _): &(Instant, Addressees)| then.elapsed() < RECIPIENTS_LIFE;
        if let Some((_, known)) = self.recipients.0.lock().get(&key).filter(|known| is_recent(known)) {
            return Ok(known.clone());
        }
        let findings = self.find(topic, &Question::Organisation(organisation.into()), PATIENCE).await;
        let Findings { found, has_gap, .. } = findings
            .filter(|findings| !findings.is_unsure)
            .ok_or_else(|| format!("the brokers of {organisation:?} cannot be looked for now"))?;
        let mut members =
            Vec::from_iter(found.iter().filter_map(|found| self.member_of(organisation, found)));
        let shortfall = match (has_gap, members.is_empty()) {
            (true, _) => Some(format!(
                "brokers of {organisation:?} may be in a range that is away, and cannot open it"
            )),
            (false, true) => Some(format!("no broker of the organisation {organisation:?} shares {topic}")),
            (false, false) => None,
        };
        members.retain(|member| member.peer != self.trust.me().peer);
        let (addressees, mut known) = (Addressees { members, shortfall }, self.recipients.0.lock());
        known.retain(|_, known| is_recent(known));
        known.extend(addressees.shortfall.is_none().then(|| (key, (asked, addressees.clone()))));
        Ok(addressees)
    }
}
