//! The value of an expression.

use std::borrow::Cow;

use oxrdf::vocab::xsd;
use oxrdf::{LiteralRef, TermRef};

use super::number::MAX_DIGITS;
use crate::graph::value::{Operand, Value, integer_range};
use crate::graph::{Kind, OwnedTerm, Term, vocab};

/// A term, exactly as it was written. A blank node always has a label.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Item<'a> {
    kind: Kind,
    text: Cow<'a, str>,
}

impl<'a> Item<'a> {
    pub(crate) fn new(kind: Kind, text: impl Into<Cow<'a, str>>) -> Self {
        Self { kind, text: text.into() }
    }

    pub(crate) fn term(&self) -> Term<'_> {
        Term::new(self.kind, &self.text)
    }

    pub(super) fn operand(&self) -> Operand<'_> {
        Operand::of(self.term())
    }

    pub(super) fn lexical(&self) -> &str {
        self.term().parts().0
    }

    /// The text of a string with no language tag.
    pub(super) fn simple(&self) -> Option<&str> {
        (self.kind == Kind::String).then_some(&self.text)
    }

    /// The text of a string, with a language tag or without.
    pub(super) fn string(&self) -> Option<&str> {
        matches!(self.kind, Kind::String | Kind::Lang).then(|| self.lexical())
    }

    /// Another string with this one's language tag.
    pub(super) fn with_string(&self, text: String) -> Item<'static> {
        Item::new(self.kind, text + &self.text[self.lexical().len()..])
    }

    /// The name of its datatype in XML Schema, if that has no [`Kind`] of its own.
    pub(super) fn other_type(&self) -> Option<&str> {
        self.term().parts().1.strip_prefix(vocab::xsd::NAMESPACE).filter(|_| self.kind == Kind::Typed)
    }

    pub(super) fn is_integer(&self) -> bool {
        self.kind == Kind::Integer || self.other_type().and_then(integer_range).is_some()
    }

    /// The steps of arithmetic on it. A number that fits a machine's words takes none.
    pub(crate) fn steps_to_reckon(&self) -> u64 {
        let digits = self.lexical().len();
        (digits.min(MAX_DIGITS).saturating_sub(20) + digits / 16) as u64
    }

    /// The [effective boolean value](https://www.w3.org/TR/sparql11-query/#ebv).
    pub(crate) fn truth(&self) -> Option<bool> {
        match Value::of(self.term()) {
            Value::Boolean(truth) => Some(truth),
            Value::String | Value::LangString => Some(!self.lexical().is_empty()),
            Value::Number(number) if number.is_exact() => {
                Some(self.lexical().contains(|c| matches!(c, '1'..='9')))
            }
            Value::Number(number) => Some(number.to_f64().abs() > 0.0),
            _ => {
                let is_ill_formed = matches!(self.kind, Kind::Boolean | Kind::Decimal | Kind::Double)
                    || self.is_integer()
                    || self.other_type() == Some("float");
                is_ill_formed.then_some(false)
            }
        }
    }

    pub(super) fn double(value: f64) -> Self {
        Self::new(Kind::Double, oxsdatatypes::Double::from(value).to_string())
    }

    pub(super) fn float(value: f32) -> Self {
        let text = oxsdatatypes::Float::from(value).to_string();
        TermRef::from(LiteralRef::new_typed_literal(&text, xsd::FLOAT)).into()
    }
}

impl From<bool> for Item<'_> {
    fn from(truth: bool) -> Self {
        Self::new(Kind::Boolean, if truth { "true" } else { "false" })
    }
}

impl<'a> From<Term<'a>> for Item<'a> {
    fn from(term: Term<'a>) -> Self {
        Self::new(term.kind, term.text)
    }
}

impl From<TermRef<'_>> for Item<'_> {
    fn from(term: TermRef<'_>) -> Self {
        let term = OwnedTerm::from(term);
        Self::new(term.as_term().kind, term.as_term().text.to_owned())
    }
}
