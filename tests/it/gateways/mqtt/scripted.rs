//! Servers that are old, silent, or not MQTT's at all.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use super::*;

const CONNECT: u8 = 0x10;
const SUBSCRIBE: u8 = 0x82;
const PING: u8 = 0xc0;

struct Script(TcpListener);

impl Script {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    fn url(&self) -> String {
        format!("mqtt://{}/a", self.0.local_addr().unwrap())
    }

    /// Answers the next `CONNECT`, which must have this protocol level.
    fn greet(&self, level: u8, answer: &[u8]) -> TcpStream {
        let mut accepted = None;
        eventually("the broker connects", || {
            accepted = self.0.accept().ok();
            accepted.is_some()
        });
        let (mut socket, _) = accepted.unwrap();
        socket.set_nonblocking(false).unwrap();
        assert_eq!(expect(&mut socket, CONNECT)[6], level);
        socket.write_all(answer).unwrap();
        socket
    }
}

/// The rest of the next packet but pings, which must be short and start with this byte.
fn expect(socket: &mut TcpStream, first: u8) -> Vec<u8> {
    let mut head = [PING, 0];
    while head[0] == PING {
        socket.read_exact(&mut head).unwrap();
    }
    assert!(head[0] == first && head[1] < 128, "{head:?}");
    let mut rest = vec![0; head[1].into()];
    socket.read_exact(&mut rest).unwrap();
    rest
}

#[test]
fn a_source_falls_back_to_3_1_1_and_notices_silence() {
    let server = Script::new();
    let mut site = Site::new(&format!("delivery.timeout = 2\n{}", source("old", &server.url(), "/in")));
    site.resume();
    let _refused = server.greet(5, &[0x20, 2, 0, 1]);
    let mut socket = server.greet(4, &[0x20, 2, 0, 0]);
    let id = expect(&mut socket, SUBSCRIBE);
    socket
        .write_all(&[&[0x90, 3, id[0], id[1], 1, 0x32, 12, 0, 1, b'a', 0, 9][..], br#"{"n":1}"#].concat())
        .unwrap();
    assert_eq!(expect(&mut socket, 0x40), [0, 9]);
    assert_eq!(numbers(&site.pull("all")), [1]);
    // The listing would soon have the next try's error instead.
    eventually("the silence is noticed", || site.log().contains("no answer to a ping within 2 s"));
}

#[test]
fn what_is_not_mqtt_is_retried_with_the_cause() {
    let (server, site) = (Script::new(), Site::start(""));
    site.subscribe(json!({"id": "out", "topic": "/out", "to": server.url()}));
    site.publish("/out", 1);
    for (answer, cause) in [
        (&[0x20, 0xff, 0xff, 0xff, 0x7f][..], "does not answer as an MQTT server does"),
        (&[0x20, 3, 0, 0, 0, 0xe0, 1, 0x8b], "server shutting down"),
        (&[0x20, 3, 0, 0, 0, 0x40, 3, 0, 1, 0x97], "quota exceeded"),
    ] {
        let _open = server.greet(5, answer);
        site.await_error("out", cause);
    }
    assert_eq!((&site.shown("out")["backlog"], site.reports(0).len()), (&json!(1), 0));
}
