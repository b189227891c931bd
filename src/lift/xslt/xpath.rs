//! XPath 1.0 expressions, with the `tw:` functions.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CString, c_int};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{ptr, slice};

use smallvec::SmallVec;

use super::ffi::{self, Owned};
use super::host::{self, Host};
use super::{Fault, FaultKind, Tree, deadline, stack};

thread_local! {
    /// Making a context takes longer than most expressions do.
    static IDLE: Cell<Option<Owned<ffi::XPathContext>>> = const { Cell::new(None) };
}

/// A compiled expression, which threads share. It remembers the functions that it called, so it must always
/// run alone or always in one stylesheet.
pub(in crate::lift) struct XPath {
    pub(super) expression: Owned<ffi::Expression>,
    pub(super) bindings: Owned<ffi::Bindings>,
}

// SAFETY: the state of a run is in its context. libxslt shares a stylesheet's expressions in the same way.
unsafe impl Send for XPath {}
// SAFETY: as above.
unsafe impl Sync for XPath {}

impl XPath {
    pub(in crate::lift) fn new(text: &str, namespaces: &BTreeMap<String, String>) -> Result<Self, Fault> {
        let c_string =
            |text: &str| CString::new(text).map_err(|_| Fault::new(FaultKind::Invalid, "it holds a NUL"));
        let pair = |(prefix, namespace): (&String, &String)| Ok([c_string(prefix)?, c_string(namespace)?]);
        let (text, pairs) =
            (c_string(text)?, namespaces.iter().map(pair).collect::<Result<Vec<_>, Fault>>()?);
        let pointers: Vec<_> = pairs.iter().map(|pair| pair.each_ref().map(|text| text.as_ptr())).collect();
        let mut host = Host::default();
        // SAFETY: there are `count` pairs, which C copies, and what it makes is ours.
        let xpath = host.serve(|| unsafe {
            let count = c_int::try_from(pointers.len()).ok()?;
            let bindings = Owned::new(ffi::tw_bindings_new(pointers.as_ptr(), count), ffi::tw_bindings_free)?;
            let expression = ffi::tw_xpath_compile(text.as_ptr(), bindings.get());
            Some(Self { expression: Owned::new(expression, ffi::xmlXPathFreeCompExpr)?, bindings })
        });
        host.outcome(xpath)
    }

    /// Whether it is true of the document.
    pub(in crate::lift) fn holds(&self, tree: &Tree, time: Duration) -> Result<bool, Fault> {
        self.holds_within(tree, time, u64::MAX)
    }

    fn holds_within(&self, tree: &Tree, time: Duration, steps: u64) -> Result<bool, Fault> {
        let value = self.evaluate(tree, time, steps)?;
        // SAFETY: the value and its tree are alive.
        Ok(unsafe { ffi::xmlXPathCastToBoolean(value.get()) } != 0)
    }

    /// Compiles a subscriber's expression and runs it once, on a stack that is deep enough for any.
    pub(in crate::lift) fn decide(
        text: &str,
        namespaces: &BTreeMap<String, String>,
        tree: &Tree,
        time: Duration,
        steps: u64,
    ) -> Result<bool, Fault> {
        stack::deep(|| Self::new(text, namespaces)?.holds_within(tree, time, steps))
    }

    /// Makes the elements that it selects the tree's items.
    pub(in crate::lift) fn mark_items(&self, tree: &mut Tree, time: Duration) -> Result<(), Fault> {
        let value = self.evaluate(tree, time, u64::MAX)?;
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
    fn evaluate(&self, tree: &Tree, time: Duration, steps: u64) -> Result<Owned<ffi::Value>, Fault> {
        let mut host = Host::default();
        // SAFETY: the context is ours, it and the tree outlive the run, and the value is ours.
        let value = host.serve(|| unsafe {
            let context =
                IDLE.take().or_else(|| Owned::new(ffi::tw_xpath_new(), ffi::xmlXPathFreeContext))?;
            let limit = ffi::tw_xpath_op_limit(context.get());
            let value = deadline::within(time, [limit], || {
                // The thread that watches the time writes there too. A limit of zero would mean none.
                let steps = usize::try_from(steps).unwrap_or(usize::MAX).max(1);
                AtomicUsize::from_ptr(limit.cast()).fetch_min(steps, Ordering::Relaxed);
                let (expression, bindings) = (self.expression.get(), self.bindings.get());
                let value = ffi::tw_xpath_evaluate(context.get(), tree.doc.get(), expression, bindings);
                Owned::new(value, ffi::xmlXPathFreeObject)
            });
            let is_spent = matches!(value, Ok(None)) && ffi::tw_xpath_op_count(context.get()) >= steps;
            IDLE.set(Some(context));
            Some((value, is_spent))
        });
        if let Some((_, true)) = value {
            let cause = format!("it went over its budget of {steps} steps on this event (`limits.steps`)");
            return Err(Fault::new(FaultKind::TooMuch, cause));
        }
        let value = value.map(|(value, _)| value);
        host.outcome(value.transpose()?.flatten())
    }
}

/// XPath's `number()` of a string. libxml2 takes exponents, and does not always give the nearest double.
pub(crate) fn xpath_number(text: &str) -> f64 {
    let text = text.trim_ascii().as_bytes();
    if !text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-' | b'+' | b'e' | b'E')) {
        return f64::NAN;
    }
    let mut terminated = SmallVec::<[u8; 64]>::from_slice(text);
    terminated.push(0);
    host::initialise();
    // SAFETY: it is a C string, which is only read.
    unsafe { ffi::xmlXPathStringEvalNumber(terminated.as_ptr().cast()) }
}

/// Whether libxml2's XPath takes it for a name without a prefix.
pub(crate) fn is_xml_name(name: &str) -> bool {
    // SAFETY: it is a C string, which is only read.
    CString::new(name).is_ok_and(|name| unsafe { ffi::xmlValidateNCName(name.as_ptr(), 0) } == 0)
}
