//! Tables: a header, then one event a row.

mod doubts;
mod layout;
mod records;

use layout::Layout;
use records::{record, records};

use super::error::excerpt;
use super::json::Sink;
use super::lines::Span;
use super::{LiftError, Position};
use crate::graph::Kind;

pub(super) struct Table {
    delimiter: u8,
    names: Vec<String>,
    /// With the empty ones at its end, which make no columns.
    header_cells: usize,
    pub(super) rows: Vec<Span>,
    /// The first number that has one, and the line of its row.
    pub(super) decimal_comma: Option<(usize, String)>,
}

impl Table {
    pub(super) fn read(text: &str, warnings: &mut Vec<String>) -> Result<Self, LiftError> {
        let Layout { delimiter, header: start, has_preamble, .. } = Layout::of(text);
        let header = record(text, start, delimiter);
        if let Some(at) = header.unclosed {
            return Err(unclosed(text, at));
        }
        let mut line = Position::of(text.as_bytes(), start).line;
        if has_preamble {
            warnings
                .push(format!("line {line} was taken as the header, and the lines above it were left out"));
        }
        if let Some(number) = header.cells.iter().find(|cell| doubts::is_number(cell)) {
            warnings
                .push(format!("line {line} was taken as the header, though it holds {}", excerpt(number)));
        }
        let (mut rows, mut decimal_comma) = (Vec::new(), None);
        for (start, row) in records(text, start, delimiter) {
            // Tables that were joined repeat the header.
            if row.width() > 0 && row.cells != header.cells && !row.is_code_fence() {
                decimal_comma = decimal_comma.or_else(|| {
                    let cell = row.cells.iter().find(|cell| doubts::has_decimal_comma(cell))?;
                    Some((line, cell.to_string()))
                });
                rows.push(Span { bytes: start..row.end, line });
            }
            line += Position::of(&text.as_bytes()[start..row.end], usize::MAX).line - 1;
        }
        if rows.is_empty() {
            let lack = if header.width() == 0 { "is empty" } else { "has a header and no rows" };
            warnings.push(format!("the table {lack}, so it gives no event"));
        }
        let cells = |row: &Span| record(text, row.bytes.start, delimiter);
        let mut doubt = |row: &Span, what| {
            warnings.push(format!("line {} is an event, though it looks like a row of {what}", row.line));
        };
        if let [first, second, ..] = &rows[..] {
            let (row, next) = (cells(first), cells(second));
            if doubts::is_units(&row, &next) {
                doubt(first, "units");
            } else if doubts::is_names(&header, &row, &next) {
                doubt(first, "column names; a header must be one row");
            }
        }
        if let [_, .., last] = &rows[..]
            && doubts::is_totals(&cells(last))
        {
            doubt(last, "totals");
        }
        let name = |(column, name): (usize, &str)| match name {
            "" => format!("column{}", column + 1),
            name => name.to_owned(),
        };
        let names = header.cells[..header.width()].iter().map(|cell| &**cell).enumerate().map(name).collect();
        Ok(Self { delimiter, names, header_cells: header.cells.len(), rows, decimal_comma })
    }

    /// For a row that no mapping takes. One row of a table gets it.
    pub(super) fn cast_warning(&self, row: &Span) -> Option<String> {
        let number = excerpt(&self.decimal_comma.as_ref().filter(|(line, _)| *line == row.line)?.1);
        Some(format!("{number} is text that no cast reads as a number; a map schema reads decimal commas"))
    }

    /// The header and one row as a table of their own, with commas, however this one was saved.
    pub(super) fn fragment(&self, row: &str, warnings: &mut Vec<String>) -> Result<String, LiftError> {
        let (record, columns) = (record(row, 0, self.delimiter), self.names.len());
        if let Some(at) = record.unclosed {
            return Err(unclosed(row, at));
        }
        if (columns + 1..=self.header_cells).contains(&record.width()) {
            return Err(LiftError::syntax(format!(
                "the row has a value in column {}, which the header does not name; name it there, \
                 or put a value with {:?} in it in double quotes",
                record.width(),
                char::from(self.delimiter)
            )));
        }
        if record.width() > columns {
            return Err(LiftError::syntax(format!(
                "the row has {} values and the header {columns}; put a value with {:?} in it in double quotes",
                record.width(),
                char::from(self.delimiter)
            )));
        }
        if record.cells.len() < columns {
            warnings.push(format!("the row has {} of the header's {columns} columns", record.cells.len()));
        }
        let mut text = String::new();
        records::write(&mut text, self.names.iter().map(String::as_str));
        records::write(
            &mut text,
            (0..columns).map(|column| record.cells.get(column).map_or("", |cell| &**cell)),
        );
        Ok(text)
    }
}

/// Hands the row of a [`Table::fragment`] to `sink` as an object of strings.
pub(super) fn read<S: Sink>(fragment: &str, sink: &mut S, root: S::Place) {
    let header = record(fragment, 0, b',');
    let row = record(fragment, header.end, b',');
    let object = sink.object(root);
    for (name, cell) in header.cells.iter().zip(&row.cells) {
        if cell.is_empty() {
            sink.empty_cell(object, name);
        } else {
            let place = sink.key(object, name);
            sink.literal(place, Kind::String, cell);
        }
    }
    sink.close(object, 0..fragment.len());
}

/// Whether a text with no label has the look of a table.
pub(super) fn is_table(text: &str) -> bool {
    let layout = Layout::of(text);
    let is_name = |cell: &str| cell.len() <= 100 && !cell.contains('=') && !cell.ends_with(['!', '?']);
    layout.is_regular && record(text, layout.header, layout.delimiter).cells.iter().all(|cell| is_name(cell))
}

fn unclosed(text: &str, at: usize) -> LiftError {
    LiftError::syntax("this quote is not closed at the end of its value")
        .at(Position::of(text.as_bytes(), at))
}
