//! SPARQL's regular expressions, which are [XPath's](https://www.w3.org/TR/xpath-functions/#regex-syntax).

mod dialect;
mod replacement;

use oxrdf::vocab::xsd;
use regex::{Regex, RegexBuilder};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Hir, HirKind};
use spargebra::algebra::{Expression, Function};

pub(super) use replacement::Replacement;

/// The largest automaton. A `\w` takes 50 kB of it each time that it may repeat.
const SIZE_LIMIT: u64 = 32 << 20;

/// The expression's syntax tree, which is far cheaper than its automaton.
pub(crate) fn parse(pattern: &str, flags: &str) -> Result<Hir, String> {
    let mut parser = ParserBuilder::new();
    parser.dot_matches_new_line(flags.contains('s')).multi_line(flags.contains('m'));
    parser.case_insensitive(flags.contains('i'));
    parser.build().parse(&dialect::translate(pattern, flags)?).map_err(|error| match error {
        regex_syntax::Error::Parse(error) => error.kind().to_string(),
        regex_syntax::Error::Translate(error) => error.kind().to_string(),
        error => error.to_string(),
    })
}

pub(crate) fn compile(pattern: &str, flags: &str) -> Option<Regex> {
    let mut builder = RegexBuilder::new(&dialect::translate(pattern, flags).ok()?);
    builder.dot_matches_new_line(flags.contains('s')).multi_line(flags.contains('m'));
    builder.case_insensitive(flags.contains('i')).size_limit(SIZE_LIMIT as usize).build().ok()
}

/// The expression and the flags of a `REGEX` or a `REPLACE`, if they are constants.
pub(super) fn constant<'q>(function: &Function, arguments: &'q [Expression]) -> Option<(&'q str, &'q str)> {
    let ((Function::Regex, [_, pattern, flags @ ..]) | (Function::Replace, [_, pattern, _, flags @ ..])) =
        (function, arguments)
    else {
        return None;
    };
    Some((string(pattern)?, flags.first().map_or(Some(""), string)?))
}

/// The text of a constant string with no language tag.
pub(crate) fn string(expression: &Expression) -> Option<&str> {
    match expression {
        Expression::Literal(literal) if literal.datatype() == xsd::STRING => Some(literal.value()),
        _ => None,
    }
}

/// Says why a `REGEX` or a `REPLACE` would be an error on every text. It builds an automaton only
/// where that is in doubt: most of a million subscriptions never need theirs.
pub(super) fn check(function: &Function, arguments: &[Expression]) -> Result<(), String> {
    let Some((pattern, flags)) = constant(function, arguments) else { return Ok(()) };
    let refusal = |cause: &str| format!("the regular expression {pattern:?} cannot be used: {cause}");
    let tree = parse(pattern, flags).map_err(|cause| refusal(&cause))?;
    let is_replace = *function == Function::Replace;
    if size_bound(&tree) > SIZE_LIMIT || is_replace && tree.properties().minimum_len() == Some(0) {
        let too_large =
            "its automaton is over the limit of 32 MiB; repeat less, or write [A-Za-z0-9_] for \\w";
        let regex = compile(pattern, flags).ok_or_else(|| refusal(too_large))?;
        if is_replace && regex.is_match("") {
            return Err(refusal("it matches the empty string, which REPLACE does not allow"));
        }
    }
    if let Some(replacement) = arguments.get(2).and_then(string).filter(|_| is_replace) {
        Replacement::parse(replacement, flags, 1)
            .map_err(|cause| format!("the replacement {replacement:?} cannot be used: {cause}"))?;
    }
    Ok(())
}

/// What it costs to compile an expression that is known only when matching.
pub(super) fn steps_to_compile(pattern: &str, flags: &str) -> u64 {
    let size = parse(pattern, flags).map_or(0, |tree| size_bound(&tree).min(8 * SIZE_LIMIT));
    100 + pattern.len() as u64 + size / 64
}

/// More bytes than the automaton has.
fn size_bound(tree: &Hir) -> u64 {
    const STATE: u64 = 64;
    let sum = |parts: &[Hir]| parts.iter().map(size_bound).fold(0, u64::saturating_add);
    let inner = match tree.kind() {
        HirKind::Empty | HirKind::Look(_) => 0,
        HirKind::Literal(literal) => literal.0.len() as u64 * STATE,
        // In UTF-8, a range of characters is a few sequences of a few ranges of bytes.
        HirKind::Class(Class::Unicode(class)) => {
            class.iter().map(|range| if range.end().is_ascii() { STATE } else { 32 * STATE }).sum()
        }
        HirKind::Class(Class::Bytes(class)) => class.ranges().len() as u64 * STATE,
        HirKind::Repetition(repeat) => {
            size_bound(&repeat.sub).saturating_mul(repeat.max.unwrap_or(repeat.min).max(1).into())
        }
        HirKind::Capture(group) => size_bound(&group.sub),
        HirKind::Concat(parts) | HirKind::Alternation(parts) => sum(parts),
    };
    inner.saturating_add(3 * STATE)
}
