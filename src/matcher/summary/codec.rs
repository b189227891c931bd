//! A table as bytes, which are stored and sent.
//!
//! After the version come three lists, each with its length: the properties; the sites, each with its values;
//! and the *shapes*, each some sites and the rows that have a key at just those. A text gives only where it
//! differs from the last. Rows are bits: a step up from the last row's first value, then the other values' numbers.
//!
//! The numbers of kinds, cases, places, graphs and anchors are part of the format, and so is the place that
//! a value has on each scale.

use hashbrown::HashMap;

use super::Summary;
use super::table::{Key, MOST_KEYS, Row, Site, Table};
use super::value::{MOST_TEXT, Value, shared};
use crate::graph::{GraphName, Term};
use crate::matcher::key::Anchor;
use crate::matcher::scale::{Interval, Scale};
use crate::support::leb128;

const VERSION: u8 = 1;
/// The most properties in a path.
pub(super) const MOST_STEPS: usize = 8;
/// A few bytes can stand for much, so what they unfold to has limits too: its texts, and its [`weight`].
const MOST_UNFOLDED: usize = 1 << 20;
const MOST_WEIGHT: usize = 1 << 18;

const ANCHORS: [Anchor; 3] = [Anchor::Home, Anchor::Anywhere, Anchor::Root];
const SCALES: [Option<Scale>; 10] = {
    use Scale::*;
    let [a, b, c, d] = [Some(AsNumber), Some(AsDateTime), Some(AsDate), Some(Address)];
    [None, Some(Number), Some(DateTime), Some(Date), Some(Text), a, b, c, d, Some(Longitude)]
};

// A text starts with a byte: whether its value has another, how much of the last text goes, and how much is new.
// Or, from `FIRST_RISE` on, the byte says that it is the last text with its final digits counted up.
const HAS_MORE: u8 = 0x10;
const MANY_GONE: usize = 4;
const MANY_NEW: usize = 15;
const FIRST_RISE: u8 = (MANY_GONE as u8 + 1) << 5;

/// Whole numbers below this are written as differences.
const WHOLE: f64 = (1_u64 << 52) as f64;

/// What an entry takes in an index.
fn weight(row: &Row, filings: &[u8]) -> usize {
    (1 + row.len()) * usize::from(row.keys().map(|key| filings[key]).max().unwrap_or(1))
}

fn filings(table: &Table) -> Vec<u8> {
    table.keys.iter().map(|key| key.value.filings() as u8).collect()
}

/// The bits of a number below `count`.
pub(super) fn width(count: usize) -> u32 {
    count.next_power_of_two().ilog2()
}

/// The bits of a step that are written as they are. The rest is in unary.
fn step_width(values: usize, rows: usize) -> u32 {
    (values / rows).max(1).ilog2()
}

#[derive(Default)]
pub(super) struct Encoding {
    pub(super) bytes: Vec<u8>,
    /// The bytes of each key's value.
    pub(super) values: Vec<u32>,
    /// Those of each site's path, with its share of the properties.
    pub(super) paths: Vec<f64>,
    /// Those that list the shapes' sites.
    pub(super) shapes: usize,
    unfolded: usize,
    weight: usize,
    last_text: Vec<u8>,
}

/// The table is tidy.
pub(super) fn encode(table: &Table) -> Encoding {
    let mut out = Encoding { bytes: vec![VERSION], ..Encoding::default() };
    let firsts = out.sites(table);
    out.rows(table, &firsts);
    out
}

impl Encoding {
    /// It fits if this is at most 1. The other limits rise with a limit on bytes that is above the usual one.
    pub(super) fn load(&self, most_bytes: usize) -> f64 {
        let room = (most_bytes / Summary::MOST_BYTES).max(1);
        let limits = [
            (self.bytes.len(), most_bytes),
            (self.unfolded, room * MOST_UNFOLDED),
            (self.weight, room * MOST_WEIGHT),
        ];
        limits.into_iter().map(|(used, most)| used as f64 / most as f64).fold(0.0, f64::max)
    }

    fn count(&mut self, count: usize) {
        leb128::write(&mut self.bytes, count as u64);
    }

    fn text(&mut self, text: &[u8], has_more: bool) {
        let kept = shared(&self.last_text, text);
        let (gone, new) = (&self.last_text[kept..], &text[kept..]);
        if let Some(head) = rise(gone, new).filter(|_| !has_more).and_then(|by| by.checked_add(FIRST_RISE)) {
            self.bytes.push(head);
        } else {
            let (gone, len) = (gone.len(), new.len());
            let lengths = (gone.min(MANY_GONE) << 5 | len.min(MANY_NEW)) as u8;
            self.bytes.push(lengths | (u8::from(has_more) * HAS_MORE));
            for more in [gone.checked_sub(MANY_GONE), len.checked_sub(MANY_NEW)].into_iter().flatten() {
                self.count(more);
            }
            self.bytes.extend_from_slice(new);
        }
        self.last_text.truncate(kept);
        self.last_text.extend_from_slice(&text[kept..]);
        self.unfolded += text.len();
    }

