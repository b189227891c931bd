//! Valid SPARQL that the parser refuses or misreads, written another way.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::graph::vocab::xsd;

/// `signs` are the offsets of the `+` signs that stand outside any expression.
pub(super) fn mend<'a>(text: &'a str, signs: &[usize]) -> Cow<'a, str> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?xs) \#[^\n\r]* | <[^<>\s]*> | @[\w-]+ | _:[\w.-]+
            | """(?:\\.|.)*?""" | '''(?:\\.|.)*?''' | "(?:\\.|[^"])*" | '(?:\\.|[^'])*'
            | \( \s* (?<renamed>[?$]\w+) \s+ (?i:as) \b | [?$]\w+
            | (?<prefix>(?:\p{L}[\w.-]*)?:) (?<local>(?:[\w:%]|\\[^uU]) (?:\.*(?:[\w:%-]|\\[^uU]))*)?
            | \\ (?<code>u[[:xdigit:]]{4}|U[[:xdigit:]]{8})
            | (?<signed>\+ (?:[0-9]*\.[0-9]+|[0-9]+) (?:[eE][+-]?[0-9]+)?)
            | (?<word>\w+)"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    TOKEN
        .replace_all(text, |token: &Captures<'_>| mended(token, signs).unwrap_or_else(|| token[0].to_owned()))
}

fn mended(token: &Captures<'_>, signs: &[usize]) -> Option<String> {
    let part = |name| token.name(name).map(|part| part.as_str());
    if let Some(variable) = part("renamed") {
        // `GROUP BY (?v AS ?k)` would lose `?k`.
        Some(format!("(COALESCE({variable}) AS"))
    } else if let Some(local) = part("local") {
        // A local name could have only one run of dots.
        Some(format!("{}{}", part("prefix")?, local.replace(r"\.", ".").replace('.', r"\.")))
    } else if let Some(code) = part("code") {
        char::from_u32(u32::from_str_radix(&code[1..], 16).ok()?).map(String::from)
    } else if let Some(number) = token.name("signed") {
        // `f:n +5` would be the path `f:n+` and 5.
        signs.binary_search(&number.start()).ok()?;
        let number = number.as_str();
        let datatype = match (number.contains(['e', 'E']), number.contains('.')) {
            (true, _) => "double",
            (false, true) => "decimal",
            (false, false) => "integer",
        };
        Some(format!("\"{number}\"^^<{}{datatype}>", xsd::NAMESPACE))
    } else {
        Some(part("word")?.to_ascii_lowercase()).filter(|word| word == "true" || word == "false")
    }
}
