//! The mesh: brokers of many owners that find each other, and route events by what their subscribers want.
//!
//! `routing` decides, and does no I/O. `trust`, `parcel` and `network` know nothing of routing. The rest joins those
//! to the broker, as one [`Node`].

mod calls;
mod carrier;
mod entering;
mod finding;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod interests;
mod letter;
mod memory;
mod meters;
mod network;
mod node;
mod parcel;
mod relay;
mod requests;
pub(crate) mod routing;
mod service;
mod sorting;
#[cfg(test)]
mod tampering;
mod trust;
mod upkeep;
mod view;

pub(crate) use node::Node;
pub(crate) use service::Mesh;
pub(crate) use view::View;
