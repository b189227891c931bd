//! A destination that is an HTTP or HTTPS URL.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Response, StatusCode, Url};

use super::destination::{Listening, Outcome};
use super::knownow::OffHost;
use super::outbound::{Outbound, describe};
use super::request::Request;
use super::signature::Signer;
use crate::broker::notification::Notification;
use crate::broker::requests::Reply;
use crate::broker::{Broker, clock, peers};
use crate::pattern::{Format, Subscription};
use crate::store::Timestamp;

/// An answer's body is read only so that its connection can be used again, and only this far.
const ANSWER_BYTES: usize = 64 << 10;
const ANSWER_TIME: Duration = Duration::from_millis(100);

pub(super) struct Webhook {
    url: Url,
    origin: String,
    format: Format,
    off_host: Option<OffHost>,
    pub(super) headers: HeaderMap,
    pub(super) has_reply_to: bool,
    /// Every stored subscription has one.
    signer: Option<Signer>,
}

impl Webhook {
    pub(super) fn new(url: &str, subscription: &Subscription) -> Result<Self, String> {
        let url = Url::parse(url).map_err(|error| format!("`to` is not a URL: {error}"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(
                "`to` is listed, so it can hold no user or password; put Authorization in `headers`".into()
            );
        }
        let mut headers = HeaderMap::new();
        for (name, value) in subscription.headers() {
            let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value.trim()))
            else {
                return Err("`headers` has one that HTTP does not allow".into());
            };
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let signer = subscription.secret().map(Signer::new).transpose()?;
        let format = match subscription.format() {
            Format::Notification if !subscription.names_format() && is_of_a_router(&url) => Format::KnowNow,
            format => format,
        };
        Ok(Self {
            origin: url.origin().ascii_serialization(),
            url,
            format,
            off_host: (format == Format::KnowNow).then(|| OffHost::of(subscription)),
            headers,
            has_reply_to: subscription.reply_to().is_some(),
            signer,
        })
    }

    /// The URL's parser has given an address its usual spelling.
    pub(super) fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    pub(super) fn origin(&self) -> &str {
        &self.origin
    }

    pub(super) fn is_of_a_broker(&self) -> bool {
        self.url.path().contains(peers::TOPICS)
    }

    /// A warning, if a broker would not read its requests as they are meant.
    pub(super) fn mismatch(&self) -> Option<String> {
        let warning = match self.format {
            Format::KnowNow if self.is_of_a_broker() => {
                "a broker takes the format `knownow` at /kn/; at /v1/topics/ the whole form is an event's body"
            }
            Format::KnowNow => return None,
            _ if is_of_a_router(&self.url) => {
                "/kn reads every request as a form of KnowNow fields, which only the format `knownow` sends"
            }
            _ => return None,
        };
        Some(warning.into())
    }

    pub(super) fn pack(&self, notification: &Notification, broker: &Broker) -> Request {
        let mut request = match &self.off_host {
            Some(off_host) => {
                // The first call reads files, which `send` must not.
                let _ = broker.delivery.outbound.client_for(self.format);
                off_host.request(notification)
            }
            None => Request::new(self.format, notification),
        };
        request.add(peers::HOPS, &notification.event.hops.saturating_add(1).to_string());
        request.add_lineage(notification);
        if self.format == Format::Raw && self.is_of_a_broker() {
            request.add(peers::ENVELOPE, &broker.envelope(notification));
        } else if (self.off_host.is_some() || self.is_of_a_broker()) && notification.made().is_none() {
            request.add(peers::ORIGIN, &broker.origin_of(&notification.event));
        }
        let (id, seconds) = (notification.event.uid.to_string(), clock::now() / 1000);
        request.add("webhook-id", &id);
        request.add("webhook-timestamp", &seconds.to_string());
        if let Some(signer) = &self.signer {
            request.add("webhook-signature", &signer.sign(&id, seconds, &request.body));
        }
        request
    }

    pub(super) async fn send(&self, request: Request, outbound: &Outbound) -> Outcome {
        match self.post(request, outbound).await {
            Ok(response)
                if response.status().is_client_error()
                    && self.off_host.as_ref().is_some_and(|route| route.can_be_poisoned) =>
            {
                Outcome::Gone(format!("the destination answered {}", response.status()))
            }
            Ok(response) => conclude(response).await,
            Err(cause) => self.failure(&cause),
        }
    }

