//! The records of delimited text. The `csv` crate is the twin in tests, but takes a quote that is never
//! closed to hold the rest of the file, where here it costs one row and is reported.

use std::borrow::Cow;

/// One record's cells, without the spaces around them.
pub(super) struct Record<'a> {
    pub(super) cells: Vec<Cow<'a, str>>,
    /// Where the next record starts.
    pub(super) end: usize,
    /// The place of a quote that nothing closes. The record then ends with that line.
    pub(super) unclosed: Option<usize>,
}

impl Record<'_> {
    /// The number of cells up to the last that is not empty.
    pub(super) fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    /// Whether it is one of the lines that Markdown puts around a table.
    pub(super) fn is_code_fence(&self) -> bool {
        matches!(&self.cells[..], [only] if only.starts_with("```"))
    }
}

/// The records from `start` on, each with the place where it starts.
pub(super) fn records(
    text: &str,
    mut start: usize,
    delimiter: u8,
) -> impl Iterator<Item = (usize, Record<'_>)> {
    std::iter::from_fn(move || {
        let record = (start < text.len()).then(|| record(text, start, delimiter))?;
        Some((std::mem::replace(&mut start, record.end), record))
    })
}

pub(super) fn record(text: &str, mut at: usize, delimiter: u8) -> Record<'_> {
    let bytes = text.as_bytes();
    let is_padding = |byte: &&u8| matches!(byte, b' ' | b'\t') && **byte != delimiter;
    let unpadded = |at: usize| at + bytes[at..].iter().take_while(is_padding).count();
    let ends_cell = |at: usize| bytes.get(at).is_none_or(|byte| [delimiter, b'\n', b'\r'].contains(byte));
    let (mut cells, mut unclosed) = (Vec::new(), None);
    loop {
        at = unpadded(at);
        let mut cell = None;
        if bytes.get(at) == Some(&b'"') && unclosed.is_none() {
            match closing_quote(bytes, at + 1) {
                Some(close) if ends_cell(unpadded(close + 1)) => {
                    cell = Some(unquoted(&text[at + 1..close]));
                    at = unpadded(close + 1);
                }
                // As in `"Hello" she said`, the quotes are part of the text.
                Some(close) if memchr::memchr3(delimiter, b'\n', b'\r', &bytes[at..close]).is_none() => {}
                _ => unclosed = Some(at),
            }
        }
        cells.push(cell.unwrap_or_else(|| {
            let start = at;
            at = memchr::memchr3(delimiter, b'\n', b'\r', &bytes[at..])
                .map_or(bytes.len(), |length| at + length);
            text[start..at].trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}').into()
        }));
        if bytes.get(at) != Some(&delimiter) {
            let end = bytes.len().min(at + if bytes[at..].starts_with(b"\r\n") { 2 } else { 1 });
            return Record { cells, end, unclosed };
        }
        at += 1;
    }
}

fn closing_quote(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr(b'"', &bytes[at..])?;
        if bytes.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

fn unquoted(inside: &str) -> Cow<'_, str> {
    match inside.trim() {
        inside if !inside.contains(['"', '\r']) => inside.into(),
        inside => inside.replace("\"\"", "\"").replace("\r\n", "\n").replace('\r', "\n").into(),
    }
}

/// Appends a record as RFC 4180 writes it.
pub(super) fn write<'a>(text: &mut String, cells: impl Iterator<Item = &'a str>) {
    for (column, cell) in cells.enumerate() {
        text.push_str(if column == 0 { "" } else { "," });
        match cell.contains([',', '"', '\n', '\u{feff}']) {
            true => text.extend(["\"", &cell.replace('"', "\"\""), "\""]),
            false => text.push_str(cell),
        }
    }
    text.push_str("\r\n");
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn what_the_csv_crate_writes_is_read_back_and_the_other_way_round() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..2000 {
            let mut cell = || {
                let pieces = ["a", "é", ",", ";", "\t", "\"", "\n", " ", "\\"];
                let text: String =
                    (0..rng.random_range(0..5)).map(|_| *pieces.choose(&mut rng).unwrap()).collect();
                text.trim().to_owned()
            };
            let rows: Vec<Vec<String>> = (0..3).map(|_| (0..3).map(|_| cell()).collect()).collect();
            let delimiter = *b",;\t|".choose(&mut rng).unwrap();
            let style = *[csv::QuoteStyle::Always, csv::QuoteStyle::Necessary].choose(&mut rng).unwrap();
            let mut writer =
                csv::WriterBuilder::new().delimiter(delimiter).quote_style(style).from_writer(vec![]);
            rows.iter().for_each(|row| writer.write_record(row).unwrap());
            let text = String::from_utf8(writer.into_inner().unwrap()).unwrap();
            assert_eq!(
                records(&text, 0, delimiter).map(|(_, record)| record.cells).collect::<Vec<_>>(),
                rows
            );

            let mut text = String::new();
            rows.iter().for_each(|row| write(&mut text, row.iter().map(String::as_str)));
            let reader = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
            assert_eq!(reader.into_records().map(Result::unwrap).collect::<Vec<_>>(), rows);
        }
    }
}
