//! Making a table fit, by the changes that let the fewest needless events through for each byte saved.
//!
//! A change leaves one key out of one entry, or widens one key for all its entries. An entry that few events
//! meet can spare much, and a key that many entries share costs next to nothing, so those of a small group stay
//! as they are until the large groups are small too. Entries that have become the same are then one.

use hashbrown::HashMap;

use super::Summary;
use super::codec::{self, Encoding};
use super::odds::{self, Guess, SLIGHT};
use super::table::{Key, MOST_KEYS, Row, Table};
use super::value::{Sort, Value};

/// Savings are guessed, so a round aims this far below the limit.
const AIM: f64 = 0.88;
/// A round makes at most this share of all the savings that it could. The next has better ones than the rest.
const MOST_OF_ALL: f64 = 0.7;
const MOST_ROUNDS: usize = 200;
/// A table that is being filled is cut down once it has taken this many bytes more.
const MOST_ADDED: usize = 16 << 20;

/// Bounds the memory of a table that is being filled.
pub(super) fn make_room(table: &mut Table) {
    if table.added > MOST_ADDED {
        fit(table, 4 * Summary::MOST_BYTES);
    }
}

/// Leaves the table tidy, and gives its bytes.
pub(super) fn fit(table: &mut Table, most_bytes: usize) -> Vec<u8> {
    for _ in 0..MOST_ROUNDS {
        table.tidy();
        let encoding = codec::encode(table);
        let load = encoding.load(most_bytes);
        if load <= 1.0 || table.keys.is_empty() {
            return encoding.bytes;
        }
        let changes = Changes::of(table, &encoding);
        changes.make(table, encoding.bytes.len() as f64 * (1.0 - AIM / load));
    }
    *table = Table { rows: vec![Row::EMPTY], ..Table::default() };
    codec::encode(table).bytes
}

/// The events let through for each byte, in steps of about a fifth.
type Price = u16;

const NEVER: Price = 1 << 13;

fn price(events_for_a_byte: f64) -> Price {
    (events_for_a_byte.abs().to_bits() >> 50) as Price
}

/// What could be done in one round.
struct Changes {
    /// For each key: its wider value, the price of that, and the bytes that it saves.
    widenings: Vec<(Value, Price, f64)>,
    /// For each row, the price of leaving out each of its keys, once the cheaper ones have gone.
    omissions: Vec<[Price; MOST_KEYS]>,
    /// What each key takes in each of its rows.
    row_bytes: Vec<f64>,
    /// The bytes that can be saved at each price.
    savings: Vec<f64>,
}

/// The share of events that meet a key's rows: those with no other key but a topic, and the rest.
#[derive(Clone, Default)]
struct Met {
    alone: f64,
    with_others: f64,
}

impl Changes {
    fn of(table: &Table, encoding: &Encoding) -> Self {
        let uses = table.uses();
        let in_shapes = encoding.shapes as f64 / uses.iter().map(|&uses| f64::from(uses)).sum::<f64>();
        let (mut guesses, mut row_bytes, mut saved) =
            (Vec::with_capacity(uses.len()), Vec::new(), Vec::new());
        for (keys, path) in table.keys.chunk_by(|a, b| a.site == b.site).zip(&encoding.paths) {
            let own = guesses.len()..guesses.len() + keys.len();
            odds::guess(keys, &uses[own.clone()], &mut guesses);
            let alike = count_alike(keys, &guesses[own.clone()]);
            let (number, path) = (f64::from(codec::width(keys.len())) / 8.0, path / keys.len() as f64);
            for ((at, key), alike) in own.zip(keys).zip(alike) {
                let (bytes, guess) = (f64::from(encoding.values[at]), &guesses[at]);
                row_bytes.push(number + in_shapes + (bytes + path) / f64::from(uses[at]));
                let cut = key.value.bytes().len().saturating_sub(guess.wider.bytes().len()) as f64;
                let bytes = match key.value.sort() {
                    Sort::Exists => bytes + path,
                    _ => (bytes - bytes / alike).max(cut.min(bytes)).max(bytes / 4.0),
                };
                saved.push((bytes, alike));
            }
        }
        let savings = vec![0.0; NEVER.into()];
        let mut changes = Self { widenings: Vec::new(), omissions: Vec::new(), row_bytes, savings };
        let met = changes.price_omissions(table, &guesses);
        for ((Guess { wider, growth, .. }, met), (saved, alike)) in guesses.into_iter().zip(met).zip(saved) {
            // Entries that become one let the same events through.
            let growth_alone =
                if wider.sort() == Sort::Exists { growth } else { (growth / alike).max(SLIGHT) };
            let price = price((met.with_others * (growth - 1.0) + met.alone * (growth_alone - 1.0)) / saved);
            changes.savings[usize::from(price)] += saved;
            changes.widenings.push((wider, price, saved));
        }
        changes
    }

