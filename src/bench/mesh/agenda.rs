//! Virtual time.

use std::collections::VecDeque;

use crate::mesh::routing::Time;

/// What is yet to happen. Things of one millisecond keep the order that they were added in.
pub(super) struct Agenda<T> {
    now: Time,
    /// One for each millisecond from now.
    slots: VecDeque<VecDeque<T>>,
}

impl<T> Agenda<T> {
    pub(super) fn new(now: Time) -> Self {
        Self { now, slots: VecDeque::new() }
    }

    pub(super) fn now(&self) -> Time {
        self.now
    }

    pub(super) fn add(&mut self, delay: Time, thing: T) {
        let slot = usize::try_from(delay).expect("nothing happens in the past");
        if self.slots.len() <= slot {
            self.slots.resize_with(slot + 1, VecDeque::new);
        }
        self.slots[slot].push_back(thing);
    }

    /// Moves the clock to the next thing, or to `end` if there is none before that.
    pub(super) fn next_before(&mut self, end: Time) -> Option<T> {
        while self.now < end {
            if let Some(thing) = self.slots.front_mut().and_then(VecDeque::pop_front) {
                return Some(thing);
            }
            self.slots.pop_front();
            self.now += 1;
        }
        None
    }
}
