//! Checking and compiling a subscription, before it is saved.

use super::delivery::signature::new_secret;
use super::reports::ERRORS;
use super::roster::Role;
use super::subscriptions::stored_subscription;
use super::{Broker, BrokerError, Saved, clock};
use crate::graph::topic::{is_metadata, normalize_destination};
use crate::matcher::Compiled;
use crate::pattern::{Pattern, Replay, Slicing, Subscription};
use crate::store::{CANDIDATE, OntologyRevision, RevisionId, StoredSubscription, Uid};

/// A subscription that is checked and compiled.
pub(crate) struct Prepared {
    pub(super) id: String,
    pub(super) definition: String,
    pub(super) is_sent: bool,
    /// Then its definition is not what is shown, and may lack its secret as yet.
    has_url: bool,
    pub(super) compiled: Compiled,
    pub(super) compiled_for: OntologyRevision,
    pub(super) role: Role,
    pub(super) has_candidates: bool,
    /// The members of each slice.
    pub(super) slices: Vec<Pattern>,
    pub(super) replay: Option<Replay>,
    warnings: Vec<String>,
}

impl Prepared {
    /// What the matcher and the match sets call this revision of it.
    pub(super) fn number(&self, revision: RevisionId) -> RevisionId {
        if self.has_candidates { revision | CANDIDATE } else { revision }
    }

    /// Gives a webhook that has no secret that of the one it replaces, else a new one.
    pub(super) fn finish(&mut self, old: Option<&StoredSubscription>) -> Result<Saved, BrokerError> {
        let (mut definition, mut secret) = (self.definition.clone(), None);
        if self.has_url {
            let mut new =
                Subscription::from_json(definition.as_bytes()).expect("it was written from a subscription");
            let old = old.map(|old| stored_subscription(&old.revision)).transpose()?;
            let kept = old.as_ref().and_then(Subscription::secret);
            // Only HTTP requests are signed.
            if new.gateway().is_none() {
                let chosen = new.secret().or(kept).map_or_else(new_secret, str::to_owned);
                new = new.with_secret(&chosen);
                (self.definition, secret) = (new.to_json(), kept.is_none().then_some(chosen));
            }
            definition = new.shown().to_json();
        }
        let warnings = std::mem::take(&mut self.warnings);
        Ok(Saved { id: self.id.clone(), definition, created: old.is_none(), secret, warnings })
    }
}

/// Whether saving `given` would change nothing. A secret that it leaves out is kept.
pub(super) fn is_stored_as(stored: &StoredSubscription, given: &Subscription) -> bool {
    stored_subscription(&stored.revision).is_ok_and(|stored| {
        match (given.url(), given.secret(), stored.secret()) {
            (Some(_), None, Some(secret)) if given.gateway().is_none() => {
                given.clone().with_secret(secret) == stored
            }
            _ => *given == stored,
        }
    })
}

impl Broker {
    /// The costly half of subscribing, which takes no lock. A missing id is generated.
    pub(crate) fn prepare(&self, owner: &str, subscription: Subscription) -> Result<Prepared, BrokerError> {
        let id = subscription.id().map_or_else(|| Uid::generate(clock::now()).to_string(), str::to_owned);
        let subscription = subscription.with_id(id);
        let pattern = self.check_pattern(&subscription)?;
        self.prepare_checked(owner, subscription, &pattern)
    }

    /// For one that has an id, with its pattern.
    pub(super) fn prepare_checked(
        &self,
        owner: &str,
        subscription: Subscription,
        pattern: &Pattern,
    ) -> Result<Prepared, BrokerError> {
        self.access.check_filter(owner, pattern.topic())?;
        self.check_journal(owner, pattern)?;
        let slices = Vec::from_iter(pattern.slices().iter().map(Slicing::members));
        for members in &slices {
            self.access.check_filter(owner, members.topic())?;
            self.check_journal(owner, members)?;
        }
        if let Some(errors) = subscription.errors() {
            let errors = normalize_destination(errors)
                .map_err(|cause| BrokerError::Invalid(format!("in `errors`: {cause}")))?;
            if errors != ERRORS {
                self.check_publish(owner, &errors)?;
            }
        }
        // A KnowNow route may lead nowhere, and is poisoned by its first event.
        let to = subscription.to_topic().filter(|to| subscription.knownow().is_none() || !is_metadata(to));
        to.map_or(Ok(()), |topic| self.check_publish(owner, &topic))?;
        subscription.reply_to().map_or(Ok(()), |topic| self.check_publish(owner, &topic))?;
        pattern.filters().map_or(Ok(()), |filters| self.check_reroutes(owner, filters))?;
        subscription.delay().map_or(Ok(()), |delay| self.check_delay(clock::millis(delay)))?;
        let mut warnings = pattern.warnings().to_vec();
        warnings.extend(self.check_destination(&subscription)?);
        let index = self.knowledge.index();
        Ok(Prepared {
            is_sent: pattern.is_sent(),
            has_url: subscription.url().is_some(),
            id: subscription.id().unwrap_or_default().to_owned(),
            definition: subscription.to_json(),
            compiled: index.matcher.compile(&pattern.trigger()),
            compiled_for: index.ontology,
            role: Role::of(pattern),
            has_candidates: pattern.has_candidates(),
            slices,
            replay: subscription.replay(),
            warnings,
        })
    }
}
