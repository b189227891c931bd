//! One GET, with its redirects. Only the origin that the operator gave is spared the guard and gets the credentials.

use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use reqwest::header::{
    ACCEPT, CONTENT_TYPE, ETAG, HeaderMap, HeaderName, HeaderValue, IF_MODIFIED_SINCE, IF_NONE_MATCH,
    LAST_MODIFIED, LOCATION, RETRY_AFTER,
};
use reqwest::{Client, Response, StatusCode, Url};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::label::is_web_page;
use super::memory::digest;
use crate::broker::delivery::{describe, retry_after};
use crate::broker::{Broker, BrokerError, clock};
use crate::gateway::dial::within;
use crate::gateway::inlet::{Inlet, here};
use crate::store::Timestamp;

const MOST_REDIRECTS: usize = 5;
const MOST_URL_BYTES: usize = 4096;
const MOST_HEADER_BYTES: usize = 1024;
const MOST_PAUSED_ORIGINS: usize = 1024;
const LONGEST_PAUSE: Duration = Duration::from_hours(24);
/// Some servers give an alert as JSON or as a web page unless they are asked for CAP.
const ALERTS: &str = "application/cap+xml, application/xml;q=0.9, */*;q=0.5";

/// What the operator gave, and what outlasts a fault.
pub(super) struct Home {
    /// Its query may hold a credential.
    pub(super) url: Url,
    headers: HeaderMap,
    client: OnceCell<Client>,
    /// By origin: the time that its `Retry-After` named.
    pauses: Mutex<HashMap<String, Timestamp>>,
}

pub(super) struct Fetcher<'a> {
    home: &'a Home,
    trusted: &'a Client,
    broker: &'a Broker,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Validators {
    etag: Option<String>,
    last_modified: Option<String>,
}

pub(super) struct Fetched {
    /// After redirects.
    pub(super) url: Url,
    /// Or the limit that it is over.
    pub(super) body: Result<Bytes, usize>,
    pub(super) content_type: Option<String>,
    pub(super) validators: Validators,
}

pub(super) struct Failure {
    /// It has no URL, and none of the server's words.
    pub(super) cause: String,
    pub(super) not_before: Option<Timestamp>,
    /// False if an earlier `Retry-After` kept the request from being made.
    pub(super) was_tried: bool,
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self { cause, not_before: None, was_tried: true }
    }
}

impl Home {
    pub(super) fn new(url: Url, headers: HeaderMap) -> Self {
        Self { url, headers, client: OnceCell::new(), pauses: Mutex::default() }
    }

    pub(super) fn paused_until(&self) -> Option<Timestamp> {
        self.pause_of(&self.url)
    }

    fn pause_of(&self, url: &Url) -> Option<Timestamp> {
        let until = self.pauses.lock().get(&url.origin().ascii_serialization()).copied();
        until.filter(|until| *until > clock::now())
    }

    fn heed_retry_after(&self, url: &Url, response: &Response) -> Option<Timestamp> {
        let now = clock::now();
        let wait = retry_after(&header(response, RETRY_AFTER)?, now)?.min(LONGEST_PAUSE);
        let (until, mut pauses) = (now + wait.as_millis() as Timestamp, self.pauses.lock());
        pauses.retain(|_, until| *until > now);
        if pauses.len() < MOST_PAUSED_ORIGINS {
            pauses.insert(url.origin().ascii_serialization(), until);
        }
        Some(until)
    }
}

impl<'a> Fetcher<'a> {
    pub(super) async fn new(home: &'a Home, inlet: &'a Inlet) -> Result<Self, String> {
        let make = || inlet.call(|broker| broker.trusted_client().map_err(BrokerError::Unavailable));
        let trusted = home.client.get_or_try_init(make).await.map_err(here)?;
        Ok(Self { home, trusted, broker: &inlet.broker })
    }

    /// None if it has not changed.
    pub(super) async fn home(
        &self,
        known: &Validators,
        most_bytes: usize,
    ) -> Result<Option<Fetched>, Failure> {
        let mut headers = HeaderMap::new();
        for (name, value) in [(IF_NONE_MATCH, &known.etag), (IF_MODIFIED_SINCE, &known.last_modified)] {
            if let Some(value) = value.as_ref().and_then(|value| HeaderValue::try_from(value).ok()) {
                headers.insert(name, value);
            }
        }
        within(self.broker, self.get(self.home.url.clone(), headers, most_bytes)).await
    }

