//! `mapping.toml`, as it is written.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde::Deserialize;
use serde::de::{self, Deserializer, SeqAccess, Visitor};
use toml::Spanned;

use crate::lift::{MappingError, Position};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::lift) struct Manifest {
    /// For those who read the file.
    #[serde(default, rename = "description")]
    _description: String,
    #[serde(default)]
    pub(super) priority: i64,
    #[serde(default)]
    pub(in crate::lift) when: WhenTable,
    #[serde(default)]
    pub(in crate::lift) namespaces: BTreeMap<String, String>,
    pub(in crate::lift) xml: Option<Spanned<XmlTable>>,
    pub(in crate::lift) split: Option<Spanned<SplitTable>>,
    pub(in crate::lift) map: Option<Spanned<toml::Table>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(in crate::lift) struct WhenTable {
    pub(super) root: Texts,
    pub(super) media_type: Texts,
    pub(super) topic: Texts,
    pub(in crate::lift) keys: Texts,
    pub(in crate::lift) xpath: Option<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::lift) struct XmlTable {
    pub(in crate::lift) stylesheet: Option<Spanned<String>>,
    pub(in crate::lift) schema: Option<Spanned<String>>,
    pub(in crate::lift) validate: Option<Spanned<bool>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::lift) struct SplitTable {
    pub(in crate::lift) items: Option<Spanned<String>>,
    #[serde(default)]
    pub(in crate::lift) id: Texts,
    #[serde(default)]
    pub(in crate::lift) context: Texts,
}

/// A string or a list of strings, each with its place.
#[derive(Default)]
pub(in crate::lift) struct Texts(pub(in crate::lift) Vec<Spanned<String>>);

impl<'de> Deserialize<'de> for Texts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Spanned::<OneOrMany>::deserialize(deserializer)?;
        let span = value.span();
        Ok(Self(match value.into_inner() {
            OneOrMany::One(text) => vec![Spanned::new(span, text)],
            OneOrMany::Many(texts) => texts,
        }))
    }
}

/// Serde's untagged enums would lose the places.
enum OneOrMany {
    One(String),
    Many(Vec<Spanned<String>>),
}

impl<'de> Deserialize<'de> for OneOrMany {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = OneOrMany;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or a list of strings")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<OneOrMany, E> {
                Ok(OneOrMany::One(text.to_owned()))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<OneOrMany, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(list)).map(OneOrMany::Many)
            }
        }
        deserializer.deserialize_any(Either)
    }
}

/// The text of a `mapping.toml`, for errors that point into it.
pub(in crate::lift) struct Source<'a> {
    file: String,
    text: Cow<'a, str>,
}

impl<'a> Source<'a> {
    pub(super) fn new(file: String, bytes: &'a [u8]) -> Result<Self, MappingError> {
        match encoding_rs::UTF_8.decode(bytes) {
            (text, _, false) => Ok(Self { file, text }),
            (text, _, true) => {
                let at = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
                Err(Self { file, text }.error(at..at, "this is not UTF-8"))
            }
        }
    }

    pub(super) fn parse(&self) -> Result<Manifest, MappingError> {
        toml::from_str(&self.text).map_err(|error| {
            self.error(error.span().unwrap_or(0..0), error.message().replace(" field `", " key `"))
        })
    }

    pub(in crate::lift) fn text(&self) -> &str {
        &self.text
    }

    pub(in crate::lift) fn error(&self, span: Range<usize>, cause: impl fmt::Display) -> MappingError {
        MappingError::new(&self.file, Some(Position::of(self.text.as_bytes(), span.start)), cause)
    }
}
