//! The `regex` crate as the oracle for searches that pay their way.

use regex::RegexBuilder;

use super::{Automaton, dialect, parse};

const MOST_BYTES: usize = 1 << 20;

/// Panics unless both find the same matches and groups. Gives how many matches that was.
pub(crate) fn compare(pattern: &str, flags: &str, texts: &[&str]) -> usize {
    let Some(ours) = parse(pattern, flags).ok().and_then(|tree| Automaton::new(&tree, MOST_BYTES)) else {
        return 0;
    };
    let mut builder = RegexBuilder::new(&dialect::translate(pattern, flags).expect("it was parsed"));
    builder.dot_matches_new_line(flags.contains('s')).multi_line(flags.contains('m'));
    builder.case_insensitive(flags.contains('i')).size_limit(64 * MOST_BYTES);
    let (theirs, mut count) = (builder.build().expect("it was parsed"), 0);
    for text in texts {
        let case = format!("{pattern:?} with {flags:?} on {text:?}");
        assert_eq!(ours.is_match(text, &|_| {}), theirs.is_match(text), "{case}");
        let mut from = 0;
        loop {
            let (whole, groups) = (ours.find(text, from, &|_| {}), theirs.captures_at(text, from));
            let range = |number| Some(groups.as_ref()?.get(number)?.range());
            assert_eq!(whole, range(0), "{case}");
            let Some(whole) = whole else { break };
            for number in 1..ours.groups().min(8) {
                assert_eq!(ours.group(text, &whole, number, &|_| {}), range(number), "{number} of {case}");
            }
            (from, count) = (whole.end, count + 1);
            if whole.is_empty() {
                break;
            }
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{Rng, SeedableRng};

    use super::compare;

    fn expression(rng: &mut StdRng, depth: u32) -> String {
        let atoms = ["a", "b", "ab", "bab", "é", " ", ".", "[ab]", "[^a]", r"\s", r"\b", r"\B", "^", "$", ""];
        let part = |rng: &mut StdRng| expression(rng, depth + 1);
        match rng.random_range(0..if depth < 4 { 6 } else { 1 }) {
            0 => atoms.choose(rng).unwrap().to_string(),
            1 | 2 => part(rng) + &part(rng),
            3 => format!("({}|{})", part(rng), part(rng)),
            _ => format!("({}){}", part(rng), ["*", "+", "?", "*?", "+?", "{2}", ""].choose(rng).unwrap()),
        }
    }

    fn text(rng: &mut StdRng, letters: &[char], length: usize) -> String {
        (0..length).map(|_| letters.choose(rng).unwrap()).collect()
    }

    #[test]
    fn random_searches_agree() {
        let (rng, mut matches) = (&mut StdRng::seed_from_u64(1), 0);
        for _ in 0..600 {
            let texts = [0, 1, 3, 8, 8, 20].map(|n| text(rng, &['a', 'a', 'b', 'b', 'B', 'é', ' ', '\n'], n));
            let flags = ["", "", "i", "m", "s"].choose(rng).unwrap();
            matches += compare(&expression(rng, 0), flags, &texts.each_ref().map(String::as_str));
        }
        assert!(matches > 2000, "{matches}");
    }

    #[test]
    fn searches_agree_when_the_states_overflow_their_cache() {
        let rng = &mut StdRng::seed_from_u64(2);
        for length in [2500, 12_000] {
            let noise = text(rng, &['a', 'b'], length);
            let texts = ["a", "b"].map(|letter| format!("{noise}{letter}{}c", "b".repeat(16)));
            assert_eq!(compare("a[ab]{16}c", "", &texts.each_ref().map(String::as_str)), 1);
        }
    }
}
