//! `xpath` and `namespaces`: XPath 1.0, as libxml2 reads it.
//!
//! An expression becomes arcs on the views of `x:`. Where those say less than it does, they still hold
//! wherever it does, and libxml2 decides the events that have them.

mod check;
mod lexer;
mod parser;
mod paths;
mod syntax;
mod translate;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::parser::XML_NAMESPACE;
use self::translate::Translator;
use super::{Condition, check_size, located, with_stack};
use crate::graph::vocab::tw;
use crate::lift::{XPathTest, is_xml_character, is_xml_name};
use crate::pattern::PatternLimits;

const KEY: &str = "xpath";
/// How many tests and steps become arcs. A query may chain only so many, so the second is for one that is
/// refused with the first.
const ALLOWANCES: [usize; 2] = [20_000, 200];
/// The most characters that are quoted of a part.
const MAX_QUOTED: usize = 200;

/// What a condition in XPath has beside its query.
#[derive(Debug)]
pub(crate) struct XPath {
    pub(crate) test: XPathTest,
    /// The first few parts that the query does not say. With none, it holds just where the test does.
    pub(crate) unsaid: Vec<String>,
}

/// Why a text is refused, and the offset of the place.
struct Flaw(usize, String);

impl Flaw {
    fn new(offset: usize, cause: impl Into<String>) -> Self {
        Self(offset, cause.into())
    }
}

pub(in crate::pattern) fn compile(
    text: &str,
    namespaces: &BTreeMap<String, String>,
    limits: PatternLimits,
    warnings: &mut Vec<String>,
) -> Result<Condition, String> {
    check_size(KEY, text, limits)?;
    check_namespaces(namespaces).map_err(|cause| format!("in `namespaces`: {cause}"))?;
    with_stack(|| {
        let parsed = parser::parse(text, namespaces, limits.nesting);
        let parsed = parsed.map_err(|Flaw(offset, cause)| located(KEY, text, offset, &cause))?;
        let within = |allowance| {
            let mut translator = Translator::new(allowance);
            let logic = translator.of_document(&parsed.expression);
            Condition::compiled(KEY, text, tw::SOURCE, logic).map(|condition| (condition, translator))
        };
        let (condition, translator) = within(ALLOWANCES[0]).or_else(|_| within(ALLOWANCES[1]))?;
        warnings.extend(translator.ordered_text.map(|offset| {
            let cause =
                "this is no number, and XPath 1.0 orders only numbers, so the comparison is never true";
            located(KEY, text, offset, cause)
        }));
        let quote = |span| String::from_iter(str::chars(&text[span]).take(MAX_QUOTED));
        let unsaid = translator.unsaid.into_iter().map(quote).collect();
        let test =
            XPathTest { expression: for_libxml2(text, &parsed.hidden_names), namespaces: parsed.namespaces };
        Ok(Condition { xpath: Some(Arc::new(XPath { test, unsaid })), ..condition })
    })
}

/// In `boolean()`, which keeps a plain path from libxml2's streaming matcher: that has rules of its own.
fn for_libxml2(text: &str, hidden_names: &[usize]) -> Box<str> {
    let (mut written, mut copied) = (String::from("boolean("), 0);
    for &name in hidden_names {
        written.extend([&text[copied..name], "child::"]);
        copied = name;
    }
    written.extend([&text[copied..], ")"]);
    written.into()
}

fn check_namespaces(namespaces: &BTreeMap<String, String>) -> Result<(), String> {
    for (prefix, namespace) in namespaces {
        return Err(if prefix.is_empty() {
            "XPath 1.0 has no default namespace; give it a prefix, and write that before each name".into()
        } else if !is_xml_name(prefix) {
            format!("{prefix:?} cannot be a prefix")
        } else if namespace.is_empty() {
            format!("the namespace of `{prefix}` is empty; a name with no prefix is in no namespace")
        } else if !namespace.chars().all(is_xml_character) {
            format!("the namespace of `{prefix}` has a character that XML cannot")
        } else if prefix == "xml" && namespace != XML_NAMESPACE {
            format!("`xml` always stands for {XML_NAMESPACE}")
        } else {
            continue;
        });
    }
    Ok(())
}
