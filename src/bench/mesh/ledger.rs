//! What became of each event under one scheme of routing.

/// An event's way through the mesh. Trips are numbered in the order of their publishing.
pub(super) struct Trip {
    pub(super) messages: u64,
    /// The brokers that want it, in rising order, each with whether it has arrived there.
    wanting: Vec<(usize, bool)>,
}

impl Trip {
    pub(super) fn wanting(&self) -> impl Iterator<Item = (usize, bool)> {
        self.wanting.iter().copied()
    }
}

/// The mean and the greatest of some counts.
#[derive(Clone, Copy, Default)]
pub(super) struct Spread {
    count: usize,
    sum: usize,
    most: usize,
}

impl Spread {
    pub(super) fn add(&mut self, value: usize) {
        *self = Self { count: self.count + 1, sum: self.sum + value, most: self.most.max(value) };
    }

    pub(super) fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum as f64 / self.count as f64)
    }

    pub(super) fn most(&self) -> Option<f64> {
        (self.count > 0).then_some(self.most as f64)
    }
}

impl FromIterator<usize> for Spread {
    fn from_iter<I: IntoIterator<Item = usize>>(values: I) -> Self {
        let mut spread = Self::default();
        values.into_iter().for_each(|value| spread.add(value));
        spread
    }
}

pub(super) struct Ledger {
    pub(super) trips: Vec<Trip>,
    /// The forwards that each broker sent and was sent.
    pub(super) load: Vec<u64>,
    /// Of first arrivals at brokers that want the event, but for its origin.
    pub(super) hops: Spread,
    /// Further arrivals at those that want it.
    pub(super) repeats: u64,
    /// The forwards that were made for a range that was owed.
    pub(super) retries: u64,
}

impl Ledger {
    pub(super) fn new(brokers: usize) -> Self {
        Self { trips: Vec::new(), load: vec![0; brokers], hops: Spread::default(), repeats: 0, retries: 0 }
    }

    /// Gives the number of the new trip.
    pub(super) fn open(&mut self, wanted_by: &[usize]) -> usize {
        let wanting = wanted_by.iter().filter(|&&broker| broker < self.load.len());
        self.trips.push(Trip { messages: 0, wanting: wanting.map(|&broker| (broker, false)).collect() });
        self.trips.len() - 1
    }

    pub(super) fn forward(&mut self, trip: usize, from: usize, to: usize) {
        self.trips[trip].messages += 1;
        self.load[from] += 1;
        self.load[to] += 1;
    }

    pub(super) fn arrive(&mut self, trip: usize, broker: usize, hops: usize) {
        let wanting = &mut self.trips[trip].wanting;
        let Ok(place) = wanting.binary_search_by_key(&broker, |&(broker, _)| broker) else { return };
        if std::mem::replace(&mut wanting[place].1, true) {
            self.repeats += 1;
        } else if hops > 0 {
            self.hops.add(hops);
        }
    }
}
