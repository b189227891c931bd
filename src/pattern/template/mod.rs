//! A subscription's `transform`, and its simplest kind: text with `{{placeholders}}`, filled from a match.

mod escape;
mod keys;
mod replace;
#[cfg(test)]
mod tests;

pub(crate) use self::escape::Value;
pub(crate) use self::escape::check_media_type;
use self::escape::{Place, Syntax};
pub(crate) use self::keys::Transformer;
pub(super) use self::keys::{Context, TransformKeys};
pub(crate) use self::replace::Replace;

/// The local names of a stylesheet's node-sets in `tw:`, beside those of its slices.
pub(crate) const EVENT_PARAMETER: &str = "event";
pub(crate) const ROWS_PARAMETER: &str = "rows";

const MAX_OUTPUT_BYTES: usize = 16 << 20;
const EVENT_FIELDS: [(&str, Field); 6] = [
    ("event.id", Field::Id),
    ("event.uid", Field::Uid),
    ("event.topic", Field::Topic),
    ("event.time", Field::Time),
    ("event.content_type", Field::ContentType),
    ("event.body", Field::Body),
];

/// What a placeholder stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Variable(String),
    Header(String),
    Id,
    Uid,
    Topic,
    Time,
    ContentType,
    Body,
}

impl Field {
    fn parse(name: &str, variables: &[&str]) -> Result<Self, String> {
        if let Some(header) = name.strip_prefix("header.").filter(|header| !header.is_empty()) {
            return Ok(Self::Header(header.to_owned()));
        }
        if let Some((_, field)) = EVENT_FIELDS.into_iter().find(|(known, _)| *known == name) {
            return Ok(field);
        }
        let variable = name.strip_prefix('?').unwrap_or(name);
        if variables.contains(&variable) {
            return Ok(Self::Variable(variable.to_owned()));
        }
        let known: Vec<_> = variables.iter().copied().chain(EVENT_FIELDS.map(|(name, _)| name)).collect();
        let name: String = name.chars().take(64).collect();
        Err(format!(
            "{{{{{name}}}}} is no variable that `sparql` selects; there are {} and header.<name>",
            known.join(", ")
        ))
    }
}

/// Each placeholder of a text with what comes before it, and what follows the last.
type Placeholders<'a> = (Vec<(&'a str, Field)>, &'a str);

/// With no `variables`, any name is one.
pub(crate) fn placeholders<'a>(
    text: &'a str,
    variables: Option<&[&str]>,
) -> Result<Placeholders<'a>, String> {
    let (mut parts, mut rest) = (Vec::new(), text);
    while let Some((before, opened)) = rest.split_once("{{") {
        let (name, after) = opened.split_once("}}").ok_or("a {{ is never closed")?;
        let itself = [name.trim().trim_start_matches('?')];
        parts.push((before, Field::parse(name.trim(), variables.unwrap_or(&itself))?));
        rest = after;
    }
    Ok((parts, rest))
}

#[derive(Debug)]
pub(crate) struct Template {
    content_type: String,
    /// Each placeholder, with the text before it.
    parts: Vec<(String, Field, Place)>,
    end: String,
}

impl Template {
    fn parse(text: &str, content_type: &str, variables: &[&str]) -> Result<Self, String> {
        let mut syntax = Syntax::of(content_type)?;
        let (mut parts, mut rest) = (Vec::new(), text);
        while let Some((before, opened)) = rest.split_once("{{") {
            let (name, after) = opened.split_once("}}").ok_or("a {{ is never closed")?;
            let field = Field::parse(name.trim(), variables)?;
            let place = syntax.place(before, after, parts.is_empty());
            parts.push((before.to_owned(), field, place.map_err(|fault| format!("{{{{{name}}}}} {fault}"))?));
            rest = after;
        }
        let template = Self { content_type: content_type.to_owned(), parts, end: rest.to_owned() };
        if matches!(syntax, Syntax::Json { .. }) {
            // No escape goes on with an x, so a placeholder inside one fails. One that is a bare key fails as null.
            for sample in [Some("x"), None] {
                let sample = template.fill(|_| sample.map(|text| Value::Text(text.into())))?;
                serde_json::from_str::<serde::de::IgnoredAny>(&sample)
                    .map_err(|error| format!("the template does not give valid JSON: {error}"))?;
            }
        }
        Ok(template)
    }

    pub(crate) fn content_type(&self) -> &str {
        &self.content_type
    }

    /// `value` gives nothing for an unbound variable or a missing header.
    pub(crate) fn fill<'a>(&self, value: impl Fn(&Field) -> Option<Value<'a>>) -> Result<String, String> {
        let mut out = String::new();
        for (before, field, place) in &self.parts {
            out.push_str(before);
            place.write(value(field), &mut out);
            if out.len() > MAX_OUTPUT_BYTES {
                return Err(format!("the filled template is over the limit of {MAX_OUTPUT_BYTES} bytes"));
            }
        }
        Ok(out + &self.end)
    }
}
