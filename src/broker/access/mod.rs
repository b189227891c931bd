//! Who may do what. Users go by name, and each check reads their permissions as they are then, so a
//! revocation applies at once.

mod accounts;
mod authority;
mod http_check;
mod ledger;
mod outside;
mod permissions;
mod publishing;
mod rate;
mod secrets;
mod session;
mod settings;
mod sign_in;
mod tickets;
mod user;
mod users;
mod voucher;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

pub use authority::{Authority, AuthorityError, Credentials, Identity};
#[cfg(feature = "cli")]
pub(crate) use ledger::Stopped;
pub(crate) use outside::Embedded;
use parking_lot::{Mutex, RwLock};
pub use permissions::Action;
pub(crate) use permissions::Permissions;
use prometheus_client::metrics::counter::Counter;
pub(crate) use session::{Proof, Session};
pub(crate) use settings::Settings;
pub(crate) use tickets::{TICKET_LIFE, is_ticket};
use tokio_util::sync::CancellationToken;
pub(crate) use user::{Quotas, TokenView, UserView};
pub(crate) use users::{NewToken, NewUser, UserChange, Users};

use self::accounts::Accounts;
use self::outside::Outside;
use self::publishing::KnownTopics;
use self::rate::Rate;
use self::secrets::Hashing;
use self::tickets::Tickets;
use self::user::User;
use super::cluster::Duty;
use super::mesh::{self, Signer};
use super::modules::{Authorizer, guarded};
use super::reports::is_under_errors;
use super::{Broker, BrokerError, clock};
use crate::graph::topic::{ROUTES, parent_if};
use crate::store::{Entry, Envelope, Space, Store, Timestamp, Uid};

/// The operator, who may do everything: any caller of a broker with no users, and the configuration file.
pub(crate) const ANONYMOUS: &str = "";
/// Whoever gives no credentials to a broker that has users, and allows that.
pub(crate) const GUEST: &str = "@guest";
/// Owns the subscriptions that take replies to URLs. Nobody can sign in or act as it.
pub(super) const REPLY_COURIER: &str = "@replies";

/// No check blocks: publishes and deliveries call them for every event.
pub(crate) struct Access {
    /// Once false, it stays so for as long as the broker runs.
    is_open: AtomicBool,
    open_period: CancellationToken,
    allows_anonymous: bool,
    default_quotas: Quotas,
    accounts: RwLock<Accounts>,
    /// Held by a change of users until it is synced. It comes before the broker's locks.
    changing: Mutex<()>,
    hashing: Hashing,
    known_topics: KnownTopics,
    tickets: Mutex<Tickets>,
    outside: Option<Outside>,
    authority_failures: Counter,
    authorizer: Option<Arc<dyn Authorizer>>,
}

fn stored_user(name: &[u8], json: &[u8]) -> Result<User, BrokerError> {
    serde_json::from_slice(json).map_err(|error| {
        BrokerError::damaged(format_args!("the user {:?}", String::from_utf8_lossy(name)), error)
    })
}

impl Access {
    pub(super) fn open(
        store: &dyn Store,
        settings: &Settings,
        authorizer: Option<Arc<dyn Authorizer>>,
    ) -> Result<Self, BrokerError> {
        let mut accounts = Accounts::default();
        for entry in store.entries(Space::Users, &[], usize::MAX, clock::now())? {
            accounts.install(stored_user(&entry.key, &entry.value)?);
        }
        if let Some(guest) = guest(settings)? {
            accounts.install(guest);
        }
        let outside = Outside::new(settings).map_err(BrokerError::Invalid)?;
        let is_open = outside.is_none() && accounts.users().next().is_none();
        Ok(Self {
            is_open: is_open.into(),
            open_period: CancellationToken::new(),
            allows_anonymous: settings.allow_anonymous,
            default_quotas: Quotas { event_rate: settings.event_rate, subscriptions: settings.subscriptions },
            accounts: RwLock::new(accounts),
            changing: Mutex::default(),
            hashing: Hashing::new(),
            known_topics: KnownTopics::default(),
            tickets: Mutex::default(),
            outside,
            authority_failures: Counter::default(),
            authorizer,
        })
    }

    /// Whether there are no users and no authority, so that everyone may do everything.
    pub(crate) fn is_open(&self) -> bool {
        self.is_open.load(Ordering::SeqCst)
    }

    pub(crate) fn has_guest(&self) -> bool {
        self.allows_anonymous && self.accounts.read().get(GUEST).is_some()
    }

    /// Whether an event may have to be kept from anyone.
    pub(super) fn has_secrets(&self) -> bool {
        !self.is_open() || self.authorizer.is_some()
    }

