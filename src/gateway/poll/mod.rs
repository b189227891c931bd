//! A source that polls a document over HTTP. It publishes each version whole, and the broker drops the items that it knows.

mod fetch;
pub(super) mod index;
mod label;
mod links;
mod memory;

use std::convert::Infallible;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use self::fetch::{Fetched, Fetcher, Home, Validators};
use self::links::Links;
use self::memory::{Kept, Memory, digest};
use super::Source;
use super::http::headers_of;
use super::inlet::Inlet;
use super::options::{Options, decoded};
use crate::broker::clock;
use crate::broker::gateways::Incoming;
use crate::pattern::{Login, Subscription};

const INTERVAL: Duration = Duration::from_secs(60);
/// With a longer one, the broker could forget the ids of items between two readings.
const LONGEST_INTERVAL: Duration = Duration::from_hours(5 * 24);

pub(super) struct Poller {
    home: Home,
    /// As it is shown.
    server: String,
    interval: Duration,
    follows_links: bool,
    /// The end of the first of the polls that have failed in a row.
    failing_since: Mutex<Option<Instant>>,
}

impl Poller {
    pub(super) fn new(from: &str, mut options: Options) -> Result<Self, String> {
        let mut url = Url::parse(from).map_err(|error| format!("`from` is not a URL: {error}"))?;
        let interval = options.seconds("interval")?.unwrap_or(INTERVAL);
        let follows_links = options.flag("follow_links")?.unwrap_or(false);
        let (authorization, mut headers) = (basic(&url, &mut options)?, headers_in(&mut options)?);
        options.finish()?;
        if interval > LONGEST_INTERVAL {
            return Err(format!("`interval` must be at most {} seconds", LONGEST_INTERVAL.as_secs()));
        }
        if authorization.is_some_and(|value| headers.insert(AUTHORIZATION, value).is_some()) {
            return Err("give a user and a password, or Authorization in `headers`, not both".into());
        }
        fetch::strip(&mut url);
        let (host, port) = url.host_str().zip(url.port_or_known_default()).ok_or("`from` needs a host")?;
        let server = format!("{}://{host}:{port}", url.scheme());
        Ok(Self {
            home: Home::new(url, headers),
            server,
            interval,
            follows_links,
            failing_since: Mutex::default(),
        })
    }

    async fn poll_for_ever(&self, inlet: &Inlet) -> Result<Infallible, String> {
        let fetcher = Fetcher::new(&self.home, inlet).await?;
        let reading = digest([self.home.url.as_str(), inlet.topic(), &self.follows_links.to_string()]);
        let mut kept = Kept::load(inlet, reading).await?;
        loop {
            // A server that keeps failing must not be asked more often than one that works.
            let outage = self.failing_since.lock().map_or(Duration::ZERO, |since| since.elapsed());
            sleep(kept.memory.pause(clock::now()).max(outage.min(self.interval))).await;
            let start = Instant::now();
            let polled = self.poll(&fetcher, inlet, &mut kept).await;
            kept.memory.not_before = kept.memory.not_before.max(self.home.paused_until());
            kept.save().await?;
            polled.inspect_err(|_| _ = self.failing_since.lock().get_or_insert_with(Instant::now))?;
            *self.failing_since.lock() = None;
            inlet.got_ahead(0);
            sleep_until(start + self.interval).await;
        }
    }

    /// The memory changes only for what is durable.
    async fn poll(&self, fetcher: &Fetcher<'_>, inlet: &Inlet, kept: &mut Kept<'_>) -> Result<(), String> {
        let now = clock::now();
        let is_whole = kept.memory.needs_whole(now);
        let known = if is_whole { Validators::default() } else { kept.memory.validators.clone() };
        let fetched = fetcher.home(&known, inlet.most_bytes()).await.map_err(|failure| {
            kept.memory.not_before = failure.not_before;
            failure.cause
        })?;
        inlet.connected();
        let links = Links { fetcher, inlet, interval: self.interval };
        links.retry(kept).await?;
        let Some(fetched) = fetched else { return Ok(()) };

        let (version, validators) = (Some(fetched.version()), fetched.validators.clone());
        let is_repeat = version == kept.memory.version;
        if !is_repeat && self.follows_links {
            links.follow(fetched, kept).await?;
        } else if !self.follows_links && (is_whole || !is_repeat) {
            inlet
                .publish(vec![Incoming { is_repeat, ..snapshot(fetched, inlet.id().into(), inlet) }])
                .await?;
        }
        let Memory { version: noted, validators: to_send, read_at, .. } = &mut kept.memory;
        (*noted, *to_send) = (version, validators);
        if is_whole || !is_repeat {
            *read_at = now;
        }
        Ok(())
    }
}

