//! What is said of a gateway beside its server: the query of its URL and, for a source, its keys in the file.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use crate::support::nearest;

const COMMON_KEYS: [&str; 4] = ["from", "topic", "id", "errors"];
const SECONDS: RangeInclusive<f64> = 0.001..=31_536_000.0;

/// Each is taken by whoever knows it. No refusal repeats a value.
#[derive(Default)]
pub(super) struct Options {
    given: Map<String, Value>,
    /// The keys that were asked for, of which a misspelt one may be meant.
    known: Vec<&'static str>,
    /// That of the configuration file. A subscriber can name no file.
    folder: Option<PathBuf>,
}

pub(super) fn decoded(text: &str) -> Result<String, String> {
    let text = percent_decode_str(text).decode_utf8().map_err(|_| "it is not percent-encoded UTF-8")?;
    if text.contains(char::is_control) {
        return Err("it has a control character".into());
    }
    Ok(text.into_owned())
}

impl Options {
    pub(super) fn of_source(given: Map<String, Value>, folder: PathBuf) -> Self {
        Self { given, known: COMMON_KEYS.into(), folder: Some(folder) }
    }

    /// A `+` is itself, since MQTT has it for a wildcard and mail has it in addresses.
    pub(super) fn add_query(&mut self, query: &str) -> Result<(), String> {
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').ok_or("each part of its query must be `name=value`")?;
            let key = decoded(key)?;
            if self.given.insert(key.clone(), decoded(value)?.into()).is_some() {
                return Err(format!("`{key}` is given twice"));
            }
        }
        Ok(())
    }

    pub(super) fn take(&mut self, key: &'static str) -> Option<Value> {
        self.known.push(key);
        self.given.remove(key)
    }

    /// A number or a boolean is taken as it is written.
    pub(super) fn text(&mut self, key: &'static str) -> Result<Option<String>, String> {
        match self.take(key) {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(value @ (Value::Number(_) | Value::Bool(_))) => Ok(Some(value.to_string())),
            Some(_) => Err(format!("`{key}` must be one value, not a list or a table")),
        }
    }

    pub(super) fn choice<T: Copy>(
        &mut self,
        key: &'static str,
        all: &[(&str, T)],
    ) -> Result<Option<T>, String> {
        let chosen = |text: String| {
            all.iter().find(|(name, _)| *name == text).map(|(_, value)| *value).ok_or_else(|| {
                let names: Vec<_> = all.iter().map(|(name, _)| *name).collect();
                format!("`{key}` must be one of {}", names.join(", "))
            })
        };
        self.text(key)?.map(chosen).transpose()
    }

    pub(super) fn flag(&mut self, key: &'static str) -> Result<Option<bool>, String> {
        self.choice(key, &[("true", true), ("false", false)])
    }

    pub(super) fn seconds(&mut self, key: &'static str) -> Result<Option<Duration>, String> {
        let read = |text: String| {
            let seconds = text.parse().ok().filter(|seconds| SECONDS.contains(seconds));
            let refusal = || format!("`{key}` must be from {} to {} seconds", SECONDS.start(), SECONDS.end());
            seconds.map(Duration::from_secs_f64).ok_or_else(refusal)
        };
        self.text(key)?.map(read).transpose()
    }

    /// A list of strings, or one with commas.
    pub(super) fn list(&mut self, key: &'static str) -> Result<Vec<String>, String> {
        match self.take(key) {
            None => Ok(Vec::new()),
            Some(Value::String(text)) => Ok(text.split(',').map(|item| item.trim().to_owned()).collect()),
            Some(list) => {
                serde_json::from_value(list).map_err(|_| format!("`{key}` must be a list of strings"))
            }
        }
    }

    /// The text of the file that it names, less the line end.
    pub(super) fn file(&mut self, key: &'static str) -> Result<Option<String>, String> {
        let Some(folder) = self.folder.clone() else { return Ok(None) };
        // The name is not repeated, since the secret itself may stand in its place.
        let read = |name: String| match std::fs::read_to_string(folder.join(name)) {
            Ok(text) => Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned()),
            Err(error) => Err(format!("the file that `{key}` names cannot be read: {error}")),
        };
        self.text(key)?.map(read).transpose()
    }

    /// Refuses what nobody has taken.
    pub(super) fn finish(self) -> Result<(), String> {
        let Some(key) = self.given.keys().next() else { return Ok(()) };
        let subject = if self.folder.is_some() { "this source has no key" } else { "it has no option" };
        // These were asked for before the query was added.
        if self.folder.is_some() && self.known.contains(&key.as_str()) {
            return Err(format!("`{key}` must be a key of the source, and not in the query of `from`"));
        }
        Err(match nearest(key, self.known) {
            _ if self.folder.is_some() && key == "login" => {
                format!("{subject} `login`; give `user`, `password` and the like as its own keys")
            }
            _ if self.folder.is_none() && ["user", "password", "token"].contains(&key.as_str()) => {
                format!("{subject} `{key}`; give that in `login`")
            }
            Some(meant) if meant != key => format!("{subject} `{key}`; did you mean `{meant}`?"),
            _ => format!("{subject} `{key}`"),
        })
    }
}
