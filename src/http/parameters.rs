//! The query string. A parameter that a route does not know is refused, never ignored.

use std::convert::Infallible;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;

use super::Problem;

pub(super) const DEFAULT_LIMIT: usize = 100;
pub(super) const MAX_LIMIT: usize = 10_000;

pub(super) struct Parameters {
    given: Vec<(String, String)>,
    known: Vec<&'static str>,
}

impl<S: Sync> FromRequestParts<S> for Parameters {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let given = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        Ok(Self { given: given.into_owned().collect(), known: Vec::new() })
    }
}

impl Parameters {
    pub(super) fn has(&self, name: &str) -> bool {
        self.given.iter().any(|(given, _)| given == name)
    }

    pub(super) fn all(&mut self, name: &'static str) -> Vec<String> {
        self.known.push(name);
        self.given.extract_if(.., |(given, _)| given == name).map(|(_, value)| value).collect()
    }

    /// A parameter that may be given once. An empty one counts as absent.
    pub(super) fn text(&mut self, name: &'static str) -> Result<Option<String>, Problem> {
        let mut values = self.all(name);
        if values.len() > 1 {
            return Err(Problem::invalid(format_args!("the parameter `{name}` is given twice")));
        }
        Ok(values.pop().filter(|value| !value.is_empty()))
    }

    /// A number from the start of `range`. One beyond its end counts as the end.
    pub(super) fn number<T: FromStr + PartialOrd + Display>(
        &mut self,
        name: &'static str,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>, Problem> {
        let Some(text) = self.text(name)? else { return Ok(None) };
        let (least, most) = range.into_inner();
        match text.parse() {
            Ok(number) if number > most => Ok(Some(most)),
            Ok(number) if number >= least => Ok(Some(number)),
            _ => Err(Problem::invalid(format_args!(
                "the parameter `{name}` must be a number from {least}, not {text:?}"
            ))),
        }
    }

    /// What one of a few words stands for.
    pub(super) fn choice<T: Copy>(
        &mut self,
        name: &'static str,
        words: &[(&str, T)],
    ) -> Result<Option<T>, Problem> {
        let Some(text) = self.text(name)? else { return Ok(None) };
        let chosen = words.iter().find(|(word, _)| *word == text).ok_or_else(|| {
            let words = words.iter().map(|(word, _)| *word).collect::<Vec<_>>().join("`, `");
            Problem::invalid(format_args!("the parameter `{name}` must be one of `{words}`, not {text:?}"))
        });
        Ok(Some(chosen?.1))
    }

    /// The size of a page.
    pub(super) fn limit(&mut self) -> Result<usize, Problem> {
        Ok(self.number("limit", 1..=MAX_LIMIT)?.unwrap_or(DEFAULT_LIMIT))
    }

    /// Those that were not asked for.
    pub(super) fn rest(self) -> Vec<(String, String)> {
        self.given
    }

    /// Refuses any that was not asked for.
    pub(super) fn finish(self) -> Result<(), Problem> {
        let Some((name, _)) = self.given.first() else { return Ok(()) };
        let known =
            if self.known.is_empty() { "none".into() } else { format!("`{}`", self.known.join("`, `")) };
        Err(Problem::invalid(format_args!("unknown parameter {name:?}; this request takes {known}")))
    }
}
