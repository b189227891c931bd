//! What a stream gives.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use oxrdf::{BlankNode, Literal, NamedNode, Term, Variable};
use serde::Deserialize;

use super::Error;
use super::transport::json;
use crate::matcher::Bindings;

/// What [`Stream::next`](super::Stream::next) gives. The stream goes on after each.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Item {
    /// An event that matched.
    Event(Notification),
    /// Events may have been missed here.
    Gap(Gap),
    /// An event on which the query could not be decided.
    Failure(Failure),
    /// The broker is away, and the client is trying to come back. It is told once for each absence.
    Disconnected(Error),
    /// The stream is open again.
    Reconnected,
}

/// Why a stream may have missed events.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gap {
    /// `gone`, `forbidden`, `foreign_cursor` or `not_kept`. Later brokers may have more.
    pub reason: String,
    /// The same as a sentence.
    pub detail: String,
}

/// An event that neither matched nor missed, as when the query passed its budget.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure {
    /// The event's.
    pub uid: String,
    /// What went wrong.
    pub detail: String,
}

/// The broker of a mesh at which an event was published.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Signer {
    /// Its peer id.
    pub broker: String,
    /// That of its certificate, if the mesh has certificates.
    pub organisation: Option<String>,
}

/// An event, as a subscription delivers it.
#[derive(Clone, Debug)]
pub struct Notification(Box<Parts>);

#[derive(Clone, Debug)]
struct Parts {
    json: String,
    keys: Keys,
    time: SystemTime,
    reply_by: Option<SystemTime>,
    body: Vec<u8>,
    bindings: Option<Bindings>,
    signer: Option<Signer>,
}

#[derive(Clone, Debug, Deserialize)]
struct Keys {
    cursor: String,
    id: String,
    uid: String,
    topic: String,
    time: String,
    reply_by: Option<String>,
    signer: Option<SignerKeys>,
    headers: BTreeMap<String, String>,
    content_type: String,
    body: Option<String>,
    body_base64: Option<String>,
    bindings: Option<Vec<BTreeMap<String, Cell>>>,
    error: Option<String>,
}

/// Apart from [`Signer`], which would otherwise have to be `Deserialize` in every release.
#[derive(Clone, Debug, Deserialize)]
struct SignerKeys {
    broker: String,
    organisation: Option<String>,
}

/// A term in SPARQL's JSON results.
#[derive(Clone, Debug, Deserialize)]
struct Cell {
    r#type: String,
    value: String,
    datatype: Option<String>,
    #[serde(rename = "xml:lang")]
    language: Option<String>,
}

impl Notification {
    /// The publisher's key, or one that the broker made.
    pub fn id(&self) -> &str {
        &self.0.keys.id
    }

    /// The name of this version of the event.
    pub fn uid(&self) -> &str {
        &self.0.keys.uid
    }

    /// Where it was published.
    pub fn topic(&self) -> &str {
        &self.0.keys.topic
    }

    /// When it was published.
    pub fn time(&self) -> SystemTime {
        self.0.time
    }

    /// The header of this name, in any case. The values of a repeated one are joined with commas.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// The names and values of all its headers.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.keys.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The media type of its body.
    pub fn content_type(&self) -> &str {
        &self.0.keys.content_type
    }

    /// The event's bytes, or what a `CONSTRUCT` or a transform made of it.
    pub fn body(&self) -> &[u8] {
        &self.0.body
    }

    /// The rows of a `SELECT`. Its variables are those that some row binds, in the order of their names.
    pub fn bindings(&self) -> Option<&Bindings> {
        self.0.bindings.as_ref()
    }

    /// Why its rows or its graph could not be worked out, though it matched.
    pub fn error(&self) -> Option<&str> {
        self.0.keys.error.as_deref()
    }

    /// If it is a request, the time at which it times out.
    pub fn reply_by(&self) -> Option<SystemTime> {
        self.0.reply_by
    }

    /// Who signed it, if it came through a mesh.
    pub fn signer(&self) -> Option<&Signer> {
        self.0.signer.as_ref()
    }

    /// All its keys as one line of JSON, as a pull gives them.
    pub fn as_json(&self) -> &str {
        &self.0.json
    }

    pub(super) fn cursor(&self) -> &str {
        &self.0.keys.cursor
    }

    /// About how much memory it takes.
    pub(super) fn size(&self) -> usize {
        let cells = self.bindings().map_or(0, |rows| rows.len() * rows.variables.len());
        size_of::<Parts>() + 2 * self.0.json.len() + cells * size_of::<Option<Term>>()
    }

    pub(super) fn parse(text: String) -> Result<Self, Error> {
        let mut keys: Keys = json(text.as_bytes())?;
        let body = match (keys.body.take(), keys.body_base64.take()) {
            (Some(text), _) => text.into_bytes(),
            (None, Some(encoded)) => BASE64_STANDARD.decode(encoded).map_err(Error::protocol)?,
            (None, None) => return Err(Error::protocol("a notification has no body")),
        };
        let (time, reply_by) = (instant(&keys.time)?, keys.reply_by.as_deref().map(instant).transpose()?);
        let bindings = keys.bindings.take().map(bindings);
        let signer =
            keys.signer.take().map(|SignerKeys { broker, organisation }| Signer { broker, organisation });
        Ok(Self(Box::new(Parts { json: text, keys, time, reply_by, body, bindings, signer })))
    }
}

fn instant(text: &str) -> Result<SystemTime, Error> {
    text.parse::<jiff::Timestamp>().map(SystemTime::from).map_err(Error::protocol)
}

fn bindings(rows: Vec<BTreeMap<String, Cell>>) -> Bindings {
    let names: BTreeSet<&String> = rows.iter().flat_map(BTreeMap::keys).collect();
    let variables: Vec<_> = names.into_iter().map(|name| Variable::new_unchecked(name.clone())).collect();
    let rows = rows
        .into_iter()
        .map(|mut row| variables.iter().map(|name| row.remove(name.as_str()).map(term)).collect())
        .collect();
    Bindings { variables, rows }
}

fn term(Cell { r#type, value, datatype, language }: Cell) -> Term {
    match (r#type.as_str(), datatype, language) {
        ("uri", ..) => NamedNode::new_unchecked(value).into(),
        ("bnode", ..) => BlankNode::new_unchecked(value).into(),
        (_, _, Some(language)) => Literal::new_language_tagged_literal_unchecked(value, language).into(),
        (_, Some(datatype), _) => {
            Literal::new_typed_literal(value, NamedNode::new_unchecked(datatype)).into()
        }
        _ => Literal::new_simple_literal(value).into(),
    }
}
