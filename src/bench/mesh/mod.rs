//! A seeded simulation of a mesh, on the routing tables and summaries that brokers use.
//!
//! A [`Population`] says who wants what. A [`World`](world::World) carries messages between its brokers' tables in
//! virtual time, [`simulate`] decides what befalls them, and each scheme's deliveries go into a ledger.

mod agenda;
mod ledger;
mod overlay;
mod plan;
mod population;
mod probe;
mod relay;
mod report;
mod rivals;
mod script;
#[cfg(test)]
mod tests;
mod topics;
mod verdicts;
mod world;

pub(crate) use plan::{Setting, Sweeps};
pub(crate) use population::Population;
pub(crate) use report::Report;
pub(crate) use script::simulate;

use crate::mesh::routing::Time;

const SECOND: Time = 1000;
/// A subscription of this age is promised to be in effect everywhere.
const PROMISE: Time = 10 * SECOND;