    /// As [`Webhook::send`], but a success is its response.
    pub(super) async fn ask(&self, request: Request, listening: Listening, outbound: &Outbound) -> Outcome {
        let exchange = async {
            match self.post(request, outbound).await {
                Ok(response) if response.status().is_success() => self.read(response, listening).await,
                Ok(response) => conclude(response).await,
                Err(cause) => self.failure(&cause),
            }
        };
        listening.bound(&self.origin, exchange).await
    }

    async fn read(&self, mut response: Response, listening: Listening) -> Outcome {
        let mut reply = Reply::default();
        loop {
            match response.chunk().await {
                Ok(Some(chunk)) if reply.body.len() + chunk.len() > listening.most_bytes => {
                    return listening.too_much();
                }
                Ok(Some(chunk)) => reply.body.extend_from_slice(&chunk),
                Ok(None) => break,
                Err(error) => return self.failure(&format!("the response broke off: {}", describe(error))),
            }
        }
        for (name, value) in response.headers() {
            let value = String::from_utf8_lossy(value.as_bytes()).into_owned();
            match name.as_str().strip_prefix("event-header-") {
                Some(own) if !own.is_empty() => reply.headers.push((own.to_owned(), value)),
                // Servers label an empty body too, which no such format could read.
                _ if name == CONTENT_TYPE && !reply.body.is_empty() => reply.content_type = Some(value),
                _ => {}
            }
        }
        Outcome::Responded(reply)
    }

    pub(super) fn failure(&self, cause: &str) -> Outcome {
        Outcome::Retry { cause: format!("{}: {cause}", self.origin), wait: None }
    }

    pub(super) async fn post(
        &self,
        Request { headers, body }: Request,
        outbound: &Outbound,
    ) -> Result<Response, String> {
        outbound.check_literal(self.host())?;
        let request = outbound
            .client_for(self.format)?
            .post(self.url.clone())
            .headers(headers)
            .headers(self.headers.clone());
        request.body(body).send().await.map_err(|error| match error.is_timeout() {
            true => format!("no answer within the time-out of {} s", outbound.timeout().as_secs_f64()),
            false => describe(error),
        })
    }
}

fn is_of_a_router(url: &Url) -> bool {
    url.path().split('/').nth(1) == Some("kn") && !url.path().contains(peers::TOPICS)
}

pub(super) async fn conclude(response: Response) -> Outcome {
    let wait = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
    let outcome = judge(response.status(), wait.and_then(|wait| retry_after(wait, clock::now())));
    let _ = tokio::time::timeout(ANSWER_TIME, drain(response)).await;
    outcome
}

async fn drain(mut response: Response) {
    let mut size = 0;
    while size < ANSWER_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        size += chunk.len();
    }
}

/// Nothing of an answer but its status is shown: a server may echo the request's headers.
fn judge(status: StatusCode, wait: Option<Duration>) -> Outcome {
    let reason = status.canonical_reason().map(|reason| format!(" {reason}")).unwrap_or_default();
    let cause = format!("the destination answered {}{reason}", status.as_u16());
    match status.as_u16() {
        200..=299 => Outcome::Delivered,
        300..=399 => Outcome::Retry { cause: cause + "; redirects are not followed", wait },
        410 => Outcome::Gone(cause + ", so the subscription is paused"),
        401 | 403 | 404 | 408 | 425 | 429 => Outcome::Retry { cause, wait },
        400..=499 => Outcome::Refused(cause),
        _ => Outcome::Retry { cause, wait },
    }
}

/// Seconds, or an HTTP date.
pub(crate) fn retry_after(value: &str, now: Timestamp) -> Option<Duration> {
    value.trim().parse().map(Duration::from_secs).ok().or_else(|| {
        let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
        (time.as_millisecond() - now).try_into().ok().map(Duration::from_millis)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let read = |value| retry_after(value, 1000).map(|wait| wait.as_secs());
        let values = ["7", "Thu, 01 Jan 1970 00:01:01 GMT", "Thu, 01 Jan 1970 00:00:00 GMT", "-1", "soon"];
        assert_eq!(values.map(read), [Some(7), Some(60), None, None, None]);
    }

    #[test]
    fn other_spellings_of_an_address_reach_the_guard_as_that_address() {
        for (url, host) in [
            ("http://2130706433/", "127.0.0.1"),
            ("http://0x7f.1/", "127.0.0.1"),
            ("http://0177.0.0.1./", "127.0.0.1"),
            ("http://[0:0::1]/", "[::1]"),
        ] {
            assert_eq!(Webhook::new(url, &Subscription::topic("/")).unwrap().host(), host);
        }
    }
}
