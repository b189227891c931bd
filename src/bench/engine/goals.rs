//! A query as lists of goals for the backtracking engine: one list for each side of its unions.
//!
//! It takes triple patterns, `UNION`, and filters on variables of their own group: comparisons, `IN`,
//! `&&`, `||`, `CONTAINS`, `STRSTARTS`, `STRENDS` and `(NOT) EXISTS`. Anything else gives `None`.

use std::collections::{BTreeSet, HashMap};

use oxrdf::TermRef;
use spargebra::algebra::{Expression, Function, GraphPattern};
use spargebra::term::{NamedNodePattern, TermPattern, TriplePattern};

use crate::graph::OwnedTerm;
use crate::graph::value::{Operator, Value};

/// Unions multiply, and past this many lists the reference engine is the better choice.
const MOST_ALTERNATIVES: usize = 64;

/// A query holds if all the goals of one alternative do.
pub(super) struct Goals {
    pub(super) alternatives: Vec<Vec<Goal>>,
    pub(super) variables: usize,
}

#[derive(Clone)]
pub(super) enum Goal {
    Arc([Place; 3]),
    Test(Test),
}

#[derive(Clone)]
pub(super) enum Place {
    Variable(usize),
    Constant(Box<Constant>),
}

#[derive(Clone)]
pub(super) struct Constant {
    pub(super) term: OwnedTerm,
    pub(super) hash: u64,
    pub(super) value: Value,
}

#[derive(Clone)]
pub(super) enum Test {
    Compare(Place, Operator, Place),
    Text(Place, fn(&str, &str) -> bool, Place),
    All(Vec<Test>),
    Any(Vec<Test>),
    Exists { wanted: bool, alternatives: Vec<Vec<Goal>> },
}

type Variables = BTreeSet<usize>;

/// One alternative, before it is put in order.
#[derive(Clone, Default)]
struct Group {
    arcs: Vec<[Place; 3]>,
    /// Each with the variables that it waits for.
    tests: Vec<(Test, Variables)>,
}

fn variables<'a>(places: impl IntoIterator<Item = &'a Place>) -> impl Iterator<Item = usize> {
    places.into_iter().filter_map(|place| match place {
        Place::Variable(variable) => Some(*variable),
        Place::Constant(_) => None,
    })
}

impl Group {
    /// The order is fixed here, with no look at any event: arcs as written, except that those which
    /// hang on bound variables go first, and each test as soon as it can be made.
    fn ordered(mut self, mut bound: Variables) -> Vec<Goal> {
        let mut goals = Vec::with_capacity(self.arcs.len() + self.tests.len());
        loop {
            let ready = self.tests.extract_if(.., |(_, needs)| needs.is_subset(&bound));
            goals.extend(ready.map(|(test, _)| Goal::Test(test)));
            let rank = |arc: &[Place; 3]| {
                let is_attached = variables(arc).any(|variable| bound.contains(&variable));
                let free = variables(arc).filter(|variable| !bound.contains(variable)).count();
                (free > 0 && !is_attached, free)
            };
            let Some(next) = (0..self.arcs.len()).min_by_key(|&at| rank(&self.arcs[at])) else {
                return goals;
            };
            let arc = self.arcs.remove(next);
            bound.extend(variables(&arc));
            goals.push(Goal::Arc(arc));
        }
    }
}

pub(super) fn compile(mut pattern: &GraphPattern) -> Option<Goals> {
    while let GraphPattern::Project { inner, .. }
    | GraphPattern::Distinct { inner }
    | GraphPattern::OrderBy { inner, .. } = pattern
    {
        pattern = inner;
    }
    let mut compiler = Compiler::default();
    let alternatives = compiler.groups(pattern)?.into_iter().map(|group| group.ordered(Variables::new()));
    Some(Goals { alternatives: alternatives.collect(), variables: compiler.count })
}

#[derive(Default)]
struct Compiler {
    /// By name, with its `?` or `_:`.
    numbers: HashMap<String, usize>,
    count: usize,
    is_in_exists: bool,
}

fn constant<'a>(term: impl Into<TermRef<'a>>) -> Place {
    let term = OwnedTerm::from(term.into());
    Place::Constant(Box::new(Constant {
        hash: term.as_term().hash(),
        value: Value::of(term.as_term()),
        term,
    }))
}

impl Compiler {
    fn variable(&mut self, name: impl ToString) -> Place {
        Place::Variable(*self.numbers.entry(name.to_string()).or_insert_with(|| {
            self.count += 1;
            self.count - 1
        }))
    }

    fn arc(&mut self, triple: &TriplePattern) -> [Place; 3] {
        let [subject, object] = [&triple.subject, &triple.object].map(|term| match term {
            TermPattern::NamedNode(iri) => constant(iri),
            TermPattern::Literal(literal) => constant(literal),
            variable => self.variable(variable),
        });
        let property = match &triple.predicate {
            NamedNodePattern::NamedNode(iri) => constant(iri),
            NamedNodePattern::Variable(variable) => self.variable(variable),
        };
        [subject, property, object]
    }

