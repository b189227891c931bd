//! From SPARQL's expressions to a formula.
//!
//! An expression is true, false or an error, and `!` keeps an error. So negation is pushed down to
//! the leaves, each of which asks for one outcome and fails on an error.

use std::sync::Arc;

use oxrdf::vocab::xsd;
use oxrdf::{Literal, LiteralRef, Variable};
use smallvec::smallvec;
use spargebra::algebra::{Expression, Function, GraphPattern};

use super::formula::{Formula, Var, Vars};
use super::translate::{Piece, Translator};
use crate::graph::network::network;
use crate::graph::value::{Operator, Value};
use crate::graph::{Kind, vocab};
use crate::matcher::leaf::{Case, Opaque, Place, Search, Test, View};
use crate::matcher::scale::{Interval, Position, Scale};
use crate::pattern::expression::constant;
use crate::pattern::expression::geometry::Region;
use crate::pattern::expression::{Expr, Input};
use crate::pattern::regex::string;

pub(super) struct Filter<'a, 'q> {
    pub(super) translator: &'a mut Translator<'q>,
    /// The pattern whose solutions are tested.
    pub(super) solution: &'a Piece,
    /// Its algebra, if no solution outside can have bound its variables.
    pub(super) pattern: Option<&'q GraphPattern>,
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
            E::FunctionCall(called, arguments) => self
                .search(called, arguments, outcome)
                .or_else(|| self.region(Region::of_relation(expression, outcome)?)),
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
            // A distance is never NaN.
            let asked = if outcome { operator } else { operator.negated() };
            if let Some(found) = Region::of_distance(self.definition(a).unwrap_or(a), asked, b) {
                return self.region(found);
            }
            let search =
                Search::Needle(Place::Whole, string(b).filter(|_| operator == Operator::Equal)?.into());
            return self.text(a, search, outcome);
        };
        // NaN is neither above a number nor at most that number.
        let holds_for_nan = !outcome && operator != Operator::Equal;
        let operator = if outcome { operator } else { operator.negated() };
        let Some(constant) = constant(b) else {
            return Some(Formula::CompareVars(var, operator, self.operand(b).filter(|_| !holds_for_nan)?));
        };
        if holds_for_nan && let Value::Number(number) = Value::of(constant.as_term()) {
            let nan = [xsd::DOUBLE, xsd::FLOAT]
                .map(|it| Formula::Is(var, LiteralRef::new_typed_literal("NaN", it).into()));
            let cases = nan.into_iter().chain([Formula::Compare(var, operator, constant)]);
            return (!number.to_f64().is_nan()).then(|| Formula::or(cases));
        }
        Some(match (operator, constant.as_term().kind) {
            // These equal nothing but themselves.
            (Operator::Equal, Kind::Iri | Kind::String | Kind::Lang) => Formula::Is(var, constant),
            _ => Formula::Compare(var, operator, constant),
        })
    }

    /// The expression that a `BIND` at the end of the pattern gives to this variable.
    fn definition(&self, expression: &Expression) -> Option<&'q Expression> {
        let (Expression::Variable(wanted), mut pattern) = (expression, self.pattern?) else { return None };
        while let GraphPattern::Extend { inner, variable, expression } = pattern {
            if variable == wanted {
                return Some(expression);
            }
            pattern = inner;
        }
        None
    }

    fn region(&self, (variable, region): (&Variable, Region)) -> Option<Formula> {
        Some(Formula::Test(smallvec![self.var(variable)?], Arc::new(Test::Region(Box::new(region)))))
    }

    fn same_term(&self, a: &Expression, b: &Expression, outcome: bool) -> Option<Formula> {
        let (a, b) = if constant(a).is_some() { (b, a) } else { (a, b) };
        let var = self.operand(a)?;
        let same = match constant(b) {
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
                Search::Regex {
                    pattern: needle,
                    flags,
                    automaton: Default::default(),
                    words: Default::default(),
                }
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
            Some((Function::Str, inner)) => (true, inner),
            _ => (false, haystack),
        };
        let test = Test::Text { view: View { any_term, case }, search, outcome };
        Some(Formula::Test(smallvec![self.operand(haystack)?], Arc::new(test)))
    }

    /// Any expression of variables that are always bound. The others run with the whole query, which
    /// has a base IRI and a time, and pays for the strings that it makes.
    fn opaque(&self, expression: &Expression, outcome: bool) -> Option<Formula> {
        let (mut vars, range) = (
            Vars::new(),
            range_of_cast(expression).or_else(|| range_of_network(expression)).filter(|_| outcome),
        );
        let expression = Expr::new(expression, None, &mut |input| {
            let Input::Variable(variable) = input else { return None };
            let var = self.var(variable)?;
            if !vars.contains(&var) {
                vars.push(var);
            }
            vars.iter().position(|other| *other == var)
        })?;
        let expression = if outcome { expression } else { Expr::Not(Box::new(expression)) };
        (!vars.is_empty() && expression.is_pure_and_small())
            .then(|| Formula::Test(vars, Arc::new(Test::Expression(Opaque::new(expression, range)))))
    }
}

/// Where a variable must lie for its cast to compare so with a constant, as in `xsd:decimal(?x) > 5`.
fn range_of_cast(expression: &Expression) -> Option<(Scale, Interval)> {
    let (a, operator, b) = match expression {
        Expression::Equal(a, b) => (a, Operator::Equal, b),
        Expression::Less(a, b) | Expression::LessOrEqual(a, b) => (a, Operator::Less, b),
        Expression::Greater(a, b) | Expression::GreaterOrEqual(a, b) => (a, Operator::Greater, b),
        _ => return None,
    };
    let (cast, operator, b) =
        if constant(a).is_some() { (b, operator.mirrored(), a) } else { (a, operator, b) };
    let (Function::Custom(datatype), Expression::Variable(_)) = call_of_one(cast)? else { return None };
    let position = Position::of(constant(b)?.as_term())?;
    let scale = match (datatype.as_ref(), position.scale) {
        (xsd::INTEGER | xsd::DECIMAL | xsd::DOUBLE, Scale::Number) => Scale::AsNumber,
        (xsd::DATE_TIME, Scale::DateTime) => Scale::AsDateTime,
        (xsd::DATE, Scale::Date) => Scale::AsDate,
        _ => return None,
    };
    Some((scale, position.span().where_true(operator)?))
}

fn range_of_network(expression: &Expression) -> Option<(Scale, Interval)> {
    let Expression::FunctionCall(Function::Custom(iri), arguments) = expression else { return None };
    let [Expression::Variable(_), block] = &arguments[..] else { return None };
    let addresses = network(string(block).filter(|_| iri.as_str() == vocab::tw::IN_NETWORK)?)?;
    let [low, high] = [addresses.start(), addresses.end()].map(|end| Position::of_address(*end).middle);
    Some((Scale::Address, Interval { low, high }))
}

fn call_of_one(expression: &Expression) -> Option<(&Function, &Expression)> {
    match expression {
        Expression::FunctionCall(called, arguments) if arguments.len() == 1 => Some((called, &arguments[0])),
        _ => None,
    }
}
