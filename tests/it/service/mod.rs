//! The broker as its users meet it: the real program, on real sockets.

pub mod back_end;
mod budgets;
mod commands;
mod console;
mod durability;
mod formats;
pub mod harness;
mod idempotency;
mod overview;
mod publishing;
mod reading;
mod replay;
mod reports;
mod soap;
mod subscriptions;
pub mod values;
