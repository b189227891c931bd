//! A webhook's far end, which outlives the brokers that call it.

use std::sync::{Arc, Mutex};

use axum::Json;
use axum::routing::post;
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::service::harness::number;

pub struct Endpoint {
    pub url: String,
    received: Arc<Mutex<Vec<u64>>>,
    _runtime: Runtime,
}

impl Endpoint {
    pub fn start() -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let received = Arc::new(Mutex::new(Vec::new()));
        let shared = received.clone();
        let receive = async move |Json(notification): Json<Value>| {
            shared.lock().unwrap().push(number(&notification));
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().route("/", post(receive))).into_future());
        Self { url, received, _runtime: runtime }
    }

    /// In the order of their first arrival, since delivery is at least once.
    pub fn numbers(&self) -> Vec<u64> {
        let mut seen = std::collections::HashSet::new();
        self.received.lock().unwrap().iter().copied().filter(|n| seen.insert(*n)).collect()
    }
}
