//! Between the store's types and SQLite's rows.

use rusqlite::types::{FromSql, FromSqlResult, ToSqlOutput, Type, ValueRef};
use rusqlite::{Error, Result, Row, ToSql};

use crate::store::{Failure, Name, Position, Progress, Revision, Space, StoredSubscription, Uid, Version};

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

/// The numbers are part of the format.
impl ToSql for Space {
    fn to_sql(&self) -> Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::from(match self {
            Self::Topics => -1,
            Self::Users => -2,
            Self::Ontologies => -3,
            Self::Mappings => -4,
            Self::Answers => -5,
            Self::Pins => -6,
            Self::Broker => -7,
            Self::Queued => -8,
            Self::Timers => -10,
            Self::Filling => -9,
            Self::Requests => -11,
            Self::Replies => -12,
            Self::Cluster => -13,
            Self::Members => -14,
            Self::KnowNow => -16,
            Self::Journal(journal) => sql_bound(*journal),
        }))
    }
}

/// A bound for a comparison in SQL, whose integers are signed.
pub(super) fn sql_bound(bound: impl TryInto<i64>) -> i64 {
    bound.try_into().unwrap_or(i64::MAX)
}

pub(super) fn damaged(column: usize, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::FromSqlConversionFailure(column, Type::Blob, cause.into())
}

pub(super) fn json<T: serde::de::DeserializeOwned>(row: &Row, column: usize) -> Result<Option<T>> {
    let value = row.get_ref(column)?.as_str_or_null()?.map(serde_json::from_str).transpose();
    value.map_err(|error| damaged(column, error))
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

/// Reads a row that starts with `revision, since, until, definition, candidates`.
pub(super) fn revision(row: &Row) -> Result<Revision> {
    let until: Option<Position> = row.get(2)?;
    Ok(Revision {
        id: row.get(0)?,
        in_force: row.get(1)?..until.unwrap_or(Position::MAX),
        definition: row.get(3)?,
        has_candidates: row.get(4)?,
    })
}

/// The start of a query whose rows [`subscription`] reads.
pub(super) const SELECT_SUBSCRIPTIONS: &str = "
    SELECT revision, since, until, definition, candidates, owner, id, subscriptions.journal,
           acknowledged, acknowledged_count, error_uid, error_time, error_detail, lost, lost_count, decided
    FROM subscriptions JOIN revisions USING (revision)";

pub(super) fn subscription(row: &Row) -> Result<StoredSubscription> {
    let last_error = match row.get(10)? {
        Some(uid) => Some(Failure { uid, time: row.get(11)?, detail: row.get(12)? }),
        None => None,
    };
    Ok(StoredSubscription {
        revision: revision(row)?,
        name: Name { owner: row.get(5)?, id: row.get(6)? },
        journal: row.get(7)?,
        acknowledged: Progress { position: row.get(8)?, count: row.get(9)? },
        lost: Progress { position: row.get(13)?, count: row.get(14)? },
        decided: row.get(15)?,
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
