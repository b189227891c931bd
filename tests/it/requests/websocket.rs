//! Asking and answering over a WebSocket.

use std::net::TcpStream;
use std::time::Duration;

use super::*;

pub struct Socket(tungstenite::WebSocket<TcpStream>);

impl Socket {
    /// With a live stream on `/q`.
    pub fn open(broker: &Broker) -> Self {
        let stream = TcpStream::connect(&broker.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
        Self(tungstenite::client(format!("ws://{}/v1/topics/q", broker.address), stream).unwrap().0)
    }

    pub fn send(&mut self, message: Value) {
        self.0.send(message.to_string().into()).unwrap();
    }

    pub fn ask(&mut self, n: u64, timeout: f64) {
        self.send(json!({
            "type": "publish", "ref": n, "topic": "/q", "body": {"n": n}, "response": "result", "timeout": timeout,
        }));
    }

    /// Past the messages of other types.
    pub fn next(&mut self, kind: &str) -> Value {
        loop {
            let message: Value =
                serde_json::from_slice(&self.0.read().unwrap().into_data()).unwrap_or_default();
            if message["type"] == kind {
                return message;
            }
            assert_ne!(message["type"], "error", "{message}");
        }
    }
}

#[test]
fn one_connection_asks_and_answers_in_any_order() {
    let mut broker = start(&[]);
    let mut socket = Socket::open(&broker);
    [1, 2, 3].into_iter().for_each(|n| socket.ask(n, 600.0));
    let requests = [(); 3].map(|()| socket.next("event"));
    assert_eq!(requests.each_ref().map(number), [1, 2, 3]);
    let [first, second, _] = requests.map(|mut request| request["uid"].take());

    socket.send(json!({"type": "reply", "uid": second, "body": [2], "headers": {"a": "b"}}));
    let expected = json!({
        "type": "ok", "ref": 2, "uid": second, "duplicate": false, "content_type": JSON.1, "body": "[2]",
        "headers": {"a": "b", "correlation-id": second},
    });
    assert_eq!(socket.next("ok"), expected);
    socket.send(json!({"type": "reply", "uid": second, "body": ""}));
    assert_eq!(socket.next("error")["problem"]["status"], 409);
    socket.send(json!({"type": "reply", "uid": first, "error": "no stock"}));
    let failed = socket.next("error");
    assert_eq!((&failed["ref"], text(&failed["problem"]["type"])), (&json!(1), FAILED));
    socket.ask(4, 0.05);
    assert_eq!(socket.next("error")["problem"]["type"], TIMEOUT);
    socket.send(json!({"type": "publish", "ref": 5, "topic": "/q", "body": {}, "response": "none"}));
    assert_eq!(socket.next("ok")["ref"], 5);

    assert!(broker.process.terminate().success());
    let stopped = socket.next("error");
    assert_eq!([&stopped["ref"], &stopped["problem"]["status"]], [3, 503]);
}

#[test]
fn a_connection_has_only_so_many_requests_waiting_and_takes_them_with_it() {
    let broker = start(&[]);
    let mut socket = Socket::open(&broker);
    (0..=256).for_each(|n| socket.ask(n, 600.0));
    let refusal = socket.next("error");
    assert_eq!([&refusal["ref"], &refusal["problem"]["status"]], [256, 429]);
    drop(socket);
    await_waiting(&broker, 0);
}
