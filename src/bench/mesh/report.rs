//! The outcomes of simulated runs as tables, CSV or JSON.

use serde_json::{Map, Value, json};

use super::SECOND;
use super::script::{Outcome, Row};
use crate::bench::report::{aligned, csv, number, readable};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Its key in CSV and JSON, its heading in a table, and its value.
type Measure = (&'static str, &'static str, fn(&Outcome, &Row) -> Option<f64>);

const TRAFFIC: [Measure; 12] = [
    ("mean_hops", "hops", |_, row| row.ledger.hops.mean()),
    ("most_hops", "most", |_, row| row.ledger.hops.most()),
    ("messages_per_event", "messages", |_, row| {
        row.per_event(row.ledger.trips.iter().map(|it| it.messages).sum())
    }),
    ("retries_per_event", "retries", |_, row| row.per_event(row.ledger.retries)),
    ("rare_events", "rare events", |outcome, _| Some(outcome.rare.len() as f64)),
    ("messages_per_rare_event", "messages", Outcome::per_rare_event),
    ("rare_percent_of_flooding", "% of flooding", |outcome, row| {
        Some(
            100.0 * outcome.per_rare_event(row)?
                / outcome.per_rare_event(&outcome.rows[1]).filter(|it| *it > 0.0)?,
        )
    }),
    ("busiest_per_event", "busiest", |_, row| row.per_event(*row.ledger.load.iter().max()?)),
    ("due", "due", |_, row| Some(row.losses.due as f64)),
    ("lost", "lost", |_, row| Some(row.losses.lost as f64)),
    ("lost_with_origin", "with origin", |_, row| Some(row.losses.lost_with_origin as f64)),
    ("repeats", "repeats", |_, row| Some(row.ledger.repeats as f64)),
];

const STATE: [Measure; 9] = [
    ("mean_state_bytes", "state B", |_, row| row.bytes.mean()),
    ("most_state_bytes", "most", |_, row| row.bytes.most()),
    ("mean_contacts", "contacts", |_, row| row.contacts.mean()),
    ("most_contacts", "most", |_, row| row.contacts.most()),
    ("most_summary_bytes", "largest summary B", |_, row| {
        Some(row.tables.as_ref()?.most_summary_bytes as f64)
    }),
    ("upkeep_messages_per_s", "upkeep/s", |_, row| Some(row.tables.as_ref()?.messages)),
    ("upkeep_bytes_per_s", "B/s", |_, row| Some(row.tables.as_ref()?.bytes)),
    ("in_effect_s", "in effect s", |_, row| Some(row.tables.as_ref()?.in_effect? as f64 / SECOND as f64)),
    ("shrunk_s", "shrunk s", |_, row| Some(row.tables.as_ref()?.shrunk? as f64 / SECOND as f64)),
];

impl Row {
    fn per_event(&self, total: u64) -> Option<f64> {
        (!self.ledger.trips.is_empty()).then(|| total as f64 / self.ledger.trips.len() as f64)
    }
}

impl Outcome {
    fn per_rare_event(&self, row: &Row) -> Option<f64> {
        let messages: u64 = self.rare.iter().map(|&trip| row.ledger.trips[trip].messages).sum();
        (!self.rare.is_empty()).then(|| messages as f64 / self.rare.len() as f64)
    }

    fn fields(&self, row: &Row) -> Vec<(String, Value)> {
        let setting = &self.setting;
        let given = [
            ("scheme", json!(row.scheme)),
            ("seed", json!(setting.seed)),
            ("brokers", json!(setting.brokers)),
            ("churn", number(setting.churn)),
            ("subscriptions", json!(setting.subscriptions)),
            ("events", json!(setting.events)),
            ("match_rate", number(setting.match_rate)),
        ];
        let figures = TRAFFIC
            .iter()
            .chain(&STATE)
            .map(|(key, _, of)| (*key, of(self, row).map_or(Value::Null, number)));
        given.into_iter().chain(figures).map(|(key, value)| (key.into(), value)).collect()
    }
}

/// Nothing in it depends on the machine.
#[derive(Default)]
pub(crate) struct Report(Vec<Outcome>);

impl Report {
    pub(crate) fn add(&mut self, outcome: Outcome) {
        self.0.push(outcome);
    }

    /// The runs in which a mesh with no churn lost or repeated a delivery.
    pub(crate) fn faults(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter(|outcome| outcome.setting.deaths() == 0).filter_map(
            |Outcome { setting, rows, .. }| {
                let (lost, repeats) = (rows[0].losses.lost, rows[0].ledger.repeats);
                (lost + repeats > 0)
                    .then(|| format!("{}: {lost} lost and {repeats} repeated", setting.label()))
            },
        )
    }

    fn rows(&self) -> impl Iterator<Item = (&Outcome, &Row)> {
        self.0.iter().flat_map(|outcome| outcome.rows.iter().map(move |row| (outcome, row)))
    }

    pub(crate) fn table(&self) -> String {
        let mut text = format!("triplewire {VERSION}: a simulated mesh\n");
        if let Some(Outcome { setting, .. }) = self.0.first() {
            text += &format!(
                "flat: {} subscriptions for each broker, events {}, match-rate {}\n",
                setting.subscriptions, setting.events, setting.match_rate
            );
        }
        for measures in [&TRAFFIC[..], &STATE[..]] {
            let headings =
                ["scheme", "seed", "brokers", "churn"].into_iter().chain(measures.iter().map(|it| it.1));
            let mut lines = vec![Vec::from_iter(headings.map(String::from))];
            for (outcome, row) in self.rows() {
                let setting = &outcome.setting;
                let given = [
                    row.scheme.into(),
                    setting.seed.to_string(),
                    setting.brokers.to_string(),
                    setting.churn.to_string(),
                ];
                let figures = measures.iter().map(|(_, _, of)| of(outcome, row).map_or("-".into(), readable));
                lines.push(given.into_iter().chain(figures).collect());
            }
            text += &aligned(&lines, 1);
        }
        text
    }

    pub(crate) fn csv(&self) -> String {
        let common = [("simulated".to_string(), json!(true)), ("version".to_string(), json!(VERSION))];
        csv(self.rows().map(|(outcome, row)| [&outcome.fields(row)[..], &common[..]].concat()))
    }

    pub(crate) fn json(&self) -> String {
        let results = Vec::from_iter(self.rows().map(|(outcome, row)| Map::from_iter(outcome.fields(row))));
        format!("{:#}\n", json!({"simulated": true, "version": VERSION, "results": results}))
    }
}
