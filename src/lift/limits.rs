//! The bounds on what one event may cost.

use std::time::Duration;

use super::{LiftError, LiftErrorKind};

/// Bounds on lifting. Past one, the error names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Limits {
    pub(crate) body_bytes: usize,
    pub(crate) nesting: usize,
    pub(crate) triples: usize,
    pub(crate) xslt_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { body_bytes: 16 << 20, nesting: 256, triples: 1_000_000, xslt_time: Duration::from_secs(5) }
    }
}

impl Limits {
    /// Readers recurse once a level, and this many levels fit a thread's stack with room to spare.
    pub(crate) const MOST_NESTING: usize = 1024;

    /// For an event that was accepted before, perhaps under other limits.
    pub(crate) const WIDEST: Self = Self {
        body_bytes: i32::MAX as usize,
        nesting: Self::MOST_NESTING,
        triples: usize::MAX,
        xslt_time: Duration::MAX,
    };

    /// The size of one event's body: 16 MiB by default, and under 2 GiB.
    pub fn body_bytes(self, bytes: usize) -> Self {
        Self { body_bytes: bytes.min(Self::WIDEST.body_bytes), ..self }
    }

    /// The depth of XML elements or JSON containers: 256 by default, and at most 1,024.
    pub fn nesting(self, levels: usize) -> Self {
        Self { nesting: levels.min(Self::MOST_NESTING), ..self }
    }

    /// The triples that one event may assert: 1,000,000 by default.
    pub fn triples(self, triples: usize) -> Self {
        Self { triples, ..self }
    }

    /// The time that a stylesheet may spend on one event: 5 seconds by default.
    pub fn xslt_time(self, time: Duration) -> Self {
        Self { xslt_time: time, ..self }
    }

    #[inline]
    pub(crate) fn check_body(&self, bytes: usize) -> Result<(), LiftError> {
        if bytes <= self.body_bytes {
            return Ok(());
        }
        let cause = format!(
            "the event's body has {bytes} bytes; the body size limit is {} (`limits.event_bytes`)",
            self.body_bytes
        );
        Err(LiftError::new(LiftErrorKind::TooLarge, cause))
    }

    #[inline]
    pub(crate) fn check_triples(&self, triples: usize) -> Result<(), LiftError> {
        if triples <= self.triples {
            return Ok(());
        }
        let cause =
            format!("the event asserts more than the limit of {} triples (`limits.triples`)", self.triples);
        Err(LiftError::new(LiftErrorKind::Limit, cause))
    }

    pub(crate) fn too_deep(&self) -> LiftError {
        LiftError::new(
            LiftErrorKind::Limit,
            format!("nested deeper than the limit of {} levels (`limits.nesting`)", self.nesting),
        )
    }
}
