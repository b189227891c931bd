//! Bringing the topics and subscriptions into line with those that a configuration file declares.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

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
}

/// What a file may have made. A name goes in before its thing is made and out after that is gone, so
/// that a crash between the two leaves no orphan.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Remembered {
    topics: BTreeSet<String>,
    /// By owner and id.
    subscriptions: BTreeSet<(String, String)>,
}

impl Broker {
    /// Nothing is deleted unless all of the declarations are good.
    pub(crate) fn declare(self: &Arc<Self>, declared: &Declarations) -> Result<(), BrokerError> {
        let wanted = Remembered {
            topics: declared.topics.iter().map(|topic| topic.path.clone()).collect(),
            subscriptions: declared.subscriptions.iter().map(DeclaredSubscription::key).collect(),
        };
        let mut known = self.remembered()?;
        known.topics.extend(wanted.topics.iter().cloned());
        self.remember(&known)?;
        for DeclaredTopic { place, path, settings } in &declared.topics {
            self.set_topic(path, settings.clone()).map_err(at(place))?;
        }

        let changed = self.prepare_changed(&declared.subscriptions, &known)?;
        known.subscriptions.extend(wanted.subscriptions.iter().cloned());
        self.remember(&known)?;
        for (owner, (place, prepared)) in changed {
            for saved in self.subscribe(owner, prepared, IfExists::Replace).map_err(at(place))? {
                let id = saved.id;
                tracing::info!(
                    owner,
                    id,
                    "{} a declared subscription",
                    if saved.created { "made" } else { "replaced" }
                );
                saved.warnings.iter().for_each(|warning| tracing::warn!(owner, id, "{warning}"));
            }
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
        self.remember(&wanted)
    }

    /// By owner, with the place of that owner's first. One that is stored as it is declared is not
    /// checked again, so that a lower limit or a lost permission does not stop the next start.
    fn prepare_changed<'a>(
        &self,
        declared: &'a [DeclaredSubscription],
        known: &Remembered,
    ) -> Result<BTreeMap<&'a str, (&'a str, Vec<Prepared>)>, BrokerError> {
        let mut changed = BTreeMap::<_, (_, Vec<_>)>::new();
        for one in declared {
            let (owner, id) = one.key();
            let stored = self.store.subscriptions(&[&Name { owner, id }])?.pop().flatten();
            if stored.as_ref().is_some_and(|stored| is_stored_as(stored, &one.subscription)) {
                continue;
            }
            match self.prepare(&one.owner, one.subscription.clone()) {
                // It went with its owner, which must not keep the broker from coming back after a crash.
                Err(BrokerError::Forbidden(cause))
                    if stored.is_none() && known.subscriptions.contains(&one.key()) =>
                {
                    tracing::warn!("{}: this subscription is not made again: {cause}", one.place);
                }
                prepared => {
                    let (_, all) = changed.entry(&*one.owner).or_insert((&*one.place, Vec::new()));
                    all.push(prepared.map_err(at(&one.place))?);
                }
            }
        }
        Ok(changed)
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
