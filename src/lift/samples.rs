//! Sample documents, as drafting and checking read them.

use super::detect::detect;
use super::format::Format;
use super::{Document, LiftError, csv, lines};

/// A document cut into the texts that each choose a mapping: lines, rows, or else the whole.
pub(super) struct Sample {
    /// That of each text.
    pub(super) format: Format,
    /// Each with the line that it starts on.
    pub(super) texts: Vec<(usize, Result<String, LiftError>)>,
}

impl Sample {
    pub(super) fn read(document: &Document<'_>) -> Result<Self, LiftError> {
        let detected = detect(document, &mut Vec::new())?;
        let text = &*detected.text.content;
        Ok(match detected.format {
            Format::JsonLines => {
                let texts = lines::filled(text).map(|span| (span.line, Ok(text[span.bytes].to_owned())));
                Self { format: Format::Json, texts: texts.collect() }
            }
            Format::Csv => {
                let table = csv::Table::read(text, &mut Vec::new())?;
                let row =
                    |row: &lines::Span| (row.line, table.fragment(&text[row.bytes.clone()], &mut Vec::new()));
                Self { format: Format::Csv, texts: table.rows.iter().map(row).collect() }
            }
            format => Self { format, texts: vec![(1, Ok(text.to_owned()))] },
        })
    }

    /// Whether it is what a map schema reads.
    pub(super) fn has_keys(&self) -> bool {
        self.format.is_json() || matches!(self.format, Format::Form | Format::Csv)
    }
}
