//! A mesh of brokers that have many owners.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod network;
mod parcel;
mod trust;
