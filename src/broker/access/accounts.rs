//! The users in memory, with what ends their sessions.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

use super::rate::Bucket;
use super::session::{Mark, Proof, Session};
use super::user::User;
use crate::store::Timestamp;

pub(super) struct Account {
    pub(super) user: User,
    pub(super) events: Bucket,
    pub(super) tickets: Bucket,
    /// Cancelled when the user is shut out. The account's other signals are its children.
    pub(super) present: CancellationToken,
    pub(super) administering: CancellationToken,
    pub(super) password: Arc<Password>,
}

/// One password of a user's, for as long as it is in force.
pub(super) struct Password {
    pub(super) hash: Option<String>,
    /// Its fingerprint, once somebody has given it.
    pub(super) verified: OnceLock<blake3::Hash>,
    pub(super) valid: CancellationToken,
    mark: Mark,
}

impl Password {
    fn of(user: &User, present: &CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            hash: user.password.clone(),
            verified: OnceLock::new(),
            valid: present.child_token(),
            mark: blake3::hash(user.password.as_deref().unwrap_or_default().as_bytes()).into(),
        })
    }

    pub(super) fn session(&self, user: &str) -> Session {
        Session::new(user, Proof::Password, self.valid.clone()).marked(self.mark)
    }
}

#[derive(Default)]
pub(super) struct Accounts {
    by_name: HashMap<String, Account>,
    by_token: HashMap<blake3::Hash, Session>,
}

impl Accounts {
    pub(super) fn get(&self, name: &str) -> Option<&Account> {
        self.by_name.get(name)
    }

    /// The guest is none of them.
    pub(super) fn users(&self) -> impl Iterator<Item = &User> {
        self.by_name.values().map(|account| &account.user).filter(|user| user.name != super::GUEST)
    }

    pub(super) fn token(&self, secret: &str) -> Option<&Session> {
        self.by_token.get(&blake3::hash(secret.as_bytes()))
    }

    pub(super) fn marked_token(&self, mark: Mark) -> Option<&Session> {
        self.by_token.get(&blake3::Hash::from(mark))
    }

    /// Adds or replaces a user, and ends the sessions of the credentials that it no longer has.
    pub(super) fn install(&mut self, user: User) {
        if user.is_disowned {
            self.remove(&user.name);
        }
        let account = self.by_name.entry(user.name.clone()).or_insert_with(|| {
            let (user, present) = (User::default(), CancellationToken::new());
            let (administering, password) = (present.child_token(), Password::of(&user, &present));
            Account {
                user,
                events: Bucket::default(),
                tickets: Bucket::default(),
                present,
                administering,
                password,
            }
        });
        if account.user.password != user.password {
            account.password.valid.cancel();
            account.password = Password::of(&user, &account.present);
        }
        if !user.permissions.is_administrator() {
            std::mem::replace(&mut account.administering, account.present.child_token()).cancel();
        }
        for token in account.user.tokens.iter().filter(|token| !user.tokens.contains(token)) {
            self.by_token.remove(&token.digest.into()).inspect(|session| session.end());
        }
        for token in &user.tokens {
            self.by_token.entry(token.digest.into()).or_insert_with(|| {
                Session::new(&user.name, Proof::Token, account.present.child_token())
                    .marked(token.digest)
                    .until(token.expires)
            });
        }
        account.user = user;
    }

    /// Ends all of the user's sessions.
    pub(super) fn remove(&mut self, name: &str) {
        if let Some(account) = self.by_name.remove(name) {
            account.present.cancel();
            account.user.tokens.iter().for_each(|token| drop(self.by_token.remove(&token.digest.into())));
        }
    }
}

impl Account {
    /// One that lasts while the user does.
    pub(super) fn session(&self, proof: Proof, expires: Option<Timestamp>) -> Session {
        Session::new(&self.user.name, proof, self.present.clone()).until(expires)
    }
}
