//! Error reports: the events that tell an owner of a subscription's failure on an event.

use serde::Serialize;

use super::access::Action;
use super::drafts::{Drafter, Drafts, Members, Scratch, Undecided};
use super::knowledge::Index;
use super::notification::{Content, header_object};
use super::subscriptions::stored_subscription;
use super::writer::{Commit, Derived, Write};
use super::{Broker, BrokerError, Publication, clock};
use crate::graph::topic::{has_wildcard, normalize_topic, segments};
use crate::lift::{Limits, Mappings};
use crate::rules::{CORRELATION_ID, correlation_id};
use crate::store::{Cause, Pack, Record, ReportSubject, RevisionId, StoredEvent, StoredSubscription, Uid};

/// Where reports go unless their subscription says otherwise.
pub(crate) const ERRORS: &str = "/errors";
/// A larger original is left out of its report, which has its uid.
pub(crate) const ORIGINAL_BYTES: usize = 256 << 10;

pub(super) fn is_under_errors(topic: &str) -> bool {
    segments(topic).next() == Some(&ERRORS[1..])
}

/// A wildcard reaches error topics only from within `/errors`.
pub(super) fn names_error_topics(filter: &str) -> bool {
    is_under_errors(filter) || !has_wildcard(filter)
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Stage {
    /// The pattern could not be decided.
    Match,
    /// The key of `once` could not be worked out.
    Once,
    /// Nor could its slices, or its query on them.
    Slice,
    /// Nor could the bindings, the graph or the filled template that were to be sent.
    Transform,
    /// A filter could not be decided, or its transform failed, or reroutes went in a circle.
    Filter,
    /// The destination refused it, or was away for as long as the journal keeps events.
    Delivery,
    /// Rules fed each other without end.
    Loop,
    /// Events were gone before they could be sent.
    Gap,
}

pub(super) struct Report<'a> {
    pub(super) subscription: &'a StoredSubscription,
    pub(super) event: &'a StoredEvent,
    pub(super) stage: Stage,
    pub(super) detail: &'a str,
}

#[derive(Serialize)]
struct Body<'a> {
    stage: Stage,
    subscription: &'a str,
    owner: Option<&'a str>,
    detail: &'a str,
    event: Option<Original<'a>>,
}

#[derive(Serialize)]
struct Original<'a> {
    id: &'a str,
    uid: Uid,
    topic: &'a str,
    time: String,
    headers: serde_json::Map<String, serde_json::Value>,
    content_type: &'a str,
    #[serde(flatten)]
    content: Option<Content<'a>>,
}

impl<'a> Original<'a> {
    fn of(event: &'a StoredEvent) -> Self {
        Self {
            id: &event.id,
            uid: event.uid,
            topic: &event.topic,
            time: clock::format(event.time),
            headers: header_object(&event.headers),
            content_type: &event.content_type,
            content: (event.body.len() <= ORIGINAL_BYTES && !event.is_transient)
                .then(|| Content::of(&event.body)),
        }
    }
}

