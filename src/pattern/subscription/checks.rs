//! Which keys go together, where that needs no query to be parsed.

use super::{Keys, Subscription, SubscriptionError};
use crate::graph::topic::normalize_destination;
use crate::pattern::login::Login;
use crate::pattern::sending::{self, Format, Onward};

const MAX_ID_LENGTH: usize = 256;

impl Subscription {
    pub(super) fn check_id(&self) -> Result<(), SubscriptionError> {
        let fault = match self.id() {
            Some("") => "is empty".to_owned(),
            Some("." | "..") => "cannot be part of a URL".to_owned(),
            Some(id) if id.len() > MAX_ID_LENGTH => {
                format!("is longer than the limit of {MAX_ID_LENGTH} bytes")
            }
            Some(id) if id.contains(char::is_control) => "has a control character".to_owned(),
            _ => return Ok(()),
        };
        Err(SubscriptionError(format!("the subscription's `id` {fault}")))
    }

    /// Refuses the keys that only a subscription with a journal can honour.
    pub(crate) fn check_live(&self) -> Result<(), SubscriptionError> {
        let kept = [
            ("to", self.0.to.is_some()),
            ("once", self.0.once.is_some()),
            ("slice", self.0.slice.is_some()),
            ("slices", self.0.slices.is_some()),
            ("otherwise", self.is_otherwise()),
            ("knownow", self.0.knownow.is_some()),
        ];
        match kept.into_iter().find(|(_, is_given)| *is_given) {
            Some((key, _)) => {
                Err(SubscriptionError(format!("a live stream takes no `{key}`; a subscription does")))
            }
            None => Ok(()),
        }
    }

    pub(super) fn check_sending(&self) -> Result<(), String> {
        let Keys { to, format, headers, secret, .. } = &self.0;
        to.as_deref().map_or(Ok(()), sending::check_to)?;
        if self.0.delay.is_some() && self.delay().is_none() {
            return Err("the key `delay` must be a number of seconds, from 0 to 999999999".into());
        }
        if self.0.delay.is_some() && (self.to_topic().is_none() || self.knownow().is_some()) {
            return Err("the key `delay` needs a topic in `to`, and no `knownow`".into());
        }
        if let Some(reply_to) = &self.0.reply_to {
            normalize_destination(reply_to).map_err(|cause| format!("in `reply_to`: {cause}"))?;
            if !sending::is_topic(reply_to) {
                return Err("the key `reply_to` must be a topic, which starts with /".into());
            }
            if !matches!(self.onward(false), Onward::Webhook { .. }) {
                return Err("the key `reply_to` needs the URL of a webhook, or one for MQTT, AMQP or NATS, in `to`, and no `knownow`".into());
            }
        }
        if self.replies() && self.knownow().is_some() {
            return Err("a KnowNow route cannot lead to \"reply\"".into());
        }
        if self.has_filters() && to.is_none() {
            return Err("the key `filters` needs a `to`".into());
        }
        self.check_gateway()?;
        if self.url().is_none() {
            let given =
                [("format", format.is_some()), ("headers", headers.is_some()), ("secret", secret.is_some())];
            let stray = given.into_iter().find(|(_, is_given)| *is_given);
            return stray.map_or(Ok(()), |(key, _)| Err(format!("the key `{key}` needs a URL in `to`")));
        }
        headers.as_ref().map_or(Ok(()), |headers| sending::check_headers(&headers.0))
    }

    fn check_gateway(&self) -> Result<(), String> {
        let Keys { secret, knownow, .. } = &self.0;
        match (self.gateway(), self.login()) {
            (None, None) => Ok(()),
            (None, Some(_)) => Err(
                "the key `login` needs a gateway's URL in `to`; a webhook takes Authorization in `headers`"
                    .into(),
            ),
            _ if secret.is_some() || knownow.is_some() || self.format() == Format::KnowNow => {
                Err("`secret` and KnowNow need a URL that starts with http:// or https:// in `to`".into())
            }
            (_, login) => login.map_or(Ok(()), Login::check).map_err(|cause| format!("in `login`: {cause}")),
        }
    }
}