    /// Gives the whole number that a later one is measured from.
    fn number(&mut self, number: f64, base: i64) -> i64 {
        if number.abs() < WHOLE && number as i64 as f64 == number {
            let step = number as i64 - base;
            leb128::write(&mut self.bytes, (((step << 1) ^ (step >> 63)) as u64) << 1);
            return number as i64;
        }
        let len = 8 - number.to_bits().trailing_zeros() as usize / 8;
        self.count(len << 1 | 1);
        self.bytes.extend_from_slice(&number.to_be_bytes()[..len]);
        base
    }

    /// Gives the number of each site's first key, and then that of all keys.
    fn sites(&mut self, table: &Table) -> Vec<u32> {
        let steps = table.sites.iter().flat_map(|site| &site.steps);
        let mut named: Vec<_> = steps.map(|(_, property)| property.as_term().text).collect();
        named.sort_unstable();
        let mut properties = Vec::new();
        self.count(named.chunk_by(|a, b| a == b).count());
        for same in named.chunk_by(|a, b| a == b) {
            let before = self.bytes.len();
            self.text(same[0].as_bytes(), false);
            properties.push((same[0], (self.bytes.len() - before) as f64 / same.len() as f64));
        }
        self.count(table.sites.len());
        let mut firsts = vec![0];
        for (site, keys) in table.sites.iter().zip(table.keys.chunk_by(|a, b| a.site == b.site)) {
            let (before, mut share) = (self.bytes.len(), 0.0);
            let scale =
                SCALES.iter().position(|&scale| scale == site.scale).expect("a box has the latitudes");
            self.count(scale * ANCHORS.len() + site.anchor as usize);
            self.count(site.steps.len());
            for (graph, property) in &site.steps {
                let number = properties.partition_point(|&(other, _)| other < property.as_term().text);
                self.count(number * GraphName::ALL.len() + *graph as usize);
                share += properties[number].1;
            }
            self.count(keys.len());
            self.paths.push((self.bytes.len() - before) as f64 + share);
            self.values(keys, site.scale.is_some());
            firsts.push(self.values.len() as u32);
        }
        firsts
    }

    fn values(&mut self, keys: &[Key], are_ranges: bool) {
        let mut bases = [0; 2];
        for Key { value, .. } in keys {
            let before = self.bytes.len();
            if are_ranges {
                for (range, base) in value.ranges().zip(&mut bases) {
                    *base = self.number(range.low, *base);
                    self.number(range.high, *base);
                }
            } else {
                let mut atoms = value.atoms().peekable();
                while let Some(atom) = atoms.next() {
                    self.text(atom, atoms.peek().is_some());
                }
            }
            self.values.push((self.bytes.len() - before) as u32);
        }
    }

    fn rows(&mut self, table: &Table, firsts: &[u32]) {
        let (mut places, mut shapes) = (HashMap::new(), Vec::<(Row, Vec<Row>)>::new());
        let filings = filings(table);
        for row in &table.rows {
            let mut shape = Row::EMPTY;
            shape.0.iter_mut().zip(row.keys()).for_each(|(site, key)| *site = table.keys[key].site);
            let place = *places.entry(shape).or_insert_with(|| {
                shapes.push((shape, Vec::new()));
                shapes.len() - 1
            });
            shapes[place].1.push(*row);
            self.weight += weight(row, &filings);
        }
        let values = |site: usize| (firsts[site + 1] - firsts[site]) as usize;
        self.count(shapes.len());
        for (mut shape, mut rows) in shapes {
            // Steps save most at the site that has most values.
            let lead = shape.keys().enumerate().max_by_key(|&(_, site)| values(site)).map_or(0, |(at, _)| at);
            rows.iter_mut().chain([&mut shape]).for_each(|row| row.0.swap(0, lead));
            rows.sort_by_key(|row| row.0[0]);
            let before = self.bytes.len();
            self.count(shape.len());
            shape.keys().for_each(|site| self.count(site));
            self.count(rows.len());
            self.shapes += self.bytes.len() - before;

            let columns = Vec::from_iter(shape.keys().map(|site| (firsts[site], width(values(site)))));
            let Some((&(mut last, _), others)) = columns.split_first() else { continue };
            let low = step_width(values(shape.0[0] as usize), rows.len());
            let mut bits = BitWriter { bytes: &mut self.bytes, waiting: 0, count: 0 };
            for Row(keys) in &rows {
                let step = keys[0] - std::mem::replace(&mut last, keys[0]);
                (0..step >> low).for_each(|_| bits.write(1, 1));
                bits.write((step & ((1 << low) - 1)) << 1, low + 1);
                keys[1..]
                    .iter()
                    .zip(others)
                    .for_each(|(key, &(first, width))| bits.write(key - first, width));
            }
            bits.write(0, 7);
        }
    }
}

