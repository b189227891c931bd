//! Times as the store keeps them. Nothing takes order from them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::store::Timestamp;
pub(crate) use crate::support::time::millis;
use crate::support::time::rfc_3339;

pub(crate) fn now() -> Timestamp {
    millis(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
}

pub(super) fn system_time(time: Timestamp) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(time.try_into().unwrap_or(0))
}

/// RFC 3339, in UTC, to the millisecond.
pub(crate) fn format(time: Timestamp) -> String {
    rfc_3339(jiff::Timestamp::from_millisecond(time).unwrap_or(jiff::Timestamp::MAX))
}
