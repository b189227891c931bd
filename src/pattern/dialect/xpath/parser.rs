//! The grammar of XPath 1.0. What it accepts, libxml2 evaluates without an error on any document.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Flaw;
use super::lexer::{Token, tokens};
use super::syntax::{Axis, Expr, FUNCTIONS, Form, Function, NodeTest, Start, Step, Type};
use crate::graph::value::Operator;

pub(super) const XML_NAMESPACE: &str = "http://www.w3.org/XML/1998/namespace";
/// libxml2 recurses for each operand, step and predicate of a chain, and gives up at 5,000 levels.
const MAX_HEIGHT: usize = 4000;
/// What a level counts for if we recurse on it too, on an ordinary stack.
const NESTED: usize = 16;

pub(super) struct Parsed<'a> {
    pub(super) expression: Expr<'a>,
    /// The prefixes that it uses.
    pub(super) namespaces: BTreeMap<String, String>,
    /// The offsets of names that start outside ASCII and follow a leading `/`, where libxml2 2.9 misses them.
    pub(super) hidden_names: Vec<usize>,
}

pub(super) fn parse<'a>(
    text: &'a str,
    namespaces: &'a BTreeMap<String, String>,
    nesting: usize,
) -> Result<Parsed<'a>, Flaw> {
    let (tokens, used, hidden_names) = (tokens(text)?, BTreeMap::new(), Vec::new());
    let mut parser = Parser { text, tokens, at: 0, namespaces, used, hidden_names, depth: 0, nesting };
    let expression = parser.operation(0)?;
    if parser.peek(0) != Token::End {
        return Err(parser.expected("an operator or the end"));
    }
    Ok(Parsed { expression, namespaces: parser.used, hidden_names: parser.hidden_names })
}

#[derive(Clone, Copy)]
enum Infix {
    Or,
    And,
    Compare(Operator),
    Arithmetic,
    Union,
}

/// How tightly a leading minus binds, among the numbers of [`infix`].
const NEGATION: u8 = 7;

fn infix(token: Token<'_>) -> Option<(Infix, u8)> {
    let (Token::Symbol(word) | Token::Name { prefix: None, local: word }) = token else { return None };
    Some(match word {
        "or" => (Infix::Or, 1),
        "and" => (Infix::And, 2),
        "=" => (Infix::Compare(Operator::Equal), 3),
        "!=" => (Infix::Compare(Operator::NotEqual), 3),
        "<" => (Infix::Compare(Operator::Less), 4),
        "<=" => (Infix::Compare(Operator::LessOrEqual), 4),
        ">" => (Infix::Compare(Operator::Greater), 4),
        ">=" => (Infix::Compare(Operator::GreaterOrEqual), 4),
        "+" | "-" => (Infix::Arithmetic, 5),
        "*" | "div" | "mod" => (Infix::Arithmetic, 6),
        "|" => (Infix::Union, 8),
        _ => return None,
    })
}

