//! The values that a filter rejects, and the one that came nearest.

use std::collections::BTreeSet;

use oxrdf::{Literal, Term};
use spargebra::algebra::{Expression, Function};

use super::condition::{self, Condition, Kind, Variables, variable_of};
use super::inquiry::{Inquiry, Stopped, with};
use super::likeness::{near_miss, nearest, text_of};
use super::names::{list, shorten, sort_of, value_of};
use super::report::{Cause, Reason};
use super::sorts::unlike_sorts;
use crate::graph::OwnedTerm;
use crate::graph::value::{Operator, Value};
use crate::matcher::scale::Position;
use crate::pattern::expression::compare;
use crate::pattern::operands;

struct Search<'a> {
    inquiry: &'a Inquiry<'a>,
    held: &'a [&'a Condition],
}

/// `held` has solutions, and the expression is true in none of them.
pub(super) fn reason(
    inquiry: &Inquiry<'_>,
    held: &[&Condition],
    filter: &Expression,
) -> Result<Reason, Stopped> {
    use Expression as E;
    let search = Search { inquiry, held };
    let (tested, is_negated) = if let E::Not(inner) = filter { (&**inner, true) } else { (filter, false) };
    let comparison = |a, operator: Operator, b| {
        search.comparison(a, if is_negated { operator.negated() } else { operator }, b)
    };
    let specific = match tested {
        E::Equal(a, b) | E::SameTerm(a, b) => comparison(a, Operator::Equal, b)?,
        E::Less(a, b) => comparison(a, Operator::Less, b)?,
        E::LessOrEqual(a, b) => comparison(a, Operator::LessOrEqual, b)?,
        E::Greater(a, b) => comparison(a, Operator::Greater, b)?,
        E::GreaterOrEqual(a, b) => comparison(a, Operator::GreaterOrEqual, b)?,
        E::In(item, members) if !is_negated => search.membership(item, members)?,
        E::FunctionCall(
            function @ (Function::Contains | Function::StrStarts | Function::StrEnds | Function::Regex),
            arguments,
        ) => search.text(function, arguments, is_negated)?,
        _ => None,
    };
    specific.map_or_else(|| search.any_expression(filter), Ok)
}

fn constant(expression: &Expression) -> Option<Term> {
    match expression {
        Expression::NamedNode(iri) => Some(iri.clone().into()),
        Expression::Literal(literal) => Some(literal.clone().into()),
        _ => None,
    }
}

