//! Reports on documents that never became events: those that cannot be lifted, and timers that cannot fire.

use serde::{Deserialize, Serialize};

use super::access::Action;
use super::gateways::NO_JOURNAL;
use super::knowledge::Index;
use super::notification::{Content, header_object};
use super::reports::ERRORS;
use super::writer::{Commit, Derived, Write};
use super::{Broker, BrokerError, Publication, clock};
use crate::graph::topic::{is_metadata, normalize_destination};
use crate::lift::LiftErrorKind;
use crate::rules::{CORRELATION_ID, correlation_id};
use crate::store::{Cause, Pack, ReportSubject, StoredSubscription, Uid};

/// A larger original is left out of its report. That is all that is left of it, so the limit is wide.
pub(super) const WHOLE_BYTES: usize = 16 << 20;

/// A topic's setting `invalid`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "it must be a topic, true for /errors, or false")]
pub(crate) enum InvalidTo {
    Errors(bool),
    Topic(String),
}

impl InvalidTo {
    /// In its one spelling.
    pub(super) fn topic(&self) -> Result<Option<String>, BrokerError> {
        let refusal = |cause| BrokerError::Invalid(format!("in the setting \"invalid\": {cause}"));
        match self {
            Self::Errors(is_on) => Ok(is_on.then(|| ERRORS.to_owned())),
            Self::Topic(topic) => match normalize_destination(topic).map_err(refusal)? {
                topic if is_metadata(&topic) => Err(refusal(format!("only the broker writes to {topic}"))),
                topic => Ok(Some(topic)),
            },
        }
    }
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Stage {
    Invalid,
    Timer,
}

pub(super) struct Unpublished<'a> {
    pub(super) stage: Stage,
    pub(super) publication: &'a Publication,
    pub(super) body: &'a [u8],
    /// What the document goes by.
    pub(super) uid: Uid,
    pub(super) detail: &'a str,
    /// The rule that made it.
    pub(super) subscription: Option<&'a StoredSubscription>,
    /// The report's.
    pub(super) cause: Cause,
}

/// With the keys of a subscription's report, so that one rule can handle both.
#[derive(Serialize)]
struct Body<'a> {
    stage: Stage,
    subscription: Option<&'a str>,
    owner: Option<&'a str>,
    detail: &'a str,
    event: Original<'a>,
}

#[derive(Serialize)]
struct Original<'a> {
    id: String,
    uid: Uid,
    topic: &'a str,
    time: String,
    headers: serde_json::Map<String, serde_json::Value>,
    content_type: Option<&'a str>,
    #[serde(flatten)]
    content: Option<Content<'a>>,
}

impl Broker {
    /// Refuses a setting whose reports the user could not have put there.
    pub(super) fn check_invalid_to(&self, user: &str, setting: &InvalidTo) -> Result<(), BrokerError> {
        let topic = setting.topic()?.filter(|topic| topic != ERRORS);
        topic.map_or(Ok(()), |topic| self.access.check(user, Action::Publish, &topic))
    }

    /// Reports a publish that failed for its document's sake, if its topic asks for that, and waits for the
    /// sync. It gives the error for the publisher.
    pub(super) fn set_aside(
        &self,
        publication: &Publication,
        body: &[u8],
        error: BrokerError,
    ) -> BrokerError {
        let is_invalid = matches!(&error, BrokerError::Lift { error, .. }
            if !matches!(error.kind(), LiftErrorKind::Unavailable | LiftErrorKind::Damaged));
        // Two brokers that send each other their error topics would report reports for ever.
        if !is_invalid || publication.hops >= self.most_hops(true) {
            return error;
        }
        let report = || -> Result<Option<Uid>, BrokerError> {
            let setting = self.topics.invalid_to(&publication.topic);
            let Some(errors) = setting.map(|setting| setting.topic()).transpose()?.flatten() else {
                return Ok(None);
            };
            self.access.admit_events(publication.user(), 1)?;
            self.insist(|| {
                let (uid, commit) = self.report_invalid(publication, body, &error.to_string(), &errors)?;
                commit.wait().map(|()| Some(uid))
            })
        };
        match report() {
            Ok(Some(report)) => BrokerError::SetAside { error: Box::new(error), report },
            Ok(None) => error,
            Err(unreported) => unreported,
        }
    }

    /// Publishes to `errors` the report on a document that cannot be lifted, and gives the report's uid. It is
    /// for the publisher and for the administrators of `errors`, if they may read the document's topic.
    pub(crate) fn report_invalid(
        &self,
        publication: &Publication,
        body: &[u8],
        detail: &str,
        errors: &str,
    ) -> Result<(Uid, Commit), BrokerError> {
        let uid = Uid::generate(clock::now());
        let about = ReportSubject { owner: publication.user().to_owned(), topic: publication.topic.clone() };
        // A gateway that sent the document must not send its report too.
        let trail = publication.cause.as_ref().and_then(|cause| cause.trail.clone());
        let cause = Cause { report: Some(about), trail, ..Cause::outside(uid, NO_JOURNAL) };
        let unpublished =
            Unpublished { stage: Stage::Invalid, publication, body, uid, detail, subscription: None, cause };
        let _gate = self.gate.publish(true);
        let pack = self.draft_unpublished(&self.knowledge.index(), errors, unpublished)?;
        let (report, bytes) = (pack.members()[0].uid, pack.size());
        let derived = vec![Derived { pack, follows: None }];
        Ok((report, self.writer.write(Write { derived, bytes, ..Write::default() })))
    }

    /// The caller holds the gate.
    pub(super) fn draft_unpublished(
        &self,
        index: &Index,
        errors: &str,
        Unpublished { stage, publication, body, uid, detail, subscription, cause }: Unpublished<'_>,
    ) -> Result<Pack, BrokerError> {
        let is_kept = body.len() <= WHOLE_BYTES && !self.topics.settings(&publication.topic).is_transient();
        let event = Original {
            id: publication.id.clone().unwrap_or_else(|| uid.to_string()),
            uid,
            topic: &publication.topic,
            time: clock::format(clock::now()),
            headers: header_object(&publication.headers),
            content_type: publication.content_type.as_deref(),
            content: is_kept.then(|| Content::of(body)),
        };
        let (id, owner) = (subscription.map(|rule| &*rule.name.id), publication.publisher.as_deref());
        let body = serde_json::to_vec(&Body { stage, subscription: id, owner, detail, event })
            .expect("all keys are strings");
        let correlation = correlation_id(&publication.headers).map_or_else(|| uid.to_string(), str::to_owned);
        let report = Publication {
            topic: errors.to_owned(),
            headers: vec![(CORRELATION_ID.to_owned(), correlation)],
            content_type: Some("application/json".into()),
            // A rule's output has its hop already.
            hops: publication.hops.saturating_add(publication.cause.is_none().into()),
            cause: Some(Box::new(cause)),
            ..Publication::default()
        };
        self.draft_plain(index, &report, &body, subscription.map(|rule| rule.revision.id))
    }
}
