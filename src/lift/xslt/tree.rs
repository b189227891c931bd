//! A parsed document or a stylesheet's result, and a view of its nodes.

use std::borrow::Cow;
use std::ffi::c_int;
use std::iter;
use std::marker::PhantomData;

use super::ffi::{self, Owned};
use super::host::Host;
use super::{Fault, FaultKind};

/// libxslt writes to the tree that it reads, so a tree serves one thread at a time.
pub(in crate::lift) struct Tree {
    pub(super) doc: Owned<ffi::Node>,
    /// The elements that [`XPath::mark_items`](super::XPath::mark_items) found. No run removes an element.
    pub(super) items: Vec<*mut ffi::Node>,
}

// SAFETY: a document has no tie to the thread that made it.
unsafe impl Send for Tree {}

/// Where in a tree an expression or a stylesheet starts.
#[derive(Clone, Copy)]
pub(in crate::lift) enum Start {
    Document,
    Item(usize),
}

/// What of an element is written out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::lift) enum Content {
    All,
    /// No comments, processing instructions or CDATA marks.
    ElementsAndText,
}

impl Tree {
    /// Parses text whose elements nest no deeper than `nesting`. Nothing outside the text is read.
    pub(in crate::lift) fn parse(text: &str, nesting: usize) -> Result<Self, Fault> {
        let length = c_int::try_from(text.len())
            .map_err(|_| Fault::new(FaultKind::TooMuch, "XML must be under 2 GiB"))?;
        let nesting = c_int::try_from(nesting).unwrap_or(c_int::MAX);
        let declares_entities = memchr::memmem::find(text.as_bytes(), b"<!ENTITY").is_some();
        let mut host = Host::default();
        // SAFETY: `text` has `length` bytes, and the document is ours.
        let doc = host.serve(|| unsafe {
            Owned::new(
                ffi::tw_parse(text.as_ptr(), length, nesting, declares_entities.into()),
                ffi::xmlFreeDoc,
            )
        });
        host.outcome(doc).map(Self::new)
    }

    pub(super) fn new(doc: Owned<ffi::Node>) -> Self {
        Self { doc, items: Vec::new() }
    }

    pub(super) fn node(&self, start: Start) -> *mut ffi::Node {
        match start {
            Start::Document => self.doc.get(),
            Start::Item(index) => self.items[index],
        }
    }

    /// The elements at the top: one in a parsed document, and any number in a result.
    pub(in crate::lift) fn roots(&self) -> impl Iterator<Item = Element<'_>> {
        Node::new(self.doc.get()).children().filter_map(Node::element)
    }

    pub(in crate::lift) fn item_count(&self) -> usize {
        self.items.len()
    }

    pub(in crate::lift) fn item(&self, index: usize) -> Option<Element<'_>> {
        self.items.get(index).map(|&item| Element(Node::new(item)))
    }
}

/// A node of any kind but a namespace, in a tree that is borrowed for `'a`.
///
/// That borrow is why each read of a field below is sound.
#[derive(Clone, Copy)]
struct Node<'a>(*mut ffi::Node, PhantomData<&'a Tree>);

impl<'a> Node<'a> {
    fn new(node: *mut ffi::Node) -> Self {
        Self(node, PhantomData)
    }

    fn chain(first: *mut ffi::Node) -> impl Iterator<Item = Self> + Clone {
        let present = |node: *mut ffi::Node| (!node.is_null()).then(|| Self::new(node));
        // SAFETY: every node has `next`.
        iter::successors(present(first), move |node| present(unsafe { (*node.0).next }))
    }

    fn children(self) -> impl Iterator<Item = Self> + Clone {
        // SAFETY: every node has `children`.
        Self::chain(unsafe { (*self.0).children })
    }

    fn kind(self) -> c_int {
        // SAFETY: every node has a kind.
        unsafe { (*self.0).kind }
    }

    fn element(self) -> Option<Element<'a>> {
        (self.kind() == ffi::ELEMENT_NODE).then_some(Element(self))
    }

    fn is_text(self) -> bool {
        matches!(self.kind(), ffi::TEXT_NODE | ffi::CDATA_NODE)
    }

    /// The name of an element or an attribute.
    fn name(self) -> Name<'a> {
        // SAFETY: both have `name` and `ns`.
        unsafe {
            let ns = (*self.0).ns;
            let namespace = if ns.is_null() { "".into() } else { ffi::text((*ns).href) };
            Name { namespace, local: ffi::text((*self.0).name) }
        }
    }

    fn own_text(self) -> Cow<'a, str> {
        // SAFETY: text nodes have `content`.
        let texts =
            self.children().filter(|node| node.is_text()).map(|node| unsafe { ffi::text((*node.0).content) });
        texts.reduce(|all, next| (all.into_owned() + &next).into()).unwrap_or_default()
    }
}

pub(in crate::lift) struct Name<'a> {
    /// Empty for none.
    pub(in crate::lift) namespace: Cow<'a, str>,
    pub(in crate::lift) local: Cow<'a, str>,
}

impl Name<'_> {
    pub(in crate::lift) fn parts(&self) -> (&str, &str) {
        (&self.namespace, &self.local)
    }
}

#[derive(Clone, Copy)]
pub(in crate::lift) struct Element<'a>(Node<'a>);

impl<'a> Element<'a> {
    pub(in crate::lift) fn name(self) -> Name<'a> {
        self.0.name()
    }

    pub(in crate::lift) fn attributes(self) -> impl Iterator<Item = (Name<'a>, Cow<'a, str>)> {
        // SAFETY: elements have `attributes`.
        Node::chain(unsafe { (*self.0.0).attributes })
            .map(|attribute| (attribute.name(), attribute.own_text()))
    }

    pub(in crate::lift) fn children(self) -> impl Iterator<Item = Self> + Clone {
        self.0.children().filter_map(Node::element)
    }

    /// The text that stands directly in the element.
    pub(in crate::lift) fn own_text(self) -> Cow<'a, str> {
        self.0.own_text()
    }

    /// Whether some of its own text was written with `disable-output-escaping`, and so may be markup.
    pub(in crate::lift) fn has_raw_text(self) -> bool {
        // SAFETY: every node has `name`.
        self.0.children().any(|node| node.is_text() && unsafe { ffi::bytes((*node.0).name) } == b"textnoenc")
    }

    pub(in crate::lift) fn is_root(self) -> bool {
        // SAFETY: every element of a tree has a parent.
        Node::new(unsafe { (*self.0.0).parent }).element().is_none()
    }

    pub(in crate::lift) fn line(self) -> Option<usize> {
        // SAFETY: it only reads the tree.
        usize::try_from(unsafe { ffi::xmlGetLineNo(self.0.0) }).ok().filter(|&line| line > 0)
    }

    /// The element as a UTF-8 document of its own, with the namespaces, language and base that it inherits.
    pub(in crate::lift) fn standalone(self, content: Content) -> Result<Vec<u8>, Fault> {
        let is_plain = content == Content::ElementsAndText;
        let mut host = Host::default();
        // SAFETY: it copies the element, and the buffer is ours.
        let bytes = host.serve(|| unsafe {
            let buffer = Owned::new(ffi::tw_standalone(self.0.0, is_plain.into()), ffi::xmlBufferFree)?;
            Some(ffi::bytes(ffi::xmlBufferContent(buffer.get())).to_vec())
        });
        host.outcome(bytes)
    }
}
