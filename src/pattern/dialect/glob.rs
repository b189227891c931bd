//! Text with wildcards, as the simplest test that says the same. The simpler it is, the better its keys.

use oxrdf::Literal;
use spargebra::algebra::{Expression, Function};

use super::logic::{both, call, infix};

#[derive(Clone, Debug, PartialEq)]
enum Piece {
    Text(String),
    AnyOne,
    AnyRun,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Glob(Vec<Piece>);

impl Glob {
    pub(super) fn push(&mut self, c: char) {
        match self.0.last_mut() {
            Some(Piece::Text(text)) => text.push(c),
            _ => self.0.push(Piece::Text(c.into())),
        }
    }

    pub(super) fn push_any_one(&mut self) {
        self.0.push(Piece::AnyOne);
    }

    /// Says whether that made a difference.
    pub(super) fn push_any_run(&mut self) -> bool {
        let is_new = self.0.last() != Some(&Piece::AnyRun);
        self.0.extend(is_new.then_some(Piece::AnyRun));
        is_new
    }

    /// True if the value is a string, all of which fits.
    pub(super) fn test(&self, value: Expression) -> Expression {
        use Piece::{AnyOne, AnyRun, Text};
        let search = |function, text: &str| call(function, [value.clone(), Literal::from(text).into()]);
        match &self.0[..] {
            [] => infix(value, Expression::Equal, Literal::from("")),
            [Text(text)] => infix(value, Expression::Equal, Literal::from(&**text)),
            [AnyRun] => search(Function::StrStarts, ""),
            [Text(text), AnyRun] => search(Function::StrStarts, text),
            [AnyRun, Text(text)] => search(Function::StrEnds, text),
            [AnyRun, Text(text), AnyRun] => search(Function::Contains, text),
            pieces => {
                let spell = |piece: &Piece| match piece {
                    Text(text) => regex::escape(text),
                    AnyOne => ".".into(),
                    AnyRun => ".*".into(),
                };
                let whole = format!("^{}$", pieces.iter().map(spell).collect::<String>());
                let [whole, flags] = [&*whole, "sr"].map(|text| Literal::from(text).into());
                let mut tests = vec![call(Function::Regex, [value.clone(), whole, flags])];
                for (end, function) in
                    [(pieces.first(), Function::StrStarts), (pieces.last(), Function::StrEnds)]
                {
                    if let Some(Text(text)) = end {
                        tests.push(search(function, text));
                    }
                }
                both(tests)
            }
        }
    }
}
