//! The libraries used in the ordinary way, with none of our guards, for the benchmark to compare with.

use std::ffi::c_int;
use std::time::Duration;

use super::ffi::{self, Owned};
use super::host::Host;
use super::{Stylesheet, Tree, XPath};

unsafe extern "C" {
    fn tw_bare_parse(text: *const u8, length: c_int) -> *mut ffi::Node;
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
