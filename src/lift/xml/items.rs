//! An XML document that a mapping has taken, and its events.

use parking_lot::Mutex;

use super::parse::parse;
use super::prolog::Prolog;
use super::{XmlMapping, structure, triples};
use crate::graph::GraphName;
use crate::lift::detect::Detected;
use crate::lift::event::Reading;
use crate::lift::format::Format;
use crate::lift::mappings::{Mapping, Method};
use crate::lift::xslt::{Content, Element, Transform, Tree};
use crate::lift::{Document, Event, LiftError, Limits, Mappings, Position};

/// Threads may each have a tree of a document up to this size. A larger one they take in turns.
const LARGEST_COPIED: usize = 16 << 20;

pub(in crate::lift) struct Items<'a> {
    pub(in crate::lift) name: &'a str,
    mapping: &'a XmlMapping,
    limits: &'a Limits,
    len: usize,
    is_split: bool,
    /// What the mapping sees, if that is not the whole document.
    unwrapped: Option<String>,
    /// The trees that no thread is using. A thread that finds none parses the text again.
    idle: Mutex<Vec<Transform<'a>>>,
    turn: Mutex<()>,
}

impl<'a> Items<'a> {
    /// Gives `None` if no mapping takes the document.
    pub(in crate::lift) fn read(
        mappings: &'a Mappings,
        document: &Document<'_>,
        detected: &Detected<'_>,
    ) -> Result<Option<Self>, LiftError> {
        let (text, format, limits) = (&*detected.text.content, detected.format, &mappings.limits);
        let root = Prolog::of(text).root;
        let may_fit = |mapping: &Mapping| root.is_none_or(|local| mapping.when.admits_root(None, local));
        if document.mapping.is_none() && !mappings.candidates(document, format).any(may_fit) {
            return Ok(None);
        }

        detected.text.check(0..text.len())?;
        let tree = parse(text, limits)?;
        let chosen = mappings.choose(document, format, |mapping| takes(mappings, mapping, &tree))?;
        chosen.map_or(Ok(None), |mapping| Self::new(mappings, mapping, tree, None))
    }

    /// `tree` is that of the document, or else of `unwrapped`. Gives `None` if the mapping is not for XML.
    pub(in crate::lift) fn new(
        mappings: &'a Mappings,
        chosen: &'a Mapping,
        mut tree: Tree,
        unwrapped: Option<String>,
    ) -> Result<Option<Self>, LiftError> {
        let Mapping { name, method: Method::Xml(mapping), .. } = chosen else { return Ok(None) };
        let limits = &mappings.limits;
        let len = mapping.validate(&mut tree).and_then(|()| mapping.cut(&mut tree, limits.xslt_time));
        let len = len.map_err(|error| error.in_mapping(name))?;
        let is_split = len != 1 || tree.item(0).is_some_and(|item| !item.is_root());
        Ok(Some(Self {
            name,
            mapping,
            limits,
            len,
            is_split,
            unwrapped,
            idle: Mutex::new(vec![Transform::new(&mapping.stylesheet, tree)]),
            turn: Mutex::new(()),
        }))
    }

    pub(in crate::lift) fn len(&self) -> usize {
        self.len
    }

    /// False if the one event is the whole document, whose bytes are then its body.
    pub(in crate::lift) fn is_split(&self) -> bool {
        self.is_split
    }

    pub(in crate::lift) fn lift(
        &self,
        index: usize,
        document: &Document<'_>,
        detected: &Detected<'_>,
        event: &mut Event,
    ) -> Result<(), LiftError> {
        if self.is_split {
            event.begin(document, Reading::utf8(Format::Xml), Format::Xml.media_type(), &[]);
        } else {
            self.limits.check_body(document.bytes.len())?;
            event.begin(document, detected.reading(), &detected.content_type, document.bytes);
        }

        let text = self.unwrapped.as_deref().unwrap_or(&detected.text.content);
        let _turn = (text.len() > LARGEST_COPIED).then(|| self.turn.lock());
        let idle = self.idle.lock().pop();
        let mut transform = idle.map_or_else(|| self.copy(text), Ok)?;
        let outcome = self.fill(&mut transform, index, event).map_err(|error| {
            let line = transform.source().item(index).filter(|_| self.is_split).and_then(Element::line);
            line.map(Position::line).into_iter().fold(error.in_mapping(self.name), LiftError::at)
        });
        self.idle.lock().push(transform);
        outcome
    }

