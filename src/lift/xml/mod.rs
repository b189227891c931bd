//! XML to graphs: through a mapping's stylesheet, or else as its own structure.

#[cfg(feature = "workloads")]
mod baseline;
mod items;
mod mapping;
mod mend;
mod parse;
mod prolog;
pub(super) mod schema;
mod structure;
mod triples;
mod xpath;

#[cfg(feature = "workloads")]
pub use baseline::libxslt_alone;
pub(super) use items::{Items, admits_root, takes};
pub(super) use mapping::XmlMapping;
pub(super) use parse::parse;
pub(super) use prolog::Prolog;
pub(super) use structure::structure;
#[cfg(any(test, fuzzing))]
pub(super) use triples::compare as compare_readers;
pub(super) use xpath::Tested;
pub(crate) use xpath::{XPathTest, XPathVerdict};

/// Whether XML 1.0 allows it in a document.
#[inline]
pub(crate) fn is_xml_character(c: char) -> bool {
    matches!(c, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..)
}
