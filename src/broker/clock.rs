//! Times as the store keeps them. Nothing takes order from them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::store::Timestamp;

pub(crate) fn now() -> Timestamp {
    millis(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
}

pub(crate) fn millis(duration: Duration) -> Timestamp {
    duration.as_millis().try_into().unwrap_or(Timestamp::MAX)
}

pub(super) fn system_time(time: Timestamp) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(time.try_into().unwrap_or(0))
}

/// RFC 3339, in UTC, to the millisecond.
pub(crate) fn format(time: Timestamp) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(time).unwrap_or(jiff::Timestamp::MAX))
}
