//! The parts of a record whose form in a cluster's log is not the one that serde derives.

use std::sync::Arc;

use bytes::Bytes;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Envelope, Matched, Pack, members};

/// For a type whose JSON leaves keys out, which a format with no keys cannot do.
pub(crate) mod as_json {
    use serde::de::{DeserializeOwned, Error};
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(crate) fn serialize<S: Serializer>(value: &Option<impl Serialize>, to: S) -> Result<S::Ok, S::Error> {
        value.as_ref().map(|value| serde_json::to_string(value).expect("all keys are strings")).serialize(to)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>, T: DeserializeOwned>(
        from: D,
    ) -> Result<Option<T>, D::Error> {
        <Option<&str>>::deserialize(from)?.map(serde_json::from_str).transpose().map_err(Error::custom)
    }
}

impl Serialize for Matched {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        self.encode(&mut bytes);
        to.serialize_bytes(&bytes)
    }
}

impl<'de> Deserialize<'de> for Matched {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::decode(Deserialize::deserialize(from)?).ok_or_else(|| Error::custom("a match set is damaged"))
    }
}

/// As in a row of SQLite, with the fingerprints, and with no position.
impl Serialize for Pack {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut members = Vec::new();
        members::encode(&self.members, true, &mut members);
        let fingerprints = Vec::from_iter(self.members.iter().map(|member| member.fingerprint));
        let [members, fingerprints] = [members, fingerprints.into_flattened()].map(Bytes::from);
        (&self.envelope, self.members[0].uid.prefix(), members, fingerprints, &self.contents).serialize(to)
    }
}

impl<'de> Deserialize<'de> for Pack {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let (envelope, prefix, members, fingerprints, contents): (Arc<Envelope>, i64, &[u8], &[u8], Bytes) =
            Deserialize::deserialize(from)?;
        let damaged = || Error::custom("a pack is damaged");
        let (mut members, (fingerprints, _)) =
            (members::decode(prefix, members).ok_or_else(damaged)?, fingerprints.as_chunks());
        if fingerprints.len() != members.len() {
            return Err(damaged());
        }
        for (member, fingerprint) in members.iter_mut().zip(fingerprints) {
            let [id, graph, _, end] = member.bounds;
            if end > contents.len() || str::from_utf8(&contents[id..graph]).is_err() {
                return Err(damaged());
            }
            member.fingerprint = *fingerprint;
        }
        Ok(Self { first: 0, envelope, members, contents })
    }
}
