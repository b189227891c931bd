//! Bytes to graphs: telling a document's format, cutting it into events, and mapping them.

mod batch;
mod body;
#[cfg(feature = "cli")]
mod check;
pub(crate) mod cloudevents;
mod csv;
mod decode;
mod detect;
mod document;
#[cfg(feature = "cli")]
mod draft;
mod envelope;
mod error;
mod event;
mod fingerprint;
mod form;
mod format;
mod frozen;
mod functions;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod json;
mod limits;
mod lines;
#[cfg(feature = "server")]
mod listing;
mod map;
mod mappings;
#[cfg(feature = "server")]
pub(crate) mod named;
mod names;
mod parts;
mod rdf;
pub(crate) mod reshape;
#[cfg(feature = "cli")]
mod samples;
mod sniff;
mod soap;
#[cfg(test)]
mod tests;
mod verbatim;
mod views;
mod worker;
mod xml;
mod xslt;

pub use batch::Batch;
#[cfg(feature = "cli")]
pub(crate) use check::{Checker, Findings};
pub use document::Document;
#[cfg(feature = "cli")]
pub(crate) use draft::draft;
#[cfg(feature = "cli")]
pub(crate) use error::excerpt;
pub use error::{LiftError, LiftErrorKind, MappingError, Position};
pub use event::Event;
#[cfg(feature = "server")]
pub(crate) use event::adopt::Mapped;
pub(crate) use functions::geometry;
#[cfg(feature = "mail")]
pub(crate) use functions::html::text as html_text;
#[cfg(feature = "server")]
pub(crate) use functions::time::instant;
pub use limits::Limits;
#[cfg(feature = "server")]
pub(crate) use listing::Listing;
pub use mappings::{Mappings, MappingsBuilder};
#[cfg(feature = "server")]
pub use worker::enable_workers;
#[cfg(feature = "server")]
pub(crate) use worker::{Change as WorkerChange, Loss, Settings as WorkerSettings, Workers};
#[cfg(feature = "workloads")]
pub use xml::libxslt_alone;
pub(crate) use xml::{XPathTest, XPathVerdict, is_xml_character};
#[cfg(feature = "workloads")]
pub use xslt::Libxml2Alone;
pub(crate) use xslt::{is_xml_name, xpath_number};

/// A document as text, in the encoding that lifting would find.
#[cfg(feature = "server")]
pub(crate) fn text_of<'a>(bytes: &'a [u8], content_type: Option<&str>) -> std::borrow::Cow<'a, str> {
    decode::decode(bytes, content_type.and_then(format::charset), &mut Vec::new()).content
}

/// The media type that a file's extension stands for, or that of the CloudEvents in it.
#[cfg(feature = "cli")]
pub(crate) fn media_type_of_file(name: &str, bytes: &[u8]) -> Option<&'static str> {
    let (named, document) = (format::Format::of_file_name(name)?, Document::new(bytes).file_name(name));
    let detected = named.is_json().then(|| detect::detect(&document, &mut Vec::new()).ok()).flatten();
    Some(match detected.and_then(|detected| cloudevents::Mode::shown(&document, &detected)) {
        None => named.media_type(),
        Some(cloudevents::Mode::Batch) => cloudevents::BATCH,
        Some(_) => cloudevents::STRUCTURED,
    })
}
