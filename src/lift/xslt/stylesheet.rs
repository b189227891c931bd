//! XSLT 1.0 stylesheets, with EXSLT and the `tw:` functions.

use std::ffi::c_int;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use super::ffi::{self, Owned};
use super::host::{self, Host};
use super::{Fault, FaultKind, Start, Tree, deadline};
use crate::lift::mappings::Files;

/// How deep templates, and the instructions in them, may nest in a run.
const DEPTH: c_int = 3000;
/// Room for [`DEPTH`] levels, each in the middle of an expression. Only the pages that are touched cost memory.
const STACK_BYTES: usize = 64 << 20;

/// A compiled stylesheet, which threads share.
pub(in crate::lift) struct Stylesheet {
    style: Owned<ffi::Stylesheet>,
    /// What `document()` can read.
    files: Arc<Files>,
}

// SAFETY: libxslt keeps the state of a run in that run's context, and supports sharing a stylesheet.
unsafe impl Send for Stylesheet {}
// SAFETY: as above.
unsafe impl Sync for Stylesheet {}

impl Stylesheet {
    pub(in crate::lift) fn compile(files: &Arc<Files>, path: &str) -> Result<Self, Fault> {
        // libxslt always starts at the root. This template, in a mode of its own, leads on to the initial node.
        let text = format!(
            r#"<stylesheet version="1.0" xmlns="http://www.w3.org/1999/XSL/Transform" xmlns:s="urn:triplewire:start">
                 <import href="{}"/>
                 <output method="xml"/>
                 <template match="/" mode="s:start"><apply-templates select="s:initial-node()"/></template>
               </stylesheet>"#,
            host::url_of(path)
        );
        let length = c_int::try_from(text.len()).unwrap_or(c_int::MAX);
        let mut host = Host::with_files(files);
        // SAFETY: `text` has at least `length` bytes, and the stylesheet is ours.
        let style = host.serve(|| unsafe {
            Owned::new(ffi::tw_stylesheet(text.as_ptr(), length), ffi::xsltFreeStylesheet)
        });
        // libxslt only warns of an instruction that it does not know, and then skips it in every run.
        let style = style.filter(|_| !host.has_complaint());
        Ok(Self { style: host.outcome(style)?, files: Arc::clone(files) })
    }

    /// Gives the result, and the warnings of `xsl:message` and the functions.
    pub(in crate::lift) fn run(
        &self,
        source: &mut Tree,
        start: Start,
        time: Duration,
    ) -> Result<(Tree, Vec<String>), Fault> {
        let node = source.node(start);
        let mut host = Host::with_files(&self.files);
        // SAFETY: the source is ours alone, and it and the stylesheet outlive the context, which outlives
        // the run. The result holds its own reference to the names that it shares with the stylesheet.
        let run = || unsafe {
            let transform = ffi::tw_transform_new(self.style.get(), node, DEPTH);
            let Some(transform) = Owned::new(transform, ffi::xsltFreeTransformContext) else {
                return Ok(None);
            };
            let mut limits = [ptr::null_mut(); 2];
            ffi::tw_transform_op_limits(transform.get(), &mut limits);
            deadline::within(time, limits, || {
                Owned::new(ffi::tw_transform_run(transform.get()), ffi::xmlFreeDoc)
            })
        };
        let result = host.serve(|| stacker::grow(STACK_BYTES, run))?;
        let result = host.outcome(result).map_err(name_recursion)?;
        Ok((Tree::new(result), host.warnings))
    }
}

/// libxslt's own words advise flags of `xsltproc`.
fn name_recursion(fault: Fault) -> Fault {
    let signs = ["potential infinite", "detected a recursion", "Recursion limit exceeded"];
    if !signs.iter().any(|sign| fault.cause.contains(sign)) {
        return fault;
    }
    let cause = format!("it recursed too deeply; templates and functions have a limit of {DEPTH} levels");
    Fault { kind: FaultKind::TooMuch, cause, ..fault }
}
