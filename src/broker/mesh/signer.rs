//! Who signed an event that came through the mesh. It is kept as the event's publisher, under a name that no user can have.

use serde::Serialize;

use crate::store::Envelope;

const PREFIX: &str = "@mesh/";

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Signer<'a> {
    /// Its peer id.
    pub(crate) broker: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) organisation: Option<&'a str>,
}

impl<'a> Signer<'a> {
    pub(crate) fn of(event: &'a Envelope) -> Option<Self> {
        Self::named(event.publisher.as_deref()?)
    }

    pub(in crate::broker) fn named(publisher: &'a str) -> Option<Self> {
        let mut parts = publisher.strip_prefix(PREFIX)?.splitn(2, '/');
        Some(Self { broker: parts.next()?, organisation: parts.next() })
    }

    /// The publisher of what was made of an event with this one. Nobody has signed that.
    pub(in crate::broker) fn left_out(publisher: Option<&'a str>) -> Option<&'a str> {
        publisher.filter(|name| Self::named(name).is_none())
    }

    pub(crate) fn publisher(self) -> String {
        match self.organisation {
            Some(organisation) => format!("{PREFIX}{}/{organisation}", self.broker),
            None => format!("{PREFIX}{}", self.broker),
        }
    }
}