    fn copy(&self, text: &str) -> Result<Transform<'a>, LiftError> {
        let mut tree = parse(text, self.limits)?;
        match self.mapping.cut(&mut tree, self.limits.xslt_time) {
            Ok(len) if len == self.len => Ok(Transform::new(&self.mapping.stylesheet, tree)),
            Ok(_) => {
                Err(LiftError::mapping("`items` selects other elements each time").in_mapping(self.name))
            }
            Err(error) => Err(error.in_mapping(self.name)),
        }
    }

    fn fill(&self, transform: &mut Transform<'_>, index: usize, event: &mut Event) -> Result<(), LiftError> {
        // `xsl:strip-space` changes the tree, so all else is read after the run, when every tree is alike.
        let run = || self.mapping.transform(transform, index, self.limits.xslt_time);
        let run = self.mapping.model.is_none().then(run).transpose()?;
        if let Some(id) = self.mapping.id(transform, index, self.limits.xslt_time)? {
            event.set_id(&id);
        }
        let tree = transform.source();
        let item = tree.item(index);
        if let Some(item) = item.filter(|_| self.is_split) {
            item.write_standalone(Content::All, &mut event.body);
            self.limits.check_body(event.body.len())?;
        }

        let (terms, arcs) = event.graph.split_mut(GraphName::Default);
        if let Some((result, warnings)) = run {
            match triples::read(&result, terms, arcs) {
                Ok(()) if !arcs.pushed().is_empty() => {}
                // Text that no template took is all that comes of names in an unexpected namespace.
                Err(error) if result.roots().any(|root| root.children().next().is_some()) => {
                    return Err(error);
                }
                _ => return Err(no_triples(tree, item.filter(|_| self.is_split))),
            }
            event.warnings.extend(warnings);
        } else if let (Some(model), Some(element)) = (&self.mapping.model, item.or(tree.roots().next())) {
            event.warnings.extend(structure::typed(element, model, self.limits, terms, arcs)?);
        }
        event.set_mapping(self.name, self.mapping.context());
        event.finish(self.limits)
    }
}

/// Whether the `root` and the `xpath` of a mapping's `[when]` hold.
pub(in crate::lift) fn takes(mappings: &Mappings, mapping: &Mapping, tree: &Tree) -> Result<bool, LiftError> {
    match &mapping.method {
        Method::Xml(xml) if admits_root(mapping, tree) => xml.fits(tree, mappings.limits.xslt_time),
        _ => Ok(false),
    }
}

pub(in crate::lift) fn admits_root(mapping: &Mapping, tree: &Tree) -> bool {
    tree.roots().map(Element::name).any(|name| mapping.when.admits_root(Some(&name.namespace), &name.local))
}

fn no_triples(tree: &Tree, item: Option<Element<'_>>) -> LiftError {
    let describe = |element: Element<'_>| match element.name().parts() {
        ("", local) => format!("`{local}` in no namespace"),
        (namespace, local) => format!("`{local}` in the namespace `{namespace}`"),
    };
    let root: String = tree.roots().map(describe).collect();
    let item = item.map(|item| format!("the item {}, under ", describe(item))).unwrap_or_default();
    LiftError::mapping(format!(
        "the stylesheet gave no triples for {item}the root element {root}; \
         its templates must match by namespace too, and write RDF/XML"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_is_new_only_if_it_changed_itself() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/mappings/orders");
        let mappings = Mappings::builder().builtin(false).folder(folder).unwrap().build().unwrap();
        let first_fingerprint = |xml: &str| {
            let mut event = Event::default();
            mappings.read(&Document::new(xml)).unwrap().lift(0, &mut event).unwrap();
            event.fingerprint()
        };
        let xml = include_str!("../../../examples/mappings/orders.xml");
        for (old, new, is_same) in [("Café", "Tea", true), ("\n", "\r\n ", true), ("12.5", "13", false)] {
            assert_eq!(first_fingerprint(xml) == first_fingerprint(&xml.replace(old, new)), is_same, "{old}");
        }
    }
}
