//! Bringing the topics and subscriptions into line with those that a configuration file declares.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::access::ANONYMOUS;
use super::prepared::is_stored_as;
use super::{Broker, BrokerError, IfExists, Prepared, TopicSettings, clock};
use crate::pattern::Subscription;
use crate::store::{Entry, Name, Record, Space};

const KEY: &[u8] = b"declared";

#[derive(Clone)]
pub(crate) struct Declarations {
    pub(crate) topics: Vec<DeclaredTopic>,
    pub(crate) subscriptions: Vec<DeclaredSubscription>,
}

#[derive(Clone)]
pub(crate) struct DeclaredTopic {
    /// Its file and line.
    pub(crate) place: String,
    pub(crate) path: String,
    pub(crate) settings: TopicSettings,
}

#[derive(Clone)]
pub(crate) struct DeclaredSubscription {
    pub(crate) place: String,
    pub(crate) owner: String,
    /// It has an id.
    pub(crate) subscription: Subscription,
}

impl DeclaredSubscription {
    pub(crate) fn key(&self) -> (String, String) {
        (self.owner.clone(), self.subscription.id().unwrap_or_default().to_owned())
    }

    fn digest(&self) -> String {
        let text = serde_json::json!([self.owner, self.subscription.to_json()]).to_string();
        blake3::hash(text.as_bytes()).to_hex().as_str().to_owned()
    }
}

/// What a file may have made. A name goes in before its thing is made and out after that is gone, so
/// that a crash between the two leaves no orphan.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Remembered {
    topics: BTreeSet<String>,
    /// By owner and id.
    subscriptions: BTreeSet<(String, String)>,
    /// The digests of the subscriptions' declarations at the last start that succeeded.
    #[serde(default)]
    accepted: BTreeSet<String>,
}

impl Broker {
    /// Nothing is deleted unless all of the declarations are good.
    pub(crate) fn declare(self: &Arc<Self>, declared: &Declarations) -> Result<(), BrokerError> {
        let _turn = self.take_turn()?;
        let wanted = Remembered {
            topics: declared.topics.iter().map(|topic| topic.path.clone()).collect(),
            subscriptions: declared.subscriptions.iter().map(DeclaredSubscription::key).collect(),
            accepted: declared.subscriptions.iter().map(DeclaredSubscription::digest).collect(),
        };
        let mut known = self.remembered()?;
        known.topics.extend(wanted.topics.iter().cloned());
        self.remember(&known)?;
        for DeclaredTopic { place, path, settings } in &declared.topics {
            self.set_topic(path, settings.clone()).map_err(at(place))?;
        }

        let (drifted, new): (Vec<_>, Vec<_>) = (self.not_stored(&declared.subscriptions)?.into_iter())
            .partition(|one| known.accepted.contains(&one.digest()));
        // With the place of each owner's first.
        let mut by_owner = BTreeMap::<&str, (&str, Vec<_>)>::new();
        for DeclaredSubscription { place, owner, subscription } in new {
            let prepared = self.prepare(owner, subscription.clone()).map_err(at(place))?;
            by_owner.entry(owner.as_str()).or_insert((place.as_str(), Vec::new())).1.push(prepared);
        }
        known.subscriptions.extend(wanted.subscriptions.iter().cloned());
        self.remember(&known)?;
        for (owner, (place, prepared)) in by_owner {
            self.save_declared(owner, prepared).map_err(at(place))?;
        }

        for (owner, id) in known.subscriptions.difference(&wanted.subscriptions) {
            match self.unsubscribe(owner, std::slice::from_ref(id)) {
                Ok(()) => tracing::info!(owner, id, "deleted a subscription that is no longer declared"),
                Err(BrokerError::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        for topic in known.topics.difference(&wanted.topics) {
            // A path that was refused is remembered too.
            if self.store.has_topic(topic)? {
                self.set_topic(topic, TopicSettings::default())?;
                tracing::info!(topic, "cleared the settings of a topic that is no longer declared");
            }
        }
        // What was done to these or to their owners since must not keep the broker from coming back.
        for DeclaredSubscription { place, owner, subscription } in drifted {
            let prepared = self.prepare(owner, subscription.clone());
            match prepared.and_then(|prepared| self.save_declared(owner, vec![prepared])) {
                Err(error @ (BrokerError::Store(_) | BrokerError::Unavailable(_))) => return Err(error),
                Err(cause) => tracing::warn!("{place}: this subscription is not made again: {cause}"),
                Ok(()) => {}
            }
        }
        self.remember(&wanted)
    }

    /// One that is stored as it is declared is not checked again, so that a lower limit or a lost
    /// permission does not stop the next start.
    fn not_stored<'a>(
        &self,
        declared: &'a [DeclaredSubscription],
    ) -> Result<Vec<&'a DeclaredSubscription>, BrokerError> {
        let mut found = Vec::new();
        for one in declared {
            let (owner, id) = one.key();
            let stored = self.store.subscriptions(&[&Name { owner, id }])?.pop().flatten();
            if !stored.is_some_and(|stored| is_stored_as(&stored, &one.subscription)) {
                found.push(one);
            }
        }
        Ok(found)
    }

    fn save_declared(self: &Arc<Self>, owner: &str, prepared: Vec<Prepared>) -> Result<(), BrokerError> {
        for saved in self.subscribe(owner, prepared, IfExists::Replace)? {
            let (id, done) = (saved.id, if saved.created { "made" } else { "replaced" });
            let owner = Some(owner).filter(|owner| *owner != ANONYMOUS);
            tracing::info!(owner, id, "{done} a declared subscription");
            saved.warnings.iter().for_each(|warning| tracing::warn!(owner, id, "{warning}"));
        }
        Ok(())
    }

    fn remembered(&self) -> Result<Remembered, BrokerError> {
        let Some(json) = self.store.entry(Space::Broker, KEY, clock::now())? else {
            return Ok(Remembered::default());
        };
        serde_json::from_slice(&json).map_err(|error| BrokerError::damaged("the list of declarations", error))
    }

    fn remember(&self, names: &Remembered) -> Result<(), BrokerError> {
        if self.remembered()? == *names {
            return Ok(());
        }
        let entries =
            vec![Entry::set(Space::Broker, KEY, serde_json::to_vec(names).expect("all keys are strings"))];
        self.writer.submit(Record { entries, ..Record::default() }).wait()
    }
}

/// Makes any fault of a declaration's own [`BrokerError::Invalid`].
fn at(place: &str) -> impl Fn(BrokerError) -> BrokerError {
    move |error| match error {
        BrokerError::Store(_) | BrokerError::Unavailable(_) => error,
        _ => BrokerError::Invalid(format!("{place}: {error}")),
    }
}
