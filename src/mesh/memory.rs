//! What a broker keeps of the mesh in its store. One that forgot that it has peers would drop its events as unwanted.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::Node;
use super::node::duration;
use super::routing::{Saved, TICK};
use crate::broker::{Broker, BrokerError};

/// All the broker's keys in the mesh are made from it.
const SECRET: &str = "secret";
/// The addresses that it was last told to join, a line each.
const JOIN: &str = "join";
const TABLE: &str = "table";
/// The first byte of the stored table.
const FORMAT: u8 = 1;
const LEAST_REST: Duration = Duration::from_secs(1);
/// An unchanged table is saved this many times in a journal's limit, since its records last longer and longer.
const SAVES_IN_A_LIMIT: u32 = 100;

/// What was there at the start.
pub(super) struct Recalled {
    pub(super) secret: [u8; 32],
    pub(super) table: Saved,
    pub(super) join: Vec<String>,
}

/// The edition of the table that is saved.
#[derive(Default)]
pub(super) struct Memory(Mutex<u64>);

impl Recalled {
    /// A broker that is given nothing to `join`, and has met nobody, tries what it was given before.
    pub(super) fn from(broker: &Broker, mut join: Vec<String>) -> Result<Self, BrokerError> {
        let table = match broker.mesh_note(TABLE)?.as_deref() {
            None => Saved::default(),
            Some([FORMAT, saved @ ..]) => postcard::from_bytes(saved)
                .map_err(|error| BrokerError::damaged("the table of the mesh", error))?,
            Some(_) => {
                let refusal = "the stored table of the mesh is of a later version of Triplewire";
                return Err(BrokerError::Conflict(refusal.into()));
            }
        };
        if !join.is_empty() {
            broker.set_mesh_note(JOIN, join.join("\n").into_bytes())?;
        } else if table.is_empty() {
            let given = broker.mesh_note(JOIN)?.unwrap_or_default();
            join = String::from_utf8_lossy(&given).lines().map(str::to_owned).collect();
        }
        Ok(Self { secret: secret(broker)?, table, join })
    }
}

fn secret(broker: &Broker) -> Result<[u8; 32], BrokerError> {
    if let Some(stored) = broker.mesh_note(SECRET)? {
        return stored
            .try_into()
            .map_err(|_| BrokerError::damaged("the secret of the mesh", "it has the wrong length"));
    }
    let mut secret = [0; 32];
    getrandom::fill(&mut secret)
        .map_err(|error| BrokerError::Unavailable(format!("cannot make a secret: {error}")))?;
    broker.set_mesh_note(SECRET, secret.to_vec())?;
    Ok(secret)
}

impl Node {
    pub(super) async fn keep_saving(self: Arc<Self>) {
        let longest = (self.broker.settings.journal_limit / SAVES_IN_A_LIMIT).min(Duration::from_hours(1));
        let (mut saved, mut when) = (0, Instant::now());
        loop {
            sleep(duration(TICK)).await;
            let edition = self.table.lock().await.edition();
            if edition != saved || when.elapsed() > longest {
                if self.blocking(|node| node.save(true)).await.is_ok() {
                    (saved, when) = (edition, Instant::now());
                }
                sleep(LEAST_REST).await;
            }
        }
    }

    /// It waits for the sync.
    pub(super) fn save(&self, even_unchanged: bool) -> Result<(), BrokerError> {
        let (mut saved, table) = (self.memory.0.lock(), self.table.blocking_lock());
        if *saved == table.edition() && !even_unchanged {
            return Ok(());
        }
        let (edition, contents) = (table.edition(), table.save());
        drop(table);
        let bytes = postcard::to_extend(&contents, vec![FORMAT]).expect("every length is known");
        self.broker.set_mesh_note(TABLE, bytes).map(|()| *saved = edition)
    }
}
