//! The literal text that a regular expression cannot match without.

use regex_syntax::hir::literal::{Extractor, Seq};
use regex_syntax::hir::{Hir, HirKind};

use crate::matcher::leaf::{Case, Place};

/// The most alternatives that are worth a key each.
const MAX_WORDS: usize = 16;
/// The most places in a concatenation from which a word is looked for.
const MAX_STARTS: usize = 32;

/// Needles of which every matching text has one, if the expression has a few such.
pub(super) fn of_regex(pattern: &str, flags: &str, case: Case) -> Option<Vec<(Case, Place, Box<str>)>> {
    let mut tree = &crate::pattern::regex::parse(pattern, flags).ok()?;
    while let HirKind::Capture(group) = tree.kind() {
        tree = &group.sub;
    }
    let parts =
        if let HirKind::Concat(parts) = tree.kind() { &parts[..] } else { std::slice::from_ref(tree) };
    let mut extractor = Extractor::new();
    extractor.limit_total(MAX_WORDS);
    let from = |start: usize| {
        let end = parts.len().min(start + MAX_STARTS);
        words(&extractor.extract(&Hir::concat(parts[start..end].to_vec())))
    };
    let worth = |words: &Vec<Box<str>>| {
        (words.iter().map(|word| word.len()).min(), MAX_WORDS.saturating_sub(words.len()))
    };
    let best = (0..parts.len().min(MAX_STARTS)).filter_map(from).max_by_key(worth)?;
    Some(best.into_iter().map(|word| (case, Place::Within, word)).collect())
}

/// The prefixes of a sequence, each cut back to whole characters.
fn words(prefixes: &Seq) -> Option<Vec<Box<str>>> {
    let whole = |bytes: &[u8]| bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()).into();
    let mut words: Vec<Box<str>> =
        prefixes.literals()?.iter().map(|literal| whole(literal.as_bytes())).collect();
    words.sort_unstable();
    words.dedup();
    (!words.is_empty() && words.len() <= MAX_WORDS).then_some(words)
}
