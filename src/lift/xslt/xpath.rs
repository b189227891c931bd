//! XPath 1.0 expressions, with the `tw:` functions.

use std::collections::BTreeMap;
use std::ffi::{CString, c_int};
use std::time::Duration;
use std::{ptr, slice};

use super::ffi::{self, Owned};
use super::host::Host;
use super::{Fault, FaultKind, Start, Tree, deadline};

/// An expression that is known to parse. It is compiled for each use, because a compiled one keeps
/// pointers into the context that first ran it.
pub(in crate::lift) struct XPath {
    text: CString,
    /// Prefixes and namespaces in turn.
    bindings: Vec<CString>,
}

impl XPath {
    pub(in crate::lift) fn new(text: &str, namespaces: &BTreeMap<String, String>) -> Result<Self, Fault> {
        let c_string =
            |text: &str| CString::new(text).map_err(|_| Fault::new(FaultKind::Invalid, "it holds a NUL"));
        let bindings =
            namespaces.iter().flat_map(|(prefix, namespace)| [c_string(prefix), c_string(namespace)]);
        let xpath = Self { text: c_string(text)?, bindings: bindings.collect::<Result<_, _>>()? };
        let mut host = Host::default();
        // SAFETY: compiling needs no node, and the expression is ours.
        let compiled = host.serve(|| unsafe {
            let context = xpath.context(ptr::null_mut())?;
            Owned::new(
                ffi::xmlXPathCtxtCompile(context.get(), xpath.text.as_ptr()),
                ffi::xmlXPathFreeCompExpr,
            )
        });
        host.outcome(compiled).map(|_| xpath)
    }

    /// Whether it is true of the document.
    pub(in crate::lift) fn holds(&self, tree: &Tree, time: Duration) -> Result<bool, Fault> {
        let value = self.evaluate(tree, Start::Document, time)?;
        // SAFETY: the value and its tree are alive.
        Ok(unsafe { ffi::xmlXPathCastToBoolean(value.get()) } != 0)
    }

    pub(in crate::lift) fn string(&self, tree: &Tree, start: Start, time: Duration) -> Result<String, Fault> {
        let value = self.evaluate(tree, start, time)?;
        // SAFETY: the value and its tree are alive, and the string is ours.
        let text = unsafe {
            let text = Owned::new(ffi::xmlXPathCastToString(value.get()), ffi::tw_free);
            text.map(|text| ffi::text(text.get()).into_owned())
        };
        Host::default().outcome(text)
    }

    /// Makes the elements that it selects the tree's items.
    pub(in crate::lift) fn mark_items(&self, tree: &mut Tree, time: Duration) -> Result<(), Fault> {
        let value = self.evaluate(tree, Start::Document, time)?;
        let mut first = ptr::null();
        // SAFETY: the value holds as many nodes as `tw_nodes` says, and all kinds of node have `kind`.
        let elements = unsafe {
            match usize::try_from(ffi::tw_nodes(value.get(), &mut first)) {
                Ok(0) => Some(&[][..]),
                Ok(count) => Some(slice::from_raw_parts(first, count)),
                Err(_) => None,
            }
            .filter(|nodes| nodes.iter().all(|&node| (*node).kind == ffi::ELEMENT_NODE))
        };
        tree.items =
            elements.ok_or_else(|| Fault::new(FaultKind::Invalid, "it must select elements"))?.to_vec();
        Ok(())
    }

    /// The value may point into `tree`, and must be dropped first.
    fn evaluate(&self, tree: &Tree, start: Start, time: Duration) -> Result<Owned<ffi::Value>, Fault> {
        let node = tree.node(start);
        let mut host = Host::default();
        // SAFETY: the context outlives the run, and the value is ours.
        let value = host.serve(|| unsafe {
            let Some(context) = self.context(node) else { return Ok(None) };
            deadline::within(time, [ffi::tw_xpath_op_limit(context.get())], || {
                let value = ffi::xmlXPathEval(self.text.as_ptr(), context.get());
                Owned::new(value, ffi::xmlXPathFreeObject)
            })
        })?;
        host.outcome(value)
    }

    /// # Safety
    /// `node` is null, or outlives the context.
    unsafe fn context(&self, node: *mut ffi::Node) -> Option<Owned<ffi::XPathContext>> {
        let bindings: Vec<_> = self.bindings.iter().map(|text| text.as_ptr()).collect();
        let count = c_int::try_from(bindings.len()).ok()?;
        // SAFETY: libxml2 copies the bindings, and the context is ours.
        unsafe { Owned::new(ffi::tw_xpath_new(node, bindings.as_ptr(), count), ffi::xmlXPathFreeContext) }
    }
}
