//! Choosing the one mapping for a document.

use super::{Mapping, Mappings};
use crate::lift::error::excerpt;
use crate::lift::format::Format;
use crate::lift::{Document, LiftError};

impl Mappings {
    /// The mappings that the document's format, topic and media type allow, highest rank first.
    #[inline]
    pub(in crate::lift) fn candidates<'a>(
        &'a self,
        document: &Document<'_>,
        format: Format,
    ) -> impl Iterator<Item = &'a Mapping> {
        self.ranked
            .iter()
            .filter(move |mapping| mapping.reads(format) && mapping.when.admits(document, format))
    }

    /// The mapping that the document names, if it names one. It is an error if that cannot read `format`.
    #[inline]
    pub(in crate::lift) fn named(
        &self,
        document: &Document<'_>,
        format: Format,
    ) -> Result<Option<&Mapping>, LiftError> {
        let Some(name) = document.mapping else { return Ok(None) };
        match self.ranked.iter().find(|mapping| mapping.name == name) {
            Some(mapping) if mapping.reads(format) => Ok(Some(mapping)),
            Some(_) => Err(LiftError::mapping(format!("it cannot read {}", format.name())).in_mapping(name)),
            None => Err(self.unknown(name)),
        }
    }

    /// The mapping that the document names, else the highest candidate whose conditions on the content
    /// hold, as `fits` tells.
    #[inline]
    pub(in crate::lift) fn choose<'a>(
        &'a self,
        document: &Document<'_>,
        format: Format,
        mut fits: impl FnMut(&'a Mapping) -> Result<bool, LiftError>,
    ) -> Result<Option<&'a Mapping>, LiftError> {
        if let Some(mapping) = self.named(document, format)? {
            return Ok(Some(mapping));
        }
        let mut chosen: Option<&Mapping> = None;
        for mapping in self.candidates(document, format) {
            if chosen.is_some_and(|chosen| chosen.rank > mapping.rank) {
                break;
            }
            if fits(mapping).map_err(|error| error.in_mapping(&mapping.name))?
                && let Some(first) = chosen.replace(mapping)
            {
                return Err(tie(first, mapping));
            }
        }
        Ok(chosen)
    }

    /// Refuses a name that no mapping has.
    #[cfg(feature = "server")]
    pub(crate) fn check_name(&self, name: &str) -> Result<(), LiftError> {
        if self.ranked.iter().any(|mapping| mapping.name == name) { Ok(()) } else { Err(self.unknown(name)) }
    }

    #[cold]
    fn unknown(&self, name: &str) -> LiftError {
        let mut known: Vec<_> = self.ranked.iter().map(|mapping| mapping.name.as_str()).collect();
        known.sort_unstable();
        let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        LiftError::mapping(format!("there is no mapping named {}; loaded: {known}", excerpt(name)))
    }
}

#[cold]
fn tie(first: &Mapping, second: &Mapping) -> LiftError {
    LiftError::mapping(format!(
        "the mappings `{}` and `{}` both apply, with priority {}; raise one's `priority`, narrow its [when], \
         or name the one to use",
        first.name, second.name, first.rank.priority
    ))
}
