//! Events between brokers: the form that they travel in, and their arrival.

mod arrival;
mod identity;
mod transit;

pub(crate) use arrival::{Arrived, is_the_events};
pub(super) use identity::{Arriving, Holds};
pub(crate) use transit::{
    ENVELOPE, HOPS, MEDIA_TYPE, MOST_EVENTS, ORIGIN, Refusal, Shipment, Taken, Transit,
};

/// What the path of a URL has before a topic's, if it is a broker's.
pub(crate) const TOPICS: &str = "/v1/topics/";
