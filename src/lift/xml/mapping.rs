//! The compiled form of a mapping with an `[xml]` table.

use std::sync::Arc;
use std::time::Duration;

use oxiri::Iri;
use toml::Spanned;

use super::schema::Model;
use crate::lift::error::excerpt;
use crate::lift::mappings::manifest::{Manifest, Source, SplitTable, XmlTable};
use crate::lift::mappings::{Files, files};
use crate::lift::xslt::{Fault, FaultKind, Schema, Start, Stylesheet, Transform, Tree, XPath};
use crate::lift::{LiftError, LiftErrorKind, MappingError};

/// What a mapping with no stylesheet runs its `id` in.
const EMPTY_STYLESHEET: &str = "<stylesheet version='1.0' xmlns='http://www.w3.org/1999/XSL/Transform'/>";

pub(in crate::lift) struct XmlMapping {
    condition: Option<XPath>,
    /// Present only if the mapping asks for validation.
    schema: Option<Schema>,
    pub(super) stylesheet: Stylesheet,
    /// Present if there is no stylesheet, so that the graph is the structure with these datatypes.
    pub(super) model: Option<Box<Model>>,
    split: Option<Split>,
}

struct Split {
    items: XPath,
    ids: Vec<XPath>,
    context: Vec<String>,
}

impl XmlMapping {
    pub(in crate::lift) fn load(
        manifest: &Manifest,
        table: &Spanned<XmlTable>,
        source: &Source<'_>,
        files: &Arc<Files>,
        folder: &str,
    ) -> Result<Self, MappingError> {
        let loader = Loader { manifest, source, files, folder };
        let (span, table) = (table.span(), table.get_ref());
        let validate = table.validate.as_ref().filter(|validate| *validate.get_ref());
        if let (Some(validate), None) = (validate, &table.schema) {
            return Err(source.error(validate.span(), "`validate` needs a `schema`"));
        }
        let schema = table.schema.as_ref().map(|name| loader.file(name, |path| Schema::compile(files, path)));
        let schema = schema.transpose()?.filter(|_| validate.is_some());
        let (stylesheet, model) = match (&table.stylesheet, &table.schema) {
            (Some(name), _) => (loader.file(name, |path| Stylesheet::compile(files, path))?, None),
            (None, Some(name)) => {
                let empty = Arc::new(Files::in_memory("", [("empty.xsl", EMPTY_STYLESHEET)])?);
                let stylesheet = loader.file(name, |_| Stylesheet::compile(&empty, "empty.xsl"))?;
                (stylesheet, Some(Box::new(loader.model(name)?)))
            }
            (None, None) => return Err(source.error(span, "[xml] needs a `stylesheet`, a `schema` or both")),
        };
        Ok(Self {
            condition: manifest.when.xpath.as_ref().map(|text| loader.xpath(text)).transpose()?,
            schema,
            stylesheet,
            model,
            split: manifest.split.as_ref().map(|split| loader.split(split)).transpose()?,
        })
    }

    pub(in crate::lift) fn has_condition(&self) -> bool {
        self.condition.is_some()
    }

    /// Whether `[when]`'s `xpath` holds.
    pub(super) fn fits(&self, tree: &Tree, time: Duration) -> Result<bool, LiftError> {
        let holds = self.condition.as_ref().map_or(Ok(true), |condition| condition.holds(tree, time));
        holds.map_err(|fault| failure("`xpath`", fault))
    }

    pub(super) fn validate(&self, tree: &mut Tree) -> Result<(), LiftError> {
        let Some(Err(fault)) = self.schema.as_ref().map(|schema| schema.validate(tree)) else {
            return Ok(());
        };
        let error = LiftError::mapping(format!("the document breaks the schema: {}", fault.cause));
        Err(fault.position.into_iter().fold(error, LiftError::at))
    }

    #[cfg(feature = "cli")]
    pub(in crate::lift) fn stop_validating(&mut self) {
        self.schema = None;
    }

    pub(super) fn items(&self) -> Option<&XPath> {
        self.split.as_ref().map(|split| &split.items)
    }

