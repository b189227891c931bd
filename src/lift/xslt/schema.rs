//! XML Schema 1.0.

use std::ffi::CString;

use super::ffi::{self, Owned};
use super::host::{self, Host};
use super::{Fault, Tree};
use crate::lift::mappings::Files;

/// A compiled schema, which threads share.
pub(in crate::lift) struct Schema(Owned<ffi::Schema>);

// SAFETY: libxml2 keeps the state of a validation in its context, and supports sharing a schema.
unsafe impl Send for Schema {}
// SAFETY: as above.
unsafe impl Sync for Schema {}

impl Schema {
    pub(in crate::lift) fn compile(files: &Files, path: &str) -> Result<Self, Fault> {
        let url = CString::new(host::url_of(path)).unwrap_or_default();
        let mut host = Host::with_files(files);
        // SAFETY: both the parser and the schema are ours, and the schema does not need the parser.
        let schema = host.serve(|| unsafe {
            let parser = Owned::new(ffi::xmlSchemaNewParserCtxt(url.as_ptr()), ffi::xmlSchemaFreeParserCtxt)?;
            Owned::new(ffi::xmlSchemaParse(parser.get()), ffi::xmlSchemaFree)
        });
        host.outcome(schema).map(Self)
    }

    /// Gives the first rule that the document breaks.
    pub(in crate::lift) fn validate(&self, tree: &mut Tree) -> Result<(), Fault> {
        let mut host = Host::default();
        // SAFETY: the tree is ours alone, and it and the schema outlive the validator.
        let valid = host.serve(|| unsafe {
            let validator =
                Owned::new(ffi::xmlSchemaNewValidCtxt(self.0.get()), ffi::xmlSchemaFreeValidCtxt)?;
            (ffi::xmlSchemaValidateDoc(validator.get(), tree.doc.get()) == 0).then_some(())
        });
        host.outcome(valid)
    }
}