/// By how much one run of digits is above another as long, if that is little.
fn rise(from: &[u8], to: &[u8]) -> Option<u8> {
    let step = |rise: i16, (a, b): (&u8, &u8)| {
        let are_digits = a.is_ascii_digit() && b.is_ascii_digit();
        Some(rise * 10 + i16::from(*b) - i16::from(*a)).filter(|rise| are_digits && (0..256).contains(rise))
    };
    (from.len() == to.len()).then(|| from.iter().zip(to).try_fold(0, step))?.map(|rise| rise as u8)
}

struct BitWriter<'a> {
    bytes: &'a mut Vec<u8>,
    waiting: u64,
    count: u32,
}

impl BitWriter<'_> {
    #[inline]
    fn write(&mut self, bits: u32, width: u32) {
        self.waiting |= u64::from(bits) << self.count;
        self.count += width;
        while self.count >= 8 {
            self.bytes.push(self.waiting as u8);
            (self.waiting, self.count) = (self.waiting >> 8, self.count - 8);
        }
    }
}

type Read<T> = Result<T, &'static str>;

const CUT_SHORT: &str = "it is cut short";

/// The table need not be tidy.
pub(super) fn decode(bytes: &[u8]) -> Read<Table> {
    require(bytes.len() <= Summary::MOST_BYTES, "it has more than 64 KiB")?;
    let mut reader = Reader { bytes, last_text: Vec::new(), unfolded: 0, waiting: 0, count: 0 };
    require(reader.take(1)? == [VERSION], "its version is not known to this release")?;
    let mut table = Table::default();
    let firsts = reader.sites(&mut table)?;
    reader.rows(&mut table, &firsts)?;
    require(reader.bytes.is_empty(), "there are bytes after its end")?;
    Ok(table)
}

fn require(holds: bool, otherwise: &'static str) -> Read<()> {
    if holds { Ok(()) } else { Err(otherwise) }
}

struct Reader<'a> {
    bytes: &'a [u8],
    last_text: Vec<u8>,
    unfolded: usize,
    /// Bits of bytes that have been taken, and how many they are.
    waiting: u64,
    count: u32,
}

