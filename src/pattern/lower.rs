//! Rewrites a query for `spareval`, which joins and groups, and calls back for every expression.

use std::mem;

use hashbrown::HashMap;
use oxiri::Iri;
use oxrdf::{BlankNode, Literal, NamedNode, Variable};
use spargebra::algebra::{
    AggregateExpression, AggregateFunction, Expression, Function, GraphPattern, OrderExpression,
};
use spargebra::term::{NamedNodePattern, TermPattern};

use super::algebra::Part;
use super::expression::{Expr, Input};
use super::{joins, paths};
use crate::graph::{GraphName, vocab};

/// What a lowered query calls. A function takes the number of an expression, and then its inputs.
pub(crate) mod function {
    /// The expression's value.
    pub(crate) const VALUE: &str = "urn:triplewire:function:value";
    /// Its effective boolean value.
    pub(crate) const TRUTH: &str = "urn:triplewire:function:truth";
    /// A string that sorts as its value does.
    pub(crate) const SORT_KEY: &str = "urn:triplewire:function:sortKey";
    pub(crate) const SUM: &str = "urn:triplewire:function:sum";
    pub(crate) const AVERAGE: &str = "urn:triplewire:function:average";
    pub(crate) const MIN: &str = "urn:triplewire:function:min";
    pub(crate) const MAX: &str = "urn:triplewire:function:max";
    /// The datatype of what stands in for an unbound input, since `spareval` would not make the call.
    pub(crate) const UNBOUND: &str = "urn:triplewire:function:unbound";
}

/// A query as `spareval` runs it.
#[derive(Debug)]
pub(crate) struct Lowered {
    pub(crate) algebra: spargebra::Query,
    /// For a `CONSTRUCT`, which may have a solution and still build no triple.
    pub(crate) as_ask: Option<spargebra::Query>,
    pub(crate) expressions: std::sync::Arc<[Expr]>,
    /// What `spareval` takes to plan it, which it does for each event.
    pub(crate) steps_to_plan: u64,
}

impl Lowered {
    pub(crate) fn new(query: &spargebra::Query) -> Self {
        use spargebra::Query as Q;
        let mut algebra = query.clone();
        let is_construct = matches!(algebra, Q::Construct { .. });
        let (Q::Ask { pattern, base_iri, .. }
        | Q::Select { pattern, base_iri, .. }
        | Q::Construct { pattern, base_iri, .. }
        | Q::Describe { pattern, base_iri, .. }) = &mut algebra;
        let mut lowering = Lowering { base: base_iri.take(), ..Lowering::default() };
        lowering.pattern(pattern);
        let steps_to_plan = joins::order(pattern);
        let as_ask = is_construct.then(|| Q::Ask { dataset: None, pattern: pattern.clone(), base_iri: None });
        Self { algebra, as_ask, expressions: lowering.expressions.into(), steps_to_plan }
    }
}

#[derive(Default)]
struct Lowering {
    base: Option<Iri<String>>,
    expressions: Vec<Expr>,
    blank_nodes: HashMap<BlankNode, Variable>,
    variables: usize,
    /// How many `EXISTS` have been lowered.
    tests_of_existence: usize,
}

/// A variable with a name that no query can write.
fn fresh(count: &mut usize) -> Variable {
    *count += 1;
    Variable::new_unchecked(format!("-{count}"))
}

fn or_unbound(expression: Expression) -> Expression {
    let unbound = Literal::new_typed_literal("", NamedNode::new_unchecked(function::UNBOUND));
    Expression::Coalesce(vec![expression, unbound.into()])
}

