//! What a thread has relied on since it began a piece of work. Each write that it queues meanwhile says so.
//!
//! They are the thread's because the locks that they stand for are: the gate, and the turn.

use std::cell::Cell;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::Cluster;
use crate::broker::Broker;
use crate::store::jetstream::Sequence;

thread_local! {
    static CURRENT: Cell<Premises> = const { Cell::new(Premises { index: None, settings: None, turn: None }) };
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Premises {
    /// Its events were matched against the patterns and routes as of this message.
    pub(super) index: Option<Sequence>,
    /// Likewise for users, topics and mappings, which are read before that.
    pub(super) settings: Option<Sequence>,
    /// The message that gave its sender the turn.
    pub(super) turn: Option<Sequence>,
}

impl Premises {
    pub(super) fn current() -> Self {
        CURRENT.get()
    }

    /// Those that the thread has already stay as they are, since they are older.
    pub(super) fn assume(self) -> Assumed {
        let had = CURRENT.get();
        let new = |new: Option<Sequence>, had: Option<Sequence>| new.filter(|_| had.is_none());
        let added = Self {
            index: new(self.index, had.index),
            settings: new(self.settings, had.settings),
            turn: new(self.turn, had.turn),
        };
        CURRENT.set(Self {
            index: had.index.or(added.index),
            settings: had.settings.or(added.settings),
            turn: had.turn.or(added.turn),
        });
        Assumed(added, PhantomData)
    }
}

/// The thread has these premises until this is dropped.
pub(in crate::broker) struct Assumed(Premises, PhantomData<*const ()>);

impl Drop for Assumed {
    fn drop(&mut self) {
        let (had, Premises { index, settings, turn }) = (CURRENT.get(), self.0);
        CURRENT.set(Premises {
            index: had.index.filter(|_| index.is_none()),
            settings: had.settings.filter(|_| settings.is_none()),
            turn: had.turn.filter(|_| turn.is_none()),
        });
    }
}

impl Cluster {
    /// The message as of which this thread's events are matched.
    pub(in crate::broker) fn index_basis(&self) -> Sequence {
        Premises::current().index.unwrap_or_else(|| self.applied())
    }

    pub(in crate::broker) fn assume_all(&self) -> Assumed {
        let applied = Some(self.applied());
        Premises { index: applied, settings: applied, turn: None }.assume()
    }
}

impl Broker {
    /// For work that reads users, topics or mappings before it takes the gate.
    #[inline]
    pub(in crate::broker) fn assume_settings(&self) -> Option<Assumed> {
        let settings = Some(self.cluster.as_ref()?.applied());
        Some(Premises { settings, ..Premises::default() }.assume())
    }

    /// For several writes that must keep their order: once one is overtaken, so are all after it.
    pub(in crate::broker) fn assume_all(&self) -> Option<Assumed> {
        self.cluster.as_deref().map(Cluster::assume_all)
    }
}
