//! JSON: its reader, and what is made from the values that it finds.

mod canonical;
mod probe;
mod reader;
mod recent_keys;
mod structure;

pub(super) use canonical::canonical;
pub(super) use probe::{has_many_lines, is_one_text_on_many_lines, is_valid};
pub(super) use reader::{Sink, read};
pub(super) use recent_keys::RecentKeys;
pub(super) use structure::{Place, Structure};
