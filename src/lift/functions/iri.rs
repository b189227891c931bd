//! Links as publishers write them, made into absolute IRIs.

use oxiri::{Iri, IriRef};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

/// Resolves `link` against `bases`, nearest first. A base may be relative to those after it, or blank.
pub(super) fn resolve(link: &str, bases: &[&str]) -> Option<String> {
    let link = escape(link);
    if let Ok(absolute) = Iri::parse(link.as_str()) {
        return Some(absolute.as_str().to_owned());
    }
    if link.starts_with("www.") {
        return Iri::parse(format!("http://{link}")).ok().map(Iri::into_inner);
    }
    let (nearest, outer) = bases.split_first()?;
    let base = Iri::parse(resolve(nearest.trim(), outer)?).ok()?;
    // An id such as `tag:…` or `urn:…` is no place to resolve a link from.
    base.authority()?;
    base.resolve(&link).ok().map(Iri::into_inner)
}

/// Percent-encodes what an IRI may not hold, as a browser does, and drops line breaks.
fn escape(link: &str) -> String {
    if IriRef::parse(link).is_ok() {
        return link.to_owned();
    }
    let host_end = link.find("//").map_or(0, |slashes| {
        let host = slashes + 2;
        link[host..].find(['/', '?', '#']).map_or(link.len(), |length| host + length)
    });
    let fragment = link.find('#');
    let mut escaped = String::with_capacity(link.len());
    for (at, character) in link.char_indices() {
        let allowed = match character {
            '\t' | '\r' | '\n' => continue,
            '%' => {
                link.as_bytes().get(at + 1..at + 3).is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit))
            }
            '#' => Some(at) == fragment,
            '[' | ']' => at < host_end,
            _ => character.is_alphanumeric() || "-._~:/?@!$&'()*+,;=".contains(character),
        };
        if allowed {
            escaped.push(character);
        } else {
            escaped.extend(utf8_percent_encode(character.encode_utf8(&mut [0; 4]), NON_ALPHANUMERIC));
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_become_absolute() {
        let cases: [(&str, &[&str], &str); 6] = [
            ("https://example.org/é?q=1", &["http://other.example/"], "https://example.org/é?q=1"),
            ("http://example.org/a b[1]%#x#y", &[], "http://example.org/a%20b%5B1%5D%25#x%23y"),
            ("post", &["", "2031/", "https://example.org/blog/feed"], "https://example.org/blog/2031/post"),
            ("//cdn.example/x", &["https://example.org"], "https://cdn.example/x"),
            ("www.example.org/x", &[], "http://www.example.org/x"),
            ("http://[::1]/a|b", &[], "http://[::1]/a%7Cb"),
        ];
        for (link, bases, expected) in cases {
            assert_eq!(resolve(link, bases).as_deref(), Some(expected));
        }
    }

    #[test]
    fn a_relative_link_needs_a_base() {
        assert_eq!(resolve("/post", &[]), None);
        assert_eq!(resolve("/post", &["", "blog/"]), None);
        assert_eq!(resolve("/post", &["tag:example.org,2031:feed"]), None);
    }
}
