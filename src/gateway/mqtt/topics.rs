//! MQTT's strings, topic names and filters.

use rumqttc::v5::mqttbytes::{valid_filter, valid_topic};

use super::packets::MOST_TEXT_BYTES;
use crate::gateway::blanks::unescaped;

const SHARED: &str = "$share/";

/// A server may close the connection for a control character or a noncharacter.
fn is_forbidden(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{fdd0}'..='\u{fdef}') || u32::from(letter) & 0xfffe == 0xfffe
}

pub(super) fn is_text(text: &str) -> bool {
    text.len() <= MOST_TEXT_BYTES && !text.contains(is_forbidden)
}

/// With what is forbidden percent-encoded. None if it is too long.
pub(super) fn as_text(given: &str) -> Option<String> {
    let mut text = String::with_capacity(given.len());
    for letter in given.chars() {
        if is_forbidden(letter) {
            text.extend(letter.encode_utf8(&mut [0; 4]).bytes().map(percent_encoding::percent_encode_byte));
        } else {
            text.push(letter);
        }
    }
    (text.len() <= MOST_TEXT_BYTES).then_some(text)
}

/// Whether a message can be sent to it.
pub(super) fn is_name(topic: &str) -> bool {
    !topic.is_empty() && is_text(topic) && valid_topic(topic)
}

pub(super) fn is_shared(filter: &str) -> bool {
    filter.starts_with(SHARED)
}

pub(super) fn is_filter(filter: &str) -> bool {
    let has_group = || filter.split('/').nth(1).is_some_and(is_name);
    is_text(filter) && valid_filter(unshared(filter)) && (!is_shared(filter) || has_group())
}

/// Without `$share/group/`.
fn unshared(filter: &str) -> &str {
    let Some(rest) = filter.strip_prefix(SHARED) else { return filter };
    rest.split_once('/').map_or("", |(_, filter)| filter)
}

fn is_wildcard(level: &str) -> bool {
    matches!(level, "+" | "#")
}

/// `rumqttc`'s own panics on a topic that starts with a letter outside ASCII, and matches none that starts with `$`.
pub(super) fn covers(filter: &str, topic: &str) -> bool {
    let (filter, mut levels) = (unshared(filter), topic.split('/'));
    if topic.starts_with('$') && filter.starts_with(['+', '#']) {
        return false;
    }
    for wanted in filter.split('/') {
        if wanted == "#" {
            return true;
        } else if !levels.next().is_some_and(|level| wanted == "+" || wanted == level) {
            return false;
        }
    }
    levels.next().is_none()
}

/// From the filter's first wildcard on. A message that waited for an earlier filter has none.
pub(super) fn open_levels(filter: &str, topic: &str) -> Vec<String> {
    if !covers(filter, topic) {
        return Vec::new();
    }
    let fixed = unshared(filter).split('/').take_while(|level| !is_wildcard(level)).count();
    topic.split('/').skip(fixed).map(unescaped).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_are_checked_and_matched() {
        for filter in ["#", "a/+/b", "/a", "$SYS/#", "$share/g/+"] {
            assert!(is_filter(filter), "{filter}");
        }
        for filter in ["", "a/#/b", "a+", "$share/g", "$share//a", "$share/+/a", "a\u{ffff}"] {
            assert!(!is_filter(filter), "{filter}");
        }
        assert!(covers("+/#", "æ") && covers("$SYS/+", "$SYS/a") && covers("$share/g/a", "a"));
        assert!(!covers("#", "$SYS/a") && !covers("a/+", "a") && !covers("a", "a/"));
        assert_eq!(open_levels("$share/g/a/+/c/#", "a/b%2B/c/d"), ["b+", "c", "d"]);
    }

    #[test]
    fn text_is_made_fit_or_left_out() {
        assert_eq!(as_text("a\r\n\0ø\u{1fffe}").unwrap(), "a%0D%0A%00ø%F0%9F%BF%BE");
        assert_eq!(as_text(&"\n".repeat(MOST_TEXT_BYTES / 2)), None);
    }
}
