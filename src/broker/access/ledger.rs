//! Where changes to users are written: through a running broker, or straight to a stopped one's store.

use super::{Access, Settings, Users};
use crate::broker::cluster::Turn;
use crate::broker::{Broker, BrokerError};
use crate::store::{Change, Entry, Record, Space, Store};

const PAGE: usize = 10_000;

pub(super) trait Ledger {
    fn turn(&self) -> Result<Option<Turn<'_>>, BrokerError>;

    /// It is in force once this returns.
    fn write(&self, entry: Entry) -> Result<(), BrokerError>;

    /// Whether other brokers have the same users. Then nothing but a write may change them in memory.
    fn is_shared(&self) -> bool;

    /// Deletes all of a user's subscriptions, and then the user.
    fn erase(&self, name: &str) -> Result<(), BrokerError>;
}

impl Broker {
    pub(crate) fn users(&self) -> Users<'_> {
        Users { access: &self.access, ledger: self, needs_administrator: self.access.outside.is_none() }
    }
}

impl Ledger for Broker {
    fn turn(&self) -> Result<Option<Turn<'_>>, BrokerError> {
        self.take_turn()
    }

    fn write(&self, entry: Entry) -> Result<(), BrokerError> {
        self.writer.submit(Record { entries: vec![entry.clone()], ..Record::default() }).wait()?;
        if self.is_clustered() { Ok(()) } else { self.access.follow(&entry) }
    }

    fn is_shared(&self) -> bool {
        self.is_clustered()
    }

    fn erase(&self, name: &str) -> Result<(), BrokerError> {
        loop {
            // A change that was admitted is in the store by now, and none is admitted before the user has gone.
            let changing = self.changing.lock();
            let page = self.store.list_subscriptions(name, "", PAGE)?;
            if page.is_empty() {
                return self.write(Entry::remove(Space::Users, name));
            }
            drop(changing);
            match self.unsubscribe(name, &page.into_iter().map(|it| it.name.id).collect::<Vec<_>>()) {
                Ok(()) | Err(BrokerError::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
    }
}

/// The users of a broker that is not running.
pub(crate) struct Stopped {
    store: Box<dyn Store>,
    access: Access,
}

impl Stopped {
    pub(crate) fn open(store: Box<dyn Store>) -> Result<Self, BrokerError> {
        Ok(Self { access: Access::open(&*store, &Settings::default(), None)?, store })
    }

    pub(crate) fn users(&self) -> Users<'_> {
        Users { access: &self.access, ledger: self, needs_administrator: false }
    }
}

impl Ledger for Stopped {
    fn turn(&self) -> Result<Option<Turn<'_>>, BrokerError> {
        Ok(None)
    }

    fn write(&self, entry: Entry) -> Result<(), BrokerError> {
        self.store.append(&[Record { entries: vec![entry.clone()], ..Record::default() }])?;
        self.access.follow(&entry)
    }

    fn is_shared(&self) -> bool {
        false
    }

    fn erase(&self, name: &str) -> Result<(), BrokerError> {
        loop {
            let page = self.store.list_subscriptions(name, "", PAGE)?;
            if page.is_empty() {
                return self.write(Entry::remove(Space::Users, name));
            }
            let changes = page.iter().map(|it| Change::Delete { journal: it.journal }).collect();
            self.store.append(&[Record { changes, ..Record::default() }])?;
        }
    }
}
