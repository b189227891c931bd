//! Regular expressions, which XSLT 1.0 lacks. They run in linear time.

use std::cell::RefCell;
use std::collections::HashMap;

use regex::Regex;

/// Bounds the cache against a mapping that builds its expressions from the document.
const CACHED_PATTERNS: usize = 256;

thread_local! {
    static COMPILED: RefCell<HashMap<String, Regex>> = RefCell::default();
}

pub(super) fn matches(text: &str, pattern: &str, warnings: &mut Vec<String>) -> bool {
    with_regex(pattern, warnings, |regex| regex.is_match(text))
}

/// The first group that took part in the first match, or the whole match if none did.
pub(super) fn extract(text: &str, pattern: &str, warnings: &mut Vec<String>) -> String {
    with_regex(pattern, warnings, |regex| {
        let groups = regex.captures(text);
        let found = groups.and_then(|groups| groups.iter().skip(1).flatten().next().or(groups.get(0)));
        found.map_or("", |found| found.as_str()).to_owned()
    })
}

pub(super) fn replace(text: &str, pattern: &str, replacement: &str, warnings: &mut Vec<String>) -> String {
    with_regex(pattern, warnings, |regex| regex.replace_all(text, replacement).into_owned())
}

fn with_regex<T: Default>(pattern: &str, warnings: &mut Vec<String>, apply: impl FnOnce(&Regex) -> T) -> T {
    COMPILED.with_borrow_mut(|compiled| {
        if let Some(regex) = compiled.get(pattern) {
            return apply(regex);
        }
        if compiled.len() == CACHED_PATTERNS {
            compiled.clear();
        }
        match Regex::new(pattern) {
            Ok(regex) => apply(compiled.entry(pattern.to_owned()).or_insert(regex)),
            Err(error) => {
                warnings.push(format!("the mapping has a bad regular expression: {error}"));
                T::default()
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extract_prefers_a_group_to_the_whole_match() {
        let warnings = &mut Vec::new();
        assert_eq!(extract("depth 12 km", r"(\d+) mi|(\d+) km", warnings), "12");
        assert_eq!(extract("depth 12 km", r"\d+ km", warnings), "12 km");
        assert_eq!(extract("depth", r"\d+", warnings), "");
        assert_eq!(replace("a-1 b-2", r"(\w)-(\d)", "$2$1", warnings), "1a 2b");
        assert!(warnings.is_empty());
    }

    #[test]
    fn a_bad_expression_warns() {
        let mut warnings = Vec::new();
        assert!(!matches("(", "(", &mut warnings));
        assert!(warnings[0].contains("unclosed group"));
    }
}
