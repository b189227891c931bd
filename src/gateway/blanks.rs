//! A name in a `to` that has `{{placeholders}}`, as a template has.

use std::borrow::Cow;

use crate::broker::clock;
use crate::broker::gateways::Outgoing;
use crate::graph::topic::segments;
use crate::pattern::template::{Field, placeholders};

/// No system takes a longer name.
const MOST_BYTES: usize = 64 << 10;

pub(super) struct Blanks {
    parts: Vec<(String, Field)>,
    end: String,
}

impl Blanks {
    /// Its variables were checked with the subscription's pattern.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let (parts, end) = placeholders(text, None)?;
        Ok(Self {
            parts: parts.into_iter().map(|(text, field)| (text.into(), field)).collect(),
            end: end.into(),
        })
    }

    /// With this word for each placeholder, so that the rest can be checked.
    pub(super) fn sample(&self, word: &str) -> String {
        self.parts.iter().flat_map(|(before, _)| [before, word]).chain([&*self.end]).collect()
    }

    pub(super) fn is_fixed(&self) -> bool {
        self.parts.is_empty()
    }

    /// Each value is as it is, and one that is missing is empty.
    pub(super) fn text(&self, message: &Outgoing) -> String {
        let parts = self
            .parts
            .iter()
            .map(|(before, field)| format!("{before}{}", value(field, message).unwrap_or_default()));
        parts.chain([self.end.clone()]).collect()
    }

    /// For a name of levels with `separator` between them. A value stays within its level: the separator, `%`, control
    /// characters and what is `special` are percent-encoded. Only `event.topic` gives a level for each of its own.
    pub(super) fn name(&self, message: &Outgoing, separator: char, special: &str) -> Result<String, String> {
        let mut name = String::new();
        for (before, field) in &self.parts {
            let value = value(field, message).filter(|value| !value.is_empty());
            let value = value.ok_or("a placeholder in `to` has no value for this event")?;
            let levels = if *field == Field::Topic { segments(&value).collect() } else { vec![&*value] };
            let levels: Vec<_> = levels.into_iter().map(|level| escaped(level, separator, special)).collect();
            name.extend([before, &levels.join(&separator.to_string())].map(String::as_str));
            if name.len() > MOST_BYTES {
                return Err(format!("the name that `to` gives is longer than {MOST_BYTES} bytes"));
            }
        }
        Ok(name + &self.end)
    }
}

fn escaped(level: &str, separator: char, special: &str) -> String {
    let mut escaped = String::new();
    for letter in level.chars() {
        if letter == separator || letter == '%' || letter.is_control() || special.contains(letter) {
            escaped.extend(letter.encode_utf8(&mut [0; 4]).bytes().map(|byte| format!("%{byte:02X}")));
        } else {
            escaped.push(letter);
        }
    }
    escaped
}

/// Undoes what [`Blanks::name`] does to a level. One that it cannot have made stays as it is.
pub(super) fn unescaped(level: &str) -> String {
    let decoded = percent_encoding::percent_decode_str(level).decode_utf8().ok();
    decoded.filter(|it| !it.contains(char::is_control)).map_or_else(|| level.to_owned(), Cow::into_owned)
}

fn value<'a>(field: &Field, message: &'a Outgoing) -> Option<Cow<'a, str>> {
    let event = &message.event;
    Some(match field {
        Field::Variable(name) => message.rows.as_ref()?.value(0, name)?.into(),
        Field::Header(name) => {
            event.headers.iter().find(|(given, _)| given.eq_ignore_ascii_case(name))?.1.as_str().into()
        }
        Field::Id => event.id.as_str().into(),
        Field::Uid => event.uid.to_string().into(),
        Field::Topic => event.topic.as_str().into(),
        Field::Time => clock::format(event.time).into(),
        Field::ContentType => message.content_type.as_str().into(),
        Field::Body => String::from_utf8_lossy(&message.body),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_level_comes_back_as_it_was() {
        for level in ["a.b", "*", "> 50%", "%2E", "æ/ø", ""] {
            let sent = escaped(level, '.', "*> ");
            assert!(!sent.contains(['.', '*', '>', ' ']), "{sent}");
            assert_eq!(unescaped(&sent), level);
        }
        assert_eq!(["100%", "%ff", "%0A"].map(unescaped), ["100%", "%ff", "%0A"]);
    }
}
