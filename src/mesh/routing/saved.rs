//! What a broker remembers of the mesh over a restart.

use serde::{Deserialize, Serialize};

use super::messages::{Aggregate, Contact, Record};
use super::{Table, Time};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Saved {
    contacts: Vec<Contact>,
    records: Vec<Record>,
    /// By depth.
    aggregates: Vec<(u8, Aggregate)>,
}

impl Saved {
    pub(crate) fn is_empty(&self) -> bool {
        self.contacts.is_empty()
    }
}

impl Table {
    /// It rises when there is something new to save. That records last longer is not counted.
    pub(crate) fn edition(&self) -> u64 {
        self.edition
    }

    pub(crate) fn save(&self) -> Saved {
        let buckets = self.buckets.iter().zip(0..);
        Saved {
            contacts: self.contacts().map(|(contact, _)| contact.clone()).collect(),
            records: self.records().skip(1).cloned().collect(),
            aggregates: buckets.filter_map(|(bucket, at)| Some((at, bucket.aggregate.clone()?))).collect(),
        }
    }

    /// None of it is trusted until its ranges have been asked.
    pub(crate) fn restore(&mut self, Saved { contacts, records, aggregates }: Saved, now: Time) {
        contacts.iter().for_each(|contact| self.meet(contact, now));
        records.into_iter().for_each(|record| self.merge(record, now));
        for (depth, aggregate) in aggregates {
            if let Some(bucket) = self.bucket_at(depth.into()) {
                bucket.aggregate = Some(aggregate);
            }
        }
    }
}
