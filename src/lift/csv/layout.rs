//! How a table was saved: its delimiter, and where its header is.

use super::records::{Record, records};

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How many records the layout is told from.
const SAMPLE: usize = 50;

pub(super) struct Layout {
    pub(super) delimiter: u8,
    /// Where the header starts.
    pub(super) header: usize,
    /// Whether a title or notes stand above the header.
    pub(super) has_preamble: bool,
    /// Whether there are several columns and rows, nearly all of one length.
    pub(super) is_regular: bool,
}

impl Layout {
    pub(super) fn of(text: &str) -> Self {
        let (start, delimiter) = stated(text).unwrap_or_else(|| {
            // Of equals the last is taken, and a comma is the likeliest to be in a value.
            let likeliest =
                DELIMITERS.into_iter().max_by_key(|&delimiter| agreement(&sample(text, 0, delimiter)));
            (0, likeliest.filter(|&delimiter| agreement(&sample(text, 0, delimiter)).0 > 0).unwrap_or(b','))
        });
        let sample = sample(text, start, delimiter);
        let mut widths: Vec<_> = sample.iter().map(|(_, record)| record.width()).collect();
        widths.sort_unstable();
        let usual = widths.get(widths.len() * 3 / 4).copied().unwrap_or(0);
        let is_preamble = |pair: &&[(usize, Record<'_>)]| {
            let (record, next) = (&pair[0].1, pair[1].0);
            let is_set_off = record.end < next && pair[1].1.end == pair[2].0;
            record.cells[0].starts_with("# ") && record.width() != usual
                || record.width() < usual && (is_set_off || record.width() * 2 <= usual)
        };
        let skipped = sample.windows(3).take_while(is_preamble).count();
        let (rows, agreeing) = (sample.len() - skipped, agreement(&sample[skipped..]).0);
        Self {
            delimiter,
            header: sample.get(skipped).map_or(text.len(), |(start, _)| *start),
            has_preamble: skipped > 0,
            is_regular: agreeing >= 2 && agreeing * 4 >= rows * 3,
        }
    }
}

/// What follows a first line such as `sep=;`, which spreadsheets write, and the delimiter that it names.
fn stated(text: &str) -> Option<(usize, u8)> {
    let line = text.trim_start().split(['\n', '\r']).next()?;
    match line.trim_matches(['"', ' ']).as_bytes() {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter, padding @ ..]
            if delimiter.is_ascii()
                && *delimiter != b'"'
                && padding.iter().all(|byte| DELIMITERS.contains(byte)) =>
        {
            Some((text.len() - text.trim_start().len() + line.len(), *delimiter))
        }
        _ => None,
    }
}

fn sample(text: &str, start: usize, delimiter: u8) -> Vec<(usize, Record<'_>)> {
    records(text, start, delimiter)
        .filter(|(_, record)| record.width() > 0 && !record.is_code_fence())
        .take(SAMPLE)
        .collect()
}

/// The most records that have the same number of cells, more than one, and that number.
fn agreement(sample: &[(usize, Record<'_>)]) -> (usize, usize) {
    let whole = sample.iter().filter(|(_, record)| record.unclosed.is_none());
    let lengths = whole.map(|(_, record)| record.cells.len()).filter(|&length| length > 1);
    let count = |length| lengths.clone().filter(|&other| other == length).count();
    let (agreeing, length) = lengths.clone().map(|length| (count(length), length)).max().unwrap_or_default();
    // In a table of one column, a delimiter is only ever part of a value.
    let is_one_column =
        sample.first().is_some_and(|(_, first)| first.cells.len() == 1) && agreeing * 2 < sample.len();
    if is_one_column { (0, 0) } else { (agreeing, length) }
}