fn node_type(name: &str) -> Option<NodeTest<'static>> {
    match name {
        "text" => Some(NodeTest::Text),
        "node" => Some(NodeTest::Node),
        "comment" | "processing-instruction" => Some(NodeTest::CommentOrInstruction),
        _ => None,
    }
}

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<(Token<'a>, Range<usize>)>,
    at: usize,
    namespaces: &'a BTreeMap<String, String>,
    used: BTreeMap<String, String>,
    hidden_names: Vec<usize>,
    /// The brackets that are open, and how many may be.
    depth: usize,
    nesting: usize,
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> Token<'a> {
        self.tokens.get(self.at + ahead).map_or(Token::End, |(token, _)| *token)
    }

    fn offset(&self) -> usize {
        self.tokens[self.at].1.start
    }

    /// From `start` to the end of the last token that was taken.
    fn since(&self, start: usize) -> Range<usize> {
        start..self.tokens[self.at - 1].1.end
    }

    fn take(&mut self, symbol: &'static str) -> bool {
        let is_next = self.peek(0) == Token::Symbol(symbol);
        self.at += usize::from(is_next);
        is_next
    }

    fn close(&mut self, symbol: &'static str) -> Result<(), Flaw> {
        if self.take(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    fn expected(&self, what: &str) -> Flaw {
        let found = match &self.tokens[self.at] {
            (Token::End, _) => "the end".into(),
            (_, span) => format!("`{}`", String::from_iter(self.text[span.clone()].chars().take(40))),
        };
        Flaw::new(self.offset(), format!("expected {what}, but found {found}"))
    }

    fn made(&self, start: usize, form: Form<'a>, height: usize) -> Result<Expr<'a>, Flaw> {
        if height > MAX_HEIGHT {
            let cause = "too many operators, steps, predicates or arguments hang on one another";
            return Err(Flaw::new(self.tokens[self.at - 1].1.start, cause));
        }
        Ok(Expr { form, span: self.since(start), height })
    }

    /// An expression just inside a bracket.
    fn inner(&mut self) -> Result<Expr<'a>, Flaw> {
        if self.depth == self.nesting {
            let cause = format!("brackets are nested deeper than the limit of {}", self.nesting);
            return Err(Flaw::new(self.tokens[self.at - 1].1.start, cause));
        }
        self.depth += 1;
        let inner = stacker::maybe_grow(64 << 10, 1 << 20, || self.operation(0));
        self.depth -= 1;
        inner
    }

    /// Operands, and the operators between them that bind more tightly than `looser`.
    fn operation(&mut self, looser: u8) -> Result<Expr<'a>, Flaw> {
        let start = self.offset();
        let mut left = if looser < NEGATION { self.negation()? } else { self.path()? };
        while let Some((operator, tightness)) = infix(self.peek(0)).filter(|&(_, it)| it > looser) {
            self.at += 1;
            let right = self.operation(tightness)?;
            if let Infix::Union = operator {
                need_nodes(&left, "`|`")?;
                need_nodes(&right, "`|`")?;
            }
            if let (Infix::Or, Form::Or(parts))
            | (Infix::And, Form::And(parts))
            | (Infix::Union, Form::Union(parts)) = (operator, &mut left.form)
            {
                let height = (left.height + 1).max(right.height + NESTED);
                parts.push(right);
                left = self.made(start, left.form, height)?;
                continue;
            }
            let height = left.height.max(right.height) + NESTED;
            let form = match operator {
                Infix::Or => Form::Or(vec![left, right]),
                Infix::And => Form::And(vec![left, right]),
                Infix::Union => Form::Union(vec![left, right]),
                Infix::Compare(operator) => Form::Compare(operator, Box::new([left, right])),
                Infix::Arithmetic => Form::Arithmetic(Box::new([left, right])),
            };
            left = self.made(start, form, height)?;
        }
        Ok(left)
    }

    fn negation(&mut self) -> Result<Expr<'a>, Flaw> {
        let (start, mut signs) = (self.offset(), 0);
        while self.take("-") {
            signs += 1;
        }
        (0..signs).try_fold(self.operation(NEGATION)?, |inner, _| {
            let height = inner.height + NESTED;
            match inner.form {
                Form::Number(number) => self.made(start, Form::Number(-number), height),
                _ => self.made(start, Form::Negate(Box::new(inner)), height),
            }
        })
    }

    fn path(&mut self) -> Result<Expr<'a>, Flaw> {
        let (start, mut steps, mut height) = (self.offset(), Vec::new(), 0);
        let from = if let Some(primary) = self.primary()? {
            let Token::Symbol(next @ ("[" | "/" | "//")) = self.peek(0) else { return Ok(primary) };
            need_nodes(&primary, &format!("`{next}`"))?;
            steps.push(self.with_predicates(start, Axis::Itself, NodeTest::Node)?);
            height = primary.height;
            Start::Nodes(Box::new(primary))
        } else if let Token::Symbol(slash @ ("/" | "//")) = self.peek(0) {
            match self.peek(1) {
                _ if slash == "//" => {}
                Token::Name { prefix, local } if !prefix.unwrap_or(local).as_bytes()[0].is_ascii() => {
                    self.hidden_names.push(self.tokens[self.at + 1].1.start);
                }
                Token::Name { .. } | Token::Symbol("." | ".." | "@" | "*") => {}
                _ => {
                    self.at += 1;
                    return self.made(start, Form::Path(Start::Root, steps), NESTED);
                }
            }
            Start::Root
        } else {
            steps.push(self.step("an expression")?);
            Start::Context
        };
        loop {
            let slash = self.offset();
            if self.take("//") {
                steps.push(self.bare_step(slash, Axis::DescendantOrSelf));
            } else if !self.take("/") {
                break;
            }
            steps.push(self.step("a step")?);
        }
        let predicates = || steps.iter().flat_map(|step| &step.predicates);
        let highest = predicates().map(|predicate| predicate.height).fold(height, usize::max);
        let height = highest + steps.len() + predicates().count() + NESTED;
        self.made(start, Form::Path(from, steps), height)
    }

    fn primary(&mut self) -> Result<Option<Expr<'a>>, Flaw> {
        let start = self.offset();
        let form = match (self.peek(0), self.peek(1)) {
            (Token::Literal(text), _) => Form::Literal(text),
            (Token::Number(number), _) => Form::Number(number),
            (Token::Symbol("("), _) => {
                self.at += 1;
                let inner = self.inner()?;
                self.close(")")?;
                return self.made(start, inner.form, inner.height + 1).map(Some);
            }
            (Token::Name { prefix, local }, Token::Symbol("("))
                if prefix.is_some() || node_type(local).is_none() =>
            {
                return self.call().map(Some);
            }
            _ => return Ok(None),
        };
        self.at += 1;
        self.made(start, form, 1).map(Some)
    }

    fn call(&mut self) -> Result<Expr<'a>, Flaw> {
        let (start, name) = (self.offset(), &self.text[self.tokens[self.at].1.clone()]);
        let function = FUNCTIONS.iter().find(|function| function.name == name);
        let function = function.ok_or_else(|| Flaw::new(start, unknown_function(name)))?;
        self.at += 2;
        let mut arguments = Vec::new();
        while !self.take(")") {
            if !arguments.is_empty() && !self.take(",") {
                return Err(self.expected("`,` or `)`"));
            }
            arguments.push(self.inner()?);
        }
        if !function.arity.contains(&arguments.len()) {
            return Err(Flaw::new(start, wrong_arity(function, arguments.len())));
        }
        if let Some(argument) = arguments.first().filter(|_| function.takes_nodes) {
            need_nodes(argument, &format!("{name}()"))?;
        }
        let highest = arguments.iter().map(|argument| argument.height).max().unwrap_or(0);
        let height = highest + arguments.len() + NESTED;
        self.made(start, Form::Call(function, arguments), height)
    }

    fn bare_step(&self, start: usize, axis: Axis) -> Step<'a> {
        Step { axis, test: NodeTest::Node, predicates: Vec::new(), span: self.since(start) }
    }

    fn step(&mut self, wanted: &str) -> Result<Step<'a>, Flaw> {
        let start = self.offset();
        let (axis, length) = match (self.peek(0), self.peek(1)) {
            (Token::Symbol(dots @ ("." | "..")), _) => {
                self.at += 1;
                return Ok(self.bare_step(start, if dots == "." { Axis::Itself } else { Axis::Other }));
            }
            (Token::Symbol("@"), _) => (Axis::Attribute, 1),
            (Token::Name { prefix: None, local }, Token::Symbol("::")) => {
                (Axis::named(local).ok_or_else(|| Flaw::new(start, format!("`{local}` is no axis")))?, 2)
            }
            _ => (Axis::Child, 0),
        };
        self.at += length;
        let test = self.node_test(if length == 0 { wanted } else { "a name or a node test" })?;
        self.with_predicates(start, axis, test)
    }

    fn node_test(&mut self, wanted: &str) -> Result<NodeTest<'a>, Flaw> {
        let test = match (self.peek(0), self.peek(1)) {
            (Token::Symbol("*"), _) => NodeTest::AnyName,
            (Token::Name { prefix, local }, Token::Symbol("(")) => {
                let cause = "a function cannot be a step in XPath 1.0; give it the path as an argument";
                let test = node_type(local).filter(|_| prefix.is_none());
                let test = test.ok_or_else(|| Flaw::new(self.offset(), cause))?;
                self.at += 2;
                if local == "processing-instruction" && matches!(self.peek(0), Token::Literal(_)) {
                    self.at += 1;
                }
                return self.close(")").map(|()| test);
            }
            (Token::Name { prefix, local }, _) => {
                let namespace = prefix.map_or(Ok(""), |prefix| self.namespace(prefix))?;
                if local == "*" {
                    NodeTest::InNamespace(namespace)
                } else {
                    NodeTest::Name { namespace, local }
                }
            }
            _ => return Err(self.expected(wanted)),
        };
        self.at += 1;
        Ok(test)
    }

    fn with_predicates(&mut self, start: usize, axis: Axis, test: NodeTest<'a>) -> Result<Step<'a>, Flaw> {
        let mut predicates = Vec::new();
        while self.take("[") {
            predicates.push(self.inner()?);
            self.close("]")?;
        }
        Ok(Step { axis, test, predicates, span: self.since(start) })
    }

    fn namespace(&mut self, prefix: &str) -> Result<&'a str, Flaw> {
        if prefix == "xml" {
            return Ok(XML_NAMESPACE);
        }
        let unknown = || Flaw::new(self.offset(), format!("the prefix `{prefix}` is not in `namespaces`"));
        let namespace = self.namespaces.get(prefix).ok_or_else(unknown)?;
        if !self.used.contains_key(prefix) {
            self.used.insert(prefix.into(), namespace.clone());
        }
        Ok(namespace)
    }
}

