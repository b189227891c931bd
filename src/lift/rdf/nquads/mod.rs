//! N-Quads and N-Triples, read by hand because they are what busy publishers of RDF send.

mod graphs;
mod reader;
mod statement;
#[cfg(test)]
mod tests;

pub(in crate::lift) use graphs::{GraphLines, Graphs, Shape, cut, shape};
pub(in crate::lift) use reader::read;
