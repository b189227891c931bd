//! The set of mappings: loading them, and choosing one for a document.

mod choice;
pub(super) mod files;
pub(super) mod manifest;
mod mapping;
mod packed;
mod when;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub(super) use files::Files;
pub(super) use mapping::{Mapping, Method};

use super::worker::{Isolation, Workers};
use super::{Batch, Document, Event, LiftError, Limits, MappingError};

const MANIFEST: &str = "mapping.toml";

/// Everything that is needed to read documents: the mappings, and the limits.
pub struct Mappings {
    pub(super) limits: Limits,
    /// Highest rank first.
    ranked: Vec<Mapping>,
    /// Present if XML is processed in workers.
    pub(super) isolation: Option<Isolation>,
    made_from: MappingsBuilder,
}

impl Default for Mappings {
    fn default() -> Self {
        let made_from = Self::builder().builtin(false);
        Self { limits: made_from.limits, ranked: Vec::new(), isolation: None, made_from }
    }
}

impl Mappings {
    /// Starts with the built-in mappings and the default limits.
    pub fn builder() -> MappingsBuilder {
        MappingsBuilder { builtin: true, limits: Limits::default(), trees: Vec::new(), workers: None }
    }

    /// Tells the document's format and encoding, chooses its mapping, and cuts it into events.
    pub fn read<'a>(&'a self, document: &Document<'a>) -> Result<Batch<'a>, LiftError> {
        Batch::read(self, document)
    }

    #[cfg(feature = "server")]
    pub(crate) fn limits(&self) -> &Limits {
        &self.limits
    }

    /// What these were built from, their workers included.
    pub(crate) fn to_builder(&self) -> MappingsBuilder {
        self.made_from.clone()
    }

    /// An event to thaw into, whose XML is parsed where that of these mappings is.
    pub(crate) fn new_event(&self) -> Event {
        let mut event = Event::default();
        event.parser = self.isolation.as_ref().map(Isolation::parser);
        event
    }
}

#[cfg(feature = "cli")]
impl Mappings {
    /// The name of the only mapping, if it has no `[when]` and so is used only where it is named.
    pub(super) fn only_by_name(&self) -> Option<&str> {
        let [only] = &self.ranked[..] else { return None };
        only.when.is_empty.then_some(&only.name)
    }

    pub(super) fn without_validation(mut self) -> Self {
        for mapping in &mut self.ranked {
            if let Method::Xml(xml) = &mut mapping.method {
                xml.stop_validating();
            }
        }
        self
    }
}

/// Gathers what [`Mappings`] are made from.
#[derive(Clone)]
#[must_use]
pub struct MappingsBuilder {
    builtin: bool,
    limits: Limits,
    trees: Vec<Arc<Files>>,
    workers: Option<Arc<Workers>>,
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

    /// With workers, this process never calls libxml2 or libxslt for these mappings or their events.
    pub(crate) fn workers(self, workers: Option<Arc<Workers>>) -> Self {
        Self { workers, ..self }
    }

    /// Adds one mapping's folder, or every mapping in the folders under `folder`. A mapping is named
    /// after its folder, and replaces a built-in one of that name.
    pub fn folder(self, folder: impl AsRef<Path>) -> Result<Self, MappingError> {
        self.tree(Files::read(folder.as_ref())?)
    }

    /// As [`folder`](Self::folder), for a folder called `name` that is held in memory: each file's path
    /// in it, with `/` between the parts, and its bytes.
    pub fn files(
        self,
        name: &str,
        files: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Vec<u8>>)>,
    ) -> Result<Self, MappingError> {
        self.tree(Files::in_memory(name, files)?)
    }

    /// Leaves out a mapping that was added, so that another can take its name.
    pub(crate) fn without(mut self, name: &str) -> Self {
        for files in &mut self.trees {
            if files.mappings().any(|(own, _)| own == name) {
                Arc::make_mut(files).forget(name);
            }
        }
        self
    }

    fn tree(mut self, files: Files) -> Result<Self, MappingError> {
        if files.mappings().next().is_none() {
            let cause = format!("there is no {MANIFEST} in this folder or under it");
            return Err(MappingError::new(files.display(""), None, cause));
        }
        self.trees.push(Arc::new(files));
        Ok(self)
    }

    /// Compiles the mappings.
    pub fn build(self) -> Result<Mappings, MappingError> {
        let builtin = self.builtin.then(|| Arc::new(Files::builtin()));
        let mut places = by_name(builtin.as_slice(), false)?;
        places.extend(by_name(&self.trees, true)?);
        let load = |(name, place): (_, Place<'_>)| {
            Mapping::load(place.files, name, place.folder, place.is_users, self.workers.is_some())
        };
        let mut ranked = places.into_iter().map(load).collect::<Result<Vec<_>, _>>()?;
        ranked.sort_by_key(|mapping| Reverse(mapping.rank));
        let isolate = |workers| Isolation::new(workers, self.pack(), self.limits.xslt_time);
        let isolation = self.workers.clone().map(isolate);
        let is_unproven =
            |mapping: &Mapping| mapping.rank.is_users && matches!(mapping.method, Method::Isolated);
        if let Some(isolation) = isolation.as_ref().filter(|_| ranked.iter().any(is_unproven)) {
            isolation.check()?;
        }
        Ok(Mappings { limits: self.limits, ranked, isolation, made_from: self })
    }
}

/// Where a mapping lies.
struct Place<'a> {
    files: &'a Arc<Files>,
    folder: &'a str,
    is_users: bool,
}

fn by_name(trees: &[Arc<Files>], is_users: bool) -> Result<BTreeMap<&str, Place<'_>>, MappingError> {
    let mut places = BTreeMap::new();
    for files in trees {
        for (name, folder) in files.mappings() {
            if let Some(other) = places.insert(name, Place { files, folder, is_users }) {
                let cause = format!("{} is also a mapping named `{name}`", other.files.display(other.folder));
                return Err(MappingError::new(files.display(folder), None, cause));
            }
        }
    }
    Ok(places)
}
