//! Many open streams, each on a subscription of its own, and events that all of them get.

use std::time::Instant;

use serde_json::json;

use crate::client::{Connection, JSON, Stream, post, subscribe};
use crate::process::Process;
use crate::{heading, quantile};

const STREAMS: usize = 10_000;
const EVENTS: usize = 9;

pub async fn run(broker: &Process) {
    heading("Streams | To open all, s | Resident in all, MB | One event to all, ms");
    raise_descriptor_limit();
    subscribe(broker.address, (0..STREAMS).map(|n| json!({"id": format!("open{n}"), "topic": "/all"}))).await;
    let (start, mut streams) = (Instant::now(), Vec::new());
    for n in 0..STREAMS {
        streams.push(Stream::open(broker.address, &format!("/v1/subscriptions/open{n}/events")).await);
    }
    let opening = start.elapsed().as_secs_f64();

    let (mut publisher, mut times) = (Connection::open(broker.address).await, Vec::new());
    for n in 0..EVENTS {
        let (start, word) = (Instant::now(), format!("event-{n}"));
        publisher.send(&post("/v1/topics/all", JSON, &json!({"word": word}).to_string())).await;
        for stream in &mut streams {
            assert!(stream.notification().await.contains(&word));
        }
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    let resident = broker.resident_megabytes();
    println!("| {STREAMS} | {opening:.1} | {resident:.0} | {:.0} |", quantile(times, 0.5));
}

fn raise_descriptor_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let maximum = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    }
}
