//! The text of expressions and of IRI templates.

use super::expression::{Expression, Start, Step};
use crate::lift::error::excerpt;
use crate::lift::functions::FUNCTIONS;

const MOST_NESTING: usize = 32;
/// A key with one of these in it is written in double quotes.
const RESERVED: [char; 10] = ['.', ',', '(', ')', '[', ']', '{', '}', '"', '\''];
const QUOTE_IT: &str = "a key with . , ' or brackets in it is written in double quotes";

pub(super) enum Piece {
    Text(String),
    Hole(Expression),
}

pub(super) fn expression(text: &str) -> Result<Expression, String> {
    let mut parser = Parser(text);
    let expression = parser.expression(0)?;
    match parser.0.trim() {
        "" => Ok(expression),
        rest => Err(format!("{} cannot be read from {} on; {QUOTE_IT}", excerpt(text), excerpt(rest))),
    }
}

/// A key as a step of a path.
#[cfg(feature = "cli")]
pub(in crate::lift) fn written_key(key: &str) -> String {
    let is_bare = !key.contains(RESERVED) && key.trim() == key && !matches!(key, "" | "$" | "^" | "*");
    if is_bare { key.to_owned() } else { format!("\"{}\"", key.replace('"', "\"\"")) }
}

/// Text with expressions in braces.
pub(super) fn template(mut text: &str) -> Result<Vec<Piece>, String> {
    let mut pieces = Vec::new();
    while let Some((before, rest)) = text.split_once('{') {
        pieces.extend((!before.is_empty()).then(|| Piece::Text(before.to_owned())));
        let mut parser = Parser(rest);
        pieces.push(Piece::Hole(parser.expression(0)?));
        parser.expect('}')?;
        text = parser.0;
    }
    pieces.extend((!text.is_empty()).then(|| Piece::Text(text.to_owned())));
    Ok(pieces)
}

/// What is left of the text.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn eat(&mut self, c: char) -> bool {
        self.0.trim_start().strip_prefix(c).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, c: char) -> Result<(), String> {
        if self.eat(c) { Ok(()) } else { Err(self.expected(&format!("`{c}`"))) }
    }

    fn expected(&self, what: &str) -> String {
        match self.0.trim() {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} before {}", excerpt(rest)),
        }
    }

    fn word(&mut self) -> &'a str {
        let word;
        (word, self.0) = self.0.split_at(self.0.find(RESERVED).unwrap_or(self.0.len()));
        word.trim()
    }

    /// The rest of a text in quotes, in which a doubled quote stands for one.
    fn quoted(&mut self, quote: char) -> Result<String, String> {
        let mut text = String::new();
        loop {
            let (run, rest) = self.0.split_once(quote).ok_or_else(|| format!("a {quote} is not closed"))?;
            text.push_str(run);
            self.0 = rest.strip_prefix(quote).unwrap_or(rest);
            if !rest.starts_with(quote) {
                return Ok(text);
            }
            text.push(quote);
        }
    }

    fn expression(&mut self, depth: usize) -> Result<Expression, String> {
        if depth > MOST_NESTING {
            return Err(format!("calls are nested deeper than the limit of {MOST_NESTING} levels"));
        }
        if self.eat('\'') {
            return self.quoted('\'').map(Expression::Text);
        }
        let mut ahead = Parser(self.0);
        let name = ahead.word();
        if !ahead.eat('(') {
            return self.path();
        }
        self.0 = ahead.0;
        let mut arguments = vec![self.expression(depth + 1)?];
        while self.eat(',') {
            arguments.push(self.expression(depth + 1)?);
        }
        self.expect(')')?;
        call(name, arguments)
    }

    fn path(&mut self) -> Result<Expression, String> {
        let (mut start, mut steps) = (Start::Outer(0), Vec::new());
        let mut wants_key = !self.eat('.') && !self.0.trim_start().starts_with('[');
        loop {
            if wants_key && self.eat('"') {
                steps.push(Step::Key(self.quoted('"')?));
            } else if wants_key {
                match (self.word(), &mut start) {
                    ("", _) => return Err(self.expected("a key")),
                    ("$", Start::Outer(0)) if steps.is_empty() => start = Start::Root,
                    ("^", Start::Outer(levels)) if steps.is_empty() => *levels += 1,
                    ("*", _) => steps.push(Step::AnyKey),
                    (key, _) => steps.push(Step::Key(key.to_owned())),
                }
            }
            while self.eat('[') {
                let index =
                    self.word().parse().map_err(|_| format!("[] holds a position from 0; {QUOTE_IT}"))?;
                steps.push(Step::Index(index));
                self.expect(']')?;
            }
            wants_key = self.eat('.');
            if !wants_key {
                return Ok(Expression::Path(start, steps));
            }
        }
    }
}

fn call(name: &str, arguments: Vec<Expression>) -> Result<Expression, String> {
    match (name, FUNCTIONS.iter().find(|function| function.name == name)) {
        ("first", _) => Ok(Expression::First(arguments)),
        ("concat", _) => Ok(Expression::Concat(arguments)),
        (_, Some(function)) if function.arity.contains(&arguments.len()) => {
            Ok(Expression::Call(function, arguments))
        }
        (_, Some(function)) => Err(match function.arity.clone().into_inner() {
            (1, 1) => format!("`{name}` takes 1 argument"),
            (least, most) if least == most => format!("`{name}` takes {least} arguments"),
            (least, most) => format!("`{name}` takes {least} to {most} arguments"),
        }),
        (_, None) => {
            Err(match nearest(name, FUNCTIONS.iter().map(|function| function.name).chain(["concat"])) {
                Some(known) => format!("there is no function `{name}`; did you mean `{known}`?"),
                None => format!("there is no function `{name}`; {QUOTE_IT}"),
            })
        }
    }
}

/// The known word that `word` may be a slip for.
pub(super) fn nearest<'k>(word: &str, known: impl Iterator<Item = &'k str>) -> Option<&'k str> {
    let distances = known.map(|known| (strsim::damerau_levenshtein(word, known), known));
    distances.min().filter(|(distance, _)| *distance <= 2).map(|(_, known)| known)
}
