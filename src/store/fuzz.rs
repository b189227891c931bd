//! An entry point for fuzzing. It says whether the input was accepted.

use super::{CANDIDATE, Matched};

pub(crate) fn match_set(input: &[u8]) -> bool {
    let Ok(matched) = Matched::decode(input) else { return false };
    let first = Vec::from_iter(matched.iter().take(1000));
    assert!(first.is_sorted_by(|a, b| a < b));
    for (rank, &number) in (1..).zip(&first) {
        assert!(matched.contains(number) && matched.rank(number) == rank);
        assert!(matched.highest_without(CANDIDATE) >= number & !CANDIDATE);
    }
    true
}
