//! Subscribers' XPath expressions, decided by libxml2.

use std::collections::BTreeMap;
use std::time::Duration;

use super::parse::parse;
use crate::lift::xslt::{Tree, XPath};
use crate::lift::{LiftError, Limits};

/// An expression that has been checked, with the prefixes that it uses.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct XPathTest {
    pub(crate) expression: Box<str>,
    pub(crate) namespaces: BTreeMap<String, String>,
}

/// Whether an expression holds, or why that is not known.
pub(crate) type XPathVerdict = Result<bool, String>;

/// A document that was accepted before, parsed for any number of expressions.
pub(in crate::lift) struct Tested(Tree);

impl Tested {
    pub(in crate::lift) fn parse(text: &str) -> Result<Self, LiftError> {
        let mut tree = parse(text, &Limits::WIDEST)?;
        tree.hide_dtd();
        Ok(Self(tree))
    }

    pub(in crate::lift) fn decide(&self, test: &XPathTest, time: Duration, steps: u64) -> XPathVerdict {
        XPath::decide(&test.expression, &test.namespaces, &self.0, time, steps).map_err(|fault| fault.cause)
    }
}
