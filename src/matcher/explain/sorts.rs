//! Values of unlike sorts in a comparison, and what would make them alike.

use oxrdf::vocab::xsd;
use oxrdf::{Literal, Term};
use spargebra::algebra::Expression;

use super::likeness::text_of;
use super::names::{Names, shorten, sort_of, value_of};
use super::report::{Cause, Reason};
use crate::graph::value::Value;

/// Each side is an operand and a value of it. `what` names the first.
pub(super) fn unlike_sorts(
    names: &Names,
    what: &str,
    (a, value): (&Expression, &Term),
    (b, other): (&Expression, &Term),
) -> Reason {
    let sort = sort_of(other);
    let article = if sort == "IRI" { "an" } else { "a" };
    let mut text = format!("{what} is {}, compared with {article} {sort}", names.described(value));
    // Where the string can be read as a value, it should be: as strings, "12" is below "5".
    let reading = cast(other, value).filter(|_| matches!(value_of(other), Value::String));
    let advice = match (reading, b) {
        (Some("xsd:decimal" | "xsd:boolean"), Expression::Literal(_)) => {
            let bare = match text_of(other).trim() {
                "0" if sort_of(value) == "boolean" => "false",
                "1" if sort_of(value) == "boolean" => "true",
                bare => bare,
            };
            Some(format!("{} without quotes", shorten(bare.into())))
        }
        (Some(to), _) => Some(format!("{to}({})", names.expression(b))),
        (None, _) => cast(value, other).map(|to| format!("{to}({})", names.expression(a))),
    };
    text.extend(advice.map(|advice| format!("; write {advice}")));
    Reason::new(Cause::Datatype, text)
}

/// The function that would make `value` of the same sort as `other`.
fn cast(value: &Term, other: &Term) -> Option<&'static str> {
    let reads_as = |datatype| {
        let literal = Literal::new_typed_literal(text_of(value).trim(), datatype);
        !matches!(value_of(&literal.into()), Value::Unknown)
    };

    match (value_of(value), value_of(other)) {
        (_, Value::String) if !value.is_blank_node() => Some("STR"),
        (Value::String, Value::Number(_)) if reads_as(xsd::DECIMAL) => Some("xsd:decimal"),
        (Value::String, Value::Number(_)) if reads_as(xsd::DOUBLE) => Some("xsd:double"),
        (Value::String, Value::DateTime(_)) if reads_as(xsd::DATE_TIME) => Some("xsd:dateTime"),
        (Value::String, Value::Date(_)) if reads_as(xsd::DATE) => Some("xsd:date"),
        (Value::String, Value::Boolean(_)) if reads_as(xsd::BOOLEAN) => Some("xsd:boolean"),
        (Value::Date(_), Value::DateTime(_)) => Some("xsd:dateTime"),
        (Value::DateTime(_), Value::Date(_)) => Some("xsd:date"),
        _ => None,
    }
}
