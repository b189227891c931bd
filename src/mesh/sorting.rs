//! Telling which parts of a plan want an event.

use parking_lot::{RwLockReadGuard, RwLockWriteGuard};

use super::Node;
use super::letter::{Label, outside_only};
use super::routing::{Plan, Range};
use crate::broker::clock;
use crate::broker::peers::Transit;
use crate::lift::Event;
use crate::matcher::{Summary, SummaryIndex, Wanted};

/// It serves one batch, on a thread that may block.
pub(super) struct Sorter<'a> {
    node: &'a Node,
    plan: &'a Plan,
    index: RwLockReadGuard<'a, SummaryIndex>,
    event: Event,
    wanted: Wanted,
}

/// Who wants one event.
pub(super) struct Wants {
    pub(super) is_own: bool,
    /// By their places in the plan.
    pub(super) legs: Vec<usize>,
}

impl Node {
    pub(super) fn sorter<'a>(&'a self, plan: &'a Plan) -> Sorter<'a> {
        let summaries = || plan.legs.iter().map(|leg| &leg.summary).chain(&plan.own);
        let mut index = self.index.read();
        if !summaries().all(|summary| index.has(summary)) {
            drop(index);
            let mut kept = Vec::from_iter(summaries().map(|summary| summary.digest()));
            let table = self.table.blocking_lock();
            kept.extend(table.legs(Range::ALL, clock::now()).iter().map(|leg| leg.summary.digest()));
            kept.extend(table.records().next().map(|own| own.summary.digest()));
            drop(table);
            let mut changed = self.index.write();
            summaries().for_each(|summary| changed.insert(summary));
            changed.retain(|digest| kept.contains(digest));
            index = RwLockWriteGuard::downgrade(changed);
        }
        Sorter { node: self, plan, index, event: Event::default(), wanted: Wanted::default() }
    }
}

impl Sorter<'_> {
    pub(super) fn by_content(&mut self, topic: &str, transit: &Transit) -> Wants {
        let is_read = self.node.broker.preview(topic, transit, &mut self.event).is_ok();
        self.wants(is_read)
    }

    pub(super) fn by_event(&mut self, event: &mut Event) -> Wants {
        self.index.matches(event, &mut self.wanted);
        self.found(true)
    }

    pub(super) fn by_label(&mut self, label: &Label) -> Wants {
        self.by_headers(&label.topic, &label.headers())
    }

    pub(super) fn by_headers(&mut self, topic: &str, headers: &[(String, String)]) -> Wants {
        let is_read = outside_only(&self.node.broker, topic, headers, &mut self.event).is_ok();
        self.wants(is_read)
    }

    /// What is past this broker's limits may be within another's, so it goes to all who want anything.
    fn wants(&mut self, is_read: bool) -> Wants {
        if is_read {
            self.index.matches(&mut self.event, &mut self.wanted);
        }
        self.found(is_read)
    }

    fn found(&self, is_read: bool) -> Wants {
        let wants = |summary: &Summary| if is_read { self.wanted.by(summary) } else { !summary.is_empty() };
        Wants {
            is_own: self.plan.own.as_ref().is_some_and(wants),
            legs: (0..self.plan.legs.len()).filter(|at| wants(&self.plan.legs[*at].summary)).collect(),
        }
    }
}
