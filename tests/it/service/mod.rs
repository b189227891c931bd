//! The broker as its users meet it: the real program, on real sockets.

mod commands;
mod durability;
pub mod harness;
mod publishing;
mod reading;
mod subscriptions;
