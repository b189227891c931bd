//! Questions about a text that may be JSON.

use super::{Sink, read};
use crate::graph::Kind;
use crate::lift::Limits;

pub(in crate::lift) fn is_valid(text: &str) -> bool {
    read(text, &Limits::WIDEST, &mut String::new(), &mut Nowhere, ()).is_ok()
}

/// Whether the first or the last of several lines is a whole object or array, as none of one JSON
/// text can be.
#[inline]
pub(in crate::lift) fn has_many_lines(text: &str) -> bool {
    let text = text.trim_ascii();
    let Some(first_end) = memchr::memchr2(b'\n', b'\r', text.as_bytes()) else { return false };
    let last_start = memchr::memrchr2(b'\n', b'\r', text.as_bytes()).unwrap_or(first_end);
    [&text[..first_end], &text[last_start..]]
        .map(str::trim_ascii)
        .into_iter()
        .any(|line| line.starts_with(['{', '[']) && line.ends_with(['}', ']']) && is_valid(line))
}

pub(in crate::lift) fn is_one_text_on_many_lines(text: &str) -> bool {
    memchr::memchr2(b'\n', b'\r', text.trim_ascii().as_bytes()).is_some() && is_valid(text)
}

struct Nowhere;

impl Sink for Nowhere {
    type Place = ();

    fn literal(&mut self, (): (), _: Kind, _: &str) {}
    fn null(&mut self, (): ()) {}
    fn object(&mut self, (): ()) {}
    fn key(&mut self, (): (), _: &str) {}
    fn array(&mut self, (): ()) {}
}
