//! An entry point for fuzzing.

use std::path::PathBuf;
use std::sync::Arc;

use super::frame::{self, Body, Frame, Op};
use super::roll::Roll;
use super::{Rider, follower};
use crate::broker::{Broker, BrokerError, IfExists, Settings};
use crate::lift::Mappings;
use crate::ontology::Ontology;
use crate::pattern::Subscription;
use crate::store::{SqliteStore, StoreError, Timestamp};

/// A message of a cluster's log. Its writes are done on a store that has one route, the revision 1, as if their
/// premises held. It is accepted if all of them are.
pub(crate) fn log_message(input: &[u8]) -> bool {
    let Ok(Some(Frame { stamp, time, body })) = frame::decode(input) else { return false };
    match body {
        Body::Join(application) => {
            let (mut roll, partition) = (Roll::default(), application.partition);
            roll.join(stamp, application, 1);
            let _ = [partition, roll.members[&stamp.member].partition].map(|partition| partition.holds(1));
            roll.expel(stamp.member, 2);
            true
        }
        Body::Part(_) => true,
        Body::Ops { rest, .. } => frame::decode_ops(rest).is_ok_and(|ops| follow(ops, time).is_ok()),
    }
}

struct Scratch(PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}

fn follow(ops: Vec<Op>, time: Timestamp) -> Result<(), BrokerError> {
    let folder =
        Scratch(std::env::temp_dir().join(format!("triplewire-fuzz-{:x}", getrandom::u64().unwrap())));
    let store = Arc::new(SqliteStore::open(&folder.0).unwrap());
    let ontology = Arc::new(Ontology::builder().builtin(false).build());
    let mappings = Mappings::builder().builtin(false).build().unwrap();
    let broker = Arc::new(Broker::open(store, None, ontology, mappings, Settings::default()).unwrap());
    let route = Subscription::from_json(br#"{"id": "route", "topic": "/t", "to": "/copies"}"#).unwrap();
    broker.subscribe("", vec![broker.prepare("", route).unwrap()], IfExists::Replace).unwrap();

    let mut writes = Vec::new();
    for op in ops {
        let Op::Write(sent) = op else { continue };
        for rider in &sent.riders {
            if let Rider::Unheld(seal) = rider {
                seal.is_intact(&*broker.store, sent.record.discard.as_ref())?;
            }
        }
        let write = sent.into_write(&broker.roster.routes);
        assert!(matches!(write, Ok(_) | Err(StoreError::Damaged(_))));
        writes.push(write?);
    }
    follower::commit(&broker, writes, vec![Roll::default().entry()], time).map(drop)
}
