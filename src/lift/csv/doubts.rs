//! What in a table is read as it stands, though it may not have been meant so.

use super::records::Record;

const TOTALS: [&str; 8] = ["total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale"];

pub(super) fn is_number(cell: &str) -> bool {
    cell.ends_with(|c: char| c.is_ascii_digit()) && cell.replace(',', ".").parse::<f64>().is_ok()
}

/// Whether the cell is a number whose comma cannot be one that groups thousands.
pub(super) fn has_decimal_comma(cell: &str) -> bool {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    cell.split_once(',').is_some_and(|(whole, fraction)| {
        is_digits(fraction)
            && whole.trim_start_matches('-').split('.').all(is_digits)
            && (fraction.len() != 3 || whole == "0" || whole.contains('.'))
    })
}

/// Whether a row holds nothing but words, each above a number.
pub(super) fn is_units(row: &Record<'_>, next: &Record<'_>) -> bool {
    let mut filled = row.cells.iter().enumerate().filter(|(_, cell)| !cell.is_empty());
    filled.all(|(column, cell)| {
        !cell.ends_with(|c: char| c.is_ascii_digit())
            && next.cells.get(column).is_some_and(|below| is_number(below))
    })
}

/// Whether a row of words, some above a number, stands under a header with the holes that merged cells leave.
pub(super) fn is_names(header: &Record<'_>, row: &Record<'_>, next: &Record<'_>) -> bool {
    let names = &row.cells[..row.width()];
    header.cells.iter().take(names.len()).skip(1).any(|cell| cell.is_empty())
        && names.iter().all(|cell| !cell.is_empty() && !is_number(cell))
        && next.cells.iter().any(|cell| is_number(cell))
}

pub(super) fn is_totals(row: &Record<'_>) -> bool {
    let label = row.cells.iter().find(|cell| !cell.is_empty()).map_or("", |cell| cell.trim_end_matches(':'));
    TOTALS.iter().any(|word| word.eq_ignore_ascii_case(label))
}
