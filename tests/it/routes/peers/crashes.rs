//! Each event once at every broker, while they are killed in turn under load.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::*;

const KILLS: usize = 6;
const PUBLISHES_BETWEEN_KILLS: usize = 12;
/// How many more there may be while a broker is down. With no bound, a slow restart would leave a backlog that makes the
/// next one slower.
const PUBLISHES_DURING_A_KILL: usize = 8;

#[derive(Default)]
struct Load {
    count: AtomicUsize,
    allowed: AtomicUsize,
    is_over: AtomicBool,
}

impl Load {
    /// Waits until another publish is wanted, or none is any more.
    fn goes_on(&self) -> bool {
        let is_over = || self.is_over.load(Ordering::Relaxed);
        eventually("the broker is back", || {
            is_over() || self.count.load(Ordering::Relaxed) < self.allowed.load(Ordering::Relaxed)
        });
        !is_over()
    }
}

/// Publishes until told to stop, and gives the uids in order. Most ids are shared with the other publishers
/// and have a new version each time; one goes back and forth between two bodies.
fn publish(door: &Door, own: usize, load: &Load) -> Vec<String> {
    let (client, mut uids) = (Client { address: door.address.clone() }, Vec::new());
    for n in (0..).take_while(|_| load.goes_on()) {
        let (id, body) = match n % 3 {
            0 => (format!("switch-{own}"), json!({"on": n % 2 == 0}).to_string()),
            1 => ("shared".into(), (0..5).map(|line| format!("[{own}, {n}, {line}]\n")).collect()),
            _ => (String::new(), format!("[{own}]\n[{own}]\n")),
        };
        let key = n.to_string();
        let headers = [LINES, ("Event-Id", &id), ("Idempotency-Key", &key)];
        eventually("a publish is answered", || {
            let answer =
                client.begin("POST /v1/topics/t", &headers, body.as_bytes()).and_then(Connection::response);
            let answer = answer.ok().and_then(|answer| serde_json::from_slice::<Value>(&answer.body).ok());
            for receipt in answer.iter().flat_map(|answer| answer["events"].as_array().unwrap()) {
                assert_eq!(receipt["duplicate"], false);
                uids.push(text(&receipt["uid"]).to_owned());
            }
            answer.is_some()
        });
        load.count.fetch_add(1, Ordering::Relaxed);
    }
    uids
}

/// Ends the publishers even if the test fails.
struct Over<'a>(&'a AtomicBool);

impl Drop for Over<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn survives(brokers: usize, edges: &[(usize, usize, Way)], publishers: &[usize]) {
    let (mut nodes, configs) = network(&vec![""; brokers], edges);
    let load @ Load { count, allowed, is_over } = &Load::default();
    let published: Vec<Vec<String>> = std::thread::scope(|scope| {
        let start = |&own: &usize| {
            let door = nodes[own].door.clone();
            scope.spawn(move || publish(&door, own, load))
        };
        let (threads, over): (Vec<_>, _) = (publishers.iter().map(start).collect(), Over(is_over));
        for round in 0..KILLS {
            let goal = count.load(Ordering::Relaxed) + PUBLISHES_BETWEEN_KILLS;
            allowed.store(goal + PUBLISHES_DURING_A_KILL, Ordering::Relaxed);
            eventually("the load goes on", || count.load(Ordering::Relaxed) >= goal);
            nodes[round % brokers].restart(&configs[round % brokers]);
        }
        drop(over);
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    settle(&nodes);
    for (at, node) in nodes.iter().enumerate() {
        let got: Vec<_> = node.shipped("all", 0).iter().map(|event| text(&event["uid"]).to_owned()).collect();
        assert_eq!(got.len(), published.iter().map(Vec::len).sum::<usize>(), "at broker {at}");
        for sent in &published {
            let own: std::collections::HashSet<_> = sent.iter().collect();
            assert!(
                got.iter().filter(|uid| own.contains(uid)).eq(sent),
                "broker {at} has other events, or another order"
            );
        }
        assert_eq!(node.reports(0), [Value::Null; 0]);
    }
}

#[test]
fn a_circle_of_routes_delivers_each_event_once() {
    survives(2, &[(0, 1, Way::Push), (1, 0, Way::Push)], &[0, 1]);
}

#[test]
fn a_circle_of_raw_routes_delivers_each_event_once() {
    survives(2, &[(0, 1, Way::Raw), (1, 0, Way::Raw)], &[0, 1]);
}

#[test]
fn a_circle_through_kn_delivers_each_event_once() {
    survives(2, &[(0, 1, Way::KnowNow), (1, 0, Way::KnowNow)], &[0, 1]);
}

#[test]
fn a_circle_of_sources_delivers_each_event_once() {
    survives(2, &[(0, 1, Way::Pull), (1, 0, Way::Pull)], &[0, 1]);
}

#[test]
fn a_diamond_that_leads_back_to_its_top_delivers_each_event_once() {
    let edges =
        [(0, 1, Way::Push), (0, 2, Way::Pull), (1, 3, Way::Pull), (2, 3, Way::Raw), (3, 0, Way::Push)];
    survives(4, &edges, &[0, 3]);
}
