//! Fetching the alerts that an index links to.

use std::time::Duration;

use foldhash::HashSet;
use futures_util::future::join_all;
use serde_json::json;
use tokio::time::Instant;

use super::fetch::{Failure, Fetched, Fetcher};
use super::index::{self, Entry, MOST_ENTRIES};
use super::memory::{Kept, Link, digest};
use super::snapshot;
use crate::broker::clock;
use crate::broker::gateways::{Incoming, Miss};
use crate::gateway::inlet::{Inlet, here};
use crate::lift::text_of;
use crate::store::Timestamp;

const AT_ONCE: usize = 8;
/// What a crash makes it fetch again is dropped as duplicates, so the note is not written for each.
const ROUNDS_BETWEEN_NOTES: usize = 8;
const MOST_ALERT_BYTES: usize = 16 << 20;
/// The wait doubles with each, so they take 127 intervals.
const MOST_TRIES: u32 = 8;
const MOST_WAITING: usize = 1000;
/// Entries that have left the index are remembered too, since a cache may bring an older version back.
const MOST_DEPARTED: usize = 1000;

pub(super) struct Links<'a> {
    pub(super) fetcher: &'a Fetcher<'a>,
    pub(super) inlet: &'a Inlet,
    pub(super) interval: Duration,
}

impl Links<'_> {
    /// Deals with the new and changed entries of one version of the index.
    pub(super) async fn follow(&self, fetched: Fetched, kept: &mut Kept<'_>) -> Result<(), String> {
        let url = fetched.url.clone();
        let document = snapshot(fetched, self.inlet.id().into(), self.inlet);
        let (copy, base) = (document.clone(), url.clone());
        let read = self.inlet.call(move |_| {
            let parse = || index::entries(&text_of(&copy.body, copy.content_type.as_deref()), &base);
            Ok(copy.fault.clone().map_or_else(parse, Err))
        });
        let entries = match read.await.map_err(here)? {
            Ok(entries) => entries,
            Err(fault) => return self.inlet.publish(vec![Incoming { fault: Some(fault), ..document }]).await,
        };

        let mut known: HashSet<u64> = kept.memory.seen.iter().copied().collect();
        let news: Vec<&Entry> = entries.iter().filter(|entry| known.insert(entry.key)).collect();
        // An index may have an entry for each area of one alert. One with no alerts may link to itself.
        let mut taken = HashSet::from_iter([url.as_str()]);
        for (round, news) in news.chunks(AT_ONCE).enumerate() {
            let (mut links, mut misses) = (Vec::new(), Vec::new());
            for entry in news {
                match &entry.link {
                    Some(link) if !taken.insert(link.as_str()) => {}
                    Some(link) => links.push(Link { url: link.to_string(), tries: 0, due: 0 }),
                    None => {
                        misses.push(miss(format!("the entry {:?} has no link to follow", entry.title), None))
                    }
                }
            }
            self.inlet.report(misses).await.map_err(here)?;
            self.fetch(links, &mut kept.memory.waiting).await?;
            kept.memory.seen.extend(news.iter().map(|entry| entry.key));
            if (round + 1).is_multiple_of(ROUNDS_BETWEEN_NOTES) {
                trim(&mut kept.memory.seen, 2 * MOST_ENTRIES + MOST_DEPARTED);
                kept.save().await?;
            }
        }
        kept.memory.seen = remembered(&kept.memory.seen, &entries);
        Ok(())
    }

    /// Tries the links that have failed, as far as they are due and leave time for new ones.
    pub(super) async fn retry(&self, kept: &mut Kept<'_>) -> Result<(), String> {
        let (now, end) =
            (clock::now(), Instant::now() + self.interval.min(self.inlet.broker.delivery_timeout()));
        let due: Vec<Link> = kept.memory.waiting.iter().filter(|link| link.due <= now).cloned().collect();
        for links in due.chunks(AT_ONCE) {
            self.fetch(links.to_vec(), &mut kept.memory.waiting).await?;
            if Instant::now() >= end {
                break;
            }
        }
        Ok(())
    }

    /// Publishes in order those that can be had. Each of the others then waits, or has been reported.
    async fn fetch(&self, links: Vec<Link>, waiting: &mut Vec<Link>) -> Result<(), String> {
        let outcomes = join_all(links.iter().map(|link| self.alert(&link.url))).await;
        let (mut alerts, mut misses, mut failed) = (Vec::new(), Vec::new(), Vec::new());
        let is_settled = |old: &Link| links.iter().any(|link| link.url == old.url);
        let room = MOST_WAITING.saturating_sub(waiting.iter().filter(|old| !is_settled(old)).count());
        for (link, outcome) in links.iter().zip(outcomes) {
            let Failure { cause, not_before, was_tried } = match outcome {
                Ok(alert) => {
                    alerts.push(alert);
                    continue;
                }
                Err(failure) => failure,
            };
            let (tries, shown) = (link.tries + u32::from(was_tried), self.fetcher.shown(&link.url));
            if tries >= MOST_TRIES {
                misses.push(miss(
                    format!("the link {shown} is given up after {tries} tries: {cause}"),
                    Some(shown),
                ));
            } else if failed.len() >= room {
                let detail =
                    format!("the link {shown} is given up, since {MOST_WAITING} others wait: {cause}");
                misses.push(miss(detail, Some(shown)));
            } else {
                // Less half an interval, so that it is due by the poll that is meant.
                let wait = self.interval * (1_u32 << tries.saturating_sub(1)) - self.interval / 2;
                let due = (clock::now() + wait.as_millis() as Timestamp).max(not_before.unwrap_or(0));
                failed.push(Link { url: link.url.clone(), tries, due });
            }
        }
        self.inlet.publish(alerts).await?;
        self.inlet.report(misses).await.map_err(here)?;
        waiting.retain(|old| !is_settled(old));
        waiting.append(&mut failed);
        Ok(())
    }

    async fn alert(&self, url: &str) -> Result<Incoming, Failure> {
        let fetched = self.fetcher.link(url, MOST_ALERT_BYTES.min(self.inlet.most_bytes())).await?;
        let mut alert = snapshot(fetched, format!("{}:{:016x}", self.inlet.id(), digest([url])), self.inlet);
        // A server may show a web page until the alert is there.
        alert.fault.take().map_or(Ok(alert), |fault| Err(fault.into()))
    }
}

fn miss(detail: String, link: Option<&str>) -> Miss {
    Miss { detail, event: Some(json!({"id": link, "headers": {}, "content_type": null})), ..Miss::default() }
}

/// The keys of the entries, after those that left the index last.
fn remembered(seen: &[u64], entries: &[Entry]) -> Vec<u64> {
    let current: HashSet<u64> = entries.iter().map(|entry| entry.key).collect();
    let mut keys: Vec<u64> = seen.iter().copied().filter(|key| !current.contains(key)).collect();
    trim(&mut keys, MOST_DEPARTED);
    keys.extend(entries.iter().map(|entry| entry.key));
    keys
}

fn trim(keys: &mut Vec<u64>, most: usize) {
    keys.drain(..keys.len().saturating_sub(most));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_that_stays_outlasts_any_number_that_pass() {
        let text = "<feed><entry><link href='a'/></entry></feed>";
        let entries = index::entries(text, &"http://h/".parse().unwrap()).unwrap();
        let seen: Vec<u64> = [entries[0].key].into_iter().chain(0..5000).collect();
        assert_eq!(remembered(&seen, &entries), Vec::from_iter((4000..5000).chain([entries[0].key])));
    }
}