impl Search<'_> {
    /// An operand, with the property that gave it its value.
    fn name(&self, operand: &Expression) -> String {
        let names = self.inquiry.names;
        let link = self.held.iter().find_map(|condition| match (&condition.kind, operand) {
            (Kind::Arc(arc), Expression::Variable(it)) if variable_of(&arc.object) == Some(it) => {
                Some(&arc.link)
            }
            _ => None,
        });
        let mut name = names.expression(operand);
        name.extend(link.map(|link| format!(" (`{}`)", names.link(link))));
        name
    }

    fn values(&self, expression: &Expression) -> Result<Vec<Term>, Stopped> {
        Ok(self.inquiry.values(self.held, [expression])?.into_iter().filter_map(|[term]| term).collect())
    }

    /// None if an operand never has a value.
    fn comparison(
        &self,
        a: &Expression,
        operator: Operator,
        b: &Expression,
    ) -> Result<Option<Reason>, Stopped> {
        if constant(a).is_some() && constant(b).is_none() {
            return self.comparison(b, operator.mirrored(), a);
        }
        let names = self.inquiry.names;
        let difference = Expression::Subtract(Box::new(a.clone()), Box::new(b.clone()));
        let mut rows = self.inquiry.values(self.held, [a, b, &difference])?;
        let is_sample = rows.len() == self.inquiry.max_rows(3);
        // Every row is on the wrong side of an inequality, so the nearest is at one end.
        let rank = match operator {
            Operator::Greater | Operator::GreaterOrEqual => Some(difference.clone()),
            Operator::Less | Operator::LessOrEqual => {
                Some(Expression::Subtract(Box::new(b.clone()), Box::new(a.clone())))
            }
            Operator::Equal | Operator::NotEqual => None,
        };
        let is_ranked = is_sample && rank.is_some();
        if is_ranked {
            rows = self.inquiry.greatest_values(self.held, [a, b, &difference], rank)?;
        }
        let rows: Vec<_> =
            rows.iter().filter_map(|[a, b, gap]| Some((a.as_ref()?, b.as_ref()?, gap.as_ref()))).collect();
        let Some(&(first, other, _)) = rows.first() else { return Ok(None) };
        let what = self.name(a);
        let bound = |term: &Term| match constant(b) {
            Some(_) => names.term(term),
            None => format!("{}, which is {}", self.name(b), names.term(term)),
        };
        if operator == Operator::Equal
            && let Some(near) = nearest(self.inquiry, rows.iter().map(|&(found, wanted, _)| (wanted, found)))?
        {
            return Ok(Some(near_miss(self.inquiry, &what, near)));
        }

        let distance = |&(a, b, _): &(&Term, &Term, _)| {
            let [a, b] = [a, b].map(|term| Position::of(OwnedTerm::from(term.as_ref()).as_term()));
            a.zip(b).map_or(f64::INFINITY, |(a, b)| (a.middle - b.middle).abs())
        };
        let order = |a: &Term, operator, b: &Term| compare(&a.as_ref().into(), operator, &b.as_ref().into());
        let ordered = rows.iter().filter(|(a, b, _)| order(a, Operator::Less, b).is_some());
        let closest = ordered.map(|row| (distance(row), row)).min_by(|x, y| x.0.total_cmp(&y.0));
        if let Some((_, &(value, limit, gap))) = closest
            && (gap.is_some() || operator != Operator::Equal)
        {
            let side = match (order(value, Operator::Less, limit), order(value, Operator::Greater, limit)) {
                (Some(true), _) => Some(["below", "before"]),
                (_, Some(true)) => Some(["above", "after"]),
                _ => None,
            };
            let is_number = matches!(value_of(value), Value::Number(_));
            let gap = gap.map(|gap| format!("{} ", amount(gap))).unwrap_or_default();
            let relation = match side {
                Some(words) => format!("is {gap}{}", words[usize::from(!is_number)]),
                None if order(value, Operator::Equal, limit) == Some(true) => "equals".into(),
                None => "has no order with".into(),
            };
            let is = match rows.len() {
                _ if is_sample && (!is_ranked || gap.is_empty()) => "is, among others,",
                1 => "is",
                _ => "is at the nearest",
            };
            let text = format!("{what} {is} {}, which {relation} {}", names.term(value), bound(limit));
            return Ok(Some(Reason::new(if side.is_some() { Cause::Range } else { Cause::Value }, text)));
        }

        let is_alike =
            |(a, b, _): &&(&Term, &Term, _)| sort_of(a) == sort_of(b) || !(a.is_literal() || b.is_literal());
        let Some(&(value, limit, _)) = rows.iter().find(is_alike) else {
            return Ok(Some(unlike_sorts(names, &what, (a, first), (b, other))));
        };
        let is = format!("{what} is {}", names.term(value));
        Ok(Some(match (value_of(value), order(value, operator, limit)) {
            (Value::DateTime(_) | Value::Date(_), None) => Reason::new(
                Cause::TimeZone,
                format!(
                    "{is}, within 14 hours of {}; only one has a time zone, so they have no order",
                    bound(limit)
                ),
            ),
            (_, None) => Reason::new(
                Cause::Datatype,
                format!("{is}, which cannot be compared so with {}", bound(limit)),
            ),
            _ if operator == Operator::NotEqual => {
                Reason::new(Cause::Value, format!("{is}, which equals {}", bound(limit)))
            }
            _ => {
                let all = list(rows.iter().filter(|row| row.1 == limit).map(|row| names.term(row.0)));
                Reason::new(Cause::Value, format!("{what} is {all}, not {}", bound(limit)))
            }
        }))
    }

    fn membership(&self, item: &Expression, all: &[Expression]) -> Result<Option<Reason>, Stopped> {
        let (values, members) = (self.values(item)?, all.iter().filter_map(constant).collect::<Vec<_>>());
        let pairs = values.iter().flat_map(|found| members.iter().map(move |wanted| (wanted, found)));
        if let Some(near) = nearest(self.inquiry, pairs)? {
            return Ok(Some(near_miss(self.inquiry, &self.name(item), near)));
        }
        let sorts: BTreeSet<_> = members.iter().map(sort_of).collect();
        let are_unlike = values.iter().all(|it| it.is_literal() && !sorts.contains(sort_of(it)));
        let pair = values.first().zip(members.first()).filter(|_| are_unlike && members.len() == all.len());
        Ok(pair.map(|(value, member)| {
            unlike_sorts(self.inquiry.names, &self.name(item), (item, value), (&all[0], member))
        }))
    }

    /// A search in a text.
    fn text(
        &self,
        function: &Function,
        arguments: &[Expression],
        is_negated: bool,
    ) -> Result<Option<Reason>, Stopped> {
        let [haystack, needle, flags @ ..] = arguments else { return Ok(None) };
        let (names, what, values) = (self.inquiry.names, self.name(haystack), self.values(haystack)?);
        if let Some(value) =
            values.first().filter(|_| !values.iter().any(|it| sort_of(it).ends_with("string")))
        {
            let mut text = format!("{what} is {}, and {function} takes a string", names.described(value));
            if !value.is_blank_node() {
                text += &format!("; write STR({})", names.expression(haystack));
            }
            return Ok(Some(Reason::new(Cause::Datatype, text)));
        }
        let lower = |text: &Expression| Expression::FunctionCall(Function::LCase, vec![text.clone()]);
        let (in_any_case, advice) = match (function, flags.first().map(constant)) {
            _ if is_negated => return Ok(None),
            (Function::Regex, Some(None)) => return Ok(None),
            (Function::Regex, flags) => {
                let flags = Literal::from(format!("i{}", flags.flatten().as_ref().map_or("", text_of)));
                (vec![haystack.clone(), needle.clone(), flags.into()], "add the flag \"i\"")
            }
            _ => (vec![lower(haystack), lower(needle)], "compare both in lower case, with LCASE"),
        };
        let relaxed = Condition::new(Kind::Filter(Expression::FunctionCall(function.clone(), in_any_case)));
        let found = self.inquiry.values(&with(self.held, &relaxed), [haystack])?;
        Ok(found.iter().flatten().flatten().next().map(|value| {
            let text =
                format!("{what} is {}, which has it only in another case; {advice}", names.term(value));
            Reason::new(Cause::Case, text)
        }))
    }

    /// The values of the expression's variables, or the innermost part of it that has none.
    fn any_expression(&self, filter: &Expression) -> Result<Reason, Stopped> {
        let names = self.inquiry.names;
        let mut faulty = None;
        let (mut parts, mut earlier) = (vec![filter], self.held);
        while let Some(part) = parts.pop() {
            if constant(part).is_none() && self.values(part)?.is_empty() {
                (faulty, parts) = (Some(part), operands(part));
                // A `BIND` holds even where its expression is an error.
                let binding = earlier.iter().enumerate().find_map(|(at, it)| match (&it.kind, part) {
                    (Kind::Bind(bound, to), Expression::Variable(read)) if bound == read => Some((at, to)),
                    _ => None,
                });
                if let Some((at, expression)) = binding {
                    (parts, earlier) = (vec![expression], &earlier[..at]);
                }
                parts.reverse();
            }
        }
        let tested = match (faulty, filter) {
            (Some(Expression::Variable(variable)), _) | (None, Expression::Bound(variable)) => {
                return Ok(Reason::new(Cause::Unbound, format!("{} has no value", names.variable(variable))));
            }
            _ => faulty.unwrap_or(filter),
        };
        let mut variables = Variables::new();
        condition::read_by(tested, &mut variables);
        let mut facts = Vec::new();
        for variable in variables.intersection(&condition::bound_by(self.held)).take(4) {
            let variable = variable.clone().into();
            let show = |term: &Term| if faulty.is_some() { names.described(term) } else { names.term(term) };
            let values = list(self.values(&variable)?.iter().map(show));
            let is = if values.is_empty() { "unbound" } else { &values };
            facts.push(format!("{} is {is}", self.name(&variable)));
        }
        let place = if facts.is_empty() { String::new() } else { format!(" where {}", facts.join(" and ")) };
        Ok(match faulty {
            Some(part) => {
                Reason::new(Cause::Error, format!("`{}` is an error{place}", names.expression(part)))
            }
            None => Reason::new(Cause::Value, format!("it is not true{place}")),
        })
    }
}

/// A difference without its sign: a number, or a duration such as `PT2H`.
fn amount(difference: &Term) -> String {
    shorten(text_of(difference).trim_start_matches('-').into())
}
