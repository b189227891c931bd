//! Subjects, and filters of them.

/// A line of the protocol has 4,096 bytes by default, for a subject, a reply subject and sizes.
const MOST_BYTES: usize = 2000;

pub(super) fn is_wildcard(level: &str) -> bool {
    level == "*" || level == ">"
}

pub(super) fn check_filter(filter: &str) -> Result<(), String> {
    Err(if filter.is_empty() {
        "it needs a subject, as in nats://host/orders.new".into()
    } else if filter.len() > MOST_BYTES {
        format!("the subject is longer than {MOST_BYTES} bytes")
    } else if filter.contains(|letter: char| letter.is_whitespace() || letter.is_control()) {
        "the subject has white space".into()
    } else if filter.split('.').any(str::is_empty) {
        "the subject has an empty level".into()
    } else if filter.rsplit('.').skip(1).any(|level| level == ">") {
        "only the last level of a subject can be `>`".into()
    } else {
        return Ok(());
    })
}

pub(super) fn check(subject: &str) -> Result<(), String> {
    if subject.split('.').any(is_wildcard) {
        return Err("a subject to send to cannot have a wildcard".into());
    }
    check_filter(subject)
}

/// Subjects that start with `$` are commands to the server, which nobody may have this broker send.
pub(super) fn is_for_replies(subject: &str) -> bool {
    !subject.starts_with('$') && check(subject).is_ok()
}

/// The server takes a reply to those that it makes for other accounts and clusters, but no message that names one.
pub(super) fn can_be_named_for_replies(subject: &str) -> bool {
    is_for_replies(subject) && !["_R_.", "_GR_."].iter().any(|start| subject.starts_with(start))
}

/// Whether only a wildcard at the filter's start has brought one of the server's own messages, or a reply.
/// This broker's sending causes both, so they would loop.
pub(super) fn is_overheard(subject: &str, filter: &str) -> bool {
    filter.split('.').next().is_some_and(is_wildcard)
        && (subject.starts_with('$') || subject.starts_with("_INBOX."))
}

/// Whether the filter takes all that the other does.
pub(super) fn covers(filter: &str, other: &str) -> bool {
    let mut others = other.split('.');
    for level in filter.split('.') {
        match (level, others.next()) {
            (">", Some(_)) => return true,
            (_, None | Some(">")) => return false,
            (level, Some(other)) if level != "*" && level != other => return false,
            _ => {}
        }
    }
    others.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_covers_the_narrower_ones() {
        for (filter, other) in [("a.>", "a.b.c"), ("a.>", "a.>"), ("*.b", "a.b"), ("a.*", "a.*"), (">", "*")]
        {
            assert!(covers(filter, other), "{filter} {other}");
        }
        for (filter, other) in [("a.>", "a"), ("a.*", "a.>"), ("a.b", "a.*"), ("a", "a.b"), ("a.*", "b.c")] {
            assert!(!covers(filter, other), "{filter} {other}");
        }
    }
}
