//! Running the table's errands, and answering the network.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::Node;
use super::calls::{Answer, Call};
use super::network::Heard;
use super::node::{contact_of, duration};
use super::routing::{Errand, PATIENCE, TICK, Table};
use crate::broker::clock;

const CHORES: Duration = Duration::from_secs(1);
/// Of unions, so many chores apart. Those in use are asked for at each refresh.
const SWEEP_EVERY: u32 = 5;

impl Node {
    pub(super) async fn listen(self: Arc<Self>, mut heard: mpsc::Receiver<Heard>) {
        let mut calls = JoinSet::new();
        while let Some(heard) = heard.recv().await {
            while calls.try_join_next().is_some() {}
            match heard {
                Heard::Met(address) => self.table.lock().await.meet(&contact_of(&address), clock::now()),
                Heard::Call { from, body, mut reply } => {
                    let node = self.clone();
                    calls.spawn(async move {
                        let answer = node.serve(&from, body, reply.closed()).await;
                        drop(reply.send(answer));
                    });
                }
            }
        }
    }

    pub(super) async fn run_errands(self: Arc<Self>) {
        let mut running = JoinSet::new();
        loop {
            while running.try_join_next().is_some() {}
            let errands = self.work_on_table(Table::errands).await.unwrap_or_default();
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
                self.table.lock().await.hear(contact.id, &handed, report, clock::now());
            }
        }
    }

    pub(super) async fn do_chores(self: Arc<Self>) {
        for round in 0_u32.. {
            sleep(CHORES).await;
            let address = self.network.address().to_bytes();
            self.table.lock().await.set_address(address, clock::now());
            if round.is_multiple_of(SWEEP_EVERY) {
                self.table.lock().await.sweep();
            }
            self.measure().await;
        }
    }
}