fn need_nodes(operand: &Expr<'_>, user: &str) -> Result<(), Flaw> {
    let found = match operand.gives() {
        Type::Nodes => return Ok(()),
        Type::Boolean => "a boolean",
        Type::Number => "a number",
        Type::String => "a string",
    };
    Err(Flaw::new(operand.span.start, format!("{user} needs a node-set, and this is {found}")))
}

fn unknown_function(name: &str) -> String {
    let advice = match name {
        "ends-with" => "; write substring(s, string-length(s) - 2) = 'end'".into(),
        "lower-case" | "upper-case" => "; use translate()".into(),
        "exists" => "; use boolean()".into(),
        "empty" => "; use not()".into(),
        _ => FUNCTIONS
            .iter()
            .find(|function| strsim::damerau_levenshtein(function.name, name) == 1)
            .map(|function| format!("; did you mean {}()?", function.name))
            .unwrap_or_default(),
    };
    format!("XPath 1.0 has no function {name}(){advice}")
}

fn wrong_arity(function: &Function, given: usize) -> String {
    let wanted = match (*function.arity.start(), *function.arity.end()) {
        (1, 1) => "1 argument".into(),
        (least, usize::MAX) => format!("at least {least} arguments"),
        (least, most) if least == most => format!("{least} arguments"),
        (least, most) => format!("{least} or {most} arguments"),
    };
    format!("{}() takes {wanted}, and was given {given}", function.name)
}
