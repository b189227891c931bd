//! An expression of XPath 1.0, with its abbreviations written out and its prefixes resolved.

use std::ops::{Range, RangeInclusive};

use crate::graph::value::Operator;

#[derive(Debug)]
pub(super) struct Expr<'a> {
    pub(super) form: Form<'a>,
    /// Where it stands in the text.
    pub(super) span: Range<usize>,
    /// A bound on how deep a walk of it recurses, here or in libxml2.
    pub(super) height: usize,
}

#[derive(Debug)]
pub(super) enum Form<'a> {
    Or(Vec<Expr<'a>>),
    And(Vec<Expr<'a>>),
    Union(Vec<Expr<'a>>),
    Compare(Operator, Box<[Expr<'a>; 2]>),
    /// `+`, `-`, `*`, `div` or `mod`. libxml2 does all the sums, so it does not matter which.
    Arithmetic(Box<[Expr<'a>; 2]>),
    Negate(Box<Expr<'a>>),
    Literal(&'a str),
    Number(f64),
    Call(&'static Function, Vec<Expr<'a>>),
    Path(Start<'a>, Vec<Step<'a>>),
}

#[derive(Debug)]
pub(super) enum Start<'a> {
    Root,
    Context,
    /// Its own predicates are on a first step along `self`, though they count positions in the whole set.
    Nodes(Box<Expr<'a>>),
}

#[derive(Debug)]
pub(super) struct Step<'a> {
    pub(super) axis: Axis,
    pub(super) test: NodeTest<'a>,
    pub(super) predicates: Vec<Expr<'a>>,
    pub(super) span: Range<usize>,
}

impl Step<'_> {
    /// Whether it takes every node of this axis.
    pub(super) fn takes_all(&self, axis: Axis) -> bool {
        self.axis == axis && self.test == NodeTest::Node && self.predicates.is_empty()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Axis {
    Child,
    Attribute,
    Descendant,
    DescendantOrSelf,
    Itself,
    Namespace,
    /// Upwards or sideways.
    Other,
}

impl Axis {
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "child" => Self::Child,
            "attribute" => Self::Attribute,
            "descendant" => Self::Descendant,
            "descendant-or-self" => Self::DescendantOrSelf,
            "self" => Self::Itself,
            "namespace" => Self::Namespace,
            "parent" | "ancestor" | "ancestor-or-self" | "following" | "following-sibling" | "preceding"
            | "preceding-sibling" => Self::Other,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NodeTest<'a> {
    /// The namespace is empty for none.
    Name {
        namespace: &'a str,
        local: &'a str,
    },
    /// `prefix:*`
    InNamespace(&'a str),
    /// `*`
    AnyName,
    Text,
    Node,
    CommentOrInstruction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Type {
    Nodes,
    Boolean,
    Number,
    String,
}

impl Expr<'_> {
    /// With no variables, each expression has one type.
    pub(super) fn gives(&self) -> Type {
        match &self.form {
            Form::Or(_) | Form::And(_) | Form::Compare(..) => Type::Boolean,
            Form::Arithmetic(_) | Form::Negate(_) | Form::Number(_) => Type::Number,
            Form::Union(_) | Form::Path(..) => Type::Nodes,
            Form::Literal(_) => Type::String,
            Form::Call(function, _) => function.gives,
        }
    }

    /// The name of the function that it calls, and the arguments.
    pub(super) fn call(&self) -> Option<(&'static str, &[Self])> {
        if let Form::Call(function, arguments) = &self.form { Some((function.name, arguments)) } else { None }
    }
}

#[derive(Debug)]
pub(super) struct Function {
    pub(super) name: &'static str,
    pub(super) arity: RangeInclusive<usize>,
    /// Whether its argument must be a node-set. All other types are converted.
    pub(super) takes_nodes: bool,
    gives: Type,
}

const fn of_values(name: &'static str, arity: RangeInclusive<usize>, gives: Type) -> Function {
    Function { name, arity, takes_nodes: false, gives }
}

const fn of_nodes(name: &'static str, arity: RangeInclusive<usize>, gives: Type) -> Function {
    Function { name, arity, takes_nodes: true, gives }
}

/// The core library.
pub(super) static FUNCTIONS: [Function; 27] = [
    of_values("last", 0..=0, Type::Number),
    of_values("position", 0..=0, Type::Number),
    of_nodes("count", 1..=1, Type::Number),
    of_values("id", 1..=1, Type::Nodes),
    of_nodes("local-name", 0..=1, Type::String),
    of_nodes("namespace-uri", 0..=1, Type::String),
    of_nodes("name", 0..=1, Type::String),
    of_values("string", 0..=1, Type::String),
    of_values("concat", 2..=usize::MAX, Type::String),
    of_values("starts-with", 2..=2, Type::Boolean),
    of_values("contains", 2..=2, Type::Boolean),
    of_values("substring-before", 2..=2, Type::String),
    of_values("substring-after", 2..=2, Type::String),
    of_values("substring", 2..=3, Type::String),
    of_values("string-length", 0..=1, Type::Number),
    of_values("normalize-space", 0..=1, Type::String),
    of_values("translate", 3..=3, Type::String),
    of_values("boolean", 1..=1, Type::Boolean),
    of_values("not", 1..=1, Type::Boolean),
    of_values("true", 0..=0, Type::Boolean),
    of_values("false", 0..=0, Type::Boolean),
    of_values("lang", 1..=1, Type::Boolean),
    of_values("number", 0..=1, Type::Number),
    of_nodes("sum", 1..=1, Type::Number),
    of_values("floor", 1..=1, Type::Number),
    of_values("ceiling", 1..=1, Type::Number),
    of_values("round", 1..=1, Type::Number),
];
