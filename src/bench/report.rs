//! The rows of a run as a table, CSV or JSON.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::host::Host;
use super::row::MEASURES;
use super::{Axis, Point, Row, Schedule};

pub(crate) struct Report {
    pub(crate) rows: Vec<Row>,
    pub(crate) schedule: Schedule,
    /// The arguments that the program was given.
    pub(crate) command: Vec<String>,
}

/// An axis's name in CSV and JSON.
pub(super) fn key(axis: Axis) -> String {
    axis.name().replace('-', "_")
}

/// A whole number is written without a point.
pub(super) fn number(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() < 1e15 { json!(value as i64) } else { json!(value) }
}

/// With three significant digits, or all of its whole part, in groups of three.
pub(super) fn readable(value: f64) -> String {
    if value.fract() != 0.0 && value < 100.0 {
        let decimals = (2.0 - value.log10().floor()) as usize;
        return format!("{value:.decimals$}");
    }
    let mut digits = format!("{value:.0}");
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

/// A table after an empty line. Its first columns are names, and the others are numbers.
pub(super) fn aligned(lines: &[Vec<String>], names: usize) -> String {
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
    let widths: Vec<_> = (0..lines[0].len()).filter_map(width).collect();
    let mut text = String::new();
    for line in lines {
        let cells = line.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
            if column < names { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
        });
        text += &format!("\n{}", cells.collect::<Vec<_>>().join("  "));
    }
    text + "\n"
}

/// The keys of the first row are the headings.
pub(super) fn csv(rows: impl Iterator<Item = Vec<(String, Value)>>) -> String {
    let cell = |value: Value| match value {
        Value::Null => String::new(),
        Value::String(text) if text.contains([',', '"', '\n', '\r']) => {
            format!("\"{}\"", text.replace('"', "\"\""))
        }
        Value::String(text) => text,
        number => number.to_string(),
    };
    let mut text = String::new();
    for fields in rows {
        let (keys, cells): (Vec<_>, Vec<_>) =
            fields.into_iter().map(|(key, value)| (key, cell(value))).unzip();
        if text.is_empty() {
            text = keys.join(",") + "\n";
        }
        text += &(cells.join(",") + "\n");
    }
    text
}

impl Report {
    /// The version, the machine and the schedule.
    pub(super) fn provenance(&self) -> String {
        let (Host { version, build, system, processor, cores }, schedule) = (Host::this(), self.schedule);
        format!(
            "triplewire {version} ({build}) on {}, {cores} cores; warm-up {}, repeats {}",
            processor.unwrap_or(system),
            schedule.warmup,
            schedule.repeats
        )
    }

    /// The axes that any row has.
    fn axes(&self) -> BTreeSet<Axis> {
        self.rows.iter().flat_map(|row| &row.point.values).map(|&(axis, _)| axis).collect()
    }

    pub(super) fn swept(&self) -> Vec<Axis> {
        self.rows.first().iter().flat_map(|row| &row.point.swept).map(|&(axis, _)| axis).collect()
    }

    /// The swept axes, and those whose defaults follow them, as an event's arcs follow its vertices.
    fn varying(&self) -> Vec<Axis> {
        let swept = self.swept();
        let differs = |axis, a: &Point, b: &Point| a.origin == b.origin && a.value(axis) != b.value(axis);
        let varies = |&axis: &Axis| {
            swept.contains(&axis) || self.rows.windows(2).any(|it| differs(axis, &it[0].point, &it[1].point))
        };
        self.axes().into_iter().filter(varies).collect()
    }

    /// What does not vary stands above the table, once for each workload.
    pub(crate) fn table(&self) -> String {
        let (varying, mut text) = (self.varying(), self.provenance() + "\n");
        for rows in self.rows.chunk_by(|a, b| a.point.origin == b.point.origin) {
            let fixed = rows[0].point.values.iter().filter(|(axis, _)| !varying.contains(axis));
            let fixed: Vec<_> = fixed.map(|(axis, value)| format!("{} {value}", axis.name())).collect();
            text += &format!("{}: {}\n", rows[0].point.workload_name(), fixed.join(", "));
        }
        let shown = || MEASURES.iter().filter(|measure| measure.heading.is_some());
        let headings = ["workload", "engine"].into_iter().chain(varying.iter().map(|axis| axis.name()));
        let headings = headings.chain(shown().filter_map(|measure| measure.heading));
        let mut lines: Vec<Vec<_>> = vec![headings.map(String::from).collect()];
        for row in &self.rows {
            let names = [row.point.workload_name().into(), row.engine.to_string()];
            let values =
                varying.iter().map(|&axis| row.point.value(axis).map_or("-".into(), |it| it.to_string()));
            let figures =
                shown().map(|measure| (measure.of)(row).map_or("-".into(), |it| readable(it.median)));
            lines.push(names.into_iter().chain(values).chain(figures).collect());
        }
        text + &aligned(&lines, 2)
    }

    fn fields(row: &Row, axes: &BTreeSet<Axis>) -> Vec<(String, Value)> {
        let names =
            [("workload", json!(row.point.workload_name())), ("engine", json!(row.engine.to_string()))];
        let values = axes.iter().map(|&axis| (key(axis), row.point.value(axis)));
        let figures =
            MEASURES.iter().map(|measure| (measure.key.into(), (measure.of)(row).map(|it| it.median)));
        let numbers = values.chain(figures).map(|(key, value)| (key, value.map_or(Value::Null, number)));
        names.into_iter().map(|(key, name)| (key.into(), name)).chain(numbers).collect()
    }

    /// Each line stands alone, so that the lines of several runs can be put together.
    pub(crate) fn csv(&self) -> String {
        let (host, axes) = (Host::this(), self.axes());
        let common = [
            ("warmup", json!(self.schedule.warmup)),
            ("repeats", json!(self.schedule.repeats)),
            ("version", json!(host.version)),
            ("build", json!(host.build)),
            ("processor", json!(host.processor)),
            ("cores", json!(host.cores)),
        ];
        let common = common.map(|(key, value)| (key.to_string(), value));
        csv(self.rows.iter().map(|row| [&Self::fields(row, &axes)[..], &common[..]].concat()))
    }

    pub(crate) fn json(&self) -> String {
        let axes = self.axes();
        let result = |row: &Row| {
            let mut fields: Map<_, _> = Self::fields(row, &axes).into_iter().collect();
            fields.insert("each_repeat".into(), json!(row.measurement.repeats));
            fields
        };
        let mut report = json!(Host::this());
        report["command"] = json!(self.command);
        report["warmup"] = json!(self.schedule.warmup);
        report["repeats"] = json!(self.schedule.repeats);
        report["min_time_s"] = number(self.schedule.min_time.as_secs_f64());
        report["time_limit_s"] = number(self.schedule.time_limit.as_secs_f64());
        report["results"] = self.rows.iter().map(result).collect();
        format!("{report:#}\n")
    }
}

#[test]
fn figures_are_short_enough_to_read() {
    let texts = [0.0, 0.001234, 1.234, 12.0, 99.94, 123.4, 1234.6, 1e6].map(readable);
    assert_eq!(texts, ["0", "0.00123", "1.23", "12", "99.9", "123", "1,235", "1,000,000"]);
}
