//! Each gateway against its real server.

#[cfg(feature = "amqp")]
mod amqp;
mod certificates;
mod daemon;
#[cfg(all(feature = "amqp", feature = "mail", feature = "mqtt"))]
mod example;
mod kills;
#[cfg(feature = "mail")]
mod mail;
#[cfg(feature = "mqtt")]
mod mqtt;
#[cfg(feature = "nats")]
mod nats;
mod polling;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "amqp")]
mod rabbit;
mod site;

use serde_json::{Value, json};

use self::certificates::Certificates;
use self::daemon::{Daemon, free_port};
use self::kills::{Remote, brings_all_through_kills, sends_all_through_kills};
use self::site::Site;
use crate::service::harness::*;

/// No log, listing, report or metric may have it. It needs no escape in a URL.
const PASSWORD: &str = "s3cret-w0rd";