    pub(super) async fn link(&self, url: &str, most_bytes: usize) -> Result<Fetched, Failure> {
        let url = Url::parse(url).map_err(|error| error.to_string())?;
        let headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(ALERTS))]);
        let fetched = within(self.broker, self.get(url, headers, most_bytes)).await?;
        fetched.ok_or_else(|| answered(StatusCode::NOT_MODIFIED).into())
    }

    /// An index may repeat the query of `from` in its links.
    pub(super) fn shown<'u>(&self, link: &'u str) -> &'u str {
        link.split_once('?').filter(|_| self.home.url.query().is_some()).map_or(link, |(before, _)| before)
    }

    async fn get(
        &self,
        mut url: Url,
        headers: HeaderMap,
        most_bytes: usize,
    ) -> Result<Option<Fetched>, Failure> {
        let mut is_home = true;
        for _ in 0..=MOST_REDIRECTS {
            if let Some(until) = self.home.pause_of(&url) {
                let cause = "its server has asked for a pause".into();
                return Err(Failure { cause, not_before: Some(until), was_tried: false });
            }
            // Another server cannot send the request back with the credentials.
            is_home &= url.origin() == self.home.url.origin();
            let request = if is_home {
                self.trusted.get(url.clone()).headers(self.home.headers.clone())
            } else {
                self.broker.guarded_client(url.host_str().unwrap_or_default())?.get(url.clone())
            };
            let response = request.headers(headers.clone()).send().await.map_err(describe)?;
            let status = response.status();
            if matches!(status.as_u16(), 301..=303 | 307 | 308) {
                let location =
                    response.headers().get(LOCATION).map(|it| String::from_utf8_lossy(it.as_bytes()));
                url = redirected(&url, &location.ok_or_else(|| answered(status))?)?;
                continue;
            }
            let not_before = self.home.heed_retry_after(&url, &response);
            return match status.as_u16() {
                200 | 203 => Ok(Some(Fetched::read(url, response, most_bytes).await?)),
                204 | 304 => Ok(None),
                _ => Err(Failure { not_before, ..answered(status).into() }),
            };
        }
        Err(format!("it redirects more than {MOST_REDIRECTS} times").into())
    }
}

impl Fetched {
    async fn read(url: Url, mut response: Response, most_bytes: usize) -> Result<Self, String> {
        let validators =
            Validators { etag: header(&response, ETAG), last_modified: header(&response, LAST_MODIFIED) };
        let (content_type, mut body) = (header(&response, CONTENT_TYPE), Vec::new());
        let mut fits = response.content_length().is_none_or(|length| length <= most_bytes as u64);
        while fits && let Some(chunk) = response.chunk().await.map_err(describe)? {
            body.extend_from_slice(&chunk);
            fits = body.len() <= most_bytes;
        }
        Ok(Self { url, body: if fits { Ok(body.into()) } else { Err(most_bytes) }, content_type, validators })
    }

    /// All that are too large are one version.
    pub(super) fn version(&self) -> u64 {
        digest(&self.body)
    }

    /// Why it is not what was asked for, if that shows without lifting it.
    pub(super) fn fault(&self, own_type: Option<&str>) -> Option<String> {
        match &self.body {
            Err(most) => Some(format!("the document is over the limit of {most} bytes")),
            Ok(body) if body.trim_ascii().is_empty() => Some("the document is empty".into()),
            Ok(body) if is_web_page(body) && !own_type.is_some_and(|own| own.contains("html")) => {
                Some("the document is a web page".into())
            }
            Ok(_) => None,
        }
    }
}

fn answered(status: StatusCode) -> String {
    format!("it answered {status}")
}

fn header(response: &Response, name: HeaderName) -> Option<String> {
    let value = response.headers().get(name).filter(|value| value.len() <= MOST_HEADER_BYTES)?;
    value.to_str().ok().map(str::to_owned)
}

fn redirected(from: &Url, location: &str) -> Result<Url, String> {
    let to = resolved(from, location).ok_or("it redirects to what is no HTTP URL")?;
    if from.scheme() == "https" && to.scheme() != "https" {
        return Err("it redirects from https to http".into());
    }
    Ok(to)
}

/// None unless it can be fetched.
pub(super) fn resolved(base: &Url, reference: &str) -> Option<Url> {
    let mut url = base.join(reference).ok()?;
    strip(&mut url);
    (matches!(url.scheme(), "http" | "https") && url.as_str().len() <= MOST_URL_BYTES).then_some(url)
}

/// Takes off the user, the password and the fragment.
pub(super) fn strip(url: &mut Url) {
    // These fail only for a URL that can have neither.
    let _ = (url.set_password(None), url.set_username(""));
    url.set_fragment(None);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_stays_on_http_and_never_gives_up_tls() {
        let to = |from: &str, location| redirected(&from.parse().unwrap(), location).map(String::from);
        assert_eq!(to("http://a/b/c?key=1", "d").unwrap(), "http://a/b/d");
        assert_eq!(to("http://a/", "https://ada:pw@b/#c").unwrap(), "https://b/");
        assert!(to("https://a/", "http://a/").unwrap_err().contains("from https to http"));
        assert!(to("http://a/", "ftp://a/").unwrap_err().contains("no HTTP URL"));
    }
}
