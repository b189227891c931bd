//! `exact` and `flat`: readings of 13 fields in JSON. A query names a device, a site, a vendor or
//! a kind of reading, with small sets of values; in `flat` it has one or two ranges as well.

use std::ops::Range;

use super::draws::{Draw, Draws};
use super::parameters::{Parameter, Values};
use super::random::{Popularity, Random};
use super::text::ask;

const FIELDS: usize = 13;
const DEVICES: usize = 200_000;
const KINDS: usize = 12;
const REGIONS: usize = 40;
const STATUSES: usize = 5;
/// Each with the number of its values.
const GAUGES: [(&str, usize); 3] = [("temperature", 1000), ("pressure", 5000), ("battery", 100)];

/// What a subscription asks of one field of a JSON event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    /// The field's key.
    pub field: &'static str,
    /// What its value must be.
    pub test: Test,
}

/// The values that a [`Condition`] allows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Test {
    /// One of these strings.
    Among(Vec<String>),
    /// A number from the start up to, but not including, the end.
    Within(Range<i64>),
}

impl Condition {
    fn among(field: &'static str, values: &[usize]) -> Self {
        Self { field, test: Test::Among(values.iter().map(|value| format!("{field}{value}")).collect()) }
    }

    fn sparql(&self) -> String {
        let field = self.field;
        let filter = match &self.test {
            Test::Among(values) if values.len() == 1 => return format!("?e f:{field} \"{}\" .", values[0]),
            Test::Among(values) => format!("?{field} IN (\"{}\")", values.join("\", \"")),
            Test::Within(Range { start, end }) => format!("?{field} >= {start} && ?{field} < {end}"),
        };
        format!("?e f:{field} ?{field} FILTER({filter})")
    }
}

pub(super) struct Telemetry {
    has_ranges: bool,
    extra_fields: usize,
    sites: Popularity,
    vendors: Popularity,
}

/// The fields that subscriptions test.
struct Reading {
    kind: usize,
    region: usize,
    site: usize,
    device: usize,
    vendor: usize,
    status: usize,
    gauges: [usize; 3],
}

impl Telemetry {
    pub(super) fn new(has_ranges: bool, values: &Values) -> Self {
        let skew = values.get(Parameter::Skew);
        Self {
            has_ranges,
            extra_fields: values.count(Parameter::EventArcs) - FIELDS,
            sites: Popularity::among(5000, skew),
            vendors: Popularity::among(400, skew),
        }
    }

    fn reading(&self, random: &mut Random) -> Reading {
        Reading {
            kind: random.below(KINDS),
            region: random.below(REGIONS),
            site: self.sites.draw(random),
            device: random.below(DEVICES),
            vendor: self.vendors.draw(random),
            status: random.below(STATUSES),
            gauges: GAUGES.map(|(_, top)| random.below(top)),
        }
    }

    pub(super) fn event(&self, draws: &Draws, number: usize) -> String {
        let Reading { kind, region, site, device, vendor, status, gauges } =
            self.reading(&mut draws.core(draws.family_of(number)));
        let random = &mut draws.event(number);
        let mut text = format!(r#"{{"serial":{number}"#);
        let fields = ["kind", "region", "site", "device", "vendor", "status"];
        for (field, value) in fields.iter().zip([kind, region, site, device, vendor, status]) {
            text += &format!(r#","{field}":"{field}{value}""#);
        }
        for ((field, _), value) in GAUGES.iter().zip(gauges) {
            text += &format!(r#","{field}":{value}"#);
        }
        let firmware = [9, 30, 9].map(|top| random.below(top).to_string()).join(".");
        text +=
            &format!(r#","firmware":"{firmware}","trace":"{:016x}{:016x}""#, random.bits(), random.bits());
        for extra in 0..self.extra_fields {
            text += &format!(r#","extra{extra}":{}"#, random.below(1000));
        }
        text + r#","message":"routine sample taken on schedule; all values were logged"}"#
    }

    /// They describe a reading: an event's, or one that is made up for the purpose.
    pub(super) fn conditions(&self, draws: &Draws, number: u64) -> Vec<Condition> {
        let Draw { mut stem, mut own, family } = draws.subscription(number);
        let model = match family {
            Some(family) => self.reading(&mut draws.core(family)),
            None => Reading { status: own.below(STATUSES), ..self.reading(&mut stem) },
        };
        let percentile = stem.below(100);
        let is = |field, value| Condition::among(field, &[value]);
        let mut among = |field, value, most, values| {
            let count = stem.between(1, most);
            Condition::among(field, &stem.distinct(value, count, values))
        };
        let mut conditions = match percentile {
            0..30 => vec![is("device", model.device)],
            30..70 => vec![is("site", model.site), among("kind", model.kind, 3, KINDS)],
            70..95 => vec![is("vendor", model.vendor), among("region", model.region, 2, REGIONS)],
            _ => vec![is("kind", model.kind), is("region", model.region)],
        };
        if percentile >= 95 || own.chance(0.4) {
            conditions.push(is("status", model.status));
        }
        if self.has_ranges {
            let (first, count) = (own.below(GAUGES.len()), own.between(1, 2));
            for gauge in own.distinct(first, count, GAUGES.len()) {
                let (field, top) = GAUGES[gauge];
                let width = own.between(top / 20, top / 2);
                let low = match family {
                    Some(_) => model.gauges[gauge].saturating_sub(own.below(width)),
                    None => own.below(top * 9 / 10),
                };
                conditions.push(Condition { field, test: Test::Within(low as i64..(low + width) as i64) });
            }
        }
        conditions
    }

    pub(super) fn query(&self, draws: &Draws, number: u64) -> String {
        let parts: Vec<_> = self.conditions(draws, number).iter().map(Condition::sparql).collect();
        ask(&parts.join(" "))
    }
}
