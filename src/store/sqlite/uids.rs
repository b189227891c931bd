//! The index of uids, with a row for each group of events that share a prefix, not for each event.
//!
//! It also stands for the sightings of generated ids, which are uids. To index each event twice would
//! cost more than all the rest of a publish.

use rusqlite::{Connection, Result, params};

use crate::store::{Position, Record, Sighting, Timestamp, Uid, Version};

/// A member is the random part of a uid, a position, and a masked fingerprint.
const POSITION_AT: usize = 12;
const FINGERPRINT_AT: usize = POSITION_AT + 8;
const MEMBER_BYTES: usize = FINGERPRINT_AT + 32;

/// A fingerprint is stored under its topic's mask, so under another topic it equals none.
fn mask(topic: &str) -> [u8; 32] {
    blake3::hash(topic.as_bytes()).into()
}

fn masked(fingerprint: &[u8], mask: &[u8; 32]) -> [u8; 32] {
    std::array::from_fn(|at| fingerprint[at] ^ mask[at])
}

pub(super) fn write(connection: &Connection, records: &[Record]) -> Result<()> {
    let mut members = Vec::new();
    let mut last_mask = ("", mask(""));
    for record in records {
        let mut fingerprints = record.generated.iter().peekable();
        for event in &record.events {
            let generated = fingerprints.next_if(|(position, _)| *position == event.position);
            let fingerprint = generated.map_or([0; 32], |(_, fingerprint)| {
                if last_mask.0 != event.topic {
                    last_mask = (&event.topic, mask(&event.topic));
                }
                masked(fingerprint, &last_mask.1)
            });
            members.push((event.uid, event.position, fingerprint));
        }
    }
    members.sort_by_key(|(uid, ..)| uid.prefix());
    let mut insert = connection.prepare_cached("INSERT INTO uids VALUES (?, ?, ?, ?, ?)")?;
    let mut bytes = Vec::new();
    for group in members.chunk_by(|a, b| a.0.prefix() == b.0.prefix()) {
        bytes.clear();
        for (uid, position, fingerprint) in group {
            bytes.extend_from_slice(&uid.random());
            bytes.extend_from_slice(&position.to_be_bytes());
            bytes.extend_from_slice(fingerprint);
        }
        let ((uid, first, _), (_, last, _)) = (group[0], group[group.len() - 1]);
        insert.execute(params![uid.prefix(), uid.time(), first, last, bytes])?;
    }
    Ok(())
}

/// In log order. An event that was sent again has several.
fn members(connection: &Connection, uid: Uid) -> Result<Vec<[u8; MEMBER_BYTES]>> {
    let mut select = connection.prepare_cached("SELECT members FROM uids WHERE prefix = ? ORDER BY first")?;
    let (mut rows, mut found, random) = (select.query([uid.prefix()])?, Vec::new(), uid.random());
    while let Some(row) = rows.next()? {
        let (group, _) = row.get_ref(0)?.as_blob()?.as_chunks::<MEMBER_BYTES>();
        found.extend(group.iter().filter(|member| member.starts_with(&random)));
    }
    Ok(found)
}

pub(super) fn positions(connection: &Connection, uid: Uid) -> Result<Vec<Position>> {
    let position = |member: &[u8; MEMBER_BYTES]| {
        Position::from_be_bytes(std::array::from_fn(|at| member[POSITION_AT + at]))
    };
    Ok(members(connection, uid)?.iter().map(position).collect())
}

/// The first sighting of an id, if the broker generated it.
pub(super) fn sighting(connection: &Connection, topic: &str, id: &str) -> Result<Option<Sighting>> {
    let Some(uid) = id.parse().ok().filter(|uid: &Uid| uid.to_string() == id) else { return Ok(None) };
    Ok(members(connection, uid)?.first().map(|member| Sighting {
        topic: topic.to_owned(),
        id: id.to_owned(),
        time: uid.time(),
        versions: vec![Version { fingerprint: masked(&member[FINGERPRINT_AT..], &mask(topic)), uid }],
    }))
}

/// Drops up to `limit` groups from before a time. Those that may still have an event count as seen `now`.
pub(super) fn forget(connection: &Connection, before: Timestamp, now: Timestamp, limit: usize) -> Result<()> {
    let mut select = connection.prepare_cached(
        "SELECT rowid, EXISTS (SELECT 1 FROM events WHERE position BETWEEN first AND last)
         FROM uids WHERE seen < ? LIMIT ?",
    )?;
    let stale: Vec<(i64, bool)> =
        select.query_map(params![before, limit], |row| row.try_into())?.collect::<Result<_>>()?;
    for (row, is_needed) in stale {
        match is_needed {
            true => {
                connection.prepare_cached("UPDATE uids SET seen = ? WHERE rowid = ?")?.execute([now, row])?
            }
            false => connection.prepare_cached("DELETE FROM uids WHERE rowid = ?")?.execute([row])?,
        };
    }
    Ok(())
}