impl Source for Poller {
    fn address(&self) -> (&str, &str) {
        (&self.server, self.home.url.path())
    }

    fn follow<'a>(&'a self, inlet: &'a Inlet) -> BoxFuture<'a, Result<Infallible, String>> {
        Box::pin(self.poll_for_ever(inlet))
    }
}

/// The id is for a document or an item that has none.
fn snapshot(fetched: Fetched, id: String, inlet: &Inlet) -> Incoming {
    let fault = fetched.fault(inlet.content_type());
    let Fetched { body, content_type, .. } = fetched;
    let body = body.unwrap_or_default();
    let content_type = label::chosen(inlet.content_type(), content_type.as_deref(), &body);
    Incoming { body, content_type, id: Some(id), fault, is_snapshot: true, ..Incoming::default() }
}

fn headers_in(options: &mut Options) -> Result<HeaderMap, String> {
    let Some(headers) = options.take("headers") else { return Ok(HeaderMap::new()) };
    let webhook = json!({"topic": "/", "to": "http://source", "headers": headers}).to_string();
    let checked = Subscription::from_json(webhook.as_bytes()).and_then(|it| it.pattern().map(|_| it));
    headers_of(&checked.map_err(|error| error.to_string())?)
}

/// The value of `Authorization`, if the URL or the keys have a user or a password.
fn basic(url: &Url, options: &mut Options) -> Result<Option<HeaderValue>, String> {
    let in_url =
        |text: Option<&str>| text.map(decoded).transpose().map_err(|cause| format!("in `from`: {cause}"));
    let users = [in_url(Some(url.username()).filter(|user| !user.is_empty()))?, options.text("user")?];
    let passwords = [in_url(url.password())?, options.text("password")?, options.file("password_file")?];
    if users.iter().flatten().count() > 1 || passwords.iter().flatten().count() > 1 {
        return Err("the user or the password is given twice".into());
    }
    let (user, password) = (users.into_iter().flatten().next(), passwords.into_iter().flatten().next());
    let login = Login { user, password, ..Login::default() };
    if login == Login::default() {
        return Ok(None);
    }
    login.check()?;
    let pair = format!("{}:{}", login.user.unwrap_or_default(), login.password.unwrap_or_default());
    let value = HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(pair)));
    let mut value = value.expect("Base64 is ASCII");
    value.set_sensitive(true);
    Ok(Some(value))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn made(from: &str, keys: Value) -> Result<Poller, String> {
        Poller::new(from, Options::of_source(serde_json::from_value(keys).unwrap(), ".".into()))
    }

    #[test]
    fn only_the_server_and_the_path_are_shown() {
        let poller =
            made("https://ada:s3cret@Feeds.example/@ada.rss?interval=s3cret#top", json!({})).unwrap();
        assert_eq!(poller.address(), ("https://feeds.example:443", "/@ada.rss"));
        assert_eq!(poller.home.url.as_str(), "https://feeds.example/@ada.rss?interval=s3cret");
        assert_eq!(poller.interval, INTERVAL);
    }

    #[test]
    fn a_bad_key_is_named() {
        for (from, keys, cause) in [
            ("http://h:s3cret/", json!({}), "not a URL"),
            ("http://h/", json!({"interval": 0}), "`interval` must be"),
            ("http://h/", json!({"interval": 604_800}), "at most 432000"),
            ("http://h/", json!({"follow_link": true}), "did you mean `follow_links`?"),
            ("http://h/", json!({"headers": {"Host": "s3cret"}}), "set by the broker"),
            ("http://a:s3cret@h/", json!({"password": "s3cret"}), "given twice"),
            ("http://a:s3cret@h/", json!({"headers": {"authorization": "s3cret"}}), "not both"),
        ] {
            let refusal = made(from, keys).err().expect(cause);
            assert!(refusal.contains(cause) && !refusal.contains("s3cret"), "{refusal}");
        }
    }
}
