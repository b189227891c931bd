//! A source that empties an outbox table. The table is all its progress: no key is remembered, so a row that is
//! committed late is not skipped.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde_json::{Map, Value};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error, Row};

use super::session::{Session, describe, time_limit};
use super::statements::{Columns, Statements};
use super::{SCHEMES, Table, name_in, quoted};
use crate::broker::gateways::Incoming;
use crate::gateway::Source;
use crate::gateway::address::Address;
use crate::gateway::dial::within;
use crate::gateway::inlet::{BATCH_MESSAGES, Inlet};
use crate::gateway::options::Options;
use crate::pattern::Login;

const INTERVAL: Duration = Duration::from_secs(1);
/// A body has to cross within the time-out, or it would block the rest.
const MOST_BODY_BYTES: usize = 64 << 20;
/// In an id, a digest stands for a longer key.
const MOST_KEY_BYTES: usize = 200;

pub(super) struct Outbox {
    table: Table,
    followed: String,
    columns: Columns,
    channel: String,
    interval: Duration,
}

impl Outbox {
    pub(super) fn new(from: &str, options: Options) -> Result<Self, String> {
        let (table, mut options) = Table::at(Address::of_source(from, options, SCHEMES)?)?;
        let columns = Columns::take(&mut options)?;
        let channel = name_in(&mut options, "channel")?.unwrap_or_else(|| table.name.clone());
        let interval = options.seconds("interval")?.unwrap_or(INTERVAL);
        options.finish()?;
        Ok(Self { followed: table.followed(), table, columns, channel, interval })
    }

    async fn empty_for_ever(&self, inlet: &Inlet) -> Result<Infallible, String> {
        let session = Session::open(&inlet.broker, &self.table).await?;
        let client = &session.client;
        let statements = within(&inlet.broker, self.prepare(client, inlet)).await?;
        inlet.connected();
        // The server makes the body of each row that is asked for, so no more are than have lately fitted.
        let mut limit = 1;
        loop {
            let asked = limit as i64;
            let read = async {
                client.query_typed(&statements.read, &[(&asked, Type::INT8)]).await.map_err(describe)
            };
            let rows = within(&inlet.broker, read).await?;
            if rows.is_empty() {
                inlet.got_ahead(0);
                let _ = tokio::time::timeout(self.interval, session.news.notified()).await;
                continue;
            }
            limit = (2 * rows.len()).min(BATCH_MESSAGES);
            let messages: Result<_, _> =
                rows.iter().map(|row| self.message(row, &statements, inlet)).collect();
            inlet.publish(messages.map_err(describe)?).await?;
            let cleared = within(&inlet.broker, clear(client, &statements, &rows)).await?;
            // The rows have all changed meanwhile, or a policy or a trigger keeps them. Then they must not be read in a rush.
            if cleared == 0 {
                return Err("no row that was read could be deleted or marked".into());
            }
        }
    }

    async fn prepare(&self, client: &Client, inlet: &Inlet) -> Result<Statements, String> {
        let start = format!("SET {}; LISTEN {}", time_limit(&inlet.broker), quoted(&self.channel));
        client.batch_execute(&start).await.map_err(describe)?;
        let statements = self.columns.fit(client, &self.table, most_bytes(inlet)).await?;
        // A missing permission shows before any row is published.
        clear(client, &statements, &[]).await?;
        Ok(statements)
    }

    fn message(&self, row: &Row, statements: &Statements, inlet: &Inlet) -> Result<Incoming, Error> {
        let text = |name: &str| row.try_get::<_, Option<&str>>(name).map(|it| it.filter(|it| !it.is_empty()));
        let body: Option<&[u8]> = row.try_get("body")?;
        let id = match (text("id")?, text("key")?.unwrap_or_default()) {
            (Some(id), _) => id.to_owned(),
            (None, key) => {
                let digest = (key.len() > MOST_KEY_BYTES).then(|| blake3::hash(key.as_bytes()).to_string());
                // The number of the transaction tells a key that is used again from a row that is read again.
                format!(
                    "{}:{}:{}",
                    inlet.id(),
                    digest.as_deref().unwrap_or(key),
                    text("xmin")?.unwrap_or_default()
                )
            }
        };
        let headers = text("headers")?.map_or(Some(Vec::new()), headers_in);
        let fault = match body {
            None if row.try_get("is_null")? => Some("its payload is null".into()),
            None => Some(format!("its payload is over the limit of {} bytes", most_bytes(inlet))),
            Some(_) => headers.is_none().then(|| "its headers are no JSON object, or are too long".into()),
        };
        let body = Bytes::copy_from_slice(body.unwrap_or_default());
        let content_type =
            media_type(text("content_type")?.or(inlet.content_type()), &statements.body_type, &body);
        let headers = headers.unwrap_or_default();
        let mut message =
            Incoming { body, content_type, id: Some(id), headers, fault, ..Incoming::default() };
        message.set_header("postgres-table", self.table.shown());
        Ok(message)
    }
}

impl Source for Outbox {
    fn address(&self) -> (&str, &str) {
        (&self.table.server.name, &self.followed)
    }

    fn login(&self) -> Option<&Login> {
        Some(&self.table.server.login)
    }

    fn follow<'a>(&'a self, inlet: &'a Inlet) -> BoxFuture<'a, Result<Infallible, String>> {
        Box::pin(self.empty_for_ever(inlet))
    }
}

fn most_bytes(inlet: &Inlet) -> usize {
    inlet.most_bytes().min(MOST_BODY_BYTES)
}

/// Says how many it deleted or marked.
async fn clear(client: &Client, statements: &Statements, rows: &[Row]) -> Result<u64, String> {
    let all = |name: &str| rows.iter().map(|row| row.try_get(name)).collect::<Result<Vec<String>, _>>();
    let (places, versions) = (all("place").map_err(describe)?, all("version").map_err(describe)?);
    let done = client
        .execute_typed(&statements.clear, &[(&places, Type::TEXT_ARRAY), (&versions, Type::TEXT_ARRAY)])
        .await;
    done.map_err(describe)
}

fn headers_in(json: &str) -> Option<Vec<(String, String)>> {
    let object: Option<Map<String, Value>> = serde_json::from_str(json).ok()?;
    let headers = object.into_iter().flatten().filter_map(|(name, value)| match value {
        Value::Null => None,
        Value::String(text) => Some((name, text)),
        other => Some((name, other.to_string())),
    });
    Some(headers.collect())
}

fn media_type(given: Option<&str>, column: &Type, body: &[u8]) -> Option<String> {
    let is_declared = *column != Type::BYTEA && body.starts_with(b"<?xml");
    let media_type = given.or(match *column {
        Type::JSON | Type::JSONB => Some("application/json"),
        Type::XML => Some("application/xml"),
        _ => is_declared.then_some("application/xml"),
    })?;
    // Text comes in UTF-8, whatever encoding its XML declaration still names.
    let needs_charset = is_declared && !body.is_ascii() && !media_type.contains(';');
    Some(format!("{media_type}{}", if needs_charset { "; charset=utf-8" } else { "" }))
}