impl Lowering {
    fn pattern(&mut self, pattern: &mut GraphPattern) {
        use GraphPattern as P;
        // Before the hidden variables are made, which must not tell solutions apart.
        if let P::Group { inner, aggregates, .. } = pattern
            && aggregates.iter().any(|(_, it)| *it == AggregateExpression::CountSolutions { distinct: true })
        {
            let mut variables = Vec::new();
            inner.on_in_scope_variable(|variable| variables.push(variable.clone()));
            variables.sort_unstable();
            variables.dedup();
            **inner = P::Project { inner: mem::take(inner), variables };
        }
        Part::Pattern(pattern).children(&mut |child| {
            if let Part::Pattern(child) = child {
                self.pattern(child);
            }
        });
        let tests_before = self.tests_of_existence;
        match pattern {
            P::Bgp { patterns } => {
                patterns
                    .iter_mut()
                    .flat_map(|it| [&mut it.subject, &mut it.object])
                    .for_each(|end| self.end(end));
            }
            P::Path { subject, path, object } => {
                self.end(subject);
                self.end(object);
                *pattern = paths::expand(subject, path, object, &mut || fresh(&mut self.variables));
            }
            // `spareval` looks for the graph only where a triple is read, and `COUNT` needs none.
            P::Graph { name, .. } if !exists(name) => {
                *pattern = P::Values { variables: Vec::new(), bindings: Vec::new() };
            }
            P::Filter { expr, .. } | P::LeftJoin { expression: Some(expr), .. } => self.condition(expr),
            P::Extend { expression: Expression::Variable(_), .. } => {}
            P::Extend { expression, .. } => self.call(function::VALUE, expression),
            P::OrderBy { expression, .. } => {
                for OrderExpression::Asc(key) | OrderExpression::Desc(key) in expression {
                    self.call(function::SORT_KEY, key);
                }
            }
            P::Group { aggregates, .. } => aggregates.iter_mut().for_each(|(_, it)| self.aggregate(it)),
            _ => {}
        }
        // In a nested-loop join, `spareval` would show an `EXISTS` the other side's variables. It makes
        // no such join with a slice.
        if self.tests_of_existence > tests_before
            && matches!(pattern, P::Filter { .. } | P::LeftJoin { .. } | P::Extend { .. })
        {
            *pattern = P::Slice { inner: Box::new(mem::take(pattern)), start: 0, length: Some(usize::MAX) };
        }
    }

    fn exists(&mut self, pattern: &mut GraphPattern) {
        self.tests_of_existence += 1;
        self.pattern(pattern);
    }

    /// Makes a blank node a variable. `spareval` would name it at random, and order rows by that.
    fn end(&mut self, term: &mut TermPattern) {
        if let TermPattern::BlankNode(node) = term {
            let variable = self.blank_nodes.entry(node.clone()).or_insert_with(|| fresh(&mut self.variables));
            *term = variable.clone().into();
        }
    }

    /// Leaves the logic to `spareval`, which moves each condition to where its variables are bound.
    fn condition(&mut self, expression: &mut Expression) {
        match expression {
            Expression::And(a, b) | Expression::Or(a, b) => {
                [a, b].into_iter().for_each(|part| self.condition(part))
            }
            Expression::Not(a) => self.condition(a),
            Expression::Exists(pattern) => self.exists(pattern),
            Expression::Bound(_) => {}
            _ => self.call(function::TRUTH, expression),
        }
    }

    fn aggregate(&mut self, aggregate: &mut AggregateExpression) {
        use AggregateFunction as A;
        let AggregateExpression::FunctionCall { name, expr, .. } = aggregate else { return };
        if let A::GroupConcat { .. } = name {
            *expr = Expression::FunctionCall(Function::Str, vec![expr.clone()]);
        }
        if !matches!(expr, Expression::Variable(_)) {
            self.call(function::VALUE, expr);
        }
        let own = match name {
            A::Sum => function::SUM,
            A::Avg => function::AVERAGE,
            A::Min => function::MIN,
            A::Max => {
                // No value is the least of all, so it does not spoil the greatest.
                *expr = or_unbound(expr.clone());
                function::MAX
            }
            A::Count | A::Sample | A::GroupConcat { .. } | A::Custom(_) => return,
        };
        *name = A::Custom(NamedNode::new_unchecked(own));
    }

    fn call(&mut self, function: &str, expression: &mut Expression) {
        let (mut inputs, mut numbers) = (Vec::new(), HashMap::new());
        let mut push = |input| {
            inputs.push(input);
            inputs.len() - 1
        };
        let compiled = Expr::new(expression, self.base.as_ref(), &mut |input| {
            Some(match input {
                Input::Variable(variable) => {
                    *numbers.entry(variable).or_insert_with(|| push(or_unbound(variable.clone().into())))
                }
                Input::Exists(pattern) => push(Expression::Exists(Box::new(pattern.clone()))),
            })
        });
        drop(numbers);
        for input in &mut inputs {
            if let Expression::Exists(pattern) = input {
                self.exists(pattern);
            }
        }
        inputs.insert(0, Literal::from(self.expressions.len().to_string()).into());
        self.expressions.push(compiled.expect("every input has a number"));
        *expression = Expression::FunctionCall(Function::Custom(NamedNode::new_unchecked(function)), inputs);
    }
}

fn exists(graph: &NamedNodePattern) -> bool {
    matches!(graph, NamedNodePattern::NamedNode(iri)
        if iri.as_str() == vocab::tw::ONTOLOGY || GraphName::named(iri.as_str()).is_some())
}
