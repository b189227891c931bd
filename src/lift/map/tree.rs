//! A JSON value, a form or a row, held so that paths can be followed in it.

use std::fmt;
use std::ops::Range;

use crate::graph::Kind;
use crate::lift::format::Format;
use crate::lift::json::Sink;
use crate::lift::{LiftError, Limits, body};

/// The values in the order of the text, each container before what it holds.
#[derive(Default)]
pub(super) struct Tree {
    /// The keys and the literals, end to end.
    texts: String,
    entries: Vec<Entry>,
    /// Spreadsheets are edited by people, to whom `Name` and `name` are one column.
    ignores_case: bool,
}

struct Entry {
    key: Range<usize>,
    shape: Shape,
    /// A literal's place in `texts`, or a container's in the document.
    span: Range<usize>,
    /// The number of the first entry that is not inside this one.
    end: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Null,
    Literal(Kind),
    Object,
    Array,
}

impl Tree {
    pub(super) fn read(format: Format, text: &str, limits: &Limits) -> Result<Self, LiftError> {
        let mut tree = Self { ignores_case: format == Format::Csv, ..Self::default() };
        body::values(format, text, limits, &mut String::new(), &mut tree, Place::default())?;
        Ok(tree)
    }

    pub(super) fn root(&self) -> Node<'_> {
        self.node(0)
    }

    pub(super) fn node(&self, number: usize) -> Node<'_> {
        Node { tree: self, number }
    }

    fn keep(&mut self, text: &str) -> Range<usize> {
        self.texts.push_str(text);
        self.texts.len() - text.len()..self.texts.len()
    }

    fn push(&mut self, place: Place, shape: Shape, span: Range<usize>) -> Place {
        let number = self.entries.len();
        self.entries.push(Entry { key: place.key.0..place.key.1, shape, span, end: number + 1 });
        Place { container: number, key: (0, 0) }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    container: usize,
    key: (usize, usize),
}

impl Sink for Tree {
    type Place = Place;

    fn literal(&mut self, place: Place, kind: Kind, text: &str) {
        let span = self.keep(text);
        self.push(place, Shape::Literal(kind), span);
    }

    fn null(&mut self, place: Place) {
        self.push(place, Shape::Null, 0..0);
    }

    fn empty_cell(&mut self, object: Place, key: &str) {
        let place = self.key(object, key);
        self.null(place);
    }

    fn object(&mut self, place: Place) -> Place {
        self.push(place, Shape::Object, 0..0)
    }

    fn key(&mut self, object: Place, key: &str) -> Place {
        let key = self.keep(key);
        Place { key: (key.start, key.end), ..object }
    }

    fn array(&mut self, place: Place) -> Place {
        self.push(place, Shape::Array, 0..0)
    }

    fn close(&mut self, place: Place, span: Range<usize>) {
        let end = self.entries.len();
        let container = &mut self.entries[place.container];
        (container.span, container.end) = (span, end);
    }
}

/// One value of a tree.
#[derive(Clone, Copy)]
pub(super) struct Node<'t> {
    tree: &'t Tree,
    pub(super) number: usize,
}

impl<'t> Node<'t> {
    fn entry(self) -> &'t Entry {
        &self.tree.entries[self.number]
    }

    pub(super) fn shape(self) -> Shape {
        self.entry().shape
    }

    pub(super) fn literal(self) -> Option<(Kind, &'t str)> {
        let Shape::Literal(kind) = self.shape() else { return None };
        Some((kind, &self.tree.texts[self.entry().span.clone()]))
    }

    /// Where an object is in the document.
    pub(super) fn span(self) -> Option<Range<usize>> {
        (self.shape() == Shape::Object).then(|| self.entry().span.clone())
    }

    pub(super) fn key(self) -> &'t str {
        &self.tree.texts[self.entry().key.clone()]
    }

    pub(super) fn has_key(self, key: &str) -> bool {
        let own = self.key();
        own == key
            || self.tree.ignores_case
                && own.chars().flat_map(char::to_lowercase).eq(key.chars().flat_map(char::to_lowercase))
    }

    pub(super) fn children(self) -> impl Iterator<Item = Self> {
        let inside = move |number: usize| (number < self.entry().end).then(|| self.tree.node(number));
        std::iter::successors(inside(self.number + 1), move |child| inside(child.entry().end))
    }

    /// Itself or, for an array, its elements and those of the arrays among them.
    pub(super) fn flattened(self) -> impl Iterator<Item = Self> {
        let inside = move |number: usize| (number < self.entry().end).then(|| self.tree.node(number));
        let next = move |node: &Self| {
            inside(if node.shape() == Shape::Array { node.number + 1 } else { node.entry().end })
        };
        std::iter::successors(Some(self), next).filter(|node| node.shape() != Shape::Array)
    }
}

/// As JSON.
impl fmt::Display for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (is_object, quoted) = (self.shape() == Shape::Object, |text: &str| serde_json::Value::from(text));
        match self.literal() {
            Some((Kind::String, text)) => return write!(f, "{}", quoted(text)),
            Some((_, text)) => return f.write_str(text),
            None if self.shape() == Shape::Null => return f.write_str("null"),
            None => f.write_str(if is_object { "{" } else { "[" })?,
        }
        for (at, child) in self.children().enumerate() {
            f.write_str(if at == 0 { "" } else { "," })?;
            if is_object {
                write!(f, "{}:", quoted(&self.tree.texts[child.entry().key.clone()]))?;
            }
            write!(f, "{child}")?;
        }
        f.write_str(if is_object { "}" } else { "]" })
    }
}
