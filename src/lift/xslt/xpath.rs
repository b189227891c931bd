//! XPath 1.0 expressions, with the `tw:` functions.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int};
use std::time::Duration;
use std::{ptr, slice};

use super::ffi::{self, Owned};
use super::host::Host;
use super::{Fault, FaultKind, Tree, deadline};

thread_local! {
    /// Making a context takes longer than most expressions do.
    static IDLE: Cell<Option<Owned<ffi::XPathContext>>> = const { Cell::new(None) };
}

/// An expression that is known to parse. It is compiled for each use, because a compiled one keeps
/// pointers into the context that first ran it.
pub(in crate::lift) struct XPath {
    pub(super) text: CString,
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
            xpath.in_context(ptr::null_mut(), |context| {
                Owned::new(ffi::xmlXPathCtxtCompile(context, xpath.text.as_ptr()), ffi::xmlXPathFreeCompExpr)
            })?
        });
        host.outcome(compiled).map(|_| xpath)
    }

    /// Whether it is true of the document.
    pub(in crate::lift) fn holds(&self, tree: &Tree, time: Duration) -> Result<bool, Fault> {
        let value = self.evaluate(tree, time)?;
        // SAFETY: the value and its tree are alive.
        Ok(unsafe { ffi::xmlXPathCastToBoolean(value.get()) } != 0)
    }

    /// Makes the elements that it selects the tree's items.
    pub(in crate::lift) fn mark_items(&self, tree: &mut Tree, time: Duration) -> Result<(), Fault> {
        let value = self.evaluate(tree, time)?;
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
    fn evaluate(&self, tree: &Tree, time: Duration) -> Result<Owned<ffi::Value>, Fault> {
        let mut host = Host::default();
        // SAFETY: the context and the tree outlive the run, and the value is ours.
        let value = host.serve(|| unsafe {
            self.in_context(tree.doc.get(), |context| {
                deadline::within(time, [ffi::tw_xpath_op_limit(context)], || {
                    Owned::new(ffi::xmlXPathEval(self.text.as_ptr(), context), ffi::xmlXPathFreeObject)
                })
            })
        });
        host.outcome(value.transpose()?.flatten())
    }

    /// # Safety
    /// `node` is null, or outlives the call.
    unsafe fn in_context<T>(
        &self,
        node: *mut ffi::Node,
        work: impl FnOnce(*mut ffi::XPathContext) -> T,
    ) -> Option<T> {
        // SAFETY: the context is ours.
        let context =
            IDLE.take().or_else(|| unsafe { Owned::new(ffi::tw_xpath_new(), ffi::xmlXPathFreeContext) })?;
        let (bindings, count) = self.bindings();
        // SAFETY: libxml2 copies the bindings. Nothing of the last use is left, nor its limit on operations.
        unsafe {
            ffi::tw_xpath_aim(context.get(), node, bindings.as_ptr(), count);
            *ffi::tw_xpath_op_limit(context.get()) = 0;
        }
        let made = work(context.get());
        IDLE.set(Some(context));
        Some(made)
    }

    /// The prefixes and namespaces as C takes them, and their number.
    pub(super) fn bindings(&self) -> (Vec<*const c_char>, c_int) {
        let bindings = self.bindings.iter().map(|text| text.as_ptr()).collect();
        (bindings, c_int::try_from(self.bindings.len()).unwrap_or(c_int::MAX))
    }
}
