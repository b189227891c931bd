//! What a publisher hands over.

use std::time::SystemTime;

/// Borrowed bytes and what is known about them. One document holds any number of events.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Document<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) content_type: Option<&'a str>,
    pub(crate) file_name: Option<&'a str>,
    pub(crate) topic: Option<&'a str>,
    pub(crate) id: Option<&'a str>,
    pub(crate) time: Option<SystemTime>,
    pub(crate) publisher: Option<&'a str>,
    pub(crate) headers: &'a [(String, String)],
    pub(crate) mapping: Option<&'a str>,
    /// Whether it is a CloudEvent's data, whose media type was chosen and is no client's default.
    pub(crate) is_data: bool,
    /// Whether it is one event with just this id, body and headers, whatever the body looks like.
    pub(crate) is_verbatim: bool,
    /// Whether it is one version of a document that changes, so that a part's place does not tell which part it is.
    pub(crate) is_snapshot: bool,
}

impl<'a> Document<'a> {
    /// A document whose format will be told from its content.
    pub fn new(bytes: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self {
            bytes: bytes.as_ref(),
            content_type: None,
            file_name: None,
            topic: None,
            id: None,
            time: None,
            publisher: None,
            headers: &[],
            mapping: None,
            is_data: false,
            is_verbatim: false,
            is_snapshot: false,
        }
    }

    /// The media type, with its `charset` if it has one.
    pub fn content_type(self, content_type: impl Into<Option<&'a str>>) -> Self {
        Self { content_type: content_type.into(), ..self }
    }

    /// The name of the file, whose extension stands in for a media type.
    pub fn file_name(self, file_name: impl Into<Option<&'a str>>) -> Self {
        Self { file_name: file_name.into(), ..self }
    }

    /// The topic that it is published to.
    pub fn topic(self, topic: impl Into<Option<&'a str>>) -> Self {
        Self { topic: topic.into(), ..self }
    }

    /// The publisher's key for it. Of several events, those with no id of their own get `id#1`, `id#2` and so on.
    pub fn id(self, id: impl Into<Option<&'a str>>) -> Self {
        Self { id: id.into(), ..self }
    }

    /// When it was published.
    pub fn time(self, time: impl Into<Option<SystemTime>>) -> Self {
        Self { time: time.into(), ..self }
    }

    /// Who published it.
    pub fn publisher(self, publisher: impl Into<Option<&'a str>>) -> Self {
        Self { publisher: publisher.into(), ..self }
    }

    /// The publisher's headers, as names and values. A name may repeat.
    pub fn headers(self, headers: &'a [(String, String)]) -> Self {
        Self { headers, ..self }
    }

    /// The name of a mapping to use, whatever its `[when]` says.
    pub fn mapping(self, mapping: impl Into<Option<&'a str>>) -> Self {
        Self { mapping: mapping.into(), ..self }
    }
}
