//! The environment's variables, and the keys that they stand for.

use std::ffi::OsString;
use std::rc::Rc;

use super::ConfigError;
use super::error::nearest;
use super::given::{Given, Place, Value};

const PREFIX: &str = "TRIPLEWIRE_";
/// Variables whose names are not their keys'. `TRIPLEWIRE_DATA` names the tests' public files.
const RENAMED: [(&str, &str); 2] = [("data_dir", "data"), ("log", "log_filter")];
/// These have a key's name, and set nothing.
const NOT_SETTINGS: [&str; 3] = ["data", "topic", "subscription"];
/// A stray variable that is this much like a key is taken for a slip.
const LIKENESS: f64 = 0.85;

pub(super) struct Variable {
    name: Rc<str>,
    /// What is left of the name below the section that is being read, in lower case.
    rest: String,
    text: String,
}

impl Variable {
    /// An empty variable counts as unset, since that is what a template makes of a missing one.
    pub(super) fn all(
        environment: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Vec<Self>, ConfigError> {
        let mut variables = Vec::new();
        for (name, text) in environment {
            let name = name.to_string_lossy();
            let Some(rest) = name.strip_prefix(PREFIX).map(str::to_lowercase) else { continue };
            if text.is_empty() || NOT_SETTINGS.contains(&rest.as_str()) {
                continue;
            }
            let text =
                text.into_string().map_err(|_| ConfigError::new("this is not valid UTF-8").at(&name))?;
            let rest = RENAMED.iter().find(|(from, _)| *from == rest).map_or(rest, |(_, to)| (*to).into());
            variables.push(Self { name: name.into(), rest, text });
        }
        variables.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(variables)
    }

    /// The longest key that its name goes on with, so that `tls_key` is not taken for a part of `tls`.
    pub(super) fn key<'a>(&self, keys: &[&'a str]) -> Option<&'a str> {
        let leads = |key: &&str| {
            self.rest.strip_prefix(*key).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
        };
        keys.iter().copied().filter(leads).max_by_key(|key| key.len())
    }

    /// The value of `key`, or else a variable for a key inside it.
    pub(super) fn enter(self, key: &str) -> Result<Given, Self> {
        match self.rest[key.len()..].strip_prefix('_') {
            None => Ok(Given { place: self.place(), value: Value::Untyped(self.text) }),
            Some(rest) => Err(Self { rest: rest.to_owned(), ..self }),
        }
    }

    pub(super) fn place(&self) -> Place {
        Place::Variable(self.name.clone())
    }

    /// The refusal of a variable that names none of these keys.
    pub(super) fn unknown(&self, keys: &[&str]) -> ConfigError {
        let section = self.name.get(..self.name.len().saturating_sub(self.rest.len())).unwrap_or(PREFIX);
        let hint = nearest(&self.rest, keys).map(|key| match (section, key) {
            (PREFIX, "data") => format!("; did you mean {PREFIX}DATA_DIR?"),
            _ => format!("; did you mean {section}{}?", key.to_uppercase()),
        });
        ConfigError::new(format_args!("this variable names no setting{}", hint.unwrap_or_default()))
            .at(&self.name)
    }

    /// Other programs set variables with our prefix too, as Kubernetes does for a service of that name.
    pub(super) fn is_slip(&self, keys: &[&str]) -> bool {
        let is_like = |key: &&str| !NOT_SETTINGS.contains(key) && strsim::jaro(key, &self.rest) >= LIKENESS;
        keys.iter().any(is_like)
    }
}
