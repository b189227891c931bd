//! One mapping, compiled from its folder.

use std::sync::Arc;

use super::manifest::Source;
use super::when::When;
use super::{Files, MANIFEST};
use crate::lift::MappingError;
use crate::lift::format::Format;
use crate::lift::map::Schema;
use crate::lift::xml::XmlMapping;

pub(in crate::lift) struct Mapping {
    pub(in crate::lift) name: String,
    pub(in crate::lift) when: When,
    pub(in crate::lift) method: Method,
    pub(super) rank: Rank,
}

/// How a mapping makes its graph.
pub(in crate::lift) enum Method {
    Xml(XmlMapping),
    /// An XML mapping, which only workers compile.
    Isolated,
    Map(Schema),
}

/// Of the mappings that apply to a document, the greatest is used.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub(super) is_users: bool,
    pub(super) priority: i64,
}

impl Mapping {
    /// `folder` is empty or ends in a slash.
    pub(super) fn load(
        files: &Arc<Files>,
        name: &str,
        folder: &str,
        is_users: bool,
        is_isolated: bool,
    ) -> Result<Self, MappingError> {
        let path = format!("{folder}{MANIFEST}");
        let source = Source::new(files.display(&path), files.get(&path).unwrap_or_default())?;
        let manifest = source.parse()?;
        let method = match (&manifest.xml, &manifest.map) {
            (Some(_), None) if is_isolated => Method::Isolated,
            (Some(xml), None) => Method::Xml(XmlMapping::load(&manifest, xml, &source, files, folder)?),
            (None, Some(_)) => Method::Map(Schema::load(&manifest, &source)?),
            (Some(_), Some(map)) => {
                return Err(source.error(map.span(), "a mapping has [xml] or [map], not both"));
            }
            (None, None) => return Err(source.error(0..0, "a mapping needs an [xml] or a [map] table")),
        };
        let when = When::new(&manifest.when, manifest.xml.is_some(), &source)?;
        Ok(Self { name: name.to_owned(), when, method, rank: Rank { is_users, priority: manifest.priority } })
    }

    #[inline]
    pub(super) fn reads(&self, format: Format) -> bool {
        match self.method {
            Method::Xml(_) | Method::Isolated => format.is_xml(),
            Method::Map(_) => format.is_json() || matches!(format, Format::Form | Format::Csv),
        }
    }
}
