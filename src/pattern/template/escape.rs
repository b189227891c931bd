//! Writing a value so that it stays one value, wherever in a template it stands.

use std::borrow::Cow;

use oxrdf::Term;
use oxrdf::vocab::xsd;

use crate::support::media_type;

/// What a placeholder is filled with.
pub(crate) enum Value<'a> {
    Text(Cow<'a, str>),
    Term(&'a Term),
}

impl Value<'_> {
    fn text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Term(Term::NamedNode(iri)) => iri.as_str(),
            Self::Term(Term::BlankNode(node)) => node.as_str(),
            Self::Term(Term::Literal(literal)) => literal.value(),
        }
    }

    /// A boolean or a finite number in JSON's spelling, with all its digits.
    fn json_scalar(&self) -> Option<String> {
        let Self::Term(Term::Literal(literal)) = self else { return None };
        let (text, datatype) = (literal.value().trim(), literal.datatype());
        if datatype == xsd::BOOLEAN {
            return text.parse::<oxsdatatypes::Boolean>().ok().map(|value| value.to_string());
        }
        let name = datatype.as_str().strip_prefix("http://www.w3.org/2001/XMLSchema#")?;
        let is_numeric =
            matches!(name, "integer" | "decimal" | "double" | "float" | "long" | "int" | "short" | "byte")
                || name.ends_with("Integer")
                || name.starts_with("unsigned");
        if !is_numeric || !text.parse::<f64>().is_ok_and(f64::is_finite) {
            return None;
        }
        let (mantissa, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
        let sign = if mantissa.starts_with('-') { "-" } else { "" };
        let digits = mantissa.trim_start_matches(['+', '-', '0']).trim_end_matches('.');
        let zero = if digits.is_empty() || digits.starts_with('.') { "0" } else { "" };
        Some(format!("{sign}{zero}{digits}{exponent}"))
    }
}

/// Refuses what cannot label an output, or go in a header.
pub(crate) fn check_media_type(content_type: &str) -> Result<(), String> {
    let is_printable = content_type.len() <= 256 && content_type.chars().all(|c| matches!(c, ' '..='~'));
    if !is_printable || !content_type.contains('/') {
        return Err("the content type is not a media type".into());
    }
    let lower = content_type.to_ascii_lowercase();
    let mut charsets = lower.split(';').filter_map(|piece| piece.trim().strip_prefix("charset="));
    match charsets.all(|charset| charset.trim_matches('"') == "utf-8") {
        true => Ok(()),
        false => Err("a transform gives UTF-8, so the content type can name no other charset".into()),
    }
}

/// A template's kind, and what its text so far has left open.
pub(super) enum Syntax {
    Json { in_string: bool },
    Csv { in_quotes: bool },
    Markup(Markup),
    Form,
    Text,
}

impl Syntax {
    pub(super) fn of(content_type: &str) -> Result<Self, String> {
        check_media_type(content_type)?;
        let lower = content_type.to_ascii_lowercase();
        let essence = media_type::essence(&lower);
        Ok(match essence {
            _ if essence == "application/json" || essence.ends_with("+json") => {
                Self::Json { in_string: false }
            }
            _ if essence.ends_with("/xml") || essence.ends_with("+xml") => Self::Markup(Markup::Content),
            "text/html" => Self::Markup(Markup::Content),
            "application/x-www-form-urlencoded" => Self::Form,
            "text/csv" => Self::Csv { in_quotes: false },
            "text/plain" | "text/markdown" => Self::Text,
            _ => {
                return Err(format!(
                    "values cannot be escaped for {essence:?}; use JSON, XML, text/html, text/csv, text/plain, \
                     text/markdown or application/x-www-form-urlencoded"
                ));
            }
        })
    }

