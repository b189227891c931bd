//! What the benchmark compares the lifting of XML with.

use crate::lift::format::Format;
use crate::lift::mappings::Method;
use crate::lift::{Document, Mappings};

/// Has libxml2 and libxslt alone parse `text`, and transform it in one run of the stylesheet of
/// `mapping`. Gives the number of elements at the top of the result.
pub fn libxslt_alone(mappings: &Mappings, mapping: &str, text: &str) -> Option<usize> {
    let Method::Xml(xml) = &mappings.named(&Document::new(text).mapping(mapping), Format::Xml).ok()??.method
    else {
        return None;
    };
    Some(xml.stylesheet.run_bare(text, xml.items())?.roots().count())
}