impl Broker {
    /// Writes a record together with the reports, in one step. It pins their events, so the caller holds
    /// `keeping` until it is synced.
    pub(super) fn submit_with_reports(
        &self,
        record: Record,
        reports: &[Report<'_>],
    ) -> Result<Commit, BrokerError> {
        let _gate = self.gate.publish(false);
        Ok(self.writer.write(self.with_reports(record, reports, &[])?))
    }

    /// The caller holds the gate too, until the write is queued. A gap is given by its reason.
    pub(super) fn with_reports(
        &self,
        mut record: Record,
        reports: &[Report<'_>],
        gaps: &[(&StoredSubscription, &str)],
    ) -> Result<Write, BrokerError> {
        let (index, mut events) = (self.knowledge.index(), Vec::new());
        for report in reports {
            if let Some(event) = self.draft_report(&index, report)? {
                record.entries.extend(self.ticket_entries(&event));
                events.push(event);
            }
        }
        for (subscription, reason) in gaps {
            let detail = match *reason {
                "forbidden" => "events were not delivered, since the owner may no longer read their topics",
                _ => "events were not delivered, since they expired or were no longer kept",
            };
            events.push(self.draft_about(&index, subscription, None, Stage::Gap, detail)?);
        }
        let derived = events.into_iter().map(|pack| Derived { pack, follows: None }).collect();
        Ok(Write { record, derived, ..Write::default() })
    }

    /// The reports for the patterns that could not be decided on an event. A live stream has none.
    pub(super) fn draft_match_reports(
        &self,
        index: &Index,
        drafts: &Drafts,
    ) -> impl Iterator<Item = Result<Derived, BrokerError>> {
        let mut members = Members::default();
        let report = move |&Undecided { draft, ref envelope, number, ref detail }: &Undecided| {
            let Some(subscription) = &self.store.subscription_of(number)? else { return Ok(None) };
            let (pack, member) = members.find(&drafts.packs, draft);
            let event = drafts.packs[pack].event(&drafts.packs[pack].members()[member]);
            let event = &StoredEvent { envelope: envelope.clone(), ..event };
            let pack =
                self.draft_report(index, &Report { subscription, event, stage: Stage::Match, detail })?;
            Ok(pack.map(|pack| Derived { pack, follows: Some(draft) }))
        };
        drafts.undecided.iter().map(report).filter_map(Result::transpose)
    }

    /// A failure on a report gets no report: with two failing readers of an error topic there would be no end.
    fn draft_report(&self, index: &Index, report: &Report<'_>) -> Result<Option<Pack>, BrokerError> {
        let &Report { subscription, event, stage, detail } = report;
        self.fail_request(subscription, event, detail);
        if event.report().is_some() {
            return Ok(None);
        }
        self.draft_about(index, subscription, Some(event), stage, detail).map(Some)
    }

    /// A gap's report has no event.
    fn draft_about(
        &self,
        index: &Index,
        subscription: &StoredSubscription,
        event: Option<&StoredEvent>,
        stage: Stage,
        detail: &str,
    ) -> Result<Pack, BrokerError> {
        let StoredSubscription { name, journal, revision, .. } = subscription;
        let topic = normalize_topic(stored_subscription(revision)?.errors().unwrap_or(ERRORS))
            .map_err(|cause| BrokerError::damaged(format_args!("the subscription {:?}", name.id), cause))?;
        let topic = if self.access.may(&name.owner, Action::Publish, &topic) { topic } else { ERRORS.into() };
        let about = event.map_or(&topic, |event| &event.topic).clone();
        let correlation = event
            .map(|event| correlation_id(&event.headers).map_or_else(|| event.uid.to_string(), str::to_owned));
        let publication = Publication {
            topic,
            headers: correlation.map(|id| (CORRELATION_ID.to_owned(), id)).into_iter().collect(),
            content_type: Some("application/json".into()),
            hops: event.map_or(0, |event| event.hops).saturating_add(1),
            cause: Some(Box::new(Cause {
                report: Some(ReportSubject { owner: name.owner.clone(), topic: about }),
                ..event.map_or(Cause::outside(Cause::NO_EVENT, *journal), |event| Cause::of(event, *journal))
            })),
            ..Publication::default()
        };
        let original = event.map(Original::of);
        let owner = Some(name.owner.as_str()).filter(|owner| !owner.is_empty());
        let body =
            serde_json::to_vec(&Body { stage, subscription: &name.id, owner, detail, event: original })
                .expect("all keys are strings");
        self.draft_plain(index, &publication, &body, Some(revision.id))
    }

    pub(super) fn draft_plain(
        &self,
        index: &Index,
        publication: &Publication,
        body: &[u8],
        spared: Option<RevisionId>,
    ) -> Result<Pack, BrokerError> {
        // No mapping and no limit of the operator's may refuse a report.
        let plain = Mappings::builder()
            .builtin(false)
            .limits(Limits::WIDEST)
            .build()
            .expect("there is no mapping to fail");
        let (time, mut scratch) = (clock::now(), Scratch::default());
        let mut drafter = Drafter::new(self, publication, time, 1);
        drafter.spared = spared;
        let lifted =
            plain.read(&publication.document(body, time)).and_then(|batch| batch.lift(0, &mut scratch.event));
        lifted.map_err(|error| BrokerError::Lift { place: "an error report: ".into(), error })?;
        drafter.add_report(index, &mut scratch).map_err(|error| error.at("an error report: ".into()))?;
        Ok(drafter.finish()?.packs.swap_remove(0))
    }
}
