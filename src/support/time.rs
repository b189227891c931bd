//! Times in milliseconds since 1970, UTC.

use std::time::Duration;

pub(crate) fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

pub(crate) fn rfc_3339(time: jiff::Timestamp) -> String {
    format!("{time:.3}")
}
