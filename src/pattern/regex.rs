//! SPARQL's regular expressions, read as `spareval` reads them.

use std::borrow::Cow;

use regex::{Regex, RegexBuilder};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::Hir;

/// The largest automaton that `spareval` builds. A larger one is an error in both engines.
const SIZE_LIMIT: usize = 1_000_000;

fn source<'a>(pattern: &'a str, flags: &str) -> Result<Cow<'a, str>, String> {
    if let Some(unknown) = flags.chars().find(|flag| !"smixq".contains(*flag)) {
        return Err(format!("there is no flag {unknown:?}"));
    }
    Ok(if flags.contains('q') { regex::escape(pattern).into() } else { pattern.into() })
}

/// The expression's syntax tree, which is far cheaper than its automaton.
pub(crate) fn parse(pattern: &str, flags: &str) -> Result<Hir, String> {
    let mut parser = ParserBuilder::new();
    parser.dot_matches_new_line(flags.contains('s')).multi_line(flags.contains('m'));
    parser.case_insensitive(flags.contains('i')).ignore_whitespace(flags.contains('x'));
    parser.build().parse(&source(pattern, flags)?).map_err(|error| match error {
        regex_syntax::Error::Parse(error) => error.kind().to_string(),
        regex_syntax::Error::Translate(error) => error.kind().to_string(),
        error => error.to_string(),
    })
}

pub(crate) fn compile(pattern: &str, flags: &str) -> Option<Regex> {
    let mut builder = RegexBuilder::new(&source(pattern, flags).ok()?);
    builder.dot_matches_new_line(flags.contains('s')).multi_line(flags.contains('m'));
    builder.case_insensitive(flags.contains('i')).ignore_whitespace(flags.contains('x'));
    builder.size_limit(SIZE_LIMIT).build().ok()
}