impl<'a> Reader<'a> {
    #[inline]
    fn take(&mut self, len: usize) -> Read<&'a [u8]> {
        self.bytes.split_off(..len).ok_or(CUT_SHORT)
    }

    fn below(&mut self, bound: usize, otherwise: &'static str) -> Read<usize> {
        let number = leb128::read(&mut self.bytes).ok_or(CUT_SHORT)?;
        require(number < bound as u64, otherwise).map(|()| number as usize)
    }

    fn length(&mut self) -> Read<usize> {
        self.below(MOST_WEIGHT, "a list is too long")
    }

    #[inline]
    fn bits(&mut self, width: u32) -> Read<usize> {
        while self.count < width {
            self.waiting |= u64::from(self.take(1)?[0]) << self.count;
            self.count += 8;
        }
        let bits = self.waiting & ((1 << width) - 1);
        (self.waiting, self.count) = (self.waiting >> width, self.count - width);
        Ok(bits as usize)
    }

    /// Reads into `last_text`, and says whether its value has another.
    fn text(&mut self) -> Read<bool> {
        let head = self.take(1)?[0];
        match head.checked_sub(FIRST_RISE) {
            Some(rise) => self.count_up(rise)?,
            None => self.replace_end(usize::from(head >> 5), usize::from(head) & MANY_NEW)?,
        }
        self.unfolded += self.last_text.len();
        require(self.unfolded <= MOST_UNFOLDED, "its texts have more than 1 MiB")?;
        Ok(head < FIRST_RISE && head & HAS_MORE != 0)
    }

    fn count_up(&mut self, mut carry: u8) -> Read<()> {
        let mut digits = self.last_text.iter_mut().rev().take_while(|byte| byte.is_ascii_digit());
        while carry > 0 {
            let digit = digits.next().ok_or("a text counts up past the last one's digits")?;
            let sum = *digit - b'0' + carry;
            (*digit, carry) = (b'0' + sum % 10, sum / 10);
        }
        Ok(())
    }

    fn replace_end(&mut self, mut gone: usize, mut new: usize) -> Read<()> {
        gone += if gone == MANY_GONE { self.length()? } else { 0 };
        new += if new == MANY_NEW { self.length()? } else { 0 };
        let kept = self.last_text.len().checked_sub(gone).ok_or("a text drops more than the last one has")?;
        let new = self.take(new)?;
        self.last_text.truncate(kept);
        self.last_text.extend_from_slice(new);
        Ok(())
    }

    /// Also gives the whole number that a later one is measured from.
    fn number(&mut self, base: i64) -> Read<(f64, i64)> {
        let head = leb128::read(&mut self.bytes).ok_or(CUT_SHORT)?;
        if head & 1 == 0 {
            let whole = base + ((head >> 2) as i64 ^ -((head >> 1 & 1) as i64));
            return require((whole as f64).abs() < WHOLE, "a number is too large")
                .map(|()| (whole as f64, whole));
        }
        require(head >> 1 <= 8, "a number is too long")?;
        let (mut bytes, len) = ([0; 8], (head >> 1) as usize);
        bytes[..len].copy_from_slice(self.take(len)?);
        Ok((f64::from_be_bytes(bytes), base))
    }

    /// Gives the number of each site's first key, and then that of all keys.
    fn sites(&mut self, table: &mut Table) -> Read<Vec<usize>> {
        let mut properties = Vec::new();
        for _ in 0..self.length()? {
            self.text()?;
            let text = str::from_utf8(&self.last_text).ok().filter(|text| text.len() <= MOST_TEXT);
            properties.push(Term::iri(text.ok_or("a property is not a short text")?).to_owned());
        }
        let mut firsts = vec![0];
        for _ in 0..self.length()? {
            let sort = self.below(SCALES.len() * ANCHORS.len(), "a scale is not known")?;
            let mut site =
                Site { scale: SCALES[sort / ANCHORS.len()], ..Site::start(ANCHORS[sort % ANCHORS.len()]) };
            for _ in 0..self.below(MOST_STEPS + 1, "a path is too long")? {
                let graphs = GraphName::ALL.len();
                let step =
                    self.below(properties.len() * graphs, "a path has a property that is not listed")?;
                site.steps.push((GraphName::ALL[step % graphs], properties[step / graphs].clone()));
            }
            let (count, mut bases) = (self.length()?, [0; 2]);
            require(count > 0, "a site has no value")?;
            for _ in 0..count {
                let value = match site.scales().count() {
                    0 => self.atoms()?,
                    axes => self.ranges(&mut bases[..axes])?,
                };
                table.keys.push(Key { site: table.sites.len() as u32, value });
            }
            table.sites.push(site);
            firsts.push(table.keys.len());
        }
        Ok(firsts)
    }

    fn atoms(&mut self) -> Read<Value> {
        let (mut value, mut has_more) = (Value::default(), true);
        while has_more {
            has_more = self.text()?;
            value.push_atom(&self.last_text);
        }
        require(value.is_valid(), "a key has no meaning").map(|()| value)
    }

    fn ranges(&mut self, bases: &mut [i64]) -> Read<Value> {
        let mut ranges = [Interval::ALL; 2];
        for (range, base) in ranges.iter_mut().zip(bases.iter_mut()) {
            (range.low, *base) = self.number(*base)?;
            range.high = self.number(*base)?.0;
            require(range.low <= range.high, "a range does not run from a number to one as high")?;
        }
        Ok(Value::of_ranges(ranges.into_iter().take(bases.len())))
    }

    fn rows(&mut self, table: &mut Table, firsts: &[usize]) -> Read<()> {
        const NOT_LISTED: &str = "an entry has a key that is not listed";
        let (filings, mut all) = (filings(table), 0);
        for _ in 0..self.length()? {
            let mut columns = Vec::new();
            for _ in 0..self.below(MOST_KEYS + 1, "an entry has too many keys")? {
                let site = self.below(table.sites.len(), NOT_LISTED)?;
                let values = firsts[site + 1] - firsts[site];
                columns.push((firsts[site], values, width(values)));
            }
            let (count, mut lead) = (self.length()?, 0);
            require(
                count == 1 || count > 1 && !columns.is_empty(),
                "a list of entries is empty, or repeats one",
            )?;
            let low = columns.first().map_or(0, |&(_, values, _)| step_width(values, count));
            for _ in 0..count {
                let mut row = Row::EMPTY;
                for (at, &(first, values, width)) in columns.iter().enumerate() {
                    let value = if at == 0 {
                        while self.bits(1)? == 1 && lead < values {
                            lead += 1 << low;
                        }
                        lead += self.bits(low)?;
                        lead
                    } else {
                        self.bits(width)?
                    };
                    require(value < values, NOT_LISTED)?;
                    row.0[at] = (first + value) as u32;
                }
                all += weight(&row, &filings);
                require(all <= MOST_WEIGHT, "it has too many entries")?;
                table.rows.push(row);
            }
            (self.waiting, self.count) = (0, 0);
        }
        Ok(())
    }
}