    fn price_omissions(&mut self, table: &Table, guesses: &[Guess]) -> Vec<Met> {
        let losses =
            guesses.iter().zip(&self.row_bytes).map(|(guess, bytes)| (1.0 / guess.odds - 1.0) / bytes);
        let losses = Vec::from_iter(losses);
        let is_topic = |key: usize| table.keys[key].value.sort() == Sort::Filters;
        // A topic alone says little, so an entry's last key is the rarest of the others, which is only widened.
        let rank = |key: usize| guesses[key].odds + f64::from(u8::from(is_topic(key)));
        let ranks = Vec::from_iter((0..guesses.len()).map(rank));
        let mut met = vec![Met::default(); guesses.len()];
        for row in &table.rows {
            let (mut odds, mut prices) =
                (row.keys().map(|key| guesses[key].odds).product::<f64>(), [NEVER; _]);
            let last = row.keys().min_by(|&a, &b| ranks[a].total_cmp(&ranks[b]));
            let (mut order, mut len) = ([(0, 0); MOST_KEYS], 0);
            for place in row.keys().enumerate().filter(|&(_, key)| Some(key) != last) {
                (order[len], len) = (place, len + 1);
            }
            let is_alone = order[..len].iter().all(|&(_, key)| is_topic(key));
            for key in row.keys() {
                match is_alone && Some(key) == last {
                    true => met[key].alone += odds,
                    false => met[key].with_others += odds,
                }
            }
            order[..len].sort_by(|a, b| losses[a.1].total_cmp(&losses[b.1]));
            for &(at, key) in &order[..len] {
                prices[at] = price(odds * losses[key]);
                self.savings[usize::from(prices[at])] += self.row_bytes[key];
                odds /= guesses[key].odds;
            }
            self.omissions.push(prices);
        }
        met
    }

    /// Makes the cheapest, and at least one.
    fn make(self, table: &mut Table, bytes: f64) {
        let mut left = bytes.min(self.savings.iter().sum::<f64>() * MOST_OF_ALL);
        let mut highest = 0;
        while highest + 1 < NEVER && self.savings[usize::from(highest)] < left {
            left -= self.savings[usize::from(highest)];
            highest += 1;
        }
        let mut takes = |price: Price, saved: f64| {
            let is_taken = price < highest || price == highest && left > 0.0;
            left -= if price == highest { saved } else { 0.0 };
            is_taken
        };
        let mut is_gone = vec![false; table.keys.len()];
        for (at, (wider, price, saved)) in self.widenings.into_iter().enumerate() {
            if takes(price, saved) {
                is_gone[at] = !widen(table, at, wider);
            }
        }
        for (Row(keys), prices) in table.rows.iter_mut().zip(self.omissions) {
            for (key, price) in keys.iter_mut().zip(prices).filter(|(key, _)| **key != Row::NONE) {
                if takes(price, self.row_bytes[*key as usize]) || is_gone[*key as usize] {
                    *key = Row::NONE;
                }
            }
        }
    }
}

/// For each key of a site, how many are its wider value or would become that.
fn count_alike(keys: &[Key], guesses: &[Guess]) -> Vec<f64> {
    let mut counts = HashMap::<&Value, f64>::with_capacity(keys.len());
    guesses.iter().for_each(|guess| *counts.entry(&guess.wider).or_default() += 1.0);
    for key in keys {
        counts.get_mut(&key.value).into_iter().for_each(|count| *count += 1.0);
    }
    guesses.iter().map(|guess| counts[&guess.wider]).collect()
}

/// False if nothing is left of the key.
fn widen(table: &mut Table, key: usize, wider: Value) -> bool {
    let key = &mut table.keys[key];
    if wider.sort() == Sort::Exists {
        let site = &table.sites[key.site as usize];
        let length = site.steps.len().saturating_sub((key.value.sort() == Sort::Exists).into());
        let Some(site) = site.cut(length) else { return false };
        key.site = table.sites.len() as u32;
        table.sites.push(site);
    }
    key.value = wider;
    true
}
