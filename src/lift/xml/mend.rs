//! Mends the two faults of real files that have only one reading: something before the XML declaration,
//! and HTML's entities with no declaration. Lines keep their numbers, so errors still point at the original.

use std::borrow::Cow;
use std::collections::HashSet;

use quick_xml::escape::{resolve_html5_entity, resolve_xml_entity};

use super::prolog::{Prolog, literal_length};
use crate::lift::names;

/// The longest name of an entity in HTML is `CounterClockwiseContourIntegral`.
const LONGEST_NAME: usize = 31;

pub(super) fn mend(text: &str) -> Cow<'_, str> {
    let prolog = Prolog::of(text);
    let mut mended = String::new();
    let mut copied = 0;
    if let Some(declaration) = prolog.late_declaration.clone() {
        // It has served, since the text is decoded.
        mended.push_str(&text[..declaration.start]);
        mended
            .extend(text[declaration.clone()].chars().map(|c| if c.is_ascii_whitespace() { c } else { ' ' }));
        copied = declaration.end;
    }

    let declared: HashSet<_> = prolog.entities().collect();
    let mut at = copied;
    let end = memchr::memrchr(b'&', text.as_bytes()).map_or(0, |last| last + 1);
    while let Some(found) = text.as_bytes().get(at..end).and_then(|rest| memchr::memchr2(b'&', b'<', rest)) {
        let start = at + found;
        at = start + literal_length(&text.as_bytes()[start..]).unwrap_or(1);
        if let Some(name) = entity_name(&text[start..])
            && resolve_xml_entity(name).is_none()
            && !declared.contains(name)
            && let Some(characters) = resolve_html5_entity(name)
        {
            mended.push_str(&text[copied..start]);
            // Zeros keep the columns too, where the number is no longer than the name.
            let width = name.len() - 1;
            characters
                .chars()
                .for_each(|c| names::write(&mut mended, format_args!("&#{:0width$};", c as u32)));
            copied = start + name.len() + 2;
        }
    }
    if copied == 0 { text.into() } else { (mended + &text[copied..]).into() }
}

fn entity_name(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('&')?;
    let length = rest.bytes().take(LONGEST_NAME).take_while(u8::is_ascii_alphanumeric).count();
    rest[length..].starts_with(';').then(|| &rest[..length])
}
