//! The index of uids, with a row for each group of events that share a prefix, not for each event.
//!
//! It also stands for the sightings of generated ids, which are uids. To index each event twice would
//! cost more than all the rest of a publish.

use rusqlite::{Connection, Result, params};

use crate::store::{Pack, Position, Record, Sighting, Timestamp, Uid, Version};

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
    let prefix = |pack: &Pack| pack.members()[0].uid.prefix();
    let mut packs: Vec<&Pack> =
        records.iter().flat_map(|record| &record.events).map(|pack| &**pack).collect();
    packs.sort_by_key(|pack| prefix(pack));
    let mut insert = connection.prepare_cached("INSERT INTO uids VALUES (?, ?, ?, ?, ?)")?;
    let (mut bytes, mut last_mask) = (Vec::new(), None);
    for group in packs.chunk_by(|a, b| prefix(a) == prefix(b)) {
        bytes.clear();
        for pack in group {
            let topic = &pack.envelope.topic;
            last_mask.take_if(|(last, _)| *last != topic);
            let (_, mask) = last_mask.get_or_insert_with(|| (topic, mask(topic)));
            for member in pack.members() {
                let fingerprint = if member.has_own_id { [0; 32] } else { masked(&member.fingerprint, mask) };
                bytes.extend_from_slice(&member.uid.random());
                bytes.extend_from_slice(&pack.position(member).to_be_bytes());
                bytes.extend_from_slice(&fingerprint);
            }
        }
        let (uid, last) = (group[0].members()[0].uid, group[group.len() - 1].positions());
        insert.execute(params![uid.prefix(), uid.time(), group[0].first, last.end(), bytes])?;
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
        "SELECT rowid,
                coalesce((SELECT first FROM events WHERE last >= uids.first ORDER BY last LIMIT 1) <= last, 0)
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
