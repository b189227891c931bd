//! The libraries used in the ordinary way, with none of our guards, for the benchmark to compare with.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::time::{Duration, Instant};

use super::ffi::{self, Owned};
use super::host::Host;
use super::{Stylesheet, Tree, XPath};

unsafe extern "C" {
    fn tw_bare_parse(text: *const u8, length: c_int) -> *mut ffi::Node;
    fn tw_bare_test(
        context: *mut ffi::XPathContext,
        doc: *mut ffi::Node,
        expression: *mut ffi::Expression,
        bindings: *mut ffi::Bindings,
    ) -> c_int;
    fn tw_bare_run(
        style: *mut ffi::Stylesheet,
        doc: *mut ffi::Node,
        first: *mut *mut ffi::Node,
        count: c_int,
    ) -> *mut ffi::Node;
}

impl Stylesheet {
    /// Parses `text`, and transforms all its `items`, or else the document, in one run.
    pub(in crate::lift) fn run_bare(&self, text: &str, items: Option<&XPath>) -> Option<Tree> {
        let (length, mut host) = (c_int::try_from(text.len()).ok()?, Host::with_files(&self.files));
        // SAFETY: `text` has `length` bytes, and the document is ours.
        let doc = host.serve(|| unsafe { Owned::new(tw_bare_parse(text.as_ptr(), length), ffi::xmlFreeDoc) });
        let mut source = Tree::new(doc?);
        match items {
            Some(items) => items.mark_items(&mut source, Duration::from_secs(60)).ok()?,
            None => source.items.push(source.doc.get()),
        }
        let count = c_int::try_from(source.items.len()).ok()?;
        // SAFETY: the items are nodes of the source, which is ours alone, and the result is ours.
        let result = host.serve(|| unsafe {
            let result = tw_bare_run(self.style.get(), source.doc.get(), source.items.as_mut_ptr(), count);
            Owned::new(result, ffi::xmlFreeDoc)
        });
        host.outcome(result).ok().map(Tree::new)
    }
}

/// Compiled XPath expressions that share their prefixes.
#[doc(hidden)]
pub struct Libxml2Alone(Vec<XPath>);

impl Libxml2Alone {
    /// None if libxml2 refuses one.
    pub fn new(expressions: &[String], namespaces: &BTreeMap<String, String>) -> Option<Self> {
        expressions.iter().map(|text| XPath::new(text, namespaces).ok()).collect::<Option<_>>().map(Self)
    }

    /// The places of those that are true of the document, and the time that took once it was parsed.
    pub fn matches(&self, text: &str) -> Option<(Vec<u64>, Duration)> {
        let (length, mut host) = (c_int::try_from(text.len()).ok()?, Host::default());
        let bindings = self.0.first()?.bindings.get();
        // SAFETY: `text` has `length` bytes, the document and the context are ours, and `self` has the rest.
        let timed = host.serve(|| unsafe {
            let doc = Owned::new(tw_bare_parse(text.as_ptr(), length), ffi::xmlFreeDoc)?;
            let context = Owned::new(ffi::tw_xpath_new(), ffi::xmlXPathFreeContext)?;
            let holds =
                |xpath: &XPath| tw_bare_test(context.get(), doc.get(), xpath.expression.get(), bindings) == 1;
            let start = Instant::now();
            let places = (0..).zip(&self.0).filter(|(_, xpath)| holds(xpath)).map(|(at, _)| at).collect();
            Some((places, start.elapsed()))
        });
        host.outcome(timed).ok()
    }
}
