//! JSON: its reader, and what is made from the values that it finds.

mod reader;
mod structure;

pub(super) use reader::{Sink, read};
pub(super) use structure::{Place, Structure};
