//! Loading a file of subscriptions, one JSON object a line, into a matcher.

use std::hash::BuildHasher;
use std::ops::Range;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use hashbrown::{DefaultHashBuilder, HashTable};

use super::failure::{Failure, diagnostic};
use super::inputs::read;
use super::ordered::in_order;
use super::progress::Progress;
use crate::matcher::{Compiled, Matcher};
use crate::pattern::{Pattern, Subscription, SubscriptionError};

const LINES_IN_A_PIECE: usize = 32;
/// Further warnings are counted, not shown.
const MAX_WARNINGS: usize = 20;

/// What the output needs of one subscription. Its place in the file is its number in the matcher.
pub(super) struct Entry {
    pub(super) id: Box<str>,
    /// Kept only if a match has rows or a graph to show.
    pub(super) pattern: Option<Box<Pattern>>,
}

pub(super) struct Loaded {
    pub(super) entries: Vec<Entry>,
    pub(super) names_topics: bool,
}

struct Parsed {
    entry: Entry,
    compiled: Compiled,
    warnings: Vec<String>,
    has_topic: bool,
}

pub(super) fn load(path: &Path, matcher: &Matcher, threads: usize) -> Result<Loaded, Failure> {
    let name = path.display();
    let bytes = read(path).map_err(|cause| Failure::usage(format!("{name}: {cause}")))?;
    let is_legacy = Encoding::for_bom(&bytes).is_none() && str::from_utf8(&bytes).is_err();
    let (text, ..) = if is_legacy { WINDOWS_1252 } else { UTF_8 }.decode(&bytes);
    let line_end = if text.contains('\n') { '\n' } else { '\r' };
    let lines: Vec<(usize, &str)> =
        (1..).zip(text.split(line_end)).filter(|(_, line)| !line.trim().is_empty()).collect();
    if lines.is_empty() {
        diagnostic("warning", format_args!("{name} holds no subscription"));
    }

    let mut loaded = Loaded { entries: Vec::with_capacity(lines.len()), names_topics: false };
    let (mut ids, hasher) = (HashTable::<u32>::with_capacity(lines.len()), DefaultHashBuilder::default());
    let mut progress = Progress::new("Subscriptions", lines.len() as u64);
    let mut warning_count = 0;
    let work = |(): &mut (), range: Range<usize>| -> Vec<_> {
        lines[range]
            .iter()
            .map(|&(line, json)| parse(json, matcher, || format!("{}#{line}", path.display())))
            .collect()
    };
    in_order(threads, lines.len(), LINES_IN_A_PIECE, work, |piece| {
        progress.advance(piece.len() as u64);
        for parsed in piece {
            let Loaded { entries, names_topics } = &mut loaded;
            let line = lines[entries.len()].0;
            let refuse = |cause: String| Failure::usage(format!("{name}, line {line}: {cause}"));
            let Parsed { entry, compiled, warnings, has_topic } =
                parsed.map_err(|error| refuse(error.to_string()))?;
            let hash = hasher.hash_one(&entry.id);
            if let Some(&first) = ids.find(hash, |&at| entries[at as usize].id == entry.id) {
                return Err(refuse(format!(
                    "the id {:?} is taken by line {}",
                    entry.id, lines[first as usize].0
                )));
            }
            ids.insert_unique(hash, entries.len() as u32, |&at| hasher.hash_one(&entries[at as usize].id));
            for warning in warnings {
                warning_count += 1;
                if warning_count <= MAX_WARNINGS {
                    progress
                        .suspend(|| diagnostic("warning", format_args!("{name}, line {line}: {warning}")));
                }
            }
            matcher.insert_compiled(entries.len() as u64, compiled);
            entries.push(entry);
            *names_topics |= has_topic;
        }
        Ok(())
    })?;
    drop(progress);
    if warning_count > MAX_WARNINGS {
        diagnostic("warning", format_args!("{name}: {} more warnings", warning_count - MAX_WARNINGS));
    }
    Ok(loaded)
}

fn parse(
    json: &str,
    matcher: &Matcher,
    default_id: impl FnOnce() -> String,
) -> Result<Parsed, SubscriptionError> {
    let subscription = Subscription::from_json(json.as_bytes())?;
    let pattern = subscription.pattern()?;
    Ok(Parsed {
        compiled: matcher.compile(&pattern),
        warnings: pattern.warnings().to_vec(),
        has_topic: pattern.topic().is_some(),
        entry: Entry {
            id: subscription.id().map_or_else(|| default_id().into(), Box::from),
            pattern: pattern.has_answer().then(|| Box::new(pattern)),
        },
    })
}
