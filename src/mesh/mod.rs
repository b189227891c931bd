//! A mesh of brokers that have many owners.

mod network;
mod parcel;
mod trust;
