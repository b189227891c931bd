//! A source's session at its server, kept in line with the configuration file.

use serde::{Deserialize, Serialize};

use super::Client;
use super::link::Link;
use super::packets::{Hello, Reason, Version};
use super::topics::is_shared;
use crate::gateway::dial;
use crate::gateway::inlet::Inlet;

const EXPIRY_SECONDS: u32 = 30 * 24 * 60 * 60;

/// What a source remembers. MQTT has no way to ask what a session subscribes to.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Note {
    /// All that the session may have.
    filters: Vec<String>,
    /// Whether the server has been keeping messages, so that to find no session is a gap.
    has_begun: bool,
    /// The client id and QoS with which the one filter is surely subscribed to. A connection whose end was not seen may
    /// have made a new, empty session.
    settled: Option<(String, u8)>,
}

impl Note {
    async fn save(&self, inlet: &Inlet) -> Result<(), String> {
        inlet.set_note(serde_json::to_vec(self).expect("all keys are strings")).await
    }
}

/// The changes to a session that its server has yet to confirm.
pub(super) struct Changes {
    /// Each packet's id, and what it asks for.
    awaited: Vec<(u16, String)>,
    outcome: Note,
}

pub(super) async fn resume(client: &Client, filter: &str, inlet: &Inlet) -> Result<(Link, Changes), String> {
    let client_id = client.id.clone().unwrap_or_else(|| inlet.upstream_name());
    let settled = Some((client_id.clone(), client.qos as u8));
    let outcome = Note { filters: vec![filter.to_owned()], has_begun: true, settled };
    let before: Note = serde_json::from_slice(&inlet.note().await?).unwrap_or_default();

    let socket = dial::open(&inlet.broker, &client.server).await?;
    let mut note = Note { settled: None, ..before.clone() };
    if !note.filters.iter().any(|noted| noted == filter) {
        note.filters.push(filter.to_owned());
    }
    if note != before {
        note.save(inlet).await?;
    }
    let hello =
        Hello { client_id: &client_id, login: &client.server.login, session_expiry: Some(EXPIRY_SECONDS) };
    let mut link = Link::open(&inlet.broker, client, socket, &hello).await?;
    if note.has_begun && !link.has_session {
        let server = &client.server.name;
        inlet
            .report_gap(format!(
                "{server} has lost the session of {client_id}, with any messages that waited in it"
            ))
            .await?;
        note.has_begun = false;
        note.save(inlet).await?;
    }

    let mut awaited = Vec::new();
    // In 3.1.1, to subscribe again brings the retained messages again, unless the subscription is shared.
    if link.version == Version::Five || is_shared(filter) || !link.has_session || before != outcome {
        awaited.push((link.subscribe(filter, client.qos)?, format!("subscribe to {filter}")));
    }
    for old in note.filters.iter().filter(|noted| *noted != filter) {
        awaited.push((link.unsubscribe(old)?, format!("unsubscribe from {old}")));
    }
    Ok((link, Changes { awaited, outcome }))
}

impl Changes {
    pub(super) fn answered(&mut self, id: u16, reason: &Reason) -> Result<(), String> {
        match self.awaited.extract_if(.., |(awaited, _)| *awaited == id).next() {
            Some((_, wish)) if reason.is_failure() => Err(format!("it refused to {wish}: {reason}")),
            _ => Ok(()),
        }
    }

    pub(super) fn are_made(&self) -> bool {
        self.awaited.is_empty()
    }

    pub(super) async fn settle(self, inlet: &Inlet) -> Result<(), String> {
        self.outcome.save(inlet).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_note_is_still_read() {
        let stored = r#"{"filters":["a/+"],"has_begun":true,"settled":["id",1]}"#;
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Note>(stored).unwrap()).unwrap(), stored);
    }
}
