//! `[[topic]]` and `[[subscription]]`, whose keys are those of the JSON objects in the HTTP interface, and `[[source]]`.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::hash::Hash;
use std::path::Path;

use serde::Deserialize;
use serde::de::value::MapDeserializer;
use serde_json::{Map, Value, json};

use super::ConfigError;
use super::values::Placed;
use crate::broker::TopicSettings;
use crate::broker::access::ANONYMOUS;
use crate::broker::declared::{Declarations, DeclaredSubscription, DeclaredTopic};
use crate::broker::gateways::{DeclaredSource, ERRORS};
use crate::graph::topic::normalize_topic;
use crate::pattern::Subscription;

type Keys = BTreeMap<String, Placed<Value>>;
pub(super) type Table = Placed<Keys>;

pub(super) fn declarations(
    topics: Vec<Table>,
    subscriptions: Vec<Table>,
) -> Result<Declarations, ConfigError> {
    let topics: Vec<_> = topics.into_iter().map(topic).collect::<Result<_, _>>()?;
    let subscriptions: Vec<_> = subscriptions.into_iter().map(subscription).collect::<Result<_, _>>()?;
    check_unique("topic", topics.iter().map(|it| (&it.path, &it.place)))?;
    check_unique("subscription", subscriptions.iter().map(|it| (it.key(), &it.place)))?;
    Ok(Declarations { topics, subscriptions })
}

fn topic(Placed(place, mut keys): Table) -> Result<DeclaredTopic, ConfigError> {
    let path = take_text(&mut keys, "path")?.ok_or_else(|| refusal(&place, "a [[topic]] needs a `path`"))?;
    let path = normalize_topic(&path).map_err(|cause| refusal(&place, cause))?;
    // One at a time, so that a fault has its key's line.
    for (key, Placed(place, value)) in &keys {
        let place = format!("{place}: `topic.{key}`");
        let name_alone = MapDeserializer::<_, ConfigError>::new(std::iter::once((key.as_str(), ())));
        if let Err(error) = TopicSettings::deserialize(json!({key: value})) {
            return Err(TopicSettings::deserialize(name_alone)
                .err()
                .unwrap_or(ConfigError::new(error))
                .at(place));
        }
    }
    let settings = TopicSettings::deserialize(object(&keys)).map_err(|cause| refusal(&place, cause))?;
    Ok(DeclaredTopic { place, path, settings })
}

fn subscription(Placed(place, mut keys): Table) -> Result<DeclaredSubscription, ConfigError> {
    let owner = take_text(&mut keys, "owner")?.unwrap_or_else(|| ANONYMOUS.into());
    let read =
        |json: Value| Subscription::from_json(json.to_string().as_bytes()).map_err(|it| it.to_string());
    let subscription = read(object(&keys)).map_err(|cause| {
        let has_fault = |(key, Placed(_, value)): &(&String, &Placed<Value>)| {
            read(json!({*key: value})).is_err_and(|own| own == cause)
        };
        refusal(keys.iter().find(has_fault).map_or(&place, |(_, Placed(place, _))| place), &cause)
    })?;
    match subscription.id() {
        Some(_) => Ok(DeclaredSubscription { place, owner, subscription }),
        None => Err(refusal(&place, "a [[subscription]] needs an `id`, by which the next start knows it")),
    }
}

/// Only the keys that all sources have are checked here.
pub(super) fn source(Placed(place, mut keys): Table, folder: &Path) -> Result<DeclaredSource, ConfigError> {
    let mut needed = |key| {
        take_text(&mut keys, key)?
            .ok_or_else(|| refusal(&place, format_args!("a [[source]] needs a `{key}`")))
    };
    let (from, topic) = (needed("from")?, needed("topic")?);
    let (id, errors) = (take_text(&mut keys, "id")?, take_text(&mut keys, "errors")?);
    let normal = |key, topic| {
        normalize_topic(topic).map_err(|cause| refusal(&place, format_args!("in `{key}`: {cause}")))
    };
    let (topic, errors) = (normal("topic", &topic)?, normal("errors", errors.as_deref().unwrap_or(ERRORS))?);
    let keys = keys.into_iter().map(|(key, Placed(_, value))| (key, value)).collect();
    Ok(DeclaredSource { place, folder: folder.into(), id, from, topic, errors, keys })
}

fn take_text(keys: &mut Keys, key: &str) -> Result<Option<String>, ConfigError> {
    match keys.remove(key) {
        None => Ok(None),
        Some(Placed(_, Value::String(text))) => Ok(Some(text)),
        Some(Placed(place, _)) => Err(refusal(&place, format_args!("the key `{key}` must be a string"))),
    }
}

fn object(keys: &Keys) -> Value {
    keys.iter().map(|(key, Placed(_, value))| (key.clone(), value.clone())).collect::<Map<_, _>>().into()
}

fn check_unique<'a>(
    what: &str,
    names: impl Iterator<Item = (impl Hash + Eq, &'a String)>,
) -> Result<(), ConfigError> {
    let mut seen = HashMap::new();
    for (name, place) in names {
        if let Some(first) = seen.insert(name, place) {
            return Err(refusal(place, format_args!("this {what} is also declared at {first}")));
        }
    }
    Ok(())
}

fn refusal(place: &str, cause: impl Display) -> ConfigError {
    ConfigError::new(cause).at(place)
}
