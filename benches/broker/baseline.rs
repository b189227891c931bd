//! The least that a durable broker could do: a bare handler that group-commits each line to SQLite.

use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::routing::post;
use axum::serve::ListenerExt;
use rusqlite::Connection;
use tokio::sync::oneshot;

/// The argument that makes this program the baseline.
pub const ROLE: &str = "serve-baseline";

type Job = (Bytes, oneshot::Sender<()>);

pub fn serve(folder: &Path) {
    let connection = Connection::open(folder.join("baseline.db")).unwrap();
    let schema = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
                  CREATE TABLE events (position INTEGER PRIMARY KEY, body BLOB)";
    connection.execute_batch(schema).unwrap();
    let (jobs, queue) = channel();
    std::thread::spawn(move || write(connection, &queue));

    let publish = async |State(jobs): State<Sender<Job>>, body: Bytes| {
        let (done, synced) = oneshot::channel();
        jobs.send((body, done)).unwrap();
        synced.await.unwrap();
        "{}"
    };
    let router = axum::Router::new().route("/v1/topics/{*path}", post(publish));
    let router = router.layer(DefaultBodyLimit::disable()).with_state(jobs);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        println!("listening on http://{}", listener.local_addr().unwrap());
        axum::serve(listener.tap_io(|socket| socket.set_nodelay(true).unwrap()), router).await.unwrap();
    });
}

fn write(mut connection: Connection, queue: &Receiver<Job>) {
    while let Ok(first) = queue.recv() {
        let group: Vec<_> = std::iter::once(first).chain(queue.try_iter()).collect();
        let transaction = connection.transaction().unwrap();
        let mut insert = transaction.prepare_cached("INSERT INTO events (body) VALUES (?)").unwrap();
        for (body, _) in &group {
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', body).chain([body.len()]) {
                insert.execute([&body[start..end]]).unwrap();
                start = end + 1;
            }
        }
        drop(insert);
        transaction.commit().unwrap();
        group.into_iter().for_each(|(_, done)| done.send(()).unwrap_or(()));
    }
}
