//! Small tools that know nothing of events, and that several layers use.

#[cfg(feature = "server")]
mod capped;
pub(crate) mod leb128;
pub(crate) mod media_type;
mod nearest;
pub(crate) mod time;
#[cfg(feature = "server")]
pub(crate) mod tls;

#[cfg(feature = "server")]
pub(crate) use capped::Capped;
pub(crate) use nearest::nearest;
