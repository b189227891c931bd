//! The types that a map schema can give a value. Each reads many spellings and writes one.

use std::borrow::Cow;

use super::spelling::{self, Spelling};
use crate::graph::vocab::xsd;
use crate::graph::{Kind, Term, TermId, Terms};
use crate::lift::error::excerpt;
use crate::lift::functions::{FUNCTIONS, Output};

#[derive(Clone, PartialEq)]
pub(super) enum Datatype {
    /// A JSON value's own type, which for anything else is a string.
    Own,
    Known(Kind),
    Language(String),
    /// The text is taken as it is.
    Other(String),
}

impl Datatype {
    pub(super) const NAMES: [&str; 8] =
        ["string", "integer", "decimal", "double", "boolean", "date", "dateTime", "iri"];

    pub(super) fn of_name(name: &str) -> Option<Self> {
        match name {
            "iri" => Some(Self::Known(Kind::Iri)),
            _ => Self::NAMES.contains(&name).then(|| Self::of_iri(format!("{}{name}", xsd::NAMESPACE))),
        }
    }

    pub(super) fn of_iri(iri: String) -> Self {
        match Kind::of_datatype(&iri) {
            Kind::Typed => Self::Other(iri),
            kind => Self::Known(kind),
        }
    }

    /// The term for a literal of this `kind` and `text`, or why there is none.
    pub(super) fn intern(
        &self,
        kind: Kind,
        text: &str,
        spelling: Spelling,
        terms: &mut Terms,
    ) -> Result<TermId, String> {
        Ok(match self {
            Self::Own => terms.intern(Term::new(kind, text)),
            Self::Known(wanted @ (Kind::Integer | Kind::Decimal | Kind::Double)) if kind != Kind::String => {
                terms.intern(Term::new(*wanted, &convert(*wanted, text, Spelling::PLAIN)?))
            }
            Self::Known(wanted) => terms.intern(Term::new(*wanted, &convert(*wanted, text, spelling)?)),
            Self::Language(language) => terms.lang(text, language),
            Self::Other(datatype) => terms.typed(text, datatype),
        })
    }
}

pub(super) fn convert(kind: Kind, text: &str, spelling: Spelling) -> Result<Cow<'_, str>, String> {
    let value = &*spelling::narrow(text.trim());
    let number = || spelling.number(kind, value);
    let (converted, expected) = match kind {
        Kind::Iri => (call("iri", text.trim()), "an absolute IRI"),
        Kind::Integer => (call("decimal", &number()?).filter(|number| !number.contains('.')), "an integer"),
        Kind::Decimal => (call("decimal", &number()?), "a number"),
        Kind::Double => (double(&number()?), "a number"),
        Kind::Boolean => (boolean(value).map(|truth| truth.to_string()), "true or false"),
        Kind::Date => (call("date", &spelling.date(value)?), "a date"),
        Kind::DateTime => (call("date-time", &spelling.date(value)?), "a time"),
        _ => return Ok(text.into()),
    };
    converted.map(Cow::Owned).ok_or_else(|| format!("{} is not {expected}", excerpt(value)))
}

fn call(name: &str, text: &str) -> Option<String> {
    match (FUNCTIONS.iter().find(|function| function.name == name)?.call)(&[text], &mut Vec::new()) {
        Output::Text(text) if !text.is_empty() => Some(text),
        _ => None,
    }
}

fn double(text: &str) -> Option<String> {
    let number: f64 = text.parse().ok()?;
    number.is_finite().then(|| format!("{number:E}"))
}

fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "on" | "1" => Some(true),
        "false" | "f" | "no" | "n" | "off" | "0" => Some(false),
        _ => None,
    }
}
