//! Adding, changing and deleting users and their tokens. All of it blocks, and none of it asks who calls.

use std::num::NonZeroU64;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::ledger::Ledger;
use super::secrets::{hash_password, new_secret};
use super::user::{Token, TokenView, User, UserView, check_name};
use super::{Access, GUEST, Identity, Permissions, Proof, Quotas, Session};
use crate::broker::{BrokerError, clock};
use crate::store::{Entry, Space, Timestamp};

pub(super) const TOKEN_PREFIX: &str = "tw_";
const MAX_TOKENS: usize = 100;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewUser {
    pub(crate) name: String,
    /// Absent for a user who signs in with tokens or a certificate.
    pub(crate) password: Option<String>,
    #[serde(default)]
    pub(crate) permissions: Permissions,
    #[serde(default)]
    pub(crate) quotas: Quotas,
}

/// What is absent stays as it is.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct UserChange {
    /// `null` removes it.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub(crate) password: Option<Option<String>>,
    /// Replaces them all.
    pub(crate) permissions: Option<Permissions>,
    pub(crate) grant: Option<Permissions>,
    pub(crate) revoke: Option<Permissions>,
    /// Replaces both.
    pub(crate) quotas: Option<Quotas>,
}

fn given<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(value).map(Some)
}

impl UserChange {
    pub(crate) fn is_password_alone(&self) -> bool {
        matches!(
            self,
            Self { password: Some(Some(_)), permissions: None, grant: None, revoke: None, quotas: None }
        )
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewToken {
    pub(crate) name: String,
    /// In seconds; absent for never.
    #[schema(value_type = Option<u64>, minimum = 1)]
    pub(crate) expires_in: Option<NonZeroU64>,
}

pub(crate) struct Users<'a> {
    pub(super) access: &'a Access,
    pub(super) ledger: &'a dyn Ledger,
    /// Whether to refuse a change after which nobody could make another.
    pub(super) needs_administrator: bool,
}

pub(super) fn no_user(name: &str) -> BrokerError {
    BrokerError::NotFound(format!("there is no user {name:?}"))
}

impl Users<'_> {
    /// Those whose names come after `after`, in the order of their bytes.
    pub(crate) fn list(&self, after: &str, limit: usize) -> Vec<UserView> {
        let accounts = self.access.accounts.read();
        let mut users: Vec<_> = accounts.users().filter(|user| *user.name > *after).collect();
        users.sort_unstable_by_key(|user| &user.name);
        users.into_iter().take(limit).map(User::view).collect()
    }

    pub(crate) fn get(&self, name: &str) -> Result<UserView, BrokerError> {
        Ok(self.find(name)?.view())
    }

    pub(crate) fn add(&self, new: NewUser) -> Result<UserView, BrokerError> {
        let NewUser { name, password, permissions, quotas } = new;
        check_name("user", &name).map_err(BrokerError::Invalid)?;
        let permissions = permissions.normalized().map_err(BrokerError::Invalid)?;
        let password = hashed(&name, password)?;
        let _turns = (self.ledger.turn()?, self.access.changing.lock());
        if self.find(&name).is_ok() {
            return Err(BrokerError::Conflict(format!("the user {name:?} exists")));
        }
        if self.needs_administrator && self.access.is_open() && !permissions.is_administrator() {
            return Err(BrokerError::Conflict(
                "the first user must be an administrator (`administer` on /#), or nobody could add another"
                    .into(),
            ));
        }
        let user = User { name, created: clock::now(), password, permissions, quotas, ..User::default() };
        self.save(&user)?;
        Ok(user.view())
    }

    pub(crate) fn change(&self, name: &str, change: UserChange) -> Result<UserView, BrokerError> {
        let UserChange { password, permissions, grant, revoke, quotas } = change;
        let password = password.map(|password| hashed(name, password)).transpose()?;
        let _turns = (self.ledger.turn()?, self.access.changing.lock());
        let old = self.find_local(name)?;
        let permissions = permissions.unwrap_or_else(|| old.permissions.clone());
        let permissions = permissions
            .amended(&grant.unwrap_or_default(), revoke.unwrap_or_default())
            .map_err(BrokerError::Invalid)?;
        if !permissions.is_administrator() {
            self.check_dispensable(&old)?;
        }
        let (password, quotas) = (password.unwrap_or(old.password), quotas.unwrap_or(old.quotas));
        let user = User { password, permissions, quotas, ..old };
        self.save(&user)?;
        Ok(user.view())
    }

    /// The subscriptions go before the record does, so that no crash leaves them to a namesake.
    pub(crate) fn delete(&self, name: &str) -> Result<(), BrokerError> {
        let _turns = (self.ledger.turn()?, self.access.changing.lock());
        let user = self.find(name)?;
        self.check_dispensable(&user)?;
        // If this fails halfway the store still has the user, whose name must stay taken.
        let powerless =
            User { name: user.name, created: user.created, is_outside: user.is_outside, ..User::default() };
        if self.ledger.is_shared() {
            return self.save(&powerless).and_then(|()| self.ledger.erase(name));
        }
        self.access.accounts.write().remove(name);
        self.ledger.erase(name).inspect_err(|_| self.access.accounts.write().install(powerless))
    }

    pub(crate) fn tokens(&self, name: &str) -> Result<Vec<TokenView>, BrokerError> {
        Ok(self.find(name)?.tokens.iter().map(Token::view).collect())
    }

