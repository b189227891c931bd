//! The aggregates that need our arithmetic or our order.

use super::item::Item;
use super::number::{Binary, Numeric};
use super::order::sort_key;
use crate::graph::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Aggregate {
    Sum,
    Average,
    Min,
    Max,
}

/// An aggregate of the values so far.
pub(crate) struct Accumulator {
    aggregate: Aggregate,
    count: u64,
    /// None after an error, and for the extreme of nothing.
    value: Option<Item<'static>>,
    key: String,
}

impl Accumulator {
    pub(crate) fn new(aggregate: Aggregate) -> Self {
        let value =
            matches!(aggregate, Aggregate::Sum | Aggregate::Average).then(|| Item::new(Kind::Integer, "0"));
        Self { aggregate, count: 0, value, key: String::new() }
    }

    /// The steps that adding this takes.
    pub(crate) fn cost(&self, item: &Item<'_>) -> u64 {
        let is_sum = matches!(self.aggregate, Aggregate::Sum | Aggregate::Average);
        self.value.as_ref().filter(|_| is_sum).map_or(0, |sum| sum.steps_to_reckon() + item.steps_to_reckon())
    }

    pub(crate) fn add(&mut self, item: Item<'static>) {
        self.count += 1;
        if let Aggregate::Sum | Aggregate::Average = self.aggregate {
            self.value =
                self.value.take().and_then(|sum| Numeric::of(&sum)?.binary(Binary::Add, Numeric::of(&item)?));
            return;
        }
        let key = sort_key(&item);
        // Among equal values the term decides, so that the order of the rows does not.
        let is_better = self.value.as_ref().is_none_or(|best| {
            let (new, best) = (item.term(), best.term());
            let order = (&key, new.kind, new.text).cmp(&(&self.key, best.kind, best.text));
            if self.aggregate == Aggregate::Min { order.is_lt() } else { order.is_gt() }
        });
        if is_better {
            (self.key, self.value) = (key, Some(item));
        }
    }

    pub(crate) fn finish(&mut self) -> Option<Item<'static>> {
        let value = self.value.take()?;
        if self.aggregate != Aggregate::Average || self.count == 0 {
            return Some(value);
        }
        let count = Item::new(Kind::Integer, self.count.to_string());
        Numeric::of(&value)?.binary(Binary::Divide, Numeric::of(&count)?)
    }
}
