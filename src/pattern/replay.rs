//! A subscription's `replay`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Which retained events a new subscription gets first. With neither key, it is all that match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, remote = "Self")]
pub(crate) struct Replay {
    #[serde(skip_serializing_if = "Option::is_none")]
    last: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_age: Option<u64>,
}

impl Replay {
    pub(super) const SHAPE: &str = r#"an object such as {"last": 10} or {"max_age": 60}, with whole numbers"#;

    /// How many of the matching events, at most.
    pub(crate) fn last(self) -> Option<usize> {
        self.last
    }

    pub(crate) fn max_age(self) -> Option<Duration> {
        self.max_age.map(Duration::from_secs)
    }
}

impl Serialize for Replay {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

/// Through a map, since serde would also read a struct from an array.
impl<'de> Deserialize<'de> for Replay {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = serde_json::Map::deserialize(deserializer)?;
        Self::deserialize(serde_json::Value::Object(object)).map_err(serde::de::Error::custom)
    }
}
