//! Publishing a message of another system.

use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use serde_json::{Value, json};

use super::mark::Mark;
use super::{ID, MARK, Miss, REPLY_TO, is_about_the_passage};
use crate::broker::invalid::WHOLE_BYTES;
use crate::broker::mesh::cause_from;
use crate::broker::notification::{Content, header_object};
use crate::broker::peers::{Arrived, is_the_events};
use crate::broker::requests::{Asking, Response};
use crate::broker::{Broker, BrokerError, Pending, Publication, clock};
use crate::graph::topic::{child, is_mailbox, is_metadata, normalize_destination};
use crate::store::Trail;

const MOST_ID_BYTES: usize = 1024;
/// A longer one is as good as none, and could pass the last time that can be written.
const LONGEST_LIFETIME: Duration = Duration::from_secs(1_000_000_000);

/// What a source has brought.
#[derive(Clone, Debug, Default)]
pub(crate) struct Incoming {
    pub(crate) body: Bytes,
    pub(crate) content_type: Option<String>,
    /// What the other system knows it by. The header `event-id` comes first.
    pub(crate) id: Option<String>,
    /// With `correlation-id`, and with those that the source adds. They must be the same if it comes again.
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) reply_to: Option<String>,
    /// Whether the source can send a reply there.
    pub(crate) can_be_answered: bool,
    pub(crate) lifetime: Option<Duration>,
    /// Those of its name at the other system, from the first wildcard on.
    pub(crate) levels: Vec<String>,
    /// As it was given to [`Broker::expect_echoes`], if this may be a message of ours that carries no mark.
    pub(crate) likeness: Option<Vec<u8>>,
    /// Why it is to be reported, and not published.
    pub(crate) fault: Option<String>,
    /// See [`Publication::is_snapshot`].
    pub(crate) is_snapshot: bool,
    /// Whether it has been published before, so that whatever is wrong with it has been reported.
    pub(crate) is_repeat: bool,
}

/// How a source's messages are published.
#[derive(Clone, Default)]
pub(crate) struct Intake {
    pub(crate) source: String,
    pub(crate) topic: String,
    /// For a message that has none.
    pub(crate) content_type: Option<String>,
    pub(crate) mapping: Option<String>,
    /// Whether a message's levels are put after the topic.
    pub(crate) has_subtopics: bool,
}

/// A message that waits for its sync, or for nothing.
pub(crate) enum Taken {
    Published(Pending),
    /// It is a request, whose caller waits.
    Asked(Pending),
    /// It is an event of this broker's.
    Returned(Arrived),
    Refused(BrokerError),
}

/// Where a message has been, as its mark tells.
#[derive(Default)]
pub(crate) struct Past {
    hops: u8,
    trail: Option<Box<Trail>>,
}

/// In a report.
#[derive(Serialize)]
struct Original<'a> {
    id: Option<&'a str>,
    headers: serde_json::Map<String, Value>,
    content_type: Option<&'a str>,
    #[serde(flatten)]
    content: Option<Content<'a>>,
}

impl Incoming {
    /// In place of any that came with it under that name.
    pub(crate) fn set_header(&mut self, name: &str, value: impl Into<String>) {
        self.headers.retain(|(given, _)| !given.eq_ignore_ascii_case(name));
        self.headers.push((name.to_owned(), value.into()));
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(given, _)| given.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    /// The other system is about to forget it, so the report has all of it.
    pub(crate) fn miss(&self, detail: String, Past { hops, trail }: Past) -> Miss {
        let original = Original {
            id: self.own_id(),
            headers: header_object(&self.event_headers()),
            content_type: self.content_type.as_deref(),
            content: (self.body.len() <= WHOLE_BYTES).then(|| Content::of(&self.body)),
        };
        Miss { detail, event: Some(json!(original)), hops, trail }
    }

    fn own_id(&self) -> Option<&str> {
        self.header(ID).or(self.id.as_deref()).filter(|id| !id.is_empty())
    }

    fn event_headers(&self) -> Vec<(String, String)> {
        let is_kept = |name: &str| {
            let is_replaced = self.reply_to.is_some() && name.eq_ignore_ascii_case(REPLY_TO);
            !(name.is_empty() || is_replaced || is_about_the_passage(name))
        };
        let kept = self.headers.iter().filter(|(name, _)| is_kept(name)).cloned();
        kept.chain(self.reply_to.clone().map(|address| (REPLY_TO.to_owned(), address))).collect()
    }
}

impl Intake {
    fn topic_for(&self, message: &Incoming) -> Result<String, String> {
        if !self.has_subtopics {
            return Ok(self.topic.clone());
        }
        let topic =
            message.levels.iter().fold(self.topic.clone(), |topic, level| child(&topic, &escaped(level)));
        let topic = normalize_destination(&topic)?;
        // Whoever can send upstream must not reach what the broker keeps for itself.
        if is_mailbox(&topic) || is_metadata(&topic) {
            return Err(format!("a source cannot publish to {topic}"));
        }
        Ok(topic)
    }
}

/// A level of another system's name as a segment of a topic.
fn escaped(level: &str) -> String {
    let mut segment = String::new();
    for letter in level.chars() {
        match letter {
            '/' | '+' | '#' => segment += &format!("%{:02X}", u32::from(letter)),
            letter => segment.push(letter),
        }
    }
    segment
}

impl Broker {
    /// A source waits for its mapping, since without it all that its server has kept would become reports.
    pub(crate) fn check_intake(&self, intake: &Intake) -> Result<(), BrokerError> {
        let checked = intake.mapping.iter().try_for_each(|name| self.mappings().check_name(name));
        checked.map_err(|error| BrokerError::Unavailable(error.to_string()))
    }

