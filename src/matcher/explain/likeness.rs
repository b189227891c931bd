//! How one term resembles another that it is not.

use std::borrow::Cow;

use oxrdf::Term;
use percent_encoding::percent_decode_str;

use super::inquiry::{Inquiry, Stopped};
use super::names::{sort_of, value_of};
use super::report::{Cause, Reason};
use crate::graph::value::{Operator, Value};
use crate::pattern::expression::compare;

/// Longer texts are not compared for their spelling, which takes the product of their lengths.
const MAX_SPELT: usize = 100;

/// The way in which two terms are alike, and how many edits apart they are. Less is closer.
pub(super) type Likeness = (Cause, usize);

/// The candidate that is most like what is wanted with it, if any is like that at all.
pub(super) fn nearest<'t>(
    inquiry: &Inquiry<'_>,
    pairs: impl IntoIterator<Item = (&'t Term, &'t Term)>,
) -> Result<Option<(Cause, &'t Term, &'t Term)>, Stopped> {
    let mut best: Option<(Likeness, _, _)> = None;
    for (wanted, found) in pairs {
        let [a, b] = [wanted, found].map(|term| text_of(term).len());
        inquiry.spend(8 + (a + b) / 16 + a.min(MAX_SPELT) * b.min(MAX_SPELT) / 32)?;
        if let Some(likeness) = likeness(wanted, found).filter(|new| best.is_none_or(|(old, ..)| *new < old))
        {
            best = Some((likeness, wanted, found));
        }
    }
    Ok(best.map(|((cause, _), wanted, found)| (cause, wanted, found)))
}

/// Says that `what` is `found`, and how that differs from `wanted`.
pub(super) fn near_miss(
    inquiry: &Inquiry<'_>,
    what: &str,
    (cause, wanted, found): (Cause, &Term, &Term),
) -> Reason {
    let names = inquiry.names;
    let (is, not) = (names.term(found), names.term(wanted));
    let text = match cause {
        Cause::Datatype if are_equal(wanted, found) => {
            format!(
                "{what} is {is}, which equals {not} and is another term; a FILTER with `=` compares values"
            )
        }
        Cause::Datatype => format!("{what} is {}, not {}", names.described(found), names.described(wanted)),
        Cause::Language => {
            format!("{what} is {is}, which differs from {not} in its language tag; STR() drops that")
        }
        Cause::Case => format!("{what} is {is}, which differs from {not} only in case"),
        Cause::Whitespace => format!("{what} is {is}, which differs from {not} only in white space"),
        Cause::Namespace => format!("{what} is {is}, which is {not} in another namespace"),
        _ => format!("{what} is {is}, not {not}; is one of them misspelt?"),
    };
    Reason::new(cause, text)
}

pub(super) fn text_of(term: &Term) -> &str {
    match term {
        Term::NamedNode(iri) => iri.as_str(),
        Term::BlankNode(_) => "",
        Term::Literal(literal) => literal.value(),
    }
}

fn are_equal(a: &Term, b: &Term) -> bool {
    compare(&a.as_ref().into(), Operator::Equal, &b.as_ref().into()) == Some(true)
}

/// Decoded, since a key such as `first name` has `%20` in its IRI.
fn local_name(iri: &str) -> Cow<'_, str> {
    let name = iri.trim_end_matches(['/', '#']).rsplit([':', '/', '#']).next().unwrap_or(iri);
    percent_decode_str(name).decode_utf8_lossy()
}

fn likeness(wanted: &Term, found: &Term) -> Option<Likeness> {
    let (a, b) = (text_of(wanted), text_of(found));
    let are_alike = |a: &str, b: &str| a.to_lowercase() == b.to_lowercase();
    let is_tagged = |term| matches!(value_of(term), Value::LangString);
    let number = |text: &str| text.trim().parse::<f64>().ok();
    let cause = match (wanted, found) {
        _ if wanted == found => return None,
        (Term::BlankNode(_), _) | (_, Term::BlankNode(_)) => return None,
        (Term::NamedNode(_), Term::NamedNode(_)) if are_alike(a, b) => Cause::Case,
        (Term::NamedNode(_), Term::NamedNode(_)) => {
            let (a, b) = (&*local_name(a), &*local_name(b));
            if are_alike(a, b) {
                return Some((Cause::Namespace, usize::from(a != b)));
            }
            return edits(a, b).or_else(|| abbreviation(a, b)).map(|edits| (Cause::Spelling, edits));
        }
        (Term::NamedNode(iri), Term::Literal(text)) | (Term::Literal(text), Term::NamedNode(iri)) => {
            (a == b || are_alike(&local_name(iri.as_str()), text.value())).then_some(Cause::Datatype)?
        }
        _ if a == b && (is_tagged(wanted) || is_tagged(found)) => Cause::Language,
        _ if a == b || are_equal(wanted, found) => Cause::Datatype,
        _ if sort_of(wanted) != sort_of(found) && number(a).is_some() && number(a) == number(b) => {
            Cause::Datatype
        }
        _ if are_alike(a, b) => Cause::Case,
        _ if a.split_whitespace().eq(b.split_whitespace()) => Cause::Whitespace,
        _ if sort_of(wanted).ends_with("string") => return edits(a, b).map(|edits| (Cause::Spelling, edits)),
        _ => return None,
    };
    Some((cause, 0))
}

/// How many edits apart two words are, if so few that one may be the other misspelt. Those that differ
/// in their digits are two things, such as `line1` and `line2`.
fn edits(a: &str, b: &str) -> Option<usize> {
    let digits = |text: &str| text.chars().filter(char::is_ascii_digit).collect::<String>();
    let longest = a.len().max(b.len());
    if !(3..=MAX_SPELT).contains(&longest) || digits(a) != digits(b) {
        return None;
    }
    Some(strsim::osa_distance(&a.to_lowercase(), &b.to_lowercase()))
        .filter(|&edits| edits <= (longest / 4).max(1))
}

/// As `mag` is for `magnitude`. It counts as further than any misspelling.
fn abbreviation(a: &str, b: &str) -> Option<usize> {
    let (short, long) = if a.len() < b.len() { (a, b) } else { (b, a) };
    (short.len() >= 3 && long.to_lowercase().starts_with(&short.to_lowercase()))
        .then(|| MAX_SPELT + long.len())
}
