//! Numbers and dates as people and spreadsheets write them, put the way that the types read them.

use std::borrow::Cow;
use std::sync::LazyLock;

use jiff::SignedDuration;
use jiff::civil::date;
use regex::Regex;

use crate::graph::Kind;
use crate::lift::error::excerpt;

/// What a rule says of its values where they could be read in two ways.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Spelling {
    Unstated,
    /// Unstated, in a table that has decimal commas, so that a point may well group thousands.
    AmongDecimalCommas,
    Point(char),
    DayFirst,
    MonthFirst,
    /// Days since the end of 1899, as spreadsheets count them.
    Serial,
}

static THOUSAND: LazyLock<Regex> = LazyLock::new(|| regex(r"^[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}$"));
static GROUPED: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x) ^ (?<whole> [-+]? [1-9][0-9]{0,2} (?: (?:,[0-9]{3})+ | (?:\.[0-9]{3})+ | (?:[\s'’][0-9]{3})+ ) )
          (?: (?<point>[.,]) (?<fraction>[0-9]+) )? $",
    )
});
static YEAR_LAST: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]([0-9]{4})([^0-9].*)?$"));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the expressions of this module are valid")
}

impl Spelling {
    /// That of JSON's and TOML's own numbers.
    pub(super) const PLAIN: Self = Self::Point('.');

    /// A number with no groups and no mark but a point. Other text is left for the type to refuse.
    pub(super) fn number(self, kind: Kind, text: &str) -> Result<String, String> {
        let number = with_leading_sign(text);
        let mark = THOUSAND.captures(&number).and_then(|found| found[1].chars().next());
        let is_ambiguous = match (self, mark) {
            (Self::Point(_), _) | (_, None) => false,
            (_, Some(mark)) => mark == ',' || self == Self::AmongDecimalCommas || kind == Kind::Integer,
        };
        if is_ambiguous {
            return Err(format!("{} is ambiguous without `point = \".\"` or `\",\"`", excerpt(text)));
        }
        let ungrouped = self.ungrouped(&number, mark.is_some());
        match self {
            Self::Point(point)
                if ungrouped.is_none() && number.contains(|c| ".,".contains(c) && c != point) =>
            {
                Err(format!("{} is not a number whose point is `{point}`", excerpt(text)))
            }
            _ => Ok(ungrouped.unwrap_or_else(|| number.replace(',', "."))),
        }
    }

    fn ungrouped(self, number: &str, has_one_mark: bool) -> Option<String> {
        let parts = GROUPED.captures(number)?;
        let (whole, written) = (&parts["whole"], parts.name("point").map(|point| point.as_str()));
        let is_grouped = match self {
            Self::Point(point) => !whole.contains(point) && written.is_none_or(|mark| mark.contains(point)),
            _ => written.map_or(!has_one_mark, |mark| !whole.contains(mark)),
        };
        let whole = whole.replace(|c: char| !c.is_ascii_digit() && c != '-', "");
        let fraction = parts.name("fraction").map_or("", |fraction| fraction.as_str());
        is_grouped.then(|| format!("{whole}.{fraction}"))
    }

    /// A date with its year first, where the rule or the date itself tells the order.
    pub(super) fn date(self, text: &str) -> Result<Cow<'_, str>, String> {
        if self == Self::Serial {
            return Ok(serial(text).map_or(text.into(), Cow::Owned));
        }
        let Some(parts) = YEAR_LAST.captures(text) else { return Ok(text.into()) };
        let [first, second] = [1, 2].map(|index| parts[index].parse::<u8>().unwrap_or(0));
        let (month, day) = match self {
            Self::DayFirst => (second, first),
            Self::MonthFirst => (first, second),
            _ if text.contains('/') && first != second && first.max(second) <= 12 => {
                let fix = "`dates = \"day-first\"` or `\"month-first\"`";
                return Err(format!("{} is ambiguous without {fix}", excerpt(text)));
            }
            _ => return Ok(text.into()),
        };
        let rest = parts.get(4).map_or("", |rest| rest.as_str());
        Ok(format!("{}-{month:02}-{day:02}{rest}", &parts[3]).into())
    }
}

/// Accounts write a negative amount as `(5)` or `5-`.
fn with_leading_sign(text: &str) -> Cow<'_, str> {
    let bracketed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let amount = bracketed.or_else(|| text.strip_suffix('-')).or_else(|| text.strip_prefix('−'));
    amount.map_or(text.into(), |amount| format!("-{}", amount.trim()).into())
}

fn serial(text: &str) -> Option<String> {
    // Spreadsheets disagree on the days before March 1900.
    let days = text.replace(',', ".").parse::<f64>().ok().filter(|days| (61.0..3e6).contains(days))?;
    let elapsed = SignedDuration::from_secs((days * 86_400.0).round() as i64);
    Some(date(1899, 12, 30).at(0, 0, 0, 0).checked_add(elapsed).ok()?.to_string())
}

/// ASCII in place of the full-width forms that East Asian keyboards type. NFKC would make `10²` 102.
pub(super) fn narrow(text: &str) -> Cow<'_, str> {
    let narrow = |c| match c {
        '！'..='～' => char::from_u32(c as u32 - 0xFEE0).unwrap_or(c),
        _ => c,
    };
    if text.is_ascii() { text.into() } else { text.chars().map(narrow).collect() }
}
