//! The leaves of a tree that are more than a constant or a comparison.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::{LazyLock, OnceLock};

use oxrdf::Variable;
use regex::Regex;
use spareval::QueryEvaluator;
use sparopt::algebra::Expression;

use super::evaluate::{datatype, lexical_form};
use crate::graph::topic::topic_matches;
use crate::graph::value::Operator;
use crate::graph::{Kind, Term, TermId, Terms};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Test {
    /// The vertex is a topic that this filter covers.
    Topic(Box<str>),
    /// A search of the vertex's text gives `outcome`. A vertex with no text gives neither outcome.
    Text {
        view: View,
        search: Search,
        outcome: bool,
    },
    Expression(Opaque),
}

/// Which text of a vertex is searched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct View {
    /// Under `STR`, which takes IRIs and all literals, not strings alone.
    pub(super) any_term: bool,
    pub(super) case: Case,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Case {
    #[default]
    AsWritten,
    Lower,
    Upper,
}

impl Case {
    pub(super) fn apply(self, text: &str) -> Cow<'_, str> {
        match self {
            Self::AsWritten => text.into(),
            Self::Lower => text.to_lowercase().into(),
            Self::Upper => text.to_uppercase().into(),
        }
    }
}

/// Where in a text a needle must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Place {
    Whole,
    Start,
    End,
    Within,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Search {
    Needle(Place, Box<str>),
    Regex { pattern: Box<str>, flags: Box<str>, automaton: Derived<OnceLock<Option<Regex>>> },
}

/// A SPARQL expression that is left to `spareval`. Its variables are named by their place in `inputs`.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Opaque {
    /// The expression as text, by which equal ones are found.
    identity: Box<str>,
    /// Which vertex each variable stands for, the tree's own being 0, and in which form.
    inputs: Vec<(usize, Form)>,
    expression: Derived<(Expression, Vec<Variable>)>,
}

/// What of a term an expression takes. `spareval` has lost the last two by the time it calls a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Form {
    Term,
    Lexical,
    Datatype,
}

impl Opaque {
    pub(super) fn new(expression: Expression, inputs: Vec<(usize, Form)>) -> Self {
        let identity = spargebra::algebra::Expression::from(&expression).to_string().into();
        let variables = (0..inputs.len()).map(Self::variable).collect();
        Self { identity, inputs, expression: Derived((expression, variables)) }
    }

    pub(super) fn variable(input: usize) -> Variable {
        Variable::new_unchecked(format!("v{input}"))
    }

    fn holds(&self, terms: &Terms, vertices: &[TermId]) -> bool {
        let (expression, variables) = &self.expression.0;
        let values = self.inputs.iter().zip(variables).filter_map(|(&(vertex, form), variable)| {
            let term = terms.to_rdf(vertices[vertex]);
            let value = match form {
                Form::Term => term,
                Form::Lexical => lexical_form(&term)?,
                Form::Datatype => datatype(&term)?,
            };
            Some((variable, value))
        });
        is_true(expression, values)
    }
}

impl Test {
    /// `vertices` are the tree's own vertex, then those of the test's slots.
    pub(super) fn holds(&self, terms: &Terms, vertices: &[TermId]) -> bool {
        let term = terms.get(vertices[0]);
        match self {
            Self::Topic(filter) => topic_matches(filter, term.text),
            Self::Text { view, search, outcome } => search.run(*view, term) == Some(*outcome),
            Self::Expression(opaque) => opaque.holds(terms, vertices),
        }
    }

    /// About how many steps it takes, beside those for the length of the text.
    pub(super) fn cost(&self) -> u64 {
        match self {
            Self::Topic(_) | Self::Text { .. } => 4,
            Self::Expression(opaque) => 32 + opaque.identity.len() as u64,
        }
    }
}

impl Search {
    fn run(&self, view: View, term: Term<'_>) -> Option<bool> {
        match (term.kind, self) {
            (Kind::Blank, _) => return None,
            _ if view.any_term => {}
            (Kind::Lang, Self::Needle(Place::Whole, _)) => return Some(false),
            (Kind::String | Kind::Lang, _) => {}
            _ => return None,
        }
        let text = view.case.apply(term.parts().0);
        Some(match self {
            Self::Needle(Place::Whole, needle) => *text == **needle,
            Self::Needle(Place::Start, needle) => text.starts_with(&**needle),
            Self::Needle(Place::End, needle) => text.ends_with(&**needle),
            Self::Needle(Place::Within, needle) => text.contains(&**needle),
            // Built when first needed: most of a million expressions never meet an event with their keys.
            Self::Regex { pattern, flags, automaton } => automaton
                .0
                .get_or_init(|| crate::pattern::regex::compile(pattern, flags))
                .as_ref()?
                .is_match(&text),
        })
    }
}

/// A comparison of values that `graph::value` leaves to `spareval`.
#[cold]
pub(super) fn compare_rare(a: oxrdf::Term, operator: Operator, b: oxrdf::Term) -> bool {
    let variables = [0, 1].map(Opaque::variable);
    let [left, right] = variables.clone().map(|variable| Box::new(Expression::Variable(variable)));
    let expression = match operator {
        Operator::Equal => Expression::Equal(left, right),
        Operator::NotEqual => Expression::Not(Box::new(Expression::Equal(left, right))),
        Operator::Less => Expression::Less(left, right),
        Operator::LessOrEqual => Expression::LessOrEqual(left, right),
        Operator::Greater => Expression::Greater(left, right),
        Operator::GreaterOrEqual => Expression::GreaterOrEqual(left, right),
    };
    is_true(&expression, variables.iter().zip([a, b]))
}

fn is_true<'a>(expression: &Expression, values: impl Iterator<Item = (&'a Variable, oxrdf::Term)>) -> bool {
    static EVALUATOR: LazyLock<QueryEvaluator> = LazyLock::new(QueryEvaluator::new);
    EVALUATOR.evaluate_effective_boolean_value_expression(expression, values) == Some(true)
}

/// A field that follows from those beside it, and so has no part in equality, order or hash.
#[derive(Debug, Default)]
pub(super) struct Derived<T>(T);

impl<T> PartialEq for Derived<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Derived<T> {}

impl<T> PartialOrd for Derived<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> Ord for Derived<T> {
    fn cmp(&self, _: &Self) -> Ordering {
        Ordering::Equal
    }
}

impl<T> Hash for Derived<T> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}
