//! A copy of the running store, for administrators.

use std::fs::File;

use super::access::Action;
use super::{Broker, BrokerError};
use crate::store::StoreError;

impl Broker {
    /// The store as it is now, in a file with no name. It ends early once `go_on` says no.
    pub(crate) fn backup(&self, user: &str, go_on: impl Fn() -> bool) -> Result<File, BrokerError> {
        self.access.check(user, Action::Administer, "/")?;
        let busy = || BrokerError::Conflict("another backup is being made; try again when it is done".into());
        let _turn = self.backing_up.try_lock().ok_or_else(busy)?;
        match self.store.backup(&go_on) {
            Ok(Some(file)) => Ok(file),
            Ok(None) => Err(BrokerError::Unavailable("the broker is shutting down".into())),
            Err(StoreError::Full(_)) => Err(BrokerError::NoRoom(
                "the disk of the data folder has no room for a copy of the store; \
                 `triplewire backup --data` on the broker's machine needs none there"
                    .into(),
            )),
            Err(error) => Err(error.into()),
        }
    }
}