    /// Puts a user's entry in force, once it is written.
    pub(super) fn follow(&self, Entry { key, value, .. }: &Entry) -> Result<(), BrokerError> {
        let Some(json) = value else {
            self.accounts.write().remove(&String::from_utf8_lossy(key));
            return Ok(());
        };
        self.accounts.write().install(stored_user(key, json)?);
        self.is_open.store(false, Ordering::SeqCst);
        self.open_period.cancel();
        Ok(())
    }

    fn holds(&self, user: &str, test: impl FnOnce(&User) -> bool) -> bool {
        user == ANONYMOUS
            || is_the_brokers(user)
            || self.accounts.read().get(user).is_some_and(|account| test(&account.user))
    }

    /// False for the namesake of a user who was deleted since.
    pub(super) fn existed_at(&self, user: &str, time: Timestamp) -> bool {
        self.holds(user, |user| user.created <= time)
    }

    /// For a filter, whether one grant covers all of it.
    pub(crate) fn may(&self, user: &str, action: Action, topic: &str) -> bool {
        self.is_granted(user, action, topic) && self.authorize(user, action, topic).is_ok()
    }

    fn is_granted(&self, user: &str, action: Action, topic: &str) -> bool {
        self.holds(user, |user| user.permissions.allow(action, topic))
    }

    /// Asks the embedding program alone, whatever the user's permissions.
    pub(super) fn authorize(&self, user: &str, action: Action, topic: &str) -> Result<(), BrokerError> {
        let Some(authorizer) =
            self.authorizer.as_ref().filter(|_| !matches!(user, REPLY_COURIER | mesh::OWNER))
        else {
            return Ok(());
        };
        let user = Some(user).filter(|user| *user != ANONYMOUS);
        guarded(|| authorizer.authorize(user, action, topic)).map_err(|cause| {
            BrokerError::Forbidden(format!("the authorizer refuses `{}` on {topic}: {cause}", action.name()))
        })
    }

    /// Whether the user may do anything at all on the topic or below it, and so learn of it.
    pub(crate) fn may_browse(&self, user: &str, topic: &str) -> bool {
        let below = format!("{}/#", topic.trim_end_matches('/'));
        let actions = [Action::Subscribe, Action::Publish, Action::Create];
        self.holds(user, |user| actions.iter().any(|action| user.permissions.allow_some(*action, &below)))
    }

    /// For lifting and explaining, which show a topic's mapping and the ontology at work.
    pub(crate) fn check_browse(&self, user: &str, topic: &str) -> Result<(), BrokerError> {
        let refusal = || format!("the user {user:?} has no permission on {topic} or below it");
        if self.may_browse(user, topic) { Ok(()) } else { Err(BrokerError::Forbidden(refusal())) }
    }

    pub(crate) fn check(&self, user: &str, action: Action, topic: &str) -> Result<(), BrokerError> {
        self.check_grant(user, action, topic)?;
        self.authorize(user, action, topic)
    }

    /// By the user's permissions alone, so it takes a filter too.
    pub(super) fn check_grant(&self, user: &str, action: Action, filter: &str) -> Result<(), BrokerError> {
        let is_granted = self.is_granted(user, action, filter);
        if is_granted { Ok(()) } else { Err(refusal(user, action, action.scope(filter))) }
    }

    /// An error report is for its subscription's owner and for administrators, and only while they may
    /// see the event that it is about, if there is one.
    pub(crate) fn may_see(&self, user: &str, event: &Envelope) -> bool {
        let is_granted = self.holds(user, |User { name, created, permissions, .. }| match event.report() {
            // A route's event is published in its owner's name.
            None if let Some(source) = parent_if(&event.topic, ROUTES) => {
                (event.publisher.as_ref() == Some(name) || permissions.allow(Action::Administer, source))
                    && permissions.allow(Action::Subscribe, &event.topic)
            }
            None => permissions.allow(Action::Subscribe, &event.topic),
            Some(about) => {
                // An earlier report was a namesake's.
                let is_own = about.owner == *name && event.time >= *created;
                let is_of_gap = event.cause.as_ref().is_some_and(|cause| cause.uid == Uid([0; Uid::BYTES]));
                (is_own || permissions.allow(Action::Administer, &event.topic))
                    && (is_of_gap || permissions.allow(Action::Subscribe, &about.topic))
            }
        });
        let topic = event.report().map_or(&event.topic, |about| &about.topic);
        is_granted && self.authorize(user, Action::Subscribe, topic).is_ok()
    }

    /// Refuses a subscription, to this filter or to any topic, that could never see an event.
    pub(crate) fn check_filter(&self, user: &str, filter: Option<&str>) -> Result<(), BrokerError> {
        let filter = filter.unwrap_or("/#");
        // Reports are about the events of any topic.
        let source = if is_under_errors(filter) { "/#" } else { filter };
        let could_see = |user: &User| user.permissions.allow_some(Action::Subscribe, source);
        if self.holds(user, could_see) { Ok(()) } else { Err(refusal(user, Action::Subscribe, filter)) }
    }

