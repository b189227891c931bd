//! The words of an HTML fragment. Feeds mix markup with text such as `a < b`, which stays.

use quick_xml::escape::resolve_html5_entity;

/// Elements that sit within a word or sentence. All others part the words around them.
const INLINE: &[&str] = &[
    "a", "abbr", "acronym", "b", "bdi", "bdo", "big", "cite", "code", "del", "dfn", "em", "font", "i", "ins",
    "kbd", "mark", "q", "s", "samp", "small", "span", "strike", "strong", "sub", "sup", "time", "tt", "u",
    "var", "wbr",
];
const LONGEST_REFERENCE: usize = 33;

pub(crate) fn text(html: &str) -> String {
    let mut text = String::with_capacity(html.len());
    let mut rest = html;
    while let Some(at) = memchr::memchr2(b'<', b'&', rest.as_bytes()) {
        text.push_str(&rest[..at]);
        let (mark, after) = rest[at..].split_at(1);
        let next = if mark == "<" { skip_markup(after, &mut text) } else { push_reference(after, &mut text) };
        rest = next.unwrap_or_else(|| {
            text.push_str(mark);
            after
        });
    }
    text.push_str(rest);
    collapse_spaces(&text)
}

pub(super) fn collapse_spaces(text: &str) -> String {
    let mut collapsed = String::with_capacity(text.len());
    for word in text.split_whitespace() {
        if !collapsed.is_empty() {
            collapsed.push(' ');
        }
        collapsed.push_str(word);
    }
    collapsed
}

/// What follows the tag, comment or script that starts after a `<`, if one does.
fn skip_markup<'a>(after: &'a str, text: &mut String) -> Option<&'a str> {
    if let Some(comment) = after.strip_prefix("!--") {
        return Some(comment.split_once("-->").map_or("", |(_, rest)| rest));
    }
    if let Some(section) = after.strip_prefix("![CDATA[") {
        let (content, rest) = section.split_once("]]>").unwrap_or((section, ""));
        text.push_str(content);
        return Some(rest);
    }
    let tag = after.strip_prefix(['/', '!', '?']).unwrap_or(after);
    let name_end = tag.find(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != ':')?;
    let (name, attributes) = tag.split_at(name_end);
    let is_tag = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && !name.ends_with(':')
        && attributes.starts_with(|c: char| c.is_whitespace() || c == '>' || c == '/');
    if !is_tag {
        return None;
    }
    let rest = skip_attributes(attributes)?;
    let is = |other: &str| name.eq_ignore_ascii_case(other);
    if !INLINE.iter().copied().any(is) {
        text.push(' ');
    }
    let opens_code = tag.len() == after.len() && (is("script") || is("style"));
    Some(if opens_code { skip_to_end_tag(rest, name) } else { rest })
}

fn skip_attributes(attributes: &str) -> Option<&str> {
    let mut rest = attributes;
    // Past a `<` in a value there is no going back, since each such `<` would be read to the same end again.
    let is_sure = |rest: &str| attributes[..attributes.len() - rest.len()].contains('<');
    loop {
        let Some(at) = memchr::memchr3(b'>', b'<', b'=', rest.as_bytes()) else {
            return is_sure(rest).then_some("");
        };
        let (mark, after) = rest[at..].split_at(1);
        rest = match (mark, after.chars().next()) {
            (">", _) => return Some(after),
            ("<", _) => return is_sure(rest).then_some(&rest[at..]),
            // A summary that was cut short may end within a value.
            (_, Some(quote @ ('"' | '\''))) => after[1..].split_once(quote).map_or(">", |(_, rest)| rest),
            _ => after,
        };
    }
}

fn skip_to_end_tag<'a>(content: &'a str, name: &str) -> &'a str {
    let is_end = |at: &usize| {
        content.get(at + 2..at + 2 + name.len()).is_some_and(|found| found.eq_ignore_ascii_case(name))
    };
    content.match_indices("</").map(|(at, _)| at).find(is_end).map_or("", |at| &content[at..])
}

/// Adds the character that is referred to after a `&`, if one is, and gives what follows.
fn push_reference<'a>(after: &'a str, text: &mut String) -> Option<&'a str> {
    let end = after.bytes().take(LONGEST_REFERENCE).position(|byte| byte == b';')?;
    let name = &after[..end];
    match name.strip_prefix('#') {
        None => text.push_str(resolve_html5_entity(name)?),
        Some(number) => {
            let hex = number.strip_prefix(['x', 'X']);
            match u32::from_str_radix(hex.unwrap_or(number), if hex.is_some() { 16 } else { 10 }).ok()? {
                0..0x20 => text.push(' '),
                // HTML reads these numbers as windows-1252.
                code @ 0x80..0xA0 => text.push_str(&encoding_rs::WINDOWS_1252.decode(&[code as u8]).0),
                code => text.push(char::from_u32(code)?),
            }
        }
    }
    Some(&after[end + 1..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_goes_and_text_stays() {
        for (html, expected) in [
            ("<p>One</p><p>t<b>w</b>o<br/>three</p>", "One two three"),
            ("<a title='a > b' href=x>link</a>", "link"),
            ("a<SCRIPT>if (1<2) x()</Script>b<!-- <p>c -->d", "a bd"),
            ("R&amp;D &eacute;&#233;&#xE9; it&#146;s&nbsp;&lt;b&gt;", "R&D ééé it’s <b>"),
            ("AT&T; 1 < 2 <3 &unknown; <desk@example.org>", "AT&T; 1 < 2 <3 &unknown; <desk@example.org>"),
            ("see <https://example.org> if a<b", "see <https://example.org> if a<b"),
            ("cut <img src=\"http://exa", "cut"),
            ("<![CDATA[kept]]>", "kept"),
            ("a <b x='<b ' x='<b ' <i>c</i> if a<b and c='d'", "a c if a<b and c='d'"),
        ] {
            assert_eq!(text(html), expected);
        }
    }
}
