//! The types that a map schema can give a value. Each reads many spellings and writes one.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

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
    pub(super) fn intern(&self, kind: Kind, text: &str, terms: &mut Terms) -> Result<TermId, String> {
        Ok(match self {
            Self::Own => terms.intern(Term::new(kind, text)),
            Self::Known(kind) => terms.intern(Term::new(*kind, &convert(*kind, text)?)),
            Self::Language(language) => terms.lang(text, language),
            Self::Other(datatype) => terms.typed(text, datatype),
        })
    }
}

pub(super) fn convert(kind: Kind, text: &str) -> Result<Cow<'_, str>, String> {
    let value = text.trim();
    let (converted, expected) = match kind {
        Kind::Iri => (call("iri", value), "an absolute IRI"),
        Kind::Integer => (decimal(value).filter(|number| !number.contains('.')), "an integer"),
        Kind::Decimal => (decimal(value), "a number"),
        Kind::Double => (double(value), "a number"),
        Kind::Boolean => (boolean(value).map(|truth| truth.to_string()), "true or false"),
        Kind::Date => (call("date", value), "a date"),
        Kind::DateTime => (call("date-time", value), "a time"),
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

/// Spreadsheets group thousands. That is undone where the marks cannot be the decimal point.
fn decimal(text: &str) -> Option<String> {
    static GROUPED: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?x) ^ (?<whole> [-+]? [1-9][0-9]{0,2} (?: (?:,[0-9]{3})+ | (?:\.[0-9]{3})+ | (?:[\s'’][0-9]{3})+ ) )
            (?: (?<point>[.,]) (?<fraction>[0-9]+) )? $";
        Regex::new(pattern).expect("the pattern is valid")
    });
    call("decimal", text).or_else(|| {
        let parts = GROUPED.captures(text)?;
        let is_clear = match parts.name("point") {
            Some(point) => !parts["whole"].contains(point.as_str()),
            None => parts["whole"].matches(',').count() != 1,
        };
        let whole = parts["whole"].replace(|c: char| !c.is_ascii_digit() && c != '-', "");
        let fraction = parts.name("fraction").map_or("", |fraction| fraction.as_str());
        call("decimal", &format!("{whole}.{fraction}")).filter(|_| is_clear)
    })
}

fn double(text: &str) -> Option<String> {
    let number: f64 = text.parse().ok().or_else(|| decimal(text)?.parse().ok())?;
    number.is_finite().then(|| format!("{number:E}"))
}

fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "on" | "1" => Some(true),
        "false" | "f" | "no" | "n" | "off" | "0" => Some(false),
        _ => None,
    }
}
