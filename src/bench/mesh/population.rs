//! Each broker's subscriptions and their summary, and which brokers truly want each event.

use std::ops::Range;
use std::sync::Arc;
use std::thread;

use super::Setting;
use super::topics::Topics;
use crate::lift::{Document, Event, Mappings};
use crate::matcher::{Matcher, Matches, Summarizer, Summary};
use crate::ontology::Ontology;
use crate::pattern::{Pattern, Subscription};
use crate::workload::Workload;

/// No event or subscription of the workload has this field, so it is news to every summary.
const PROBE_QUERY: &str = r#"ASK { ?e f:probe "probe" }"#;
const PROBE_EVENT: &str = r#"{"probe": "probe"}"#;

/// Brokers and events go by their numbers. A smaller mesh has the first brokers of a larger one.
pub(crate) struct Population {
    subscriptions: Subscriptions,
    /// The workload's, and then the probe.
    pub(super) events: Vec<Event>,
    pub(super) summaries: Vec<Summary>,
    /// For each event of the workload, in rising order.
    pub(super) wanted_by: Vec<Vec<usize>>,
    pub(super) topics: Topics,
}

struct Subscriptions {
    workload: Workload,
    each: u64,
    ontology: Arc<Ontology>,
}

impl Population {
    /// Large enough for all of the settings, which may differ in their brokers and churn alone.
    pub(crate) fn new(settings: &[Setting]) -> Result<Self, String> {
        let largest =
            settings.iter().max_by_key(|it| it.brokers + it.newcomers()).ok_or("there is no mesh")?;
        let (workload, brokers) = (largest.workload()?, largest.brokers + largest.newcomers());
        let mappings = Mappings::builder().build().map_err(|error| error.to_string())?;
        let lift = |text: String| {
            let (document, mut event) =
                (Document::new(&text).content_type(workload.media_type()), Event::default());
            let lifted = mappings.read(&document).and_then(|batch| batch.lift(0, &mut event));
            lifted.map(|()| event).map_err(|error| error.to_string())
        };
        let events: Vec<_> =
            workload.events().chain([PROBE_EVENT.into()]).map(lift).collect::<Result<_, _>>()?;
        let ontology = Arc::new(Ontology::builder().build());
        let subscriptions = Subscriptions { workload, each: largest.subscriptions as u64, ontology };

        let share = brokers.div_ceil(thread::available_parallelism().map_or(1, usize::from));
        let parts: Result<Vec<_>, _> = thread::scope(|scope| {
            let start = |first: usize| {
                let (subscriptions, events) = (&subscriptions, events[..largest.events].to_vec());
                scope.spawn(move || subscriptions.load(first..brokers.min(first + share), events))
            };
            let threads = Vec::from_iter((0..brokers).step_by(share).map(start));
            threads
                .into_iter()
                .map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        let (mut summaries, mut wanted_by) = (Vec::new(), vec![Vec::new(); largest.events]);
        for (more_summaries, more_wanting) in parts? {
            summaries.extend(more_summaries);
            wanted_by.iter_mut().zip(more_wanting).for_each(|(all, more)| all.extend(more));
        }
        let numbers =
            (0..brokers).flat_map(|broker| subscriptions.of(broker).map(move |number| (broker, number)));
        let topics = Topics::new(&subscriptions.workload, numbers);
        Ok(Self { subscriptions, events, summaries, wanted_by, topics })
    }

    /// The number of the event that only a [probing](Self::probing) broker wants.
    pub(super) fn probe(&self) -> usize {
        self.wanted_by.len()
    }

    /// A broker's summary with one more subscription.
    pub(super) fn probing(&self, broker: usize) -> Summary {
        let mut patterns = self.subscriptions.patterns(broker);
        patterns.push(pattern(PROBE_QUERY.into()));
        self.subscriptions.summarize(&patterns)
    }
}

impl Subscriptions {
    fn of(&self, broker: usize) -> Range<u64> {
        broker as u64 * self.each..(broker as u64 + 1) * self.each
    }

    fn patterns(&self, broker: usize) -> Vec<Pattern> {
        self.of(broker).map(|number| pattern(self.workload.query(number))).collect()
    }

    fn summarize(&self, patterns: &[Pattern]) -> Summary {
        let mut summarizer = Summarizer::new(self.ontology.clone(), &["#".into()]);
        patterns.iter().for_each(|pattern| summarizer.add(pattern));
        summarizer.finish()
    }

    /// The summaries of some brokers, and those of them that want each event.
    fn load(
        &self,
        brokers: Range<usize>,
        events: Vec<Event>,
    ) -> Result<(Vec<Summary>, Vec<Vec<usize>>), String> {
        let (matcher, mut summaries) = (Matcher::new(self.ontology.clone()), Vec::new());
        for broker in brokers {
            let patterns = self.patterns(broker);
            self.of(broker).zip(&patterns).for_each(|(number, pattern)| matcher.insert(number, pattern));
            summaries.push(self.summarize(&patterns));
        }
        let (mut matches, mut wanted_by) = (Matches::default(), Vec::new());
        for mut event in events {
            matcher.matches(&mut event, &mut matches).map_err(|error| error.to_string())?;
            if let Some((number, error)) = matches.failures().first() {
                return Err(format!("subscription {number}: {error}"));
            }
            let mut brokers =
                Vec::from_iter(matches.ids().iter().map(|number| (number / self.each) as usize));
            brokers.sort_unstable();
            brokers.dedup();
            wanted_by.push(brokers);
        }
        Ok((summaries, wanted_by))
    }
}

fn pattern(query: String) -> Pattern {
    Subscription::sparql(query).pattern().expect("generated queries are valid")
}