    /// Takes events from the user's rate.
    pub(super) fn admit_events(&self, user: &str, count: usize) -> Result<(), BrokerError> {
        if user == ANONYMOUS || is_the_brokers(user) {
            return Ok(());
        }
        let accounts = self.accounts.read();
        let account = accounts.get(user).ok_or_else(|| gone(user))?;
        let Some(quota) = account.user.quotas.event_rate.or(self.default_quotas.event_rate) else {
            return Ok(());
        };
        let rate = Rate { per_second: quota.get().into(), burst: quota.get().into() };
        account.events.take(rate, count, Instant::now()).map_err(|wait| BrokerError::TooFast {
            detail: format!("the user {user:?} is over the quota `event_rate` of {quota} events a second"),
            wait,
        })
    }

    /// Refuses to let the user have this many subscriptions and live streams.
    pub(super) fn admit_subscriptions(&self, user: &str, total: usize) -> Result<(), BrokerError> {
        if user == ANONYMOUS || is_the_brokers(user) {
            return Ok(());
        }
        let own = self.accounts.read().get(user).ok_or_else(|| gone(user))?.user.quotas.subscriptions;
        match own.or(self.default_quotas.subscriptions) {
            Some(quota) if total > quota as usize => Err(BrokerError::Forbidden(format!(
                "the user {user:?} would have {total} subscriptions and live streams, and the quota `subscriptions` is {quota}"
            ))),
            _ => Ok(()),
        }
    }

    /// The permissions and the quotas in force.
    pub(crate) fn standing(&self, user: &str) -> (Permissions, Quotas) {
        if user == ANONYMOUS {
            return (
                Permissions { administer: vec!["/#".into()], ..Permissions::default() },
                Quotas::default(),
            );
        }
        let accounts = self.accounts.read();
        let Some(User { permissions, quotas, .. }) = accounts.get(user).map(|account| &account.user) else {
            return Default::default();
        };
        let event_rate = quotas.event_rate.or(self.default_quotas.event_rate);
        let subscriptions = quotas.subscriptions.or(self.default_quotas.subscriptions);
        (permissions.clone(), Quotas { event_rate, subscriptions })
    }

    fn outsiders(&self) -> Vec<String> {
        self.accounts.read().users().filter(|user| user.is_outside).map(|user| user.name.clone()).collect()
    }
}

/// Whether the broker acts under this name: for itself, or for a member of the mesh that its operator has joined.
fn is_the_brokers(user: &str) -> bool {
    matches!(user, REPLY_COURIER | mesh::OWNER) || Signer::named(user).is_some()
}

/// There is none unless the settings permit it something.
fn guest(settings: &Settings) -> Result<Option<User>, BrokerError> {
    let Settings { guest_publish: publish, guest_subscribe: subscribe, guest_create: create, .. } =
        settings.clone();
    let permissions = Permissions { publish, subscribe, create, administer: Vec::new() }.normalized();
    let permissions =
        permissions.map_err(|cause| BrokerError::Invalid(format!("the guest's permission {cause}")))?;
    match (permissions == Permissions::default(), settings.allow_anonymous) {
        (true, _) => Ok(None),
        (false, true) => Ok(Some(User { name: GUEST.into(), permissions, ..User::default() })),
        (false, false) => Err(BrokerError::Invalid("access.guest_* needs --allow-anonymous".into())),
    }
}

fn refusal(user: &str, action: Action, topic: &str) -> BrokerError {
    BrokerError::Forbidden(format!("the user {user:?} lacks the permission `{}` on {topic}", action.name()))
}

fn gone(user: &str) -> BrokerError {
    BrokerError::Forbidden(format!("there is no user {user:?}"))
}

/// For a broker that is about to serve.
pub(crate) fn start(broker: &Broker) {
    let access = &broker.access;
    let help = "Questions that the outside authority did not answer";
    broker.metrics.register("authority_failures", help, &access.authority_failures);
    if access.allows_anonymous && !access.is_open() {
        let Permissions { publish, subscribe, .. } = access.standing(GUEST).0;
        tracing::info!(
            "callers with no credentials may publish to {publish:?} and subscribe to {subscribe:?}"
        );
    }
}

/// Keeps outside users' permissions fresh, if that is this broker's duty, until `stopping` is cancelled.
pub(crate) async fn run(broker: &Arc<Broker>, stopping: &CancellationToken) {
    if broker.is_mine(Duty::Chore("authority")) {
        stopping.run_until_cancelled(broker.refresh_outsiders()).await;
    }
}
