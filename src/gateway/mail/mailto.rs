//! `mailto:` in a subscription's `to`.

use std::sync::Arc;

use super::letter::Letter;
use super::relay::{Link, Relay};
use crate::broker::Broker;
use crate::broker::gateways::{Outgoing, Unsent};
use crate::broker::peers::Refusal;
use crate::gateway::address::{Server, split_query};
use crate::gateway::blanks::Blanks;
use crate::gateway::options::{Options, decoded};
use crate::gateway::outlets::{Context, Target};
use crate::pattern::Subscription;

/// Servers must take 100.
const MOST_RECIPIENTS: usize = 100;
const SUBJECT: &str = "Event on {{event.topic}}";

pub(super) struct Mailto {
    relay: Arc<Relay>,
    recipients: Vec<Blanks>,
    subject: Blanks,
}

impl Mailto {
    pub(super) fn new(subscription: &Subscription, relay: Option<Arc<Relay>>) -> Result<Self, String> {
        let relay =
            relay.ok_or("this broker sends no mail, since its configuration has no section [mail]")?;
        let to = subscription.gateway().unwrap_or_default();
        let (list, query) = split_query(to.split_once(':').map_or("", |(_, rest)| rest));
        if list.starts_with("//") {
            return Err("`mailto:` has no `//`".into());
        } else if subscription.login().is_some() {
            return Err("mail leaves by the operator's relay, so it takes no `login`".into());
        }
        let mut options = Options::default();
        options.add_query(query)?;
        let subject = Blanks::parse(options.text("subject")?.as_deref().unwrap_or(SUBJECT))?;
        options.finish()?;
        let recipient = |text: &str| {
            let text = decoded(text)?;
            let blanks = Blanks::parse(&text)?;
            let has_fixed_domain = text.rsplit("}}").next().is_some_and(|end| end.contains('@'));
            if blanks.is_fixed() || has_fixed_domain {
                relay.recipient(&blanks.sample("a"))?;
            }
            Ok::<_, String>(blanks)
        };
        let recipients: Vec<_> = list.split(',').map(recipient).collect::<Result<_, _>>()?;
        if recipients.len() > MOST_RECIPIENTS {
            return Err(format!("it has more than {MOST_RECIPIENTS} recipients"));
        }
        Ok(Self { relay, recipients, subject })
    }

    /// It gives what was refused for good. One recipient's fault does not keep the mail from the others.
    async fn post(&self, link: &mut Link, message: &Outgoing) -> Result<Vec<String>, String> {
        let (mut recipients, mut refusals) = (Vec::new(), Vec::new());
        for blanks in &self.recipients {
            match self.relay.recipient(&blanks.text(message)) {
                Ok(recipient) if recipients.contains(&recipient) => {}
                Ok(recipient) => recipients.push(recipient),
                Err(cause) => refusals.push(cause),
            }
        }
        if recipients.is_empty() {
            return Ok(refusals);
        }
        let (from, subject) = (&self.relay.from, self.subject.text(message));
        // Mail servers drop a second mail with one Message-ID, and two subscriptions may send one event.
        let all = recipients.iter().map(ToString::to_string).chain([subject.clone()]);
        let digest = blake3::hash(Vec::from_iter(all).join("\n").as_bytes()).to_hex();
        let id = format!("<{}.{}@{}>", message.uid, &digest[..8], from.email.domain());
        match (Letter { from, to: &recipients, subject, id }).around(message) {
            Ok(mail) => refusals.extend(link.send(&from.email, &recipients, &mail).await?),
            Err(cause) => refusals.push(cause),
        }
        Ok(refusals)
    }
}

impl Target for Mailto {
    type Connection = Link;
    const SYSTEM: &'static str = "mail";
    /// A try that failed part way would repeat mail that people have got.
    const TAKES_BATCHES: bool = false;

    fn server(&self) -> &Server {
        &self.relay.server
    }

    async fn connect(&self, broker: &Arc<Broker>) -> Result<Link, String> {
        self.relay.connect(broker).await
    }

    async fn send(
        &self,
        link: &mut Link,
        messages: &[Outgoing],
        _: Context<'_>,
    ) -> Result<Vec<Refusal>, Unsent> {
        let mut refused = Vec::new();
        for (index, message) in messages.iter().enumerate() {
            let causes = self.post(link, message).await?;
            if !causes.is_empty() {
                refused.push(Refusal { index, detail: causes.join("; ") });
            }
        }
        Ok(refused)
    }
}
