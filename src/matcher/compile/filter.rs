//! From SPARQL's expressions to a formula.
//!
//! An expression is true, false or an error, and `!` keeps an error. So negation is pushed down to
//! the leaves, each of which asks for one outcome and fails on an error.

use std::sync::Arc;

use oxrdf::vocab::xsd;
use oxrdf::{Literal, Variable};
use smallvec::smallvec;
use spargebra::algebra::{Expression, Function};
use sparopt::algebra::Expression as Evaluable;

use super::formula::{Formula, Var, Vars};
use super::translate::{Piece, Translator};
use crate::graph::value::{Operator, Value};
use crate::graph::{Kind, OwnedTerm, Term};
use crate::matcher::leaf::{Case, Form, Opaque, Place, Search, Test, View};
use crate::pattern::function;

pub(super) struct Filter<'a, 'q> {
    pub(super) translator: &'a mut Translator<'q>,
    /// The pattern whose solutions are tested.
    pub(super) solution: &'a Piece,
    pub(super) is_exact: bool,
}

impl<'q> Filter<'_, 'q> {
    /// A formula that is true where the expression has this outcome.
    pub(super) fn outcome(&mut self, expression: &'q Expression, outcome: bool) -> Formula {
        use Expression as E;
        let join =
            |is_and: bool, parts| if is_and == outcome { Formula::And(parts) } else { Formula::or(parts) };
        let formula = match expression {
            E::Not(inner) => Some(self.outcome(inner, !outcome)),
            E::And(a, b) => Some(join(true, vec![self.outcome(a, outcome), self.outcome(b, outcome)])),
            E::Or(a, b) => Some(join(false, vec![self.outcome(a, outcome), self.outcome(b, outcome)])),
            E::Exists(pattern) => {
                let (formula, is_exact) = self.translator.exists(pattern, self.solution);
                self.is_exact &= is_exact;
                let shared = formula.vars().into_iter().filter(|&var| self.is_bound(var)).collect();
                Some(match (outcome, is_exact) {
                    (true, _) => formula,
                    (false, true) => Formula::Not(shared, Box::new(formula)),
                    (false, false) => Formula::TRUE,
                })
            }
            E::Bound(variable) => self.var(variable).map(|_| join(true, Vec::new())),
            E::Literal(truth) if *truth == Literal::from(true) => Some(join(true, Vec::new())),
            E::Literal(truth) if *truth == Literal::from(false) => Some(join(false, Vec::new())),
            E::In(item, list) if !list.is_empty() => {
                let tests = list.iter().map(|member| self.comparison(item, Operator::Equal, member, outcome));
                tests.collect::<Option<_>>().map(|tests| join(false, tests))
            }
            E::Equal(a, b) => self.comparison(a, Operator::Equal, b, outcome),
            E::Less(a, b) => self.comparison(a, Operator::Less, b, outcome),
            E::LessOrEqual(a, b) => self.comparison(a, Operator::LessOrEqual, b, outcome),
            E::Greater(a, b) => self.comparison(a, Operator::Greater, b, outcome),
            E::GreaterOrEqual(a, b) => self.comparison(a, Operator::GreaterOrEqual, b, outcome),
            E::SameTerm(a, b) => self.same_term(a, b, outcome),
            E::FunctionCall(called, arguments) => self.search(called, arguments, outcome),
            _ => None,
        };
        formula.or_else(|| self.opaque(expression, outcome)).unwrap_or_else(|| {
            self.is_exact = false;
            Formula::TRUE
        })
    }

    fn is_bound(&self, var: Var) -> bool {
        self.solution.certain.contains(&var) || self.translator.given.contains(&var)
    }

    /// The variable, if every solution binds it.
    fn var(&self, variable: &Variable) -> Option<Var> {
        self.translator.names.get(&(variable.as_str(), false)).copied().filter(|&var| self.is_bound(var))
    }

    fn operand(&self, expression: &Expression) -> Option<Var> {
        if let Expression::Variable(variable) = expression { self.var(variable) } else { None }
    }

    fn comparison(
        &self,
        a: &Expression,
        operator: Operator,
        b: &Expression,
        outcome: bool,
    ) -> Option<Formula> {
        if constant(a).is_some() && constant(b).is_none() {
            return self.comparison(b, operator.mirrored(), a, outcome);
        }
        let Some(var) = self.operand(a) else {
            let search =
                Search::Needle(Place::Whole, string(b).filter(|_| operator == Operator::Equal)?.into());
            return self.text(a, search, outcome);
        };
        let operator = if outcome { operator } else { operator.negated() };
        let Some(constant) = constant(b) else {
            return Some(Formula::CompareVars(var, operator, self.operand(b)?));
        };
        Some(match (operator, constant.as_term().kind) {
            // These equal nothing but themselves.
            (Operator::Equal, Kind::Iri | Kind::String | Kind::Lang) => Formula::Is(var, constant),
            _ => Formula::Compare(var, operator, constant),
        })
    }

    fn same_term(&self, a: &Expression, b: &Expression, outcome: bool) -> Option<Formula> {
        let (a, b) = if constant(a).is_some() { (b, a) } else { (a, b) };
        let var = self.operand(a)?;
        let same = match constant(b).filter(|_| !matches!(b, Expression::UnaryMinus(_))) {
            Some(constant) => Formula::Is(var, constant),
            None => Formula::Same(var, self.operand(b)?),
        };
        Some(if outcome { same } else { Formula::Not(same.vars(), Box::new(same)) })
    }

    fn search(&self, called: &Function, arguments: &[Expression], outcome: bool) -> Option<Formula> {
        let [haystack, needle, rest @ ..] = arguments else { return None };
        let needle = string(needle)?.into();
        let search = match called {
            Function::Contains => Search::Needle(Place::Within, needle),
            Function::StrStarts => Search::Needle(Place::Start, needle),
            Function::StrEnds => Search::Needle(Place::End, needle),
            Function::Regex => {
                let flags = rest.first().map_or(Some(""), string)?.into();
                Search::Regex { pattern: needle, flags, automaton: Default::default() }
            }
            _ => return None,
        };
        self.text(haystack, search, outcome)
    }

    /// A search in `?x` or `STR(?x)`, as it is or under `LCASE` or `UCASE`.
    fn text(&self, haystack: &Expression, search: Search, outcome: bool) -> Option<Formula> {
        let (case, haystack) = match call_of_one(haystack) {
            Some((Function::LCase, inner)) => (Case::Lower, inner),
            Some((Function::UCase, inner)) => (Case::Upper, inner),
            _ => (Case::AsWritten, haystack),
        };
        let (any_term, haystack) = match call_of_one(haystack) {
            Some((called, inner)) if form(called) == Some(Form::Lexical) => (true, inner),
            _ => (false, haystack),
        };
        let test = Test::Text { view: View { any_term, case }, search, outcome };
        Some(Formula::Test(smallvec![self.operand(haystack)?], Arc::new(test)))
    }

    fn opaque(&self, expression: &Expression, outcome: bool) -> Option<Formula> {
        let mut inputs = Inputs::default();
        let expression = self.evaluable(expression, &mut inputs)?;
        let expression = if outcome { expression } else { !expression };
        let test = Test::Expression(Opaque::new(expression, inputs.forms));
        (!inputs.vars.is_empty()).then(|| Formula::Test(inputs.vars, Arc::new(test)))
    }

    /// The expression as the evaluator takes it, if its value depends on bound variables alone.
    fn evaluable(&self, expression: &Expression, inputs: &mut Inputs) -> Option<Evaluable> {
        use Expression as E;
        if let Some((called, inner)) = call_of_one(expression)
            && let Some(form) = form(called)
        {
            return Some(inputs.add(self.operand(inner)?, form));
        }
        let mut of = |expression: &Expression| self.evaluable(expression, inputs);
        Some(match expression {
            E::NamedNode(iri) => iri.clone().into(),
            E::Literal(literal) => literal.clone().into(),
            E::Variable(variable) => inputs.add(self.var(variable)?, Form::Term),
            E::Bound(variable) => self.var(variable).map(|_| true.into())?,
            E::Or(a, b) => of(a)? | of(b)?,
            E::And(a, b) => of(a)? & of(b)?,
            E::Not(a) => !of(a)?,
            E::Equal(a, b) => Evaluable::equal(of(a)?, of(b)?),
            E::SameTerm(a, b) => Evaluable::same_term(of(a)?, of(b)?),
            E::Greater(a, b) => Evaluable::greater(of(a)?, of(b)?),
            E::GreaterOrEqual(a, b) => Evaluable::greater_or_equal(of(a)?, of(b)?),
            E::Less(a, b) => Evaluable::less(of(a)?, of(b)?),
            E::LessOrEqual(a, b) => Evaluable::less_or_equal(of(a)?, of(b)?),
            E::Add(a, b) => of(a)? + of(b)?,
            E::Subtract(a, b) => of(a)? - of(b)?,
            E::Multiply(a, b) => of(a)? * of(b)?,
            E::Divide(a, b) => of(a)? / of(b)?,
            E::UnaryPlus(a) => Evaluable::unary_plus(of(a)?),
            E::UnaryMinus(a) => -of(a)?,
            E::If(a, b, c) => Evaluable::if_cond(of(a)?, of(b)?, of(c)?),
            E::Coalesce(list) => Evaluable::coalesce(list.iter().map(of).collect::<Option<_>>()?),
            E::In(item, list) if !list.is_empty() => {
                let item = of(item)?;
                let tests = list.iter().map(|member| Some(Evaluable::equal(item.clone(), of(member)?)));
                Evaluable::or_all(tests.collect::<Option<Vec<_>>>()?)
            }
            E::FunctionCall(called, arguments) if is_pure_and_small(called) => {
                Evaluable::call(called.clone(), arguments.iter().map(of).collect::<Option<_>>()?)
            }
            E::FunctionCall(..) | E::In(..) | E::Exists(_) => return None,
        })
    }
}

