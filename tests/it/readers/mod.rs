//! Topics' settings, retention, leases and WebSocket, on real servers.

mod leases;
mod permissions;
mod retention;
mod topics;
mod websocket;

use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};
use tungstenite::client::IntoClientRequest;
use tungstenite::http::HeaderName;
use tungstenite::{HandshakeError, Message, WebSocket};

use crate::service::harness::*;

fn configure(client: &Client, topic: &str, settings: Value) -> Response {
    client.send(&format!("PUT /v1/topics{topic}"), &[JSON], settings.to_string())
}

pub struct Socket(WebSocket<TcpStream>);

impl Socket {
    pub fn open(client: &Client, path: &str) -> Self {
        Self::try_open(client, path, &[]).unwrap()
    }

    /// Fails with the status of the refusal.
    pub fn try_open(client: &Client, path: &str, headers: Headers) -> Result<Self, u16> {
        let mut request = format!("ws://{}{path}", client.address).into_client_request().unwrap();
        for (name, value) in headers {
            request.headers_mut().insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        }
        let stream = TcpStream::connect(&client.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
        match tungstenite::client(request, stream) {
            Ok((socket, _)) => Ok(Self(socket)),
            Err(HandshakeError::Failure(tungstenite::Error::Http(response))) => {
                Err(response.status().as_u16())
            }
            Err(error) => panic!("{error}"),
        }
    }

    pub fn send(&mut self, message: Value) {
        self.0.send(Message::text(message.to_string())).unwrap();
    }

    pub fn await_end(mut self) {
        while self.0.read().is_ok() {}
    }

    fn receive(&mut self) -> Value {
        // A ping comes after 15 s of silence.
        for _ in 0..4 {
            match self.0.read().unwrap() {
                Message::Ping(_) => {}
                message => return serde_json::from_str(message.to_text().unwrap()).unwrap(),
            }
        }
        panic!("only pings come");
    }

    #[track_caller]
    pub fn expect(&mut self, kind: &str) -> Value {
        let message = self.receive();
        assert_eq!(message["type"], kind, "{message}");
        message
    }

    /// For a request whose answer is the next message.
    #[track_caller]
    pub fn call(&mut self, mut request: Value) -> Value {
        request["ref"] = "r".into();
        self.send(request);
        let answer = self.expect("ok");
        assert_eq!(answer["ref"], "r");
        answer
    }

    #[track_caller]
    fn refused(&mut self, request: Value, status: u16, cause: &str) {
        self.send(request);
        let problem = self.expect("error")["problem"].take();
        assert!(problem["status"] == status && text(&problem["detail"]).contains(cause), "{problem}");
    }

    /// Gives the stream's number.
    #[track_caller]
    pub fn subscribe(&mut self, mut request: Value) -> Value {
        request["type"] = json!("subscribe");
        let stream = self.call(request)["stream"].take();
        assert_eq!(self.expect("cursor")["stream"], stream);
        stream
    }
}
