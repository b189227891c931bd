//! One message of the log: a mark, the format's number, and a [`Frame`] in postcard.
//!
//! The order of fields and variants, here and in all that an [`Op`] holds, is part of the format.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::partitions::Partition;
use super::roll::MemberId;
use super::sent::Sent;
use crate::store::jetstream::Sequence;
use crate::store::{StoreError, Timestamp};

const MARK: &[u8] = b"3wir";
const FORMAT: u8 = 1;

/// Names a frame. A member sends one at a time, again and again until it is stored, and a repeat is known by this.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub(super) member: MemberId,
    /// Counts its tries to join. Once a later one is in the log, the frames of an earlier one are void.
    pub(super) generation: u64,
    pub(super) serial: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Frame<'a> {
    pub(super) stamp: Stamp,
    /// The follower's only clock.
    pub(super) time: Timestamp,
    #[serde(borrow)]
    pub(super) body: Body<'a>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Body<'a> {
    Join(Application),
    /// A piece of ops that are too large for one message.
    Part(#[serde(serialize_with = "whole")] &'a [u8]),
    /// Ops one after another, which begin in so many parts before.
    Ops {
        parts: u32,
        #[serde(serialize_with = "whole")]
        rest: &'a [u8],
    },
}

/// A slice would be written a byte at a time.
fn whole<S: serde::Serializer>(bytes: &&[u8], to: S) -> Result<S::Ok, S::Error> {
    to.serialize_bytes(bytes)
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Application {
    /// A member that is known to have ended.
    pub(super) predecessor: Option<MemberId>,
    /// The duties of the sources that it has in its configuration.
    pub(super) sources: Vec<u64>,
    /// The one in its index.
    pub(super) partition: Partition,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Op {
    Write(Box<Sent>),
    TakeTurn,
    EndTurn,
    /// It has stopped the duties that it had by any roll before this version, and has the partition that this one gives it.
    Adopt(Sequence),
    /// Unless that has joined again since.
    Expel {
        member: MemberId,
        generation: u64,
    },
}

impl Frame<'_> {
    pub(super) fn encode(&self) -> Bytes {
        postcard::to_extend(self, [MARK, &[FORMAT]].concat()).expect("memory takes any frame").into()
    }
}

/// None if no broker sent it.
pub(super) fn decode(message: &[u8]) -> Result<Option<Frame<'_>>, StoreError> {
    match message.strip_prefix(MARK).and_then(<[u8]>::split_first) {
        Some((&FORMAT, frame)) => match postcard::from_bytes::<Frame>(frame).map_err(damaged)? {
            Frame { body: Body::Join(application), .. } if !application.partition.is_sound() => {
                Err(damaged("it names a partition that is not there"))
            }
            frame => Ok(Some(frame)),
        },
        Some((format, _)) => Err(StoreError::Nats(format!(
            "a broker has written format {format}, and this version of Triplewire reads formats up to {FORMAT}"
        ))),
        None => Ok(None),
    }
}

impl Op {
    pub(super) fn encode(&self) -> Vec<u8> {
        postcard::to_extend(self, Vec::new()).expect("memory takes any op")
    }
}

pub(super) fn decode_ops(mut bytes: &[u8]) -> Result<Vec<Op>, StoreError> {
    let mut ops = Vec::new();
    while !bytes.is_empty() {
        let op;
        (op, bytes) = postcard::take_from_bytes(bytes).map_err(damaged)?;
        if let Op::Write(sent) = &op {
            sent.check()?;
        }
        ops.push(op);
    }
    Ok(ops)
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> StoreError {
    StoreError::Damaged(format!("a message in the cluster's log cannot be read: {cause}"))
}
