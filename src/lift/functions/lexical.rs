//! The built-in types of XML Schema that are not text, read as strictly as that standard writes them.

use std::borrow::Cow;

use crate::graph::value::{Value, integer_range};
use crate::graph::vocab::xsd;
use crate::graph::{Kind, Term};

const OWN_DATATYPES: [&str; 14] = [
    "integer",
    "decimal",
    "double",
    "float",
    "boolean",
    "dateTime",
    "date",
    "time",
    "duration",
    "gYear",
    "gYearMonth",
    "gMonth",
    "gMonthDay",
    "gDay",
];

/// The datatype, in `xsd:`, that values of a built-in type get. There is none for text.
///
/// All integers get `integer`, since a pattern's `3` is not the term `"3"^^xsd:int`.
pub(in crate::lift) fn datatype(builtin: &str) -> Option<&'static str> {
    OWN_DATATYPES.into_iter().find(|&name| name == builtin).or(integer_range(builtin).map(|_| "integer"))
}

/// The text as a value of a built-in type, spelled as the other functions spell that type.
pub(in crate::lift) fn lexical<'a>(text: &'a str, builtin: &str) -> Option<Cow<'a, str>> {
    let text = text.trim_ascii();
    let value = |kind| Value::of(Term::new(kind, text));
    match datatype(builtin)? {
        "integer" => number(text).filter(|number| !text.contains('.') && is_in_range(number, builtin)),
        "decimal" => number(text),
        "double" | "float" => matches!(value(Kind::Double), Value::Number(_)).then_some(text.into()),
        "boolean" => match text {
            "true" | "1" => Some("true".into()),
            "false" | "0" => Some("false".into()),
            _ => None,
        },
        "dateTime" => match value(Kind::DateTime) {
            Value::DateTime(time) if time.timezone().is_none() => Some(format!("{text}Z").into()),
            Value::DateTime(_) => Some(text.into()),
            _ => None,
        },
        "date" => match value(Kind::Date) {
            Value::Date(date) if date.timezone().is_none() => Some(text.into()),
            Value::Date(_) => {
                text.strip_suffix('Z').or(text.get(..text.len() - "+00:00".len())).map(Into::into)
            }
            _ => None,
        },
        name => {
            let typed = format!("{text}\0{}{name}", xsd::NAMESPACE);
            matches!(Value::of(Term::new(Kind::Typed, &typed)), Value::Rare).then_some(text.into())
        }
    }
}

/// A decimal of any length, with no sign or zero that it does not need.
fn number(text: &str) -> Option<Cow<'_, str>> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if whole.len() + fraction.len() == 0 || !whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit())
    {
        return None;
    }
    let sign = if text.starts_with('-') { "-" } else { "" };
    Some(match (whole.trim_start_matches('0'), fraction.trim_end_matches('0')) {
        ("", "") => "0".into(),
        (whole, "") if sign.is_empty() => whole.into(),
        (whole, "") => format!("-{whole}").into(),
        ("", fraction) => format!("{sign}0.{fraction}").into(),
        (whole, fraction) => format!("{sign}{whole}.{fraction}").into(),
    })
}

fn is_in_range(integer: &str, builtin: &str) -> bool {
    let beyond = if integer.starts_with('-') { i128::MIN } else { i128::MAX };
    integer_range(builtin)
        .is_none_or(|(least, most)| (least..=most).contains(&integer.parse().unwrap_or(beyond)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_has_one_spelling_and_other_text_has_none() {
        let long = "123456789012345678901234567890123456789012.0000000000000000000001";
        for (builtin, text, expected) in [
            ("int", " +007 ", Some("7")),
            ("int", "7.0", None),
            ("byte", "128", None),
            ("positiveInteger", "0", None),
            ("integer", "-0", Some("0")),
            ("decimal", "-.50", Some("-0.5")),
            ("decimal", long, Some(long)),
            ("decimal", "1e3", None),
            ("decimal", ".", None),
            ("double", "-INF", Some("-INF")),
            ("float", "infinity", None),
            ("boolean", "1", Some("true")),
            ("boolean", "yes", None),
            ("dateTime", "2026-03-14T10:05:00", Some("2026-03-14T10:05:00Z")),
            ("date", "2026-03-14+01:00", Some("2026-03-14")),
            ("date", "2026-02-30", None),
            ("duration", "P2DT1H", Some("P2DT1H")),
            ("time", "25:00:00", None),
            ("string", "a", None),
        ] {
            assert_eq!(lexical(text, builtin).as_deref(), expected, "{text} as {builtin}");
        }
    }
}
