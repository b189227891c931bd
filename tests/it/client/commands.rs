use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::*;
use crate::program::{Run, command_in, folder};
use crate::service::harness::{Process, number};

#[test]
fn pub_and_sub_do_not_wait_for_a_broker_that_is_not_there() {
    let (relay, files) = (Relay::to(""), folder(&[("event.json", "{}")]));
    for arguments in [&["pub", "/t", "event.json"][..], &["sub", "/t"], &["sub", "--id", "s"]] {
        let ended =
            Run::from(command_in(&files).args(arguments).args(["--url", &relay.address]).output().unwrap());
        assert!(ended.status == 1 && ended.diagnostics.contains("the broker at"), "{}", ended.diagnostics);
    }
}

#[test]
fn pub_goes_on_after_a_failed_request_and_says_what_a_lost_broker_leaves_open() {
    let (broker, files) = (Broker::start(&[]), folder(&[("a.json", "{}"), ("b.json", "{}")]));
    assert!(broker.send("PUT /v1/topics/q", &[], r#"{"kind": "request"}"#).status < 300);
    let ask = |address: &str| {
        let arguments = ["pub", "/q", "a.json", "b.json", "--response", "result", "--url", address];
        Run::from(command_in(&files).args(arguments).output().unwrap())
    };
    let Run { status, diagnostics, .. } = ask(&broker.address);
    assert_eq!((status, diagnostics.matches("there is no handler").count()), (1, 2), "{diagnostics}");
    let Run { diagnostics, .. } = ask(&Relay::to("").address);
    assert!(diagnostics.contains("published all the same; the files after it were not"), "{diagnostics}");
}

#[test]
fn pub_takes_a_file_that_no_websocket_message_could_hold() {
    let line = format!("{{\"n\": 1}}{}\n", " ".repeat(1 << 20));
    let (broker, files) = (Broker::start(&[]), folder(&[("bulk.jsonl", &line.repeat(25))]));
    let arguments = ["pub", "/t", "bulk.jsonl", "--url", &broker.address];
    let ended = Run::from(command_in(&files).args(arguments).output().unwrap());
    assert_eq!((ended.status, ended.output.lines().count()), (0, 25), "{}", ended.diagnostics);
}

#[test]
fn sub_goes_on_after_the_broker_is_killed() {
    let (broker, files) = (Broker::start(&[]), folder(&[]));
    let relay = Relay::to(&broker.address);
    broker.subscribe(json!({"id": "s", "topic": "/t"}));
    broker.publish("/t", 1);
    let mut command = command_in(&files);
    command.args(["sub", "--id", "s", "--count", "2", "--url", &relay.address]);
    let mut sub = Process(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let lines = BufReader::new(sub.0.stdout.take().unwrap()).lines();
    let mut printed = lines.map(|line| number(&serde_json::from_str(&line.unwrap()).unwrap()));
    assert_eq!(printed.next(), Some(1));
    relay.state().target.clear();
    let broker = broker.restart(&[]);
    broker.publish("/t", 2);
    relay.state().target.clone_from(&broker.address);
    assert!(sub.wait().success());
    assert_eq!(Vec::from_iter(printed), [2]);
    assert_eq!(broker.get("/v1/subscriptions/s")["backlog"], 0);
}
