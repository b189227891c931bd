//! Who is where in the mesh, and what they want. No I/O and no clock, so brokers and the simulation run the same code.
//!
//! A broker's table has a bucket for each bit of its id: the range of ids that first differ from it there. It asks one
//! contact in each bucket about that contact's *side*, which is the same range, and answers others about its own sides.
//! A side is made of deeper buckets alone, so no summary feeds on itself, and each shrinks with its subscriptions.
//!
//! A range of a few brokers is known by their *records*, which are merged and never struck out by a report. So no
//! newcomer can make the mesh forget a broker that is away. A larger range is known by one *aggregate*.

mod bucket;
mod exchange;
mod messages;
mod plan;
mod saved;
mod sides;
mod space;
mod table;
#[cfg(test)]
mod tests;
mod unions;

pub(crate) use bucket::State;
pub(crate) use exchange::Errand;
pub(crate) use messages::{Contact, Hello, Report};
pub(crate) use plan::{Leg, Plan};
pub(crate) use saved::Saved;
pub(crate) use space::{Id, Range};
pub(crate) use table::Table;
pub(crate) use unions::Unions;

/// Milliseconds since 1970. A clock that ran while the machine slept shows that the table is stale.
pub(crate) type Time = i64;

/// How often [`Table::errands`] is to be called.
pub(crate) const TICK: Time = 100;
/// How long a contact has to answer a [`Hello`].
pub(crate) const PATIENCE: Time = 5000;
/// How often a bucket is asked about when nothing is known to have changed.
const REFRESH: Time = 2000;
/// How long an answer holds. It covers a refresh that meets a contact which hangs.
const STALE: Time = REFRESH + PATIENCE + 1000;
/// The most brokers of a range that is known by its records.
const FEW: usize = 8;

/// A clock may be set back, so a time far ahead is no more recent than one far behind.
fn is_within(then: Time, now: Time, span: Time) -> bool {
    now.abs_diff(then) < span.unsigned_abs()
}
