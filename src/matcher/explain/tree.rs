//! A plan's AND-OR tree as labelled nodes.

use std::collections::BTreeMap;

use oxrdf::Variable;
use spargebra::algebra::Expression;

use super::names::{Names, list, quote};
use super::report::{Node, NodeKind};
use crate::graph::value::Operator;
use crate::graph::{GraphName, Term};
use crate::matcher::leaf::{Case, Opaque, Place, Search, Test};
use crate::matcher::tree::{Slot, Tree};
use crate::pattern::expression::{Expr, Input};
use crate::pattern::operands;

pub(super) struct Drawing<'a> {
    names: &'a Names,
    /// A compiled expression has lost its text. These are the query's, with their variables in input order.
    expressions: BTreeMap<Opaque, (Expression, Vec<Variable>)>,
    nodes: Vec<Node>,
}

impl<'a> Drawing<'a> {
    pub(super) fn new(names: &'a Names) -> Self {
        Self { names, expressions: BTreeMap::new(), nodes: Vec::new() }
    }

    /// Notes each part of a filter that could be a leaf, as it is and negated.
    pub(super) fn learn(&mut self, filter: &Expression) {
        if let Expression::And(..) | Expression::Or(..) | Expression::Not(_) = filter {
            return operands(filter).into_iter().for_each(|part| self.learn(part));
        }
        for expression in [filter.clone(), Expression::Not(Box::new(filter.clone()))] {
            let mut variables: Vec<Variable> = Vec::new();
            let compiled = Expr::new(&expression, None, &mut |input| {
                let Input::Variable(variable) = input else { return None };
                variables.iter().position(|it| it == variable).or_else(|| {
                    variables.push(variable.clone());
                    Some(variables.len() - 1)
                })
            });
            self.expressions.extend(compiled.map(|it| (Opaque::new(it, None), (expression, variables))));
        }
    }

    pub(super) fn draw(mut self, tree: &Tree, is_rooted_anywhere: bool) -> Vec<Node> {
        if is_rooted_anywhere {
            self.nodes.push(Node { kind: NodeKind::Vertex, label: "at some [root]".into(), parent: None });
        }
        self.node(tree, is_rooted_anywhere.then_some(0), 0);
        self.nodes
    }

    /// `held` vertices are bound above, and are named `$1` and on from the top.
    fn node(&mut self, tree: &Tree, parent: Option<usize>, held: Slot) {
        let term = |term: Term<'_>| self.names.term(&term.to_rdf());
        let slot = |slot: &Slot| format!("${}", held.saturating_sub(*slot));
        let (kind, label) = match tree {
            Tree::All(parts) if parts.is_empty() => (NodeKind::Test, "true".into()),
            Tree::Any(parts) if parts.is_empty() => (NodeKind::Test, "false".into()),
            Tree::All(_) => (NodeKind::And, "AND".into()),
            Tree::Any(_) => (NodeKind::Or, "OR".into()),
            Tree::Not(_) => (NodeKind::Not, "NOT".into()),
            Tree::Arc(step, _) => {
                let property = self.names.iri(step.property.as_term().text);
                (
                    NodeKind::Arc,
                    format!("{}{property}{}", if step.is_backward { "^" } else { "" }, in_graph(step.graph)),
                )
            }
            Tree::Bind(_) => (NodeKind::Vertex, format!("call it ${}", held + 1)),
            Tree::Back(at, _) => (NodeKind::Vertex, format!("at {}", slot(at))),
            Tree::At(vertex, _) => (NodeKind::Vertex, format!("at {}", term(vertex.as_term()))),
            Tree::Anywhere(_) => (NodeKind::Vertex, "at some vertex".into()),
            Tree::OneOf(terms) => {
                let choice = if terms.len() == 1 { "" } else { "one of " };
                (NodeKind::Test, format!("is {choice}{}", list(terms.iter().map(|it| term(it.as_term())))))
            }
            Tree::Same(other) => (NodeKind::Test, format!("is {}", slot(other))),
            Tree::Compare(operator, constant) => {
                (NodeKind::Test, format!("{} {}", symbol(*operator), term(constant.as_term())))
            }
            Tree::CompareSlot(operator, other) => {
                (NodeKind::Test, format!("{} {}", symbol(*operator), slot(other)))
            }
            Tree::Test(test, slots) => {
                (NodeKind::Test, self.test(test, &slots.iter().map(slot).collect::<Vec<_>>()))
            }
        };
        let number = self.nodes.len();
        self.nodes.push(Node { kind, label, parent });
        // An arc that need only be there.
        if !matches!(tree, Tree::Arc(_, inner) if **inner == Tree::TRUE) {
            let held = held + Slot::from(matches!(tree, Tree::Bind(_)));
            tree.children().iter().for_each(|child| self.node(child, Some(number), held));
        }
    }

    fn test(&self, test: &Test, others: &[String]) -> String {
        match test {
            Test::Topic(filter) => format!("is under {}", quote(filter)),
            Test::Text { view, search, outcome } => {
                let search = match search {
                    Search::Needle(place, needle) => text_test(view.case, *place, needle),
                    Search::Regex { pattern, flags, .. } => {
                        let flags =
                            if flags.is_empty() { String::new() } else { format!(", {}", quote(flags)) };
                        format!("matches {}{flags}{}", quote(pattern), in_case(view.case))
                    }
                };
                format!(
                    "{}{}{search}",
                    if *outcome { "" } else { "not: " },
                    if view.any_term { "STR " } else { "" }
                )
            }
            Test::In(set) if others.is_empty() => {
                format!("is one of {}", list(set.iter().map(|term| self.names.term(&term.to_rdf()))))
            }
            Test::In(_) => format!("is, with {}, a row from tw:ontology", others.join(", ")),
            Test::Region(region) => region.to_string(),
            Test::Expression(opaque) => match self.expressions.get(opaque) {
                Some((expression, variables)) => self.names.expression_with(expression, &|variable| {
                    let other = variables.iter().skip(1).zip(others).find(|(it, _)| *it == variable);
                    other.map_or("$it".into(), |(_, slot)| slot.clone())
                }),
                None => "an expression holds".into(),
            },
        }
    }
}

fn symbol(operator: Operator) -> &'static str {
    match operator {
        Operator::Equal => "=",
        Operator::NotEqual => "!=",
        Operator::Less => "<",
        Operator::LessOrEqual => "<=",
        Operator::Greater => ">",
        Operator::GreaterOrEqual => ">=",
    }
}

pub(super) fn in_graph(graph: GraphName) -> &'static str {
    match graph {
        GraphName::Default => "",
        GraphName::Source | GraphName::Views => " (tw:source)",
        GraphName::Properties => " (tw:properties)",
        GraphName::Envelope => " (tw:envelope)",
    }
}

fn in_case(case: Case) -> &'static str {
    match case {
        Case::AsWritten => "",
        Case::Lower => " in lower case",
        Case::Upper => " in upper case",
        Case::Folded => " in any case",
    }
}

pub(super) fn text_test(case: Case, place: Place, needle: &str) -> String {
    let verb = match place {
        Place::Whole => "is",
        Place::Start => "starts with",
        Place::End => "ends with",
        Place::Within => "contains",
    };
    format!("{verb} {}{}", quote(needle), in_case(case))
}