    /// Marks the tree's items, and gives the number of events.
    pub(super) fn cut(&self, tree: &mut Tree, time: Duration) -> Result<usize, LiftError> {
        let Some(items) = self.items() else { return Ok(1) };
        items.mark_items(tree, time).map_err(|fault| failure("`items`", fault))?;
        Ok(tree.item_count())
    }

    /// The properties that lead from an item to the document around it, if the mapping splits.
    pub(super) fn context(&self) -> Option<&[String]> {
        self.split.as_ref().map(|split| &split.context[..])
    }

    /// The result of the stylesheet for the event at `index`, and its warnings.
    pub(super) fn transform(
        &self,
        transform: &mut Transform<'_>,
        index: usize,
        time: Duration,
    ) -> Result<(Tree, Vec<String>), LiftError> {
        let start = if self.split.is_some() { Start::Item(index) } else { Start::Document };
        transform.run(start, time).map_err(|fault| failure("the stylesheet", fault))
    }

    pub(super) fn id(
        &self,
        transform: &mut Transform<'_>,
        index: usize,
        time: Duration,
    ) -> Result<Option<String>, LiftError> {
        for xpath in self.split.iter().flat_map(|split| &split.ids) {
            let id =
                transform.string(xpath, Start::Item(index), time).map_err(|fault| failure("`id`", fault))?;
            if !id.trim().is_empty() {
                return Ok(Some(id.trim().to_owned()));
            }
        }
        Ok(None)
    }
}

/// An error in running a `part` of the mapping.
fn failure(part: &str, fault: Fault) -> LiftError {
    let place = match (&fault.file, fault.position) {
        (Some(file), Some(position)) => format!(" at {file}, {position}"),
        _ => String::new(),
    };
    let kind = if fault.kind == FaultKind::TooMuch { LiftErrorKind::Limit } else { LiftErrorKind::Mapping };
    LiftError::new(kind, format!("{part} stopped{place}: {}", cause(&fault)))
}

fn cause(fault: &Fault) -> String {
    match fault.kind {
        FaultKind::Refused => format!("{} is not among the mapping's files", excerpt(&fault.cause)),
        _ => fault.cause.clone(),
    }
}

struct Loader<'a> {
    manifest: &'a Manifest,
    source: &'a Source<'a>,
    files: &'a Files,
    folder: &'a str,
}

impl Loader<'_> {
    fn file<T>(
        &self,
        name: &Spanned<String>,
        compile: impl FnOnce(&str) -> Result<T, Fault>,
    ) -> Result<T, MappingError> {
        let Some(path) =
            files::join(self.folder, name.get_ref()).filter(|path| self.files.get(path).is_some())
        else {
            return Err(self
                .source
                .error(name.span(), format!("{:?} is not among the mapping's files", name.get_ref())));
        };
        compile(&path).map_err(|fault| {
            // A position with no file is in the text that leads to the stylesheet.
            let (file, position) = fault.file.as_ref().map_or((&path, None), |file| (file, fault.position));
            MappingError::new(self.files.display(file), position, cause(&fault))
        })
    }

    fn model(&self, name: &Spanned<String>) -> Result<Model, MappingError> {
        let path = self.file(name, |path| Ok(path.to_owned()))?;
        Model::read(self.files, &path)
            .map_err(|cause| MappingError::new(self.files.display(&path), None, cause))
    }

    fn xpath(&self, text: &Spanned<String>) -> Result<XPath, MappingError> {
        XPath::new(text.get_ref(), &self.manifest.namespaces).map_err(|fault| {
            self.source.error(text.span(), format!("this XPath is not valid: {}", fault.cause))
        })
    }

    fn split(&self, table: &Spanned<SplitTable>) -> Result<Split, MappingError> {
        let SplitTable { items, id, context } = table.get_ref();
        let items = items.as_ref().ok_or_else(|| self.source.error(table.span(), "[split] needs `items`"))?;
        let property = |iri: &Spanned<String>| {
            let refuse = |_| self.source.error(iri.span(), "`context` takes the full IRIs of properties");
            Iri::parse(iri.get_ref().clone()).map(Iri::into_inner).map_err(refuse)
        };
        Ok(Split {
            items: self.xpath(items)?,
            ids: id.0.iter().map(|id| self.xpath(id)).collect::<Result<_, _>>()?,
            context: context.0.iter().map(property).collect::<Result<_, _>>()?,
        })
    }
}
