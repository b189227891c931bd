//! The literal text that a regular expression cannot match without.

use regex_syntax::hir::literal::{Extractor, Seq};
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Dot, Hir, HirKind};

use crate::matcher::leaf::{Case, Needle, Place};

/// The most alternatives that are worth a key each.
const MAX_WORDS: usize = 16;
/// The most places in a concatenation from which a word is looked for.
const MAX_STARTS: usize = 32;

/// Needles of which every matching text has one, if the expression has a few such.
pub(in crate::matcher) fn of_regex(pattern: &str, flags: &str, case: Case) -> Option<Vec<Needle>> {
    let tree = crate::pattern::regex::parse(pattern, flags).ok()?;
    let is_folded = flags.contains('i') && case == Case::AsWritten;
    let (tree, case) = if is_folded { (folded(&tree), Case::Folded) } else { (tree, case) };
    let mut tree = &tree;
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

/// An expression that matches the folded form of every text that this one matches.
fn folded(tree: &Hir) -> Hir {
    let all = |parts: &[Hir]| parts.iter().map(folded).collect();
    match tree.kind() {
        HirKind::Literal(literal) => {
            Hir::literal(Case::Folded.apply(&String::from_utf8_lossy(&literal.0)).as_bytes())
        }
        HirKind::Class(Class::Unicode(class)) if members(class).nth(MAX_WORDS).is_none() => {
            let ranges = members(class).map(Case::fold).map(|c| ClassUnicodeRange::new(c, c));
            Hir::class(Class::Unicode(ClassUnicode::new(ranges)))
        }
        HirKind::Class(_) => Hir::dot(Dot::AnyChar),
        HirKind::Empty | HirKind::Look(_) => Hir::empty(),
        HirKind::Repetition(repeat) => Hir::repetition(repeat.with(folded(&repeat.sub))),
        HirKind::Capture(group) => folded(&group.sub),
        HirKind::Concat(parts) => Hir::concat(all(parts)),
        HirKind::Alternation(parts) => Hir::alternation(all(parts)),
    }
}

fn members(class: &ClassUnicode) -> impl Iterator<Item = char> {
    class.iter().flat_map(|range| range.start()..=range.end())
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