    /// An error is not the message's own, and it is worth another try. `heard` gains the key of an echo.
    pub(crate) fn take_in(
        &self,
        intake: &Intake,
        message: &Incoming,
        heard: &mut Vec<Vec<u8>>,
    ) -> Result<(Taken, Past), BrokerError> {
        self.check_intake(intake)?;
        let echo = match &message.likeness {
            Some(likeness) => self.echo(&intake.source, likeness, heard)?,
            None => None,
        };
        let kept = echo.as_ref().and_then(|echo| str::from_utf8(&echo.value).ok());
        let mark = message.header(MARK).or(kept).and_then(Mark::read);
        let past = mark.as_ref().map(|mark| Past { hops: mark.hops, trail: cause_from(&mark.trail).trail });
        let taken = match self.take_marked(intake, message, mark) {
            Err(error) if is_the_message_s(&error) => Taken::Refused(error),
            taken => taken?,
        };
        heard.extend(echo.map(|echo| echo.key));
        Ok((taken, past.unwrap_or_default()))
    }

    /// Whether its sender is to get a reply.
    pub(crate) fn is_a_request(&self, intake: &Intake, message: &Incoming) -> bool {
        let is_for_requests = |topic: String| self.topics.is_for_requests(&topic);
        message.can_be_answered
            && message.reply_to.is_some()
            && intake.topic_for(message).is_ok_and(is_for_requests)
    }

    fn take_marked(
        &self,
        intake: &Intake,
        message: &Incoming,
        mark: Option<Mark>,
    ) -> Result<Taken, BrokerError> {
        let (hops, most) = (mark.as_ref().map_or(0, |mark| mark.hops), self.most_hops(false));
        let id = message.own_id();
        if let Some(fault) = &message.fault {
            return Err(BrokerError::Invalid(fault.clone()));
        } else if hops > most {
            return Err(BrokerError::Invalid(format!(
                "the event has made {most} hops, the limit (`limits.hops`)"
            )));
        } else if id.is_some_and(|id| id.len() > MOST_ID_BYTES) {
            return Err(BrokerError::Invalid(format!(
                "its id is longer than the limit of {MOST_ID_BYTES} bytes"
            )));
        }
        let topic = intake.topic_for(message).map_err(BrokerError::Invalid)?;
        let is_asked = self.is_a_request(intake, message);
        let mark = mark.filter(|mark| !is_asked && mark.digest == Mark::digest_of(&message.body));
        if let Some(Mark { uid, trail, .. }) = &mark
            && let Some(transit) = self.returning(*uid, &message.body, (hops, trail))?
        {
            return self.arrive(None, &topic, &[transit]).map(Taken::Returned);
        }

        let asking = || Asking { timeout: self.settings.request_timeout, address: None, may_leave: false };
        let is_usable = |given: &&String| !given.trim().is_empty() && !given.contains(char::is_control);
        let lifetime = message.lifetime.filter(|lifetime| *lifetime < LONGEST_LIFETIME);
        let mut publication = Publication {
            topic,
            content_type: message
                .content_type
                .as_ref()
                .filter(is_usable)
                .or(intake.content_type.as_ref())
                .cloned(),
            id: id.map(str::to_owned),
            expires: lifetime.map(|lifetime| clock::now() + clock::millis(lifetime)),
            mapping: intake.mapping.clone(),
            headers: message.event_headers(),
            response: if is_asked { Response::Result(Box::new(asking())) } else { Response::None },
            hops,
            is_snapshot: message.is_snapshot,
            ..Publication::default()
        };
        if let Some(Mark { uid, origin, trail, .. }) = mark {
            (publication.uid, publication.origin) = (Some(uid), Some(origin));
            publication.cause = Some(cause_from(&trail));
        }
        self.publish(&publication, &message.body).map(if is_asked { Taken::Asked } else { Taken::Published })
    }
}

fn is_the_message_s(error: &BrokerError) -> bool {
    is_the_events(error)
        || matches!(
            error,
            BrokerError::TooLarge(_) | BrokerError::SetAside { .. } | BrokerError::Unanswered(_)
        )
}
