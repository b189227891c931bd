//! What is wrong with a subscription that did not deserialize, where serde's words would not help
//! or would repeat a credential.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::login::Login;
use super::once::OnceKeys;
use super::sending::{Format, Headers};
use super::slice::SliceKeys;
use super::template::TransformKeys;
use super::{KnowNow, Replay};
use crate::support;

const TEXT_KEYS: [&str; 10] =
    ["id", "topic", "sparql", "selector", "xpath", "regex", "errors", "to", "reply_to", "secret"];
const OTHER_KEYS: [&str; 11] = [
    "delay",
    "filters",
    "pattern",
    "namespaces",
    "replay",
    "format",
    "headers",
    "login",
    "transform",
    "once",
    "knownow",
];
const HISTORY_KEYS: [&str; 3] = ["slice", "slices", "otherwise"];

pub(super) fn diagnose(json: &[u8]) -> Option<String> {
    match serde_json::from_slice::<Map<String, Value>>(json) {
        Ok(object) => object.iter().find_map(|(key, value)| diagnose_key(key, value)),
        Err(error) => Some(format!("the subscription is not valid JSON: {error}")),
    }
}

fn diagnose_key(key: &str, value: &Value) -> Option<String> {
    let (is_read, shape) = match key {
        "pattern" => (true, "an object"),
        "delay" => (value.is_number(), "a number of seconds"),
        "filters" => (true, "a list"),
        "replay" => (value.is_object() && Replay::deserialize(value).is_ok(), Replay::SHAPE),
        "format" => (Format::deserialize(value).is_ok(), Format::SHAPE),
        "headers" | "namespaces" => {
            (Headers::deserialize(value).is_ok(), "an object whose values are strings")
        }
        "login" => (value.is_object() && Login::deserialize(value).is_ok(), Login::SHAPE),
        "transform" => (value.is_object() && TransformKeys::deserialize(value).is_ok(), TransformKeys::SHAPE),
        "once" => (value.is_object() && OnceKeys::deserialize(value).is_ok(), OnceKeys::SHAPE),
        "slice" if !value.is_null() => return diagnose_slice("`slice`", value),
        "slices" if let Some(named) = value.as_object() => {
            return named.iter().find_map(|(name, it)| diagnose_slice(&format!("the slice {name:?}"), it));
        }
        "slice" | "slices" => (false, "an object that has a slice under each name"),
        "otherwise" => (value.is_boolean(), "true or false"),
        "knownow" => (value.is_object() && KnowNow::deserialize(value).is_ok(), KnowNow::SHAPE),
        _ if TEXT_KEYS.contains(&key) => (value.is_string(), "a string"),
        _ => return Some(format!("unknown key {key:?}; did you mean `{}`?", nearest(key)?)),
    };
    (!is_read && !value.is_null()).then(|| format!("the key `{key}` must be {shape}"))
}

fn diagnose_slice(place: &str, value: &Value) -> Option<String> {
    let mut keys = value.as_object().into_iter().flat_map(Map::keys);
    if let Some(key) = keys.find(|key| !SliceKeys::KEYS.contains(&key.as_str())) {
        let nearest = support::nearest(key, SliceKeys::KEYS)?;
        return Some(format!("in {place}: unknown key {key:?}; did you mean `{nearest}`?"));
    }
    let is_read = value.is_object() && SliceKeys::deserialize(value).is_ok();
    (!is_read).then(|| format!("{place} must be {}", SliceKeys::SHAPE))
}

fn nearest(key: &str) -> Option<&'static str> {
    match key.to_lowercase().as_str() {
        "query" => Some("sparql"),
        "name" => Some("id"),
        "url" | "webhook" => Some("to"),
        "template" => Some("transform"),
        _ => support::nearest(key, TEXT_KEYS.into_iter().chain(OTHER_KEYS).chain(HISTORY_KEYS)),
    }
}