    /// The token expires by `latest`, whatever was asked.
    pub(crate) fn add_token(
        &self,
        name: &str,
        new: NewToken,
        latest: Option<Timestamp>,
    ) -> Result<TokenView, BrokerError> {
        check_name("token", &new.name).map_err(BrokerError::Invalid)?;
        let _turns = (self.ledger.turn()?, self.access.changing.lock());
        let (mut user, now) = (self.find_local(name)?, clock::now());
        user.tokens.retain(|token| token.expires.is_none_or(|expires| expires > now));
        if user.tokens.iter().any(|token| token.name == new.name) {
            return Err(BrokerError::Conflict(format!("the user {name:?} has a token {:?}", new.name)));
        }
        if user.tokens.len() >= MAX_TOKENS {
            return Err(BrokerError::Conflict(format!(
                "the user {name:?} has {MAX_TOKENS} tokens, which is the limit"
            )));
        }
        let asked = new
            .expires_in
            .map(|seconds| now.saturating_add(clock::millis(Duration::from_secs(seconds.get()))));
        let secret = new_secret(TOKEN_PREFIX);
        let digest = blake3::hash(secret.as_bytes()).into();
        let token =
            Token { name: new.name, digest, created: now, expires: asked.into_iter().chain(latest).min() };
        let mut view = token.view();
        user.tokens.push(token);
        self.save(&user)?;
        view.token = Some(secret);
        Ok(view)
    }

    pub(crate) fn delete_token(&self, name: &str, token: &str) -> Result<(), BrokerError> {
        let _turns = (self.ledger.turn()?, self.access.changing.lock());
        let mut user = self.find(name)?;
        let at = user.tokens.iter().position(|it| it.name == token);
        user.tokens.remove(
            at.ok_or_else(|| BrokerError::NotFound(format!("the user {name:?} has no token {token:?}")))?,
        );
        self.save(&user)
    }

    /// Records whom the authority has accepted.
    pub(super) fn admit(&self, identity: Identity, proof: Proof) -> Result<Session, BrokerError> {
        if let Some(account) = self.access.accounts.read().get(&identity.name)
            && account.user == vouched_for(&account.user, Some(&identity))
        {
            return Ok(account.session(proof, None));
        }
        let Identity { name, permissions, quotas } = identity;
        let _turns = (self.ledger.turn()?, self.access.changing.lock());
        let old = self.find(&name).ok();
        if old.as_ref().is_some_and(|old| !old.is_outside) {
            return Err(BrokerError::Conflict(format!(
                "it named {name:?}, who is one of the broker's own users"
            )));
        }
        let created = old.as_ref().map_or_else(clock::now, |old| old.created);
        let user = User { name, created, is_outside: true, permissions, quotas, ..User::default() };
        if old.as_ref() != Some(&user) {
            self.save(&user)?;
        }
        let session = self.access.accounts.read().get(&user.name).map(|account| account.session(proof, None));
        session.ok_or_else(|| no_user(&user.name))
    }

    /// One whom the authority disowns keeps their subscriptions, in case it changes its mind.
    pub(super) fn refresh(&self, name: &str, identity: Option<Identity>) -> Result<(), BrokerError> {
        let changed = || {
            let old = self.find(name).ok().filter(|old| old.is_outside)?;
            Some(vouched_for(&old, identity.as_ref())).filter(|user| *user != old)
        };
        // Most answers change nothing, and those need not hold up a cluster's other changes.
        if changed().is_none() {
            return Ok(());
        }
        let _turns = (self.ledger.turn()?, self.access.changing.lock());
        let Some(user) = changed() else { return Ok(()) };
        if user.is_disowned && !self.ledger.is_shared() {
            self.access.accounts.write().install(user.clone());
        }
        self.save(&user)
    }

    fn find(&self, name: &str) -> Result<User, BrokerError> {
        let found = self.access.accounts.read().get(name).map(|account| account.user.clone());
        found.filter(|_| name != GUEST).ok_or_else(|| no_user(name))
    }

    fn find_local(&self, name: &str) -> Result<User, BrokerError> {
        Some(self.find(name)?).filter(|user| !user.is_outside).ok_or_else(|| {
            BrokerError::Conflict(format!(
                "the credentials and permissions of {name:?} are the outside authority's"
            ))
        })
    }

    fn check_dispensable(&self, user: &User) -> Result<(), BrokerError> {
        let is_heir = |it: &User| it.name != user.name && !it.is_outside && it.permissions.is_administrator();
        if self.needs_administrator
            && user.permissions.is_administrator()
            && !self.access.accounts.read().users().any(is_heir)
        {
            return Err(BrokerError::Conflict(format!(
                "{:?} is the last administrator; add another first, or stop the broker and use --data",
                user.name
            )));
        }
        Ok(())
    }

    fn save(&self, user: &User) -> Result<(), BrokerError> {
        let json = serde_json::to_vec(user).expect("all keys are strings");
        self.ledger.write(Entry::set(Space::Users, user.name.as_str(), json))
    }
}

/// What the authority's answer makes of a user.
fn vouched_for(old: &User, identity: Option<&Identity>) -> User {
    let (permissions, quotas) = identity.map(|it| (it.permissions.clone(), it.quotas)).unwrap_or_default();
    User { is_outside: true, is_disowned: identity.is_none(), permissions, quotas, ..old.clone() }
}

fn hashed(name: &str, password: Option<String>) -> Result<Option<String>, BrokerError> {
    if password.is_some() && name.contains(':') {
        return Err(BrokerError::Invalid(format!(
            "{name:?} cannot have a password: Basic allows no colon in a name"
        )));
    }
    password.as_deref().map(hash_password).transpose()
}
