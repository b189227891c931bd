//! The order of `ORDER BY`, `MIN` and `MAX`. It is total, which `<` is not.

use oxsdatatypes::{DateTime, Decimal, Duration};

use super::item::Item;
use super::number::Numeric;
use crate::graph::Kind;
use crate::graph::digits::Digits;
use crate::graph::value::Value;

/// The seconds in a mean Gregorian month.
const MONTH: i64 = 2_629_746;

/// A text that sorts as the term does. Equal values have one key, so that the next condition decides.
pub(crate) fn sort_key(item: &Item<'_>) -> String {
    let (lexical, tag) = item.term().parts();
    let by_value = match Value::of(item.term()) {
        Value::Resource => {
            Some((if item.term().kind == Kind::Blank { 'a' } else { 'b' }, lexical.to_owned()))
        }
        Value::Number(_) => Numeric::of(item).map(|number| ('c', numeral_key(&number.ordered_numeral()))),
        Value::Boolean(truth) => Some(('d', truth.to_string())),
        Value::DateTime(time) => instant_key(time).map(|key| ('e', key)),
        Value::Date(date) => date.try_into().ok().and_then(instant_key).map(|key| ('e', key)),
        Value::Rare if item.other_type() == Some("time") => {
            format!("1972-12-31T{lexical}").parse().ok().and_then(instant_key).map(|key| ('f', key))
        }
        Value::Rare => lexical.parse().ok().and_then(duration_key).map(|key| ('g', key)),
        Value::String | Value::LangString | Value::Unknown => None,
    };
    match by_value {
        Some((class, key)) => format!("{class}{key}"),
        None => format!("h{lexical}\0{tag}"),
    }
}

fn numeral_key(numeral: &str) -> String {
    let Some(Digits { is_negative, whole, fraction }) = Digits::of(numeral) else {
        return match numeral {
            "-inf" => "0",
            "inf" => "3",
            _ => "4",
        }
        .into();
    };
    let size = format!("{:010}{whole}{fraction}", whole.len());
    if !is_negative {
        return format!("2{size}");
    }
    let complement: String = size.bytes().map(|digit| char::from(b'9' - digit + b'0')).collect();
    format!("1{complement}~")
}

/// A time with no zone is placed as if it were in UTC.
fn instant_key(time: DateTime) -> Option<String> {
    let epoch = if time.timezone().is_some() { "1970-01-01T00:00:00Z" } else { "1970-01-01T00:00:00" };
    Some(numeral_key(&time.checked_sub(epoch.parse::<DateTime>().ok()?)?.as_seconds().to_string()))
}

fn duration_key(duration: Duration) -> Option<String> {
    let parts = [
        (duration.years(), 12 * MONTH),
        (duration.months(), MONTH),
        (duration.days(), 86_400),
        (duration.hours(), 3600),
        (duration.minutes(), 60),
    ];
    let add =
        |sum: Decimal, (count, unit): (i64, i64)| sum.checked_add(Decimal::from(count).checked_mul(unit)?);
    Some(numeral_key(&parts.into_iter().try_fold(duration.seconds(), add)?.to_string()))
}
