//! The tokens of XPath 1.0. Whether `*` or `and` is an operator is for the parser to say.

use std::ops::Range;

use super::Flaw;
use crate::lift::{is_xml_character, is_xml_name, xpath_number};

/// Far below what libxml2 reads.
const LONGEST_NAME: usize = 1000;
/// Those that start with another come before it.
const SYMBOLS: [&str; 21] = [
    "//", "::", "..", "!=", "<=", ">=", "/", ".", "(", ")", "[", "]", "@", ",", "|", "+", "-", "=", "<", ">",
    "*",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Symbol(&'static str),
    Literal(&'a str),
    Number(f64),
    /// The local part is `*` in `prefix:*`.
    Name {
        prefix: Option<&'a str>,
        local: &'a str,
    },
    End,
}

/// Each token with its place. The last is [`Token::End`].
pub(super) fn tokens(text: &str) -> Result<Vec<(Token<'_>, Range<usize>)>, Flaw> {
    let (mut tokens, mut at) = (Vec::new(), 0);
    loop {
        let rest = text[at..].trim_start_matches([' ', '\t', '\r', '\n']);
        at = text.len() - rest.len();
        let (token, length) = token(rest).map_err(|cause| Flaw::new(at, cause))?;
        tokens.push((token, at..at + length));
        if token == Token::End {
            return Ok(tokens);
        }
        at += length;
    }
}

fn token(text: &str) -> Result<(Token<'_>, usize), String> {
    let Some(first) = text.chars().next() else { return Ok((Token::End, 0)) };
    if text.strip_prefix('.').unwrap_or(text).starts_with(|c: char| c.is_ascii_digit()) {
        let length = number_length(text);
        return Ok((Token::Number(xpath_number(&text[..length])), length));
    }
    if text.starts_with("*:") {
        return Err("`*:name` is XPath 2.0; write `*[local-name() = 'name']`".into());
    }
    if let Some(symbol) = SYMBOLS.into_iter().find(|symbol| text.starts_with(symbol)) {
        return Ok((Token::Symbol(symbol), symbol.len()));
    }
    match first {
        '\'' | '"' => {
            let (literal, _) = text[1..].split_once(first).ok_or("this string has no closing quote")?;
            match literal.chars().find(|&c| !is_xml_character(c)) {
                Some(c) => Err(format!("this string holds U+{:04X}, which XML cannot", c as u32)),
                None => Ok((Token::Literal(literal), literal.len() + 2)),
            }
        }
        '$' => Err("a subscription has no variables; write the value in its place".into()),
        _ if starts_name(first) => qualified_name(text),
        _ => Err(format!("{first:?} cannot stand here")),
    }
}

/// libxml2 takes an exponent, which the standard does not.
fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let past_digits = |from: usize| from + bytes[from..].iter().take_while(|b| b.is_ascii_digit()).count();
    let mut end = past_digits(0);
    if bytes.get(end) == Some(&b'.') {
        end = past_digits(end + 1);
    }
    match bytes[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] => past_digits(end + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => past_digits(end + 2),
        _ => end,
    }
}

fn qualified_name(text: &str) -> Result<(Token<'_>, usize), String> {
    let first = name(text)?;
    let local = match text[first.len()..].strip_prefix(':') {
        Some(rest) if rest.starts_with('*') => "*",
        Some(rest) if rest.starts_with(starts_name) => name(rest)?,
        _ => return Ok((Token::Name { prefix: None, local: first }, first.len())),
    };
    Ok((Token::Name { prefix: Some(first), local }, first.len() + 1 + local.len()))
}

fn name(text: &str) -> Result<&str, String> {
    let goes_on = |c: char| starts_name(c) || c.is_ascii_digit() || matches!(c, '-' | '.');
    let name = &text[..text.find(|c| !goes_on(c)).unwrap_or(text.len())];
    if name.len() > LONGEST_NAME {
        return Err(format!("this name is longer than the limit of {LONGEST_NAME} bytes"));
    }
    if !name.is_ascii() && !is_xml_name(name) {
        return Err(format!("{name:?} has a character that a name cannot have in XPath 1.0"));
    }
    Ok(name)
}

fn starts_name(c: char) -> bool {
    c.is_ascii_alphabetic() || c == '_' || !c.is_ascii()
}
