//! Entry points for fuzzing. Each says whether the input was accepted.

use super::{CANDIDATE, Matched, members};

pub(crate) fn match_set(input: &[u8]) -> bool {
    let Some(matched) = Matched::decode(input) else { return false };
    let first = Vec::from_iter(matched.iter().take(1000));
    assert!(first.is_sorted_by(|a, b| a < b));
    for (rank, &number) in (1..).zip(&first) {
        assert!(matched.contains(number) && matched.rank(number) == rank);
        assert!(matched.highest_without(CANDIDATE) >= number & !CANDIDATE);
    }
    true
}

pub(crate) fn pack_members(input: &[u8]) -> bool {
    let Some(read) = members::decode(0, input) else { return false };
    let mut written = Vec::new();
    members::encode(&read, true, &mut written);
    let again = members::decode(0, &written).expect("what is written can be read");
    assert!(again.iter().map(|member| member.bounds).eq(read.iter().map(|member| member.bounds)));
    true
}
