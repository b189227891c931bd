//! Between the store's types and SQLite's rows.

use std::sync::Arc;

use rusqlite::types::{FromSql, FromSqlResult, ToSqlOutput, Type, ValueRef};
use rusqlite::{Error, Result, Row, ToSql};

use crate::store::{
    Failure, MatchSet, Name, Position, Progress, Revision, StoredEvent, StoredSubscription, Uid, Version,
};

const VERSION_BYTES: usize = 32 + Uid::BYTES;

impl ToSql for Uid {
    fn to_sql(&self) -> Result<ToSqlOutput<'_>> {
        self.0.to_sql()
    }
}

impl FromSql for Uid {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        FromSql::column_result(value).map(Self)
    }
}

/// A bound for a comparison in SQL, whose integers are signed.
pub(super) fn sql_bound(bound: impl TryInto<i64>) -> i64 {
    bound.try_into().unwrap_or(i64::MAX)
}

fn damaged(column: usize, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::FromSqlConversionFailure(column, Type::Blob, cause.into())
}

/// Reads a row of `SELECT * FROM events`.
pub(super) fn event(row: &Row) -> Result<StoredEvent> {
    let headers = row.get_ref(9)?.as_str_or_null()?.map(serde_json::from_str).transpose();
    Ok(StoredEvent {
        position: row.get(0)?,
        uid: row.get(1)?,
        topic: row.get(2)?,
        id: row.get(3)?,
        time: row.get(4)?,
        expires: row.get(5)?,
        publisher: row.get(6)?,
        origin: row.get(7)?,
        hops: row.get(8)?,
        headers: headers.map_err(|error| damaged(9, error))?.unwrap_or_default(),
        content_type: row.get(10)?,
        mapping: row.get(11)?,
        ontology: row.get(12)?,
        matches: match_set(row, 13)?,
        graph: row.get(14)?,
        body: row.get(15)?,
    })
}

pub(super) fn match_set(row: &Row, column: usize) -> Result<Arc<MatchSet>> {
    let matches = row.get_ref(column)?.as_blob_or_null()?.map(MatchSet::deserialize_from).transpose();
    Ok(Arc::new(matches.map_err(|error| damaged(column, error))?.unwrap_or_default()))
}

pub(super) fn encode_match_set(matches: &MatchSet) -> Option<Vec<u8>> {
    (!matches.is_empty()).then(|| {
        let mut bytes = Vec::with_capacity(matches.serialized_size());
        matches.serialize_into(&mut bytes).expect("writing to memory cannot fail");
        bytes
    })
}

pub(super) fn encode_headers(headers: &[(String, String)]) -> Option<String> {
    (!headers.is_empty()).then(|| serde_json::to_string(headers).expect("strings serialize"))
}

pub(super) fn versions(row: &Row, column: usize) -> Result<Vec<Version>> {
    let (chunks, rest) = row.get_ref(column)?.as_blob()?.as_chunks::<VERSION_BYTES>();
    if chunks.is_empty() || !rest.is_empty() {
        return Err(damaged(column, "a sighting's versions have the wrong length"));
    }
    let version = |chunk: &[u8; VERSION_BYTES]| Version {
        fingerprint: std::array::from_fn(|index| chunk[index]),
        uid: Uid(std::array::from_fn(|index| chunk[32 + index])),
    };
    Ok(chunks.iter().map(version).collect())
}

pub(super) fn encode_versions(versions: &[Version]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(versions.len() * VERSION_BYTES);
    for version in versions {
        bytes.extend_from_slice(&version.fingerprint);
        bytes.extend_from_slice(&version.uid.0);
    }
    bytes
}

/// Reads a row that starts with `revision, since, until, definition`.
pub(super) fn revision(row: &Row) -> Result<Revision> {
    let until: Option<Position> = row.get(2)?;
    Ok(Revision {
        id: row.get(0)?,
        in_force: row.get(1)?..until.unwrap_or(Position::MAX),
        definition: row.get(3)?,
    })
}

/// The start of a query whose rows [`subscription`] reads.
pub(super) const SELECT_SUBSCRIPTIONS: &str = "
    SELECT revision, since, until, definition, owner, id, subscriptions.journal,
           acknowledged, acknowledged_count, error_uid, error_time, error_detail, lost, lost_count
    FROM subscriptions JOIN revisions USING (revision)";

pub(super) fn subscription(row: &Row) -> Result<StoredSubscription> {
    let last_error = match row.get(9)? {
        Some(uid) => Some(Failure { uid, time: row.get(10)?, detail: row.get(11)? }),
        None => None,
    };
    Ok(StoredSubscription {
        revision: revision(row)?,
        name: Name { owner: row.get(4)?, id: row.get(5)? },
        journal: row.get(6)?,
        acknowledged: Progress { position: row.get(7)?, count: row.get(8)? },
        lost: Progress { position: row.get(12)?, count: row.get(13)? },
        last_error,
    })
}

/// The topic one level up; `/` has none.
pub(super) fn parent_of(topic: &str) -> Option<&str> {
    match topic.rsplit_once('/')? {
        ("", "") => None,
        ("", _) => Some("/"),
        (parent, _) => Some(parent),
    }
}
