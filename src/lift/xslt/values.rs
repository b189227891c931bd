//! The values of a document, to be listed and replaced.

use std::ffi::{CStr, c_char};

use super::tree::Node;
use super::{Tree, ffi};

unsafe extern "C" {
    fn xmlNodeSetContent(node: *mut ffi::Node, content: *const c_char);
}

/// An attribute's value, or the text that stands directly in an element.
pub(in crate::lift) struct Value {
    /// Such as `/order/p:total/@currency`, with the document's own prefixes.
    pub(in crate::lift) path: String,
    /// Empty unless it is an attribute that has one.
    pub(in crate::lift) attribute_namespace: String,
    pub(in crate::lift) text: String,
}

impl Tree {
    /// Those that are not blank, in the order of the document.
    pub(in crate::lift) fn values(&self) -> Vec<Value> {
        let value = |holder: Node<'_>| {
            let mut steps = Vec::from_iter([holder].into_iter().chain(holder.ancestors()).map(step));
            steps.reverse();
            let declaration = holder.declaration().filter(|_| holder.element().is_none());
            let text = Vec::from_iter(texts(holder).map(Node::content)).concat();
            Value {
                path: steps.concat(),
                attribute_namespace: lossy(declaration.and_then(|own| own.namespace()).unwrap_or_default()),
                text: lossy(text.trim_ascii()),
            }
        };
        self.holders().into_iter().map(value).collect()
    }

    /// Replaces values, each given by its place in [`Tree::values`].
    pub(in crate::lift) fn replace_values<'t>(&mut self, changes: impl Iterator<Item = (usize, &'t CStr)>) {
        let holders = self.holders();
        let mut writes = Vec::new();
        for (place, text) in changes {
            let parts = texts(holders[place]).enumerate();
            writes.extend(parts.map(|(at, node)| (node.raw(), if at == 0 { text } else { c"" })));
        }
        for (node, text) in writes {
            // SAFETY: the tree is ours alone, and a text node's content is copied with no node freed.
            unsafe { xmlNodeSetContent(node, text.as_ptr()) };
        }
    }

    fn holders(&self) -> Vec<Node<'_>> {
        let (mut holders, mut pending) = (Vec::new(), Vec::from_iter(self.roots()));
        while let Some(element) = pending.pop() {
            holders.extend(element.0.attributes().chain([element.0]));
            pending.extend(Vec::from_iter(element.children()).into_iter().rev());
        }
        holders.retain(|&holder| texts(holder).any(|text| !text.content().trim_ascii().is_empty()));
        holders
    }
}

fn texts(holder: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    holder.children().filter(|child| child.is_text())
}

fn step(node: Node<'_>) -> String {
    let prefix = node.declaration().map(|declaration| declaration.prefix()).unwrap_or_default();
    let mark = if node.element().is_some() { "" } else { "@" };
    format!("/{mark}{}{}{}", lossy(prefix), if prefix.is_empty() { "" } else { ":" }, lossy(node.local()))
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
