//! From a publish to its notification on a stream that gets every event, at half the greatest rate.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::client::{Connection, JSON, Stream, post, subscribe};
use crate::process::Process;
use crate::publish::{CONNECTIONS, Load, race};
use crate::{heading, quantile};

const SECONDS: f64 = 10.0;

pub async fn run(broker: &Process, events: &[String]) {
    heading("Events/s | Events | p50, ms | p99, ms | p99.9, ms");
    let [greatest] = race([Load::new(broker, "/t", events, 1)]).await;
    let (rate, address) = (greatest / 2.0, broker.address);
    subscribe(address, [json!({"id": "all", "topic": "/t"})].into_iter()).await;
    let mut stream = Stream::open(address, "/v1/subscriptions/all/events").await;

    let (count, start) = ((rate * SECONDS) as usize, Instant::now() + Duration::from_millis(100));
    let due = move |number: usize| start + Duration::from_secs_f64(number as f64 / rate);
    let (events, mut publishers) = (Arc::<[String]>::from(events), JoinSet::new());
    for first in 0..CONNECTIONS {
        let events = events.clone();
        publishers.spawn(async move {
            let mut connection = Connection::open(address).await;
            for number in (first..count).step_by(CONNECTIONS) {
                // An event that is late counts from when it was due, so a pause is charged to all that it
                // holds up. One that is early counts from its sending: the timer is a millisecond coarse.
                let mut since = due(number);
                if Instant::now() < since {
                    sleep_until(since).await;
                    since = Instant::now();
                }
                let micros = (since - start).as_micros();
                let headers = format!("{JSON}Event-Header-Sent: {number} {micros}\r\n");
                let request = post("/v1/topics/t", &headers, &events[number % events.len()]);
                connection.send(&request).await;
            }
        });
    }
    let mut delays = vec![f64::NAN; count];
    for _ in 0..count {
        let (_, rest) = stream.notification().await.split_once(r#""sent":""#).unwrap();
        let (number, micros) = rest.split_once('"').unwrap().0.split_once(' ').unwrap();
        let since = start + Duration::from_micros(micros.parse().unwrap());
        delays[number.parse::<usize>().unwrap()] = since.elapsed().as_secs_f64() * 1e3;
    }
    publishers.join_all().await;
    assert!(delays.iter().all(|delay| delay.is_finite()), "each event came once");
    let [p50, p99, p999] = [0.5, 0.99, 0.999].map(|share| quantile(delays.clone(), share));
    println!("| {rate:.0} | {count} | {p50:.1} | {p99:.1} | {p999:.1} |");
}
