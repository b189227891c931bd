//! `[when]`: the documents that a mapping applies to.

use toml::Spanned;

use super::manifest::{Source, Texts, WhenTable};
use crate::graph::topic;
use crate::lift::format::{self, Format};
use crate::lift::{Document, MappingError};

/// The conditions on a document's labels and root. Each kind of mapping tests the content itself.
pub(in crate::lift) struct When {
    roots: Vec<Root>,
    media_types: Vec<String>,
    topics: Vec<String>,
    /// With no condition at all, a mapping is used only where it is named.
    pub(super) is_empty: bool,
}

struct Root {
    /// `None` for any namespace, and empty for none.
    namespace: Option<String>,
    local: String,
}

impl When {
    pub(super) fn new(table: &WhenTable, is_xml: bool, source: &Source<'_>) -> Result<Self, MappingError> {
        let WhenTable { root, media_type, topic, keys, xpath } = table;
        let (misplaced, cause) = if is_xml {
            (keys.0.first(), "`keys` is for a mapping with [map]; XML has `root` and `xpath`")
        } else {
            (root.0.first().or(xpath.as_ref()), "`root` and `xpath` are for a mapping with [xml]")
        };
        if let Some(value) = misplaced {
            return Err(source.error(value.span(), cause));
        }
        Ok(Self {
            roots: each(root, source, parse_root)?,
            media_types: each(media_type, source, parse_media_type)?,
            topics: each(topic, source, topic::normalize_filter)?,
            is_empty: xpath.is_none() && [root, media_type, topic, keys].iter().all(|list| list.0.is_empty()),
        })
    }

    /// Whether the topic and the media type fit.
    #[inline]
    pub(super) fn admits(&self, document: &Document<'_>, format: Format) -> bool {
        let covers =
            |filter: &String| document.topic.is_some_and(|topic| topic::topic_matches(filter, topic));
        let names = |media_type: &String| {
            media_type == format.media_type()
                || label(document, format).is_some_and(|label| label.eq_ignore_ascii_case(media_type))
        };
        !self.is_empty && any_or_none(&self.topics, covers) && any_or_none(&self.media_types, names)
    }

    pub(in crate::lift) fn names_root(&self) -> bool {
        !self.roots.is_empty()
    }

    /// `namespace` is `None` while it is not known.
    pub(in crate::lift) fn admits_root(&self, namespace: Option<&str>, local: &str) -> bool {
        any_or_none(&self.roots, |root| {
            root.local == local
                && root.namespace.as_ref().zip(namespace).is_none_or(|(wanted, actual)| wanted == actual)
        })
    }
}

/// The publisher's media type, unless the content proved it wrong.
fn label<'a>(document: &Document<'a>, format: Format) -> Option<&'a str> {
    let agrees = |labelled: Format| {
        labelled == format || labelled.is_xml() && format.is_xml() || labelled.is_json() && format.is_json()
    };
    document.content_type.filter(|label| Format::of_media_type(label).is_none_or(agrees)).map(format::essence)
}

fn any_or_none<T>(list: &[T], test: impl FnMut(&T) -> bool) -> bool {
    list.is_empty() || list.iter().any(test)
}

fn each<T>(
    texts: &Texts,
    source: &Source<'_>,
    parse: fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, MappingError> {
    let parse =
        |text: &Spanned<String>| parse(text.get_ref()).map_err(|cause| source.error(text.span(), cause));
    texts.0.iter().map(parse).collect()
}

fn parse_root(text: &str) -> Result<Root, String> {
    let (namespace, local) =
        text.strip_prefix('{').and_then(|rest| rest.split_once('}')).unwrap_or(("", text));
    if local.is_empty() || local.contains(|c: char| c.is_whitespace() || "{}:/*<>".contains(c)) {
        return Err(format!("{text:?} is no element name; write `name`, `{{namespace}}name` or `{{*}}name`"));
    }
    Ok(Root { namespace: (namespace != "*").then(|| namespace.to_owned()), local: local.to_owned() })
}

fn parse_media_type(text: &str) -> Result<String, String> {
    if !text.contains('/') || text.contains([';', '*', ' ']) {
        return Err(format!("{text:?} is no media type; write one such as \"text/csv\", with no parameters"));
    }
    Ok(text.to_ascii_lowercase())
}
