//! Topic filters as sets of topics.

use crate::graph::topic::segments;

/// The filter that covers every topic.
pub(super) const ALL: &str = "/#";

fn spell<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let filter: String = parts.into_iter().flat_map(|part| ["/", part]).collect();
    if filter.is_empty() { "/".into() } else { filter }
}

/// Whether `wide` covers every topic that `narrow` does.
pub(super) fn covers(wide: &str, narrow: &str) -> bool {
    let (mut wide, mut narrow) = (segments(wide), segments(narrow));
    loop {
        match (wide.next(), narrow.next()) {
            (Some("#"), _) | (None, None) => return true,
            (Some(a), Some(b)) if b != "#" && (a == "+" || a == b) => {}
            _ => return false,
        }
    }
}

/// The topics that both cover, if there are any.
pub(super) fn meet(a: &str, b: &str) -> Option<String> {
    let (mut a, mut b, mut both) = (segments(a), segments(b), Vec::new());
    loop {
        match (a.next(), b.next()) {
            (Some("#"), other) => return Some(spell(both.into_iter().chain(other).chain(b))),
            (other, Some("#")) => return Some(spell(both.into_iter().chain(other).chain(a))),
            (None, None) => return Some(spell(both)),
            (Some("+"), Some(other)) | (Some(other), Some("+")) => both.push(other),
            (Some(one), Some(other)) if one == other => both.push(one),
            _ => return None,
        }
    }
}

/// A narrow filter that covers both.
pub(super) fn join(a: &str, b: &str) -> String {
    let (mut a, mut b, mut either) = (segments(a), segments(b), Vec::new());
    loop {
        match (a.next(), b.next()) {
            (None, None) => return spell(either),
            (Some("#") | None, _) | (_, Some("#") | None) => return spell(either.into_iter().chain(["#"])),
            (Some(one), Some(other)) => either.push(if one == other { one } else { "+" }),
        }
    }
}

/// All that is under the filter's parent.
pub(super) fn wider(filter: &str) -> String {
    let mut fixed: Vec<_> = segments(filter).take_while(|&segment| segment != "#").collect();
    fixed.pop();
    spell(fixed.into_iter().chain(["#"]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::topic::topic_matches;

    #[test]
    fn filters_combine_as_their_topics_do() {
        let longer = |paths: &[String], parts: &[&str]| -> Vec<String> {
            paths.iter().flat_map(|path| parts.iter().map(move |part| format!("{path}/{part}"))).collect()
        };
        let up_to = |depth, parts: &[&str]| -> Vec<String> {
            let levels = std::iter::successors(Some(vec![String::new()]), |last| Some(longer(last, parts)));
            levels.take(depth).flatten().collect()
        };
        let (topics, closed) = (up_to(4, &["a", "b", "c"]), up_to(3, &["a", "b", "+"]));
        let filters = [longer(&closed, &["#"]), closed].concat();
        for (a, b) in filters.iter().flat_map(|a| filters.iter().map(move |b| (a, b))) {
            let (both, either, above) = (meet(a, b), join(a, b), wider(a));
            let mut is_covered = true;
            for topic in &topics {
                let (in_a, in_b) = (topic_matches(a, topic), topic_matches(b, topic));
                assert_eq!(both.as_ref().is_some_and(|both| topic_matches(both, topic)), in_a && in_b);
                assert!(topic_matches(&either, topic) || !(in_a || in_b), "{a} {b} {topic}");
                assert!(topic_matches(&above, topic) || !in_a, "{a} {topic}");
                is_covered &= in_a || !in_b;
            }
            assert_eq!(covers(a, b), is_covered, "{a} {b}");
        }
    }
}