/// The variables that an opaque expression reads.
#[derive(Default)]
struct Inputs {
    vars: Vars,
    forms: Vec<(usize, Form)>,
}

impl Inputs {
    fn add(&mut self, var: Var, form: Form) -> Evaluable {
        fn place<T: PartialEq>(items: &[T], item: &T) -> usize {
            items.iter().position(|other| other == item).unwrap_or(items.len())
        }
        let vertex = place(&self.vars, &var);
        if vertex == self.vars.len() {
            self.vars.push(var);
        }
        let input = place(&self.forms, &(vertex, form));
        if input == self.forms.len() {
            self.forms.push((vertex, form));
        }
        Opaque::variable(input).into()
    }
}

/// Whether a function's value follows from its arguments alone, and cannot dwarf them. The others
/// run with the whole query, which has a base IRI and a time, and pays for the strings that it makes.
fn is_pure_and_small(called: &Function) -> bool {
    use Function as F;
    match called {
        F::Rand | F::Uuid | F::StrUuid | F::BNode | F::Now | F::Iri | F::Replace => false,
        F::Custom(iri) => iri.as_str() != function::NOW,
        _ => true,
    }
}

fn form(called: &Function) -> Option<Form> {
    match called {
        Function::Custom(iri) if iri.as_str() == function::STR => Some(Form::Lexical),
        Function::Custom(iri) if iri.as_str() == function::DATATYPE => Some(Form::Datatype),
        _ => None,
    }
}

fn call_of_one(expression: &Expression) -> Option<(&Function, &Expression)> {
    match expression {
        Expression::FunctionCall(called, arguments) if arguments.len() == 1 => Some((called, &arguments[0])),
        _ => None,
    }
}

fn constant(expression: &Expression) -> Option<OwnedTerm> {
    match expression {
        Expression::NamedNode(iri) => Some(Term::iri(iri.as_str()).to_owned()),
        Expression::Literal(literal) => Some(literal.as_ref().into()),
        Expression::UnaryMinus(inner) => {
            // The parser reads `-5` in an expression as the minus of 5.
            let number = constant(inner)?;
            let Term { kind, text } = number.as_term();
            let is_plain = matches!(kind, Kind::Integer | Kind::Decimal | Kind::Double)
                && text.starts_with(|c: char| c.is_ascii_digit())
                && matches!(Value::of(number.as_term()), Value::Number(_));
            is_plain.then(|| Term::new(kind, &format!("-{text}")).to_owned())
        }
        _ => None,
    }
}

fn string(expression: &Expression) -> Option<&str> {
    match expression {
        Expression::Literal(literal) if literal.datatype() == xsd::STRING => Some(literal.value()),
        _ => None,
    }
}
