//! A page of a journal as CSV, for spreadsheets: a row for each solution of each event.

use std::convert::Infallible;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use foldhash::HashMap;
use oxrdf::vocab::xsd;
use oxrdf::{Term, Variable};

use crate::broker::{Item, Notification, Page, clock};

pub(super) const CSV: &str = "text/csv";
/// No variable has a dot in its name.
const COLUMNS: [&str; 6] =
    ["event.time", "event.topic", "event.id", "event.uid", "event.cursor", "event.note"];
/// Without it, Excel reads the file in the system's code page.
const BYTE_ORDER_MARK: &str = "\u{feff}";
const CHUNK_BYTES: usize = 64 << 10;

/// `selected` are the variables of the subscription's query as it is now.
pub(super) fn respond(page: Page<Item>, selected: Vec<Variable>) -> Response {
    let labels = [
        ("content-type", "text/csv; charset=utf-8; header=present"),
        ("content-disposition", "attachment; filename=\"events.csv\""),
        ("x-content-type-options", "nosniff"),
        ("cache-control", "no-store"),
    ];
    let cursor = [("triplewire-cursor", page.cursor.to_string())];
    let gap = page.gap.map(|gap| [("triplewire-gap", gap.reason)]);
    let chunks = futures_util::stream::iter(Sheet::new(page, selected).map(Ok::<_, Infallible>));
    (labels, cursor, gap, Body::from_stream(chunks)).into_response()
}

/// Gives its text in chunks. Each row repeats its event's cells, so the whole can be far larger than the page.
struct Sheet {
    page: Page<Item>,
    columns: HashMap<Variable, usize>,
    /// The next event, and its next solution.
    at: (usize, usize),
    /// None once all is given.
    text: Option<String>,
}

impl Sheet {
    fn new(page: Page<Item>, selected: Vec<Variable>) -> Self {
        let (mut columns, mut text) = (HashMap::default(), BYTE_ORDER_MARK.to_owned() + &COLUMNS.join(","));
        let bound = page.events.iter().filter_map(|item| item.notification().bindings());
        for variable in selected.iter().chain(bound.flat_map(|bindings| &bindings.variables)) {
            if !columns.contains_key(variable) {
                columns.insert(variable.clone(), columns.len());
                text.extend([",", variable.as_str()]);
            }
        }
        Self { page, columns, at: (0, 0), text: Some(text + "\r\n") }
    }

    /// Says whether the event has a further solution.
    fn write_solution(&self, out: &mut String, notification: &Notification, row: usize) -> bool {
        let (event, bindings) = (&notification.event, notification.bindings());
        let mut terms = vec![None; self.columns.len()];
        if let Some(bindings) = bindings {
            for (variable, term) in
                bindings.variables.iter().zip(bindings.rows.get(row).into_iter().flatten())
            {
                terms[self.columns[variable]] = term.as_ref();
            }
        }
        let (time, uid) = (clock::format(event.envelope.time), event.uid.to_string());
        let note = notification.error().map(|error| format!("error: {error}")).unwrap_or_default();
        let cursor = notification.cursor.to_string();
        write_row(out, [&time, &event.envelope.topic, &event.id, &uid, &cursor, &note], &terms);
        bindings.is_some_and(|bindings| row + 1 < bindings.len())
    }

    /// A spreadsheet sees no headers, so what concerns the page has rows of its own.
    fn write_notes(&self, out: &mut String) {
        let gap = self.page.gap.map(|gap| format!("gap: {}: {}", gap.reason, gap.detail));
        let more = self.page.is_full.then(|| "more: the page is full; read on after this cursor".to_owned());
        for note in gap.into_iter().chain(more) {
            write_row(
                out,
                ["", "", "", "", &self.page.cursor.to_string(), &note],
                &vec![None; self.columns.len()],
            );
        }
    }
}

impl Iterator for Sheet {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        let mut out = self.text.take()?;
        while let Some(item) = self.page.events.get(self.at.0) {
            if out.len() >= CHUNK_BYTES {
                self.text = Some(String::new());
                return Some(out);
            }
            let ((event, row), notification) = (self.at, item.notification());
            self.at = if self.write_solution(&mut out, notification, row) {
                (event, row + 1)
            } else {
                (event + 1, 0)
            };
        }
        self.write_notes(&mut out);
        Some(out)
    }
}

