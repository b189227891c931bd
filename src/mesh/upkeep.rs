//! Running the table's errands, answering the network, and remembering the table.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::Node;
use super::calls::{Answer, Call};
use super::network::Heard;
use super::node::{contact_of, duration};
use super::routing::{Errand, PATIENCE, Saved, TICK};
use crate::broker::{Broker, BrokerError, clock};

const TABLE: &str = "table";
/// The first byte of the stored table.
const FORMAT: u8 = 1;
const CHORES: Duration = Duration::from_secs(1);
/// Of unions, so many chores apart. Those in use are asked for at each refresh.
const SWEEP_EVERY: u32 = 5;
/// An unchanged table is saved this many times in a journal's limit, since its records last longer and longer.
const SAVES_IN_A_LIMIT: u32 = 100;

pub(super) fn saved_table(broker: &Broker) -> Result<Saved, String> {
    match broker.mesh_note(TABLE).map_err(|error| error.to_string())?.as_deref() {
        None => Ok(Saved::default()),
        Some([FORMAT, saved @ ..]) => postcard::from_bytes(saved)
            .map_err(|error| format!("the stored table of the mesh is damaged: {error}")),
        Some(_) => Err("the stored table of the mesh is of a later version of Triplewire".into()),
    }
}

impl Node {
    pub(super) async fn listen(self: Arc<Self>, mut heard: mpsc::Receiver<Heard>) {
        let mut calls = JoinSet::new();
        while let Some(heard) = heard.recv().await {
            while calls.try_join_next().is_some() {}
            match heard {
                Heard::Met(address) => self.table.lock().meet(&contact_of(&address), clock::now()),
                Heard::Call { from, body, reply } => {
                    let node = self.clone();
                    calls.spawn(async move { drop(reply.send(node.serve(&from, body).await)) });
                }
            }
        }
    }

    pub(super) async fn run_errands(self: Arc<Self>) {
        let mut running = JoinSet::new();
        loop {
            while running.try_join_next().is_some() {}
            let errands = self.table.lock().errands(clock::now());
            errands.into_iter().for_each(|errand| drop(running.spawn(self.clone().run_errand(errand))));
            sleep(duration(TICK)).await;
        }
    }

    async fn run_errand(self: Arc<Self>, errand: Errand) {
        match errand {
            Errand::Nudge(contact) => drop(self.call(&contact, &Call::Nudge, duration(PATIENCE)).await),
            Errand::Ask(contact, hello) => {
                let handed = hello.receipt();
                let report = match self.call(&contact, &Call::Hello(hello), duration(PATIENCE)).await {
                    Ok(Answer::Report(report)) => Some(report),
                    _ => None,
                };
                self.table.lock().hear(contact.id, &handed, report, clock::now());
            }
        }
    }

    pub(super) async fn do_chores(self: Arc<Self>) {
        let longest_unsaved =
            (self.broker.settings.journal_limit / SAVES_IN_A_LIMIT).min(Duration::from_hours(1));
        let mut saved = (0, Instant::now());
        for round in 0_u32.. {
            sleep(CHORES).await;
            let (address, edition) = (self.network.address().to_bytes(), self.table.lock().edition());
            self.table.lock().set_address(address, clock::now());
            if round.is_multiple_of(SWEEP_EVERY) {
                self.table.lock().sweep();
            }
            if (edition != saved.0 || saved.1.elapsed() > longest_unsaved) && self.save().await.is_ok() {
                saved = (edition, Instant::now());
            }
            self.measure().await;
        }
    }

    pub(super) async fn save(self: &Arc<Self>) -> Result<(), BrokerError> {
        self.blocking(|node| {
            let saved = node.table.lock().save();
            node.broker.set_mesh_note(
                TABLE,
                postcard::to_extend(&saved, vec![FORMAT]).expect("every length is known"),
            )
        })
        .await
    }
}
