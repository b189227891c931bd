//! Kinds of hazard from event names and event codes, as local names of classes in `hz:`.
//!
//! The knowledge is in `names.toml` and `codes.toml`, which are read once.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use regex::Regex;
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;

/// Entries, parted by commas, by the class that they mean.
type Table = BTreeMap<String, String>;

/// The class of phrases and codes that mean no hazard.
const NOTHING: &str = "nothing";

struct Names {
    phrases: AhoCorasick,
    classes: Vec<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SchemeEntry {
    name: String,
    code: Option<String>,
    #[serde(default)]
    worded: bool,
    #[serde(default)]
    classes: Table,
}

struct Scheme {
    name: Regex,
    code: Option<Regex>,
    worded: bool,
    classes: HashMap<String, Vec<String>>,
}

static NAMES: LazyLock<Names> = LazyLock::new(|| {
    let table = toml::from_str(include_str!("names.toml")).expect("names.toml is a table of strings");
    let (phrases, classes): (Vec<_>, Vec<_>) = invert(&table, phrase).into_iter().unzip();
    let phrases = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(phrases);
    Names { phrases: phrases.expect("the phrases are few"), classes }
});

static SCHEMES: LazyLock<Vec<Scheme>> = LazyLock::new(|| {
    let entries: BTreeMap<String, SchemeEntry> =
        toml::from_str(include_str!("codes.toml")).expect("codes.toml is a table of schemes");
    let regex = |pattern: &str| Regex::new(pattern).expect("codes.toml has valid expressions");
    let scheme = |entry: SchemeEntry| Scheme {
        name: regex(&entry.name),
        code: entry.code.as_deref().map(regex),
        worded: entry.worded,
        classes: invert(&entry.classes, str::to_lowercase),
    };
    entries.into_values().map(scheme).collect()
});

/// The classes that the words of an event's name mean. Of phrases that overlap, the first and longest counts.
pub(super) fn of_name(name: &str) -> Vec<&'static str> {
    let names = &*NAMES;
    distinct(names.phrases.find_iter(&words(name)).flat_map(|found| &names.classes[found.pattern()]))
}

/// The classes that `value` means in the code list that CAP calls `scheme` (a `valueName`).
pub(super) fn of_code(scheme: &str, value: &str) -> Vec<&'static str> {
    let name = scheme.trim().to_lowercase();
    let Some(scheme) = SCHEMES.iter().find(|scheme| scheme.name.is_match(&name)) else { return Vec::new() };
    let lower = value.trim().to_lowercase();
    let codes = match &scheme.code {
        Some(code) => code.captures_iter(&lower).map(|found| found.extract::<1>().1[0]).collect(),
        None => vec![lower.as_str()],
    };
    let mut listed = codes.into_iter().filter_map(|code| scheme.classes.get(code)).flatten().peekable();
    if scheme.worded && listed.peek().is_none() { of_name(&part_camel_case(value)) } else { distinct(listed) }
}

fn invert(table: &Table, key: impl Fn(&str) -> String) -> HashMap<String, Vec<String>> {
    let mut classes: HashMap<String, Vec<String>> = HashMap::new();
    for (class, entries) in table {
        for entry in entries.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            classes.entry(key(entry)).or_default().push(class.clone());
        }
    }
    classes
}

fn distinct<'a>(classes: impl Iterator<Item = &'a String>) -> Vec<&'a str> {
    let mut classes: Vec<&str> = classes.map(String::as_str).filter(|class| *class != NOTHING).collect();
    classes.sort_unstable();
    classes.dedup();
    classes
}

/// Writes "Forte  Précipitation" as `<forte><precipitation>`, so that a phrase can ask for a word's ends.
fn words(text: &str) -> String {
    let is_accent = |c: &char| ('\u{300}'..='\u{36F}').contains(c);
    let plain: String =
        text.to_lowercase().replace('ß', "ss").nfd().filter(|c| !is_accent(c)).nfc().collect();
    let words = plain.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.flat_map(|word| ["<", word, ">"]).collect()
}

fn phrase(entry: &str) -> String {
    let words = words(entry);
    words[usize::from(entry.starts_with('*'))..words.len() - usize::from(entry.ends_with('*'))].to_owned()
}

fn part_camel_case(code: &str) -> String {
    let mut parted = String::new();
    for character in code.chars() {
        if character.is_uppercase() && parted.ends_with(char::is_lowercase) {
            parted.push(' ');
        }
        parted.push(character);
    }
    parted
}

#[cfg(test)]
mod tests;