    /// The place of the next placeholder, from the text since the last one and the text after it.
    pub(super) fn place(&mut self, before: &str, after: &str, is_first: bool) -> Result<Place, &'static str> {
        match self {
            Self::Json { in_string } => {
                let mut is_escaped = false;
                for c in before.chars() {
                    *in_string ^= c == '"' && !is_escaped;
                    is_escaped = c == '\\' && !is_escaped;
                }
                Ok(if *in_string { Place::JsonString } else { Place::JsonValue })
            }
            Self::Csv { in_quotes } => {
                *in_quotes ^= before.matches('"').count() % 2 == 1;
                let starts_field = before.ends_with([',', '\n']) || (is_first && before.is_empty());
                let ends_field = after.is_empty() || after.starts_with([',', '\r', '\n']);
                match (*in_quotes, starts_field && ends_field) {
                    (true, _) => Ok(Place::CsvQuoted),
                    (false, true) => Ok(Place::CsvField),
                    (false, false) => Err("shares a CSV field with other text, so that field needs quotes"),
                }
            }
            Self::Markup(state) => {
                state.pass(before);
                match state {
                    Markup::Content => Ok(Place::Markup),
                    Markup::Attribute(_) => Ok(Place::Attribute),
                    Markup::Tag => Err("is in a tag, where it must be in an attribute's quotes"),
                    Markup::Until(_) => {
                        Err("is in a comment, CDATA, script or style, where nothing can be escaped")
                    }
                }
            }
            Self::Form => Ok(Place::Form),
            Self::Text => Ok(Place::Text),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Markup {
    Content,
    Tag,
    /// With its quote.
    Attribute(char),
    /// Where references mean nothing, up to this text.
    Until(&'static str),
}

impl Markup {
    /// What a `<` opens. `text` starts with it, and is in lower case.
    fn opened_by(text: &str) -> Self {
        let name = text[1..].split(|c: char| c.is_ascii_whitespace() || "/<>".contains(c)).next();
        match name {
            _ if text.starts_with("<!--") => Self::Until("-->"),
            _ if text.starts_with("<![cdata[") => Self::Until("]]>"),
            Some("script") => Self::Until("</script"),
            Some("style") => Self::Until("</style"),
            _ => Self::Tag,
        }
    }

    fn pass(&mut self, text: &str) {
        let lower = text.to_ascii_lowercase();
        for (at, c) in lower.char_indices() {
            *self = match (*self, c) {
                (Self::Content, '<') => Self::opened_by(&lower[at..]),
                (Self::Until(end), _) if lower[at..].starts_with(end) => Self::Tag,
                (Self::Tag, '>') => Self::Content,
                (Self::Tag, '"' | '\'') => Self::Attribute(c),
                (Self::Attribute(quote), _) if c == quote => Self::Tag,
                (same, _) => same,
            };
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Place {
    JsonString,
    JsonValue,
    Markup,
    Attribute,
    CsvField,
    CsvQuoted,
    Form,
    Text,
}

impl Place {
    pub(super) fn write(self, value: Option<Value<'_>>, out: &mut String) {
        let Some(value) = value else {
            return out.push_str(if self == Self::JsonValue { "null" } else { "" });
        };
        let text = value.text();
        let quoted = || serde_json::Value::from(text).to_string();
        match self {
            Self::JsonValue => out.push_str(&value.json_scalar().unwrap_or_else(quoted)),
            Self::JsonString => {
                let quoted = quoted();
                out.push_str(&quoted[1..quoted.len() - 1]);
            }
            Self::Markup | Self::Attribute => text.chars().for_each(|c| self.write_markup(c, out)),
            Self::CsvField if text.contains([',', '"', '\r', '\n']) => {
                out.extend(["\"", &text.replace('"', "\"\""), "\""]);
            }
            Self::CsvQuoted => out.push_str(&text.replace('"', "\"\"")),
            Self::Form => out.extend(form_urlencoded::byte_serialize(text.as_bytes())),
            Self::CsvField | Self::Text => out.push_str(text),
        }
    }

    fn write_markup(self, c: char, out: &mut String) {
        match c {
            '&' => out.push_str("&amp;"),
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            '"' => out.push_str("&quot;"),
            '\t' | '\n' if self == Self::Markup => out.push(c),
            '\'' | '\t' | '\n' | '\r' => out.push_str(&format!("&#{};", u32::from(c))),
            // XML cannot hold these in any spelling.
            '\0'..='\x1f' | '\u{fffe}' | '\u{ffff}' => out.push(char::REPLACEMENT_CHARACTER),
            _ => out.push(c),
        }
    }
}
