//! A JSON text, a form or a row that a map schema has taken, and its events.

use std::borrow::Cow;
use std::sync::Arc;

use super::Schema;
use super::expression::{Scope, Value};
use super::rule::Writer;
use super::schema::escapes_ascii;
use super::spelling::Spelling;
use super::tree::{Node, Tree};
use crate::graph::{GraphName, Kind, TermId};
use crate::lift::csv::Table;
use crate::lift::format::Format;
use crate::lift::mappings::{Mapping, Method};
use crate::lift::{Document, Event, LiftError, Limits, Mappings, Position};

pub(in crate::lift) struct Items<'a> {
    pub(in crate::lift) name: &'a str,
    schema: &'a Schema,
    tree: Tree,
    spelling: Spelling,
    /// The items' numbers in the tree, unless the path to them leads nowhere.
    numbers: Option<Vec<usize>>,
}

impl<'a> Items<'a> {
    /// Gives `None` if no mapping takes the text.
    #[inline]
    pub(in crate::lift) fn read(
        mappings: &'a Mappings,
        document: &Document<'_>,
        format: Format,
        text: &str,
    ) -> Result<Option<Arc<Self>>, LiftError> {
        Self::spelled(mappings, document, format, text, Spelling::Unstated)
    }

    /// As [`Items::read`], for the fragment of a row of `table`.
    pub(in crate::lift) fn of_row(
        mappings: &'a Mappings,
        document: &Document<'_>,
        table: &Table,
        fragment: &str,
    ) -> Result<Option<Arc<Self>>, LiftError> {
        let spelling =
            if table.decimal_comma.is_some() { Spelling::AmongDecimalCommas } else { Spelling::Unstated };
        Self::spelled(mappings, document, Format::Csv, fragment, spelling)
    }

    #[inline]
    fn spelled(
        mappings: &'a Mappings,
        document: &Document<'_>,
        format: Format,
        text: &str,
        spelling: Spelling,
    ) -> Result<Option<Arc<Self>>, LiftError> {
        if !is_worth_a_tree(mappings, document, format, text, |_| true) {
            return Ok(None);
        }
        let tree = Tree::read(format, text, &mappings.limits)?;
        let fits = |mapping| Ok(schema_of(mapping).is_some_and(|schema| schema.fits(&tree)));
        let Some(Mapping { name, method: Method::Map(schema), .. }) =
            mappings.choose(document, format, fits)?
        else {
            return Ok(None);
        };
        // A form or a row is one item, so that a schema can serve it and a JSON list of the like.
        let numbers = if format.is_json() { schema.items(&tree) } else { Some(vec![tree.root().number]) };
        Ok(Some(Arc::new(Self { name, schema, tree, spelling, numbers })))
    }

    /// False only if no mapping takes any of these lines of JSON.
    pub(in crate::lift) fn may_be_in(mappings: &Mappings, document: &Document<'_>, lines: &str) -> bool {
        document.mapping.is_some() || is_worth_a_tree(mappings, document, Format::Json, lines, |_| true)
    }

    /// Gives `None` unless a mapping cuts the JSON text into items. Errors are left for [`Items::read`].
    #[inline]
    pub(in crate::lift) fn of_split(
        mappings: &'a Mappings,
        document: &Document<'_>,
        json: &str,
    ) -> Option<Arc<Self>> {
        is_worth_a_tree(mappings, document, Format::Json, json, Schema::has_items).then_some(())?;
        Self::read(mappings, document, Format::Json, json).ok()?.filter(|items| items.is_split())
    }

    pub(in crate::lift) fn len(&self) -> usize {
        self.numbers.as_ref().map_or(0, Vec::len)
    }

    /// False if the one event is the whole text.
    pub(in crate::lift) fn is_split(&self) -> bool {
        self.numbers.as_deref() != Some(&[self.tree.root().number])
    }

    pub(in crate::lift) fn keeps_source(&self) -> bool {
        self.schema.keeps_source
    }

    pub(in crate::lift) fn warning(&self) -> Option<String> {
        self.numbers
            .is_none()
            .then(|| format!("mapping `{}`: `items` leads nowhere, so there are no events", self.name))
    }

    /// Tells `found` the path and the text of each value that the mapping does not read.
    #[cfg(feature = "cli")]
    pub(in crate::lift) fn unread(&self, found: &mut impl FnMut(&str, &str)) {
        super::unread::unread(self.schema, &self.tree, self.numbers.as_deref().unwrap_or_default(), found);
    }

    fn item(&self, index: usize) -> Node<'_> {
        self.tree.node(self.numbers.as_deref().unwrap_or_default()[index])
    }

    /// The line of `text` on which each item starts, or for a lone value the item before it.
    pub(in crate::lift) fn lines(&self, text: &str) -> impl Iterator<Item = usize> {
        (0..self.len()).scan((0, 1), move |(at, line), index| {
            let start = self.item(index).span().map_or(*at, |span| span.start.max(*at));
            *line += Position::of(&text.as_bytes()[*at..start], usize::MAX).line - 1;
            *at = start;
            Some(*line)
        })
    }

    /// An item of `text` as JSON of its own.
    pub(in crate::lift) fn fragment<'t>(&'t self, index: usize, text: &'t str) -> Cow<'t, str> {
        match (self.item(index).span(), self.item(index).literal()) {
            (Some(span), _) => text[span].into(),
            (None, Some((Kind::String, string))) => serde_json::Value::from(string).to_string().into(),
            (None, literal) => literal.map_or("null", |(_, text)| text).into(),
        }
    }

    /// Gives an event that has begun its graph and its id.
    pub(in crate::lift) fn fill(
        &self,
        index: usize,
        limits: &Limits,
        event: &mut Event,
    ) -> Result<(), LiftError> {
        let document = Scope::of(self.tree.root());
        let scope = document.enter(Value::Node(self.item(index)));
        let (terms, arcs) = event.graph.split_mut(GraphName::Default);
        let mut writer =
            Writer { limits, spelling: self.spelling, terms, arcs, warnings: &mut event.warnings };
        writer
            .write(TermId::THIS, &self.schema.rules, &scope)
            .map_err(|error| error.in_mapping(self.name))?;
        if arcs.pushed().is_empty() {
            let cause = event.warnings.first().map_or("none of its paths leads to a value", String::as_str);
            return Err(LiftError::mapping(format!("it gave no triples: {cause}")).in_mapping(self.name));
        }
        let split = self.schema.split.as_ref();
        let id = split.map(|split| split.id.text(&scope, &mut event.warnings));
        id.iter().map(|id| id.trim()).filter(|id| !id.is_empty()).for_each(|id| event.set_id(id));
        event.set_mapping(self.name, split.map(|split| &split.context[..]));
        Ok(())
    }
}

#[inline]
fn is_worth_a_tree(
    mappings: &Mappings,
    document: &Document<'_>,
    format: Format,
    text: &str,
    is_wanted: impl Fn(&Schema) -> bool,
) -> bool {
    if document.mapping.is_some() {
        return mappings
            .named(document, format)
            .map_or(true, |named| named.and_then(schema_of).is_some_and(is_wanted));
    }
    let mut schemas = mappings
        .candidates(document, format)
        .filter_map(schema_of)
        .filter(|schema| is_wanted(schema))
        .peekable();
    schemas.peek().is_some()
        && (!format.is_json() || schemas.any(|schema| schema.may_fit(text)) || escapes_ascii(text.as_bytes()))
}

#[inline]
fn schema_of(mapping: &Mapping) -> Option<&Schema> {
    if let Method::Map(schema) = &mapping.method { Some(schema) } else { None }
}
