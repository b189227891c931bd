//! Error reports: the events that tell an owner of a subscription's failure on an event.

use std::sync::Arc;

use serde::Serialize;

use super::knowledge::Index;
use super::notification::{Content, header_object};
use super::writer::{Commit, Derived, Write};
use super::{Broker, BrokerError, Publication, clock};
use crate::graph::topic::{has_wildcard, normalize_topic, segments};
use crate::lift::{Event, Limits, Mappings};
use crate::matcher::Matches;
use crate::pattern::Subscription;
use crate::store::{
    CANDIDATE, Cause, Record, ReportSubject, RevisionId, StoredEvent, StoredSubscription, Uid,
};

/// Where reports go unless their subscription says otherwise.
pub(super) const ERRORS: &str = "/errors";
/// A larger original is left out of its report, which has its uid.
const ORIGINAL_BYTES: usize = 256 << 10;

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
    event: Original<'a>,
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

impl Broker {
    /// Writes a record together with the reports, in one step.
    pub(super) fn submit_with_reports(
        &self,
        record: Record,
        reports: &[Report<'_>],
    ) -> Result<Commit, BrokerError> {
        let _gate = self.gate.publish(false);
        let (index, mut derived) = (self.knowledge.index(), Vec::new());
        for report in reports {
            derived.extend(self.draft_report(&index, report)?.map(|event| Derived { event, follows: None }));
        }
        Ok(self.writer.write(Write { record, derived, ..Write::default() }))
    }

    /// The reports for the patterns that could not be decided on an event. A live stream has none.
    pub(super) fn draft_match_reports(
        &self,
        index: &Index,
        event: &StoredEvent,
        failures: &[(RevisionId, String)],
    ) -> Result<Vec<StoredEvent>, BrokerError> {
        let mut reports = Vec::new();
        for (number, detail) in failures {
            if let Some(subscription) = &self.store.subscription_of(*number)? {
                reports.extend(
                    self.draft_report(index, &Report { subscription, event, stage: Stage::Match, detail })?,
                );
            }
        }
        Ok(reports)
    }

    /// A failure on a report gets no report: with two failing readers of an error topic there would be no end.
    fn draft_report(&self, index: &Index, report: &Report<'_>) -> Result<Option<StoredEvent>, BrokerError> {
        let &Report { subscription, event, stage, detail } = report;
        if event.report().is_some() {
            return Ok(None);
        }
        let StoredSubscription { name, journal, revision, .. } = subscription;
        let damaged =
            |cause: String| BrokerError::damaged(format_args!("the subscription {:?}", name.id), cause);
        let definition = Subscription::from_json(revision.definition.as_bytes())
            .map_err(|error| damaged(error.to_string()))?;
        let publication = Publication {
            topic: normalize_topic(definition.errors().unwrap_or(ERRORS)).map_err(damaged)?,
            content_type: Some("application/json".into()),
            hops: event.hops.saturating_add(1),
            cause: Some(Box::new(Cause {
                uid: event.uid,
                position: event.position,
                journal: *journal,
                report: Some(ReportSubject { owner: name.owner.clone(), topic: event.topic.clone() }),
            })),
            ..Publication::default()
        };
        let original = Original {
            id: &event.id,
            uid: event.uid,
            topic: &event.topic,
            time: clock::format(event.time),
            headers: header_object(&event.headers),
            content_type: &event.content_type,
            content: (event.body.len() <= ORIGINAL_BYTES && !event.is_transient)
                .then(|| Content::of(&event.body)),
        };
        let owner = Some(name.owner.as_str()).filter(|owner| !owner.is_empty());
        let body =
            serde_json::to_vec(&Body { stage, subscription: &name.id, owner, detail, event: original })
                .expect("all keys are strings");

        // No mapping and no limit of the operator's may refuse a report.
        let plain = Mappings::builder()
            .builtin(false)
            .limits(Limits::WIDEST)
            .build()
            .expect("there is no mapping to fail");
        let (time, mut lifted) = (clock::now(), Event::default());
        let drafted = plain.read(&publication.document(&body, time)).and_then(|batch| {
            batch.lift(0, &mut lifted)?;
            self.draft(index, &publication, Uid::generate(time), &mut lifted, &mut Matches::default())
        });
        let mut report =
            drafted.map_err(|error| BrokerError::Lift { place: "an error report: ".into(), error })?.event;
        report.matches =
            Arc::new(report.matches.iter().filter(|number| number & !CANDIDATE != revision.id).collect());
        Ok(Some(report))
    }
}