fn write_row(out: &mut String, own: [&str; COLUMNS.len()], terms: &[Option<&Term>]) {
    for (column, text) in own.into_iter().enumerate() {
        out.push_str(if column == 0 { "" } else { "," });
        write_text(out, text);
    }
    for term in terms {
        out.push(',');
        match term {
            None => {}
            Some(Term::NamedNode(iri)) => write_text(out, iri.as_str()),
            Some(Term::BlankNode(node)) => write_text(out, &node.to_string()),
            Some(Term::Literal(literal)) => {
                let (text, is_typed) = (literal.value(), literal.datatype() != xsd::STRING);
                // In mere text, a plus is more likely that of a telephone number.
                match text
                    .strip_prefix('+')
                    .filter(|rest| is_typed && literal.language().is_none() && is_numeral(rest))
                {
                    Some(unsigned) => out.push_str(unsigned),
                    None => write_text(out, text),
                }
            }
        }
    }
    out.push_str("\r\n");
}

/// A spreadsheet that splits at semicolons or tabs does not see our quotes, and begins a cell after each of
/// those and each line break. So every such piece is kept from being a formula, and not just the first.
fn write_text(out: &mut String, text: &str) {
    if text.is_empty() || is_numeral(text.strip_prefix('-').unwrap_or(text)) && !is_code(text) {
        return out.push_str(text);
    }
    out.push('"');
    for piece in text.split_inclusive([';', '\t', '\r', '\n']) {
        let shown = piece.trim_start_matches(|c: char| c.is_whitespace() || c.is_control() || c == '"');
        // An apostrophe of the text's own gets one too, so that a program can take ours off.
        if piece.starts_with('\'') || shown.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
            out.push('\'');
        }
        out.push_str(&piece.replace('"', "\"\""));
    }
    out.push('"');
}

/// Digits with no sign, and perhaps a point and an exponent.
fn is_numeral(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit() || c == '.') && text.parse::<f64>().is_ok()
}

/// Digits that a number would not keep: a leading zero, or more than a spreadsheet's fifteen.
fn is_code(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
        && (text.len() > 15 || text.len() > 1 && text.starts_with('0'))
}

#[cfg(test)]
mod tests {
    use oxrdf::Literal;

    use super::*;

    fn cell(literal: Literal) -> String {
        let mut out = String::new();
        write_row(&mut out, [""; 6], &[Some(&literal.into())]);
        out.strip_prefix(",,,,,,").unwrap().strip_suffix("\r\n").unwrap().to_owned()
    }

    #[test]
    fn no_piece_of_a_cell_is_a_formula_and_numbers_stay_numbers() {
        for (text, written) in [
            ("-12.5", "-12.5"),
            ("-1.5E-3", "-1.5E-3"),
            ("-.5", "-.5"),
            ("0", "0"),
            ("0.5", "0.5"),
            ("007", r#""007""#),
            ("1234567890123456", r#""1234567890123456""#),
            ("-1+2", r#""'-1+2""#),
            ("--1", r#""'--1""#),
            ("-inf", r#""'-inf""#),
            ("+4930123", r#""'+4930123""#),
            ("=1+1", r#""'=1+1""#),
            (" \u{a0}@SUM(A1)", "\"' \u{a0}@SUM(A1)\""),
            ("＝1", r#""'＝1""#),
            ("\t=1", "\"\t'=1\""),
            ("a;=1;\"=2\"\r\n+3", "\"a;'=1;'\"\"=2\"\"\r\n'+3\""),
            ("'tis", r#""''tis""#),
            ("a - b, c=d", r#""a - b, c=d""#),
        ] {
            assert_eq!(cell(Literal::new_simple_literal(text)), written);
        }
        assert_eq!(cell(Literal::new_typed_literal("+5", xsd::INTEGER)), "5");
        assert_eq!(cell(Literal::new_typed_literal("+5+A1", xsd::INTEGER)), r#""'+5+A1""#);
    }
}
