//! `exact` and `flat`: readings of 13 fields in JSON. A query names a device, a site, a vendor or
//! a kind of reading, with small sets of values; in `flat` it has one or two ranges as well.

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, index};

use crate::workload::{Popularity, Syntax, Workload, ask};

const DEVICES: usize = 200_000;
const KINDS: usize = 12;
const REGIONS: usize = 40;
const STATUSES: usize = 5;
const GAUGES: [(&str, u32); 3] = [("temperature", 1000), ("pressure", 5000), ("battery", 100)];

pub struct Telemetry {
    has_ranges: bool,
    sites: Popularity,
    vendors: Popularity,
}

impl Telemetry {
    pub fn new(has_ranges: bool) -> Self {
        Self { has_ranges, sites: Popularity::among(5000), vendors: Popularity::among(400) }
    }
}

fn is(field: &str, value: usize) -> String {
    format!("?e f:{field} \"{field}{value}\" .")
}

fn is_among(random: &mut StdRng, field: &str, values: usize, most: usize) -> String {
    let count = random.random_range(1..=most);
    let chosen = index::sample(random, values, count);
    if count == 1 {
        return is(field, chosen.index(0));
    }
    let list: Vec<_> = chosen.iter().map(|value| format!("\"{field}{value}\"")).collect();
    format!("?e f:{field} ?{field} FILTER(?{field} IN ({}))", list.join(", "))
}

impl Workload for Telemetry {
    fn syntax(&self) -> Syntax {
        Syntax::Json
    }

    fn ontology(&self) -> String {
        String::new()
    }

    fn event(&mut self, random: &mut StdRng, number: usize) -> String {
        let labels = [
            ("kind", random.random_range(0..KINDS)),
            ("region", random.random_range(0..REGIONS)),
            ("site", self.sites.draw(random)),
            ("device", random.random_range(0..DEVICES)),
            ("vendor", self.vendors.draw(random)),
            ("status", random.random_range(0..STATUSES)),
        ];
        let labels = labels.map(|(field, value)| format!(r#""{field}":"{field}{value}""#)).join(",");
        let gauges =
            GAUGES.map(|(field, top)| format!(r#""{field}":{}"#, random.random_range(0..top))).join(",");
        let firmware = [9, 30, 9].map(|top| random.random_range(0..top).to_string()).join(".");
        let (trace, message) =
            (random.random::<u128>(), "routine sample taken on schedule; all values were logged");
        format!(
            r#"{{"serial":{number},{labels},{gauges},"firmware":"{firmware}","trace":"{trace:032x}","message":"{message}"}}"#
        )
    }

    fn query(&self, random: &mut StdRng) -> String {
        let percentile = random.random_range(0..100);
        let mut parts = match percentile {
            0..30 => vec![is("device", random.random_range(0..DEVICES))],
            30..70 => vec![is("site", self.sites.draw(random)), is_among(random, "kind", KINDS, 3)],
            70..95 => vec![is("vendor", self.vendors.draw(random)), is_among(random, "region", REGIONS, 2)],
            _ => vec![is_among(random, "kind", KINDS, 1), is_among(random, "region", REGIONS, 1)],
        };
        if percentile >= 95 || random.random_bool(0.4) {
            parts.push(is_among(random, "status", STATUSES, 1));
        }
        let ranges = if self.has_ranges { random.random_range(1..=2) } else { 0 };
        for &(field, top) in GAUGES.choose_multiple(random, ranges) {
            let low = random.random_range(0..top * 9 / 10);
            let high = low + random.random_range(top / 20..=top / 2);
            parts.push(format!("?e f:{field} ?{field} FILTER(?{field} >= {low} && ?{field} < {high})"));
        }
        ask(&parts.join(" "))
    }
}