    fn groups(&mut self, pattern: &GraphPattern) -> Option<Vec<Group>> {
        let groups: Vec<_> = match pattern {
            GraphPattern::Bgp { patterns } => {
                vec![Group {
                    arcs: patterns.iter().map(|triple| self.arc(triple)).collect(),
                    tests: Vec::new(),
                }]
            }
            GraphPattern::Union { left, right } => [self.groups(left)?, self.groups(right)?].concat(),
            GraphPattern::Join { left, right } => {
                let (left, right) = (self.groups(left)?, self.groups(right)?);
                let join = |a: &Group, b: &Group| Group {
                    arcs: [&a.arcs[..], &b.arcs].concat(),
                    tests: [&a.tests[..], &b.tests].concat(),
                };
                left.iter().flat_map(|a| right.iter().map(move |b| join(a, b))).collect()
            }
            GraphPattern::Filter { expr, inner } => {
                let mut groups = self.groups(inner)?;
                groups.iter_mut().try_for_each(|group| self.filter(expr, group))?;
                groups
            }
            _ => return None,
        };
        (groups.len() <= MOST_ALTERNATIVES).then_some(groups)
    }

    fn filter(&mut self, expression: &Expression, group: &mut Group) -> Option<()> {
        if let Expression::And(a, b) = expression {
            self.filter(a, group)?;
            return self.filter(b, group);
        }
        let (scope, mut needs) = (variables(group.arcs.iter().flatten()).collect(), Variables::new());
        let test = self.test(expression, &scope, &mut needs)?;
        group.tests.push((test, needs));
        Some(())
    }

    /// A test does not tell false from an error, so only those under `!` are taken where that cannot matter.
    fn test(&mut self, expression: &Expression, scope: &Variables, needs: &mut Variables) -> Option<Test> {
        use Expression as E;
        let mut operand = |expression: &E| match expression {
            E::NamedNode(iri) => Some(constant(iri)),
            E::Literal(literal) => Some(constant(literal)),
            E::Variable(name) => {
                let variable =
                    *self.numbers.get(&name.to_string()).filter(|number| scope.contains(number))?;
                needs.insert(variable);
                Some(Place::Variable(variable))
            }
            _ => None,
        };
        let mut compare = |a: &E, operator, b: &E| Some(Test::Compare(operand(a)?, operator, operand(b)?));
        match expression {
            E::Equal(a, b) => compare(a, Operator::Equal, b),
            E::Less(a, b) => compare(a, Operator::Less, b),
            E::LessOrEqual(a, b) => compare(a, Operator::LessOrEqual, b),
            E::Greater(a, b) => compare(a, Operator::Greater, b),
            E::GreaterOrEqual(a, b) => compare(a, Operator::GreaterOrEqual, b),
            E::In(a, list) => {
                list.iter().map(|b| compare(a, Operator::Equal, b)).collect::<Option<_>>().map(Test::Any)
            }
            E::And(a, b) => Some(Test::All(vec![self.test(a, scope, needs)?, self.test(b, scope, needs)?])),
            E::Or(a, b) => Some(Test::Any(vec![self.test(a, scope, needs)?, self.test(b, scope, needs)?])),
            E::Exists(pattern) => self.exists(true, pattern, scope, needs),
            E::Not(inner) => match &**inner {
                E::Equal(a, b) => compare(a, Operator::NotEqual, b),
                E::Exists(pattern) => self.exists(false, pattern, scope, needs),
                _ => None,
            },
            E::FunctionCall(function, arguments) => {
                let holds: fn(&str, &str) -> bool = match function {
                    Function::Contains => |text, part| text.contains(part),
                    Function::StrStarts => |text, part| text.starts_with(part),
                    Function::StrEnds => |text, part| text.ends_with(part),
                    _ => return None,
                };
                Some(Test::Text(operand(arguments.first()?)?, holds, operand(arguments.get(1)?)?))
            }
            _ => None,
        }
    }

    fn exists(
        &mut self,
        wanted: bool,
        pattern: &GraphPattern,
        scope: &Variables,
        needs: &mut Variables,
    ) -> Option<Test> {
        // One within another would see the variables of both groups around it.
        if std::mem::replace(&mut self.is_in_exists, true) {
            return None;
        }
        // Inside, a name that the group does not bind is a new variable, whatever it is elsewhere.
        let outside = self.numbers.clone();
        self.numbers.retain(|_, number| scope.contains(number));
        let groups = self.groups(pattern);
        (self.numbers, self.is_in_exists) = (outside, false);
        let groups = groups?;
        let mentioned = variables(groups.iter().flat_map(|group| group.arcs.iter().flatten()));
        needs.extend(mentioned.filter(|variable| scope.contains(variable)));
        let alternatives = groups.into_iter().map(|group| group.ordered(needs.clone())).collect();
        Some(Test::Exists { wanted, alternatives })
    }
}
