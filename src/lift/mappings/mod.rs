//! The set of mappings: loading them, and choosing one for a document.

use std::path::Path;

use super::{Batch, Document, LiftError, Limits, MappingError};

/// Everything that is needed to read documents: the mappings, and the limits.
#[derive(Default)]
pub struct Mappings {
    pub(super) limits: Limits,
}

impl Mappings {
    /// Starts with the built-in mappings and the default limits.
    pub fn builder() -> MappingsBuilder {
        MappingsBuilder { builtin: true, limits: Limits::default() }
    }

    /// Tells the document's format and encoding, chooses its mapping, and cuts it into events.
    pub fn read<'a>(&'a self, document: &Document<'a>) -> Result<Batch<'a>, LiftError> {
        Batch::read(self, document)
    }
}

/// Gathers what [`Mappings`] are made from.
pub struct MappingsBuilder {
    builtin: bool,
    limits: Limits,
}

impl MappingsBuilder {
    /// Whether to include the built-in mappings.
    pub fn builtin(self, builtin: bool) -> Self {
        Self { builtin, ..self }
    }

    /// Replaces the default limits.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Adds one mapping's folder, or every mapping in the folders under `folder`.
    pub fn folder(self, folder: impl AsRef<Path>) -> Result<Self, MappingError> {
        Err(MappingError::new(folder.as_ref().display(), None, "no mapping can be loaded"))
    }

    /// Compiles the mappings.
    pub fn build(self) -> Result<Mappings, MappingError> {
        Ok(Mappings { limits: self.limits })
    }
}
