//! What a map schema selects: paths, texts in quotes, and calls of functions.

use std::borrow::Cow;

use super::tree::{Node, Shape};
use crate::graph::Kind;
use crate::lift::functions::{Function, Output};

pub(super) enum Expression {
    Text(String),
    Path(Start, Vec<Step>),
    /// The values of the first that has any.
    First(Vec<Expression>),
    Concat(Vec<Expression>),
    /// A call for each value of the first argument.
    Call(&'static Function, Vec<Expression>),
}

pub(super) enum Start {
    Root,
    /// The current value, or that of the node so many levels out.
    Outer(usize),
}

pub(super) enum Step {
    Key(String),
    AnyKey,
    Index(usize),
}

#[derive(Clone)]
pub(super) enum Value<'a> {
    Node(Node<'a>),
    Literal(Kind, Cow<'a, str>),
}

impl<'a> Value<'a> {
    pub(super) fn string(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Literal(Kind::String, text.into())
    }

    /// None for an object.
    pub(super) fn literal(&self) -> Option<(Kind, &str)> {
        match self {
            Self::Node(node) => node.literal(),
            Self::Literal(kind, text) => Some((*kind, text)),
        }
    }

    pub(super) fn text(&self) -> Option<&str> {
        self.literal().map(|(_, text)| text)
    }

    fn is_filled(&self) -> bool {
        !matches!(self, Self::Node(node) if node.shape() == Shape::Null)
            && self.text().is_none_or(|text| !text.trim().is_empty())
    }
}

/// Where paths start from.
pub(super) struct Scope<'a, 's> {
    root: Node<'a>,
    pub(super) current: Value<'a>,
    outer: Option<&'s Scope<'a, 's>>,
}

impl<'a> Scope<'a, '_> {
    pub(super) fn of(root: Node<'a>) -> Self {
        Self { root, current: Value::Node(root), outer: None }
    }

    pub(super) fn enter<'s>(&'s self, current: Value<'a>) -> Scope<'a, 's> {
        Scope { root: self.root, current, outer: Some(self) }
    }

    /// All that a path leads to, with arrays left whole.
    fn follow(&self, start: &Start, steps: &[Step]) -> Vec<Value<'a>> {
        let first = match start {
            Start::Root => Some(Value::Node(self.root)),
            Start::Outer(levels) => std::iter::successors(Some(self), |scope| scope.outer)
                .nth(*levels)
                .map(|scope| scope.current.clone()),
        };
        let mut nodes = match first {
            Some(Value::Node(node)) => vec![node],
            other => return other.into_iter().filter(|_| steps.is_empty()).collect(),
        };
        for step in steps {
            let objects = nodes.iter().flat_map(|node| node.flattened());
            let members = objects.flat_map(Node::children);
            nodes = match step {
                Step::Key(key) => members.filter(|member| member.has_key(key)).collect(),
                Step::AnyKey => members.collect(),
                Step::Index(index) => {
                    let arrays = nodes.iter().filter(|node| node.shape() == Shape::Array);
                    arrays.filter_map(|array| array.children().nth(*index)).collect()
                }
            };
        }
        nodes.into_iter().map(Value::Node).collect()
    }
}

impl Expression {
    /// An array gives its elements. Null and blank text give nothing.
    pub(super) fn values<'a>(&'a self, scope: &Scope<'a, '_>, warnings: &mut Vec<String>) -> Vec<Value<'a>> {
        let mut values = Vec::new();
        match self {
            Self::Text(text) => values.push(Value::string(text)),
            Self::Path(start, steps) => {
                for value in scope.follow(start, steps) {
                    match value {
                        Value::Node(node) => values.extend(node.flattened().map(Value::Node)),
                        literal => values.push(literal),
                    }
                }
            }
            Self::First(choices) => {
                let mut choices = choices.iter().map(|choice| choice.values(scope, warnings));
                return choices.find(|values| !values.is_empty()).unwrap_or_default();
            }
            Self::Concat(parts) => {
                values.push(Value::string(
                    parts.iter().map(|part| part.text(scope, warnings)).collect::<String>(),
                ));
            }
            Self::Call(function, arguments) => {
                let rest: Vec<_> =
                    arguments[1..].iter().map(|argument| argument.text(scope, warnings)).collect();
                for value in arguments[0].values(scope, warnings) {
                    let first: Cow<'_, str> = match (value.text(), &value) {
                        (Some(text), _) => text.into(),
                        (None, Value::Node(node)) if function.reads_objects => node.to_string().into(),
                        _ => continue,
                    };
                    let arguments: Vec<_> =
                        [&*first].into_iter().chain(rest.iter().map(String::as_str)).collect();
                    values.push(match (function.call)(&arguments, warnings) {
                        Output::Text(text) => Value::string(text),
                        Output::Boolean(truth) => Value::Literal(Kind::Boolean, truth.to_string().into()),
                    });
                }
            }
        }
        values.retain(Value::is_filled);
        values
    }

    /// The first value as text, or "".
    pub(super) fn text<'a>(&'a self, scope: &Scope<'a, '_>, warnings: &mut Vec<String>) -> String {
        match self {
            Self::Text(text) => text.clone(),
            _ => self.values(scope, warnings).iter().find_map(Value::text).unwrap_or_default().to_owned(),
        }
    }

    /// Whether a path leads anywhere, even to null or an empty array, or a call gives more than `false`.
    pub(super) fn holds(&self, scope: &Scope<'_, '_>) -> bool {
        match self {
            Self::Path(start, steps) => !scope.follow(start, steps).is_empty(),
            Self::First(choices) => choices.iter().any(|choice| choice.holds(scope)),
            _ => self
                .values(scope, &mut Vec::new())
                .iter()
                .any(|value| value.literal() != Some((Kind::Boolean, "false"))),
        }
    }

    /// Keys of which a document has at least one if this holds, where that can be told.
    pub(super) fn needed_keys(&self) -> Option<Vec<&str>> {
        match self {
            Self::Path(_, steps) => {
                let keys = steps
                    .iter()
                    .filter_map(|step| if let Step::Key(key) = step { Some(&**key) } else { None });
                keys.max_by_key(|key| key.len()).map(|key| vec![key])
            }
            Self::First(choices) => {
                choices.iter().map(Self::needed_keys).collect::<Option<Vec<_>>>().map(|keys| keys.concat())
            }
            Self::Call(_, arguments) => arguments[0].needed_keys(),
            Self::Text(_) | Self::Concat(_) => None,
        }
    }
}
