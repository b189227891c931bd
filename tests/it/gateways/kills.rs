//! What every gateway must come through: its server's death part way, and then the broker's.

use std::ops::Range;

use super::*;

/// Another system, whose messages are `{"n": 1}`.
pub trait Remote {
    /// Returns once the server has acknowledged them, for the source to bring.
    fn put(&mut self, numbers: Range<u64>);

    /// What the subscription has sent since the last call, perhaps nothing yet.
    fn take(&mut self) -> Vec<u64>;

    fn crash(&mut self);

    /// Returns once it serves again.
    fn recover(&mut self);
}

fn firsts(numbers: &[u64]) -> Vec<u64> {
    let mut seen = std::collections::HashSet::new();
    numbers.iter().copied().filter(|number| seen.insert(*number)).collect()
}

/// The site has one source, and no event yet. There are three rounds of so many messages. It gives the count of repeats.
pub fn brings_all_through_kills(site: &mut Site, remote: &mut impl Remote, round: u64) -> usize {
    let arrived = |site: &Site, count| Vec::from_iter(site.events(count).iter().map(number));
    // A backlog, so that each kill comes while the source is at work.
    site.kill();
    remote.put(0..round);
    site.resume();
    arrived(site, 1);
    remote.crash();
    site.await_sources("retrying");
    remote.recover();
    remote.put(round..round + 1);
    eventually("the source is back", || arrived(site, 1).contains(&round));

    site.kill();
    remote.put(round + 1..2 * round);
    site.resume();
    arrived(site, round as usize + 2);
    site.kill();
    remote.put(2 * round..3 * round);
    site.resume();
    eventually("the last has arrived", || arrived(site, 3 * round as usize).contains(&(3 * round - 1)));
    let all = arrived(site, 1);
    assert_eq!(firsts(&all), Vec::from_iter(0..3 * round));
    assert_eq!(site.reports(0), [] as [Value; 0]);
    all.len() - 3 * round as usize
}

/// The site's subscription `out` sends the topic `/out`. As above.
pub fn sends_all_through_kills(site: &mut Site, remote: &mut impl Remote, round: u64) -> usize {
    let publish = |site: &Site, numbers: Range<u64>| {
        let lines: String = numbers.map(|n| format!("{}\n", json!({"n": n}))).collect();
        site.send("POST /v1/topics/out", &[LINES], lines).json(200);
    };
    publish(site, 0..round);
    eventually("some are delivered", || site.shown("out")["counts"]["delivered"] != 0);
    publish(site, round..round + round / 2);
    remote.crash();
    publish(site, round + round / 2..2 * round);
    eventually("it is retrying", || site.shown("out")["delivery"]["state"] == "retrying");
    assert_eq!(site.get("/v1/gateways")["destinations"][0]["state"], "retrying");
    remote.recover();
    eventually("it is back", || site.shown("out")["delivery"]["state"] == "active");

    publish(site, 2 * round..3 * round);
    site.kill();
    site.resume();
    site.await_delivery("out");
    let mut all = Vec::new();
    eventually("the last has arrived", || {
        all.extend(remote.take());
        all.contains(&(3 * round - 1))
    });
    assert_eq!(firsts(&all), Vec::from_iter(0..3 * round));
    assert_eq!(site.shown("out")["counts"]["failed"], 0);
    all.len() - 3 * round as usize
}
