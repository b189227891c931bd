//! A destination in a system that is not reached by HTTP. The layer above knows the protocols.

use std::sync::Arc;

use bytes::Bytes;
use reqwest::header::CONTENT_TYPE;

use super::destination::{Answer, Listening, Outcome};
use super::request::Request;
use crate::broker::Broker;
use crate::broker::gateways::{Outgoing, Outlet, Unsent};
use crate::broker::notification::Notification;
use crate::lift::cloudevents;
use crate::pattern::{Format, Subscription};
use crate::rules;

pub(super) struct Gateway {
    /// A subscription may have been stored by a program with other features or settings. Its events then wait.
    pub(super) outlet: Result<Arc<dyn Outlet>, String>,
    format: Format,
    headers: Vec<(String, String)>,
    pub(super) has_reply_to: bool,
}

pub(super) struct Messages {
    broker: Arc<Broker>,
    /// At least one.
    all: Vec<Outgoing>,
}

impl Gateway {
    pub(super) fn new(subscription: &Subscription, broker: &Broker) -> Self {
        let outlets = broker.settings.outlets.clone().ok_or_else(|| "this broker has no gateways".to_owned());
        Self {
            outlet: outlets.and_then(|outlets| outlets.outlet(subscription)),
            format: subscription.format(),
            headers: subscription.headers().map(|(name, value)| (name.clone(), value.clone())).collect(),
            has_reply_to: subscription.reply_to().is_some(),
        }
    }

    pub(super) fn server(&self) -> &str {
        self.outlet.as_ref().map_or("gateway", |outlet| outlet.server())
    }

    pub(super) fn takes_batches(&self) -> bool {
        !self.has_reply_to && self.outlet.as_ref().is_ok_and(|outlet| outlet.takes_batches())
    }

    pub(super) fn pack<'a>(
        &self,
        notifications: impl Iterator<Item = &'a Notification>,
        broker: &Arc<Broker>,
    ) -> Messages {
        let all = notifications.map(|notification| self.message(notification, broker)).collect();
        Messages { broker: broker.clone(), all }
    }

    fn message(&self, notification: &Notification, broker: &Broker) -> Outgoing {
        let event = &notification.event;
        let mut headers = match notification.outputs().as_deref() {
            None => event.headers.clone(),
            Some([only]) => only.headers_over(&rules::inherited_headers(&event.headers, event.uid)),
            Some(_) => rules::inherited_headers(&event.headers, event.uid),
        };
        let payload = match (self.format, notification.made()) {
            (Format::Raw, None) => (event.content_type.clone(), event.body.clone()),
            (Format::Raw, Some((content_type, body))) => {
                (content_type.to_owned(), Bytes::copy_from_slice(body))
            }
            (format, _) => {
                let request = Request::new(format, notification);
                let mut content_type = String::new();
                headers.retain(|(name, _)| !name.starts_with(cloudevents::PREFIX));
                for (name, value) in &request.headers {
                    let value = String::from_utf8_lossy(value.as_bytes()).into_owned();
                    if name == CONTENT_TYPE {
                        content_type = value;
                    } else {
                        // The encoding is HTTP's.
                        let value = percent_encoding::percent_decode_str(&value).decode_utf8_lossy();
                        headers.push((name.to_string(), value.into_owned()));
                    }
                }
                (content_type, request.body.into())
            }
        };
        headers.retain(|(name, _)| !self.headers.iter().any(|(own, _)| own.eq_ignore_ascii_case(name)));
        headers.extend(self.headers.iter().cloned());
        broker.outgoing(notification, payload, headers)
    }

    pub(super) async fn send(&self, Messages { broker, all }: Messages) -> Answer {
        let sent = async { self.outlet.clone()?.send(all, broker).await };
        match sent.await {
            Ok(refused) => Answer { outcome: Outcome::Delivered, refused },
            Err(unsent) => outcome(unsent).into(),
        }
    }

    pub(super) async fn ask(&self, Messages { broker, mut all }: Messages, listening: Listening) -> Outcome {
        let exchange = async {
            let asked = async { self.outlet.clone()?.ask(all.swap_remove(0), broker).await };
            match asked.await {
                Ok(reply) if reply.body.len() > listening.most_bytes => listening.too_much(),
                Ok(reply) => Outcome::Responded(reply),
                Err(unsent) => outcome(unsent),
            }
        };
        listening.bound(self.server(), exchange).await
    }
}

fn outcome(unsent: Unsent) -> Outcome {
    match unsent {
        Unsent::Retry(cause) => Outcome::Retry { cause, wait: None },
        Unsent::Refused(cause) => Outcome::Refused(cause),
    }
}
