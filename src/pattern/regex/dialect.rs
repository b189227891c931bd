//! From XPath's syntax for regular expressions to that of the `regex` crate.

use std::borrow::Cow;

const SPACE: &str = r"\x20\t\n\r";
/// XML's `NameStartChar`, and what `NameChar` adds to it.
const NAME_START: &str = r":A-Z_a-z\xC0-\xD6\xD8-\xF6\xF8-\u02FF\u0370-\u037D\u037F-\u1FFF\u200C\u200D\u2070-\u218F\u2C00-\u2FEF\u3001-\uD7FF\uF900-\uFDCF\uFDF0-\uFFFD\x{10000}-\x{EFFFF}";
const NAME_REST: &str = r"\-.0-9\xB7\u0300-\u036F\u203F\u2040";

/// Unicode blocks, of which the crate knows none. It reads any other `\p{IsX}` as the script X.
const BLOCKS: [(&str, u32, u32); 24] = [
    ("BasicLatin", 0x0000, 0x007F),
    ("Latin-1Supplement", 0x0080, 0x00FF),
    ("LatinExtended-A", 0x0100, 0x017F),
    ("LatinExtended-B", 0x0180, 0x024F),
    ("IPAExtensions", 0x0250, 0x02AF),
    ("CombiningDiacriticalMarks", 0x0300, 0x036F),
    ("Greek", 0x0370, 0x03FF),
    ("Cyrillic", 0x0400, 0x04FF),
    ("Armenian", 0x0530, 0x058F),
    ("Hebrew", 0x0590, 0x05FF),
    ("Arabic", 0x0600, 0x06FF),
    ("Devanagari", 0x0900, 0x097F),
    ("Thai", 0x0E00, 0x0E7F),
    ("LatinExtendedAdditional", 0x1E00, 0x1EFF),
    ("GreekExtended", 0x1F00, 0x1FFF),
    ("GeneralPunctuation", 0x2000, 0x206F),
    ("CurrencySymbols", 0x20A0, 0x20CF),
    ("Arrows", 0x2190, 0x21FF),
    ("MathematicalOperators", 0x2200, 0x22FF),
    ("CJKSymbolsandPunctuation", 0x3000, 0x303F),
    ("Hiragana", 0x3040, 0x309F),
    ("Katakana", 0x30A0, 0x30FF),
    ("CJKUnifiedIdeographs", 0x4E00, 0x9FFF),
    ("HangulSyllables", 0xAC00, 0xD7AF),
];

/// What XPath would refuse, such as `\b` and `(?i)`, is left as it is. So is everything under the flag `r`.
pub(super) fn translate<'a>(pattern: &'a str, flags: &str) -> Result<Cow<'a, str>, String> {
    if let Some(unknown) = flags.chars().find(|flag| !"smixqr".contains(*flag)) {
        return Err(format!("there is no flag {unknown:?}"));
    }
    if flags.contains('q') {
        return Ok(regex::escape(pattern).into());
    }
    if flags.contains('r') {
        return Ok(if flags.contains('x') { format!("(?x){pattern}").into() } else { pattern.into() });
    }
    let drops_space = flags.contains('x');
    if !drops_space && !pattern.contains(['\\', '[', '.']) {
        return Ok(pattern.into());
    }
    let (mut out, mut rest, mut depth) = (String::with_capacity(pattern.len()), pattern, 0_usize);
    while let Some(c) = take(&mut rest) {
        match c {
            ' ' | '\t' | '\n' | '\r' if drops_space && depth == 0 => {}
            '\\' => {
                if drops_space && depth == 0 {
                    rest = rest.trim_ascii_start();
                }
                // The crate would fold `\p{Lu}` too. Inside a class there is no way to keep it from that.
                let keeps_case = depth == 0 && flags.contains('i') && rest.starts_with(['p', 'P']);
                out.extend(keeps_case.then_some("(?-i:"));
                escape(&mut rest, &mut out);
                out.extend(keeps_case.then_some(')'));
            }
            '.' if depth == 0 && !flags.contains('s') => out.push_str(r"[^\n\r]"),
            '-' if depth > 0 && rest.starts_with('[') => out.push_str("--"),
            // Doubled, these are operators to the crate.
            '&' | '~' if depth > 0 => out.extend(['\\', c]),
            '-' if depth > 0 && rest.starts_with("-[") => out.push_str(r"\-"),
            '-' if depth > 0 && rest.starts_with('-') => {
                rest = &rest[1..];
                out.push_str(if out.ends_with('[') || out.ends_with("[^") { r"\--" } else { r"-\-" });
            }
            // XPath negates before it subtracts, and the crate after.
            '[' if rest.starts_with('^') && subtracts(rest) => {
                rest = &rest[1..];
                depth += 1;
                out.push_str(r"[\p{Any}--");
            }
            _ => {
                depth = (depth + usize::from(c == '[')).saturating_sub(usize::from(c == ']'));
                out.push(c);
            }
        }
    }
    Ok(out.into())
}

fn take(rest: &mut &str) -> Option<char> {
    let c = rest.chars().next()?;
    *rest = &rest[c.len_utf8()..];
    Some(c)
}

/// Whether the class that starts here has another taken from it.
fn subtracts(mut class: &str) -> bool {
    while let Some(c) = take(&mut class) {
        match c {
            '\\' => _ = take(&mut class),
            '-' if class.starts_with('[') => return true,
            '[' | ']' => break,
            _ => {}
        }
    }
    false
}

/// Translates what follows a backslash.
fn escape(rest: &mut &str, out: &mut String) {
    let Some(c) = take(rest) else { return out.push('\\') };
    let members: Cow<'_, str> = match c.to_ascii_lowercase() {
        's' => SPACE.into(),
        'i' => NAME_START.into(),
        'c' => [NAME_START, NAME_REST].concat().into(),
        'p' if let Some((after, first, last)) = block(rest) => {
            *rest = after;
            format!(r"\x{{{first:X}}}-\x{{{last:X}}}").into()
        }
        'p' => {
            let length = match rest.starts_with('{') {
                true => rest.find('}').map_or(rest.len(), |end| end + 1),
                false => rest.chars().next().map_or(0, char::len_utf8),
            };
            out.extend(['\\', c]);
            out.extend(rest[..length].chars().filter(|c| !c.is_ascii_whitespace()));
            *rest = &rest[length..];
            return;
        }
        // Escaped, these are the edges of a word to the crate.
        '<' | '>' => return out.push(c),
        _ => return out.extend(['\\', c]),
    };
    out.extend([if c.is_ascii_uppercase() { "[^" } else { "[" }, &members, "]"]);
}

/// The text after `{IsBlock}`, and the block's bounds.
fn block(text: &str) -> Option<(&str, u32, u32)> {
    let name = text.strip_prefix("{Is")?;
    BLOCKS
        .iter()
        .find_map(|&(block, first, last)| Some((name.strip_prefix(block)?.strip_prefix('}')?, first, last)))
}
