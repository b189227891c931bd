//! Bodies that are RDF already.

pub(super) mod nquads;
