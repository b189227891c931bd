//! `regex`: a regular expression that is searched in the body's text.

use oxrdf::Literal;
use spargebra::algebra::Function;

use super::logic::{Logic, Variables, call, iri, this};
use super::{Condition, check_size, located};
use crate::graph::vocab::tw;
use crate::pattern::PatternLimits;

const KEY: &str = "regex";

pub(in crate::pattern) fn compile(text: &str, limits: PatternLimits) -> Result<Condition, String> {
    check_size(KEY, text, limits)?;
    let ast = regex_syntax::ast::parse::Parser::new().parse(text);
    ast.map_err(|error| located(KEY, text, error.span().start.offset, &error.kind().to_string()))?;
    // As a flag, it gives the index whole words where it would give each spelling of a few letters.
    let (pattern, flags) = text.strip_prefix("(?i)").map_or((text, "r"), |rest| (rest, "ir"));
    let body = Variables::new('r').fresh("text");
    let [pattern, flags] = [pattern, flags].map(|text| Literal::from(text).into());
    let search = Logic::Test(call(Function::Regex, [body.clone().into(), pattern, flags]));
    Condition::compiled(
        KEY,
        text,
        tw::SOURCE,
        Logic::All(vec![Logic::arc(this(), iri(tw::TEXT), body), search]),
    )
}
