//! From a subscription's keys to its pattern.

use std::collections::BTreeMap;
use std::sync::Arc;

use percent_encoding::percent_decode_str;

use super::{Keys, Subscription, SubscriptionError};
use crate::graph::topic::{MAILBOX, has_wildcard, is_mailbox, normalize_filter, normalize_topic};
use crate::pattern::dialect::{self, Condition};
use crate::pattern::sending::{self, Route};
use crate::pattern::survey::unknown_graph;
use crate::pattern::template::{Context, EVENT_PARAMETER, ROWS_PARAMETER, Transformer, placeholders};
use crate::pattern::{KnowNow, Pattern, PatternLimits, Query, Slicing, slice};

impl Subscription {
    /// Checks and parses what the subscription asks of an event.
    pub fn pattern(&self) -> Result<Pattern, SubscriptionError> {
        self.pattern_within(PatternLimits::default())
    }

    pub(crate) fn pattern_within(&self, limits: PatternLimits) -> Result<Pattern, SubscriptionError> {
        self.check_sending().map_err(SubscriptionError)?;
        let pattern = self.parse(limits)?;
        pattern.filters().map_or(Ok(()), |filters| filters.check()).map_err(SubscriptionError)?;
        match pattern.flaw() {
            Some(flaw) => Err(SubscriptionError(flaw.into())),
            None => Ok(pattern),
        }
    }

    /// The pattern of a subscription that is in a store already. One that was taken with a regular
    /// expression that cannot be used must not keep the broker from starting.
    pub(crate) fn accepted_pattern(&self) -> Result<Pattern, SubscriptionError> {
        self.parse(PatternLimits::WIDEST)
    }

    pub(in crate::pattern) fn parse(&self, limits: PatternLimits) -> Result<Pattern, SubscriptionError> {
        self.check_id()?;
        let Keys { topic, sparql, to, transform, once, .. } = &self.0;
        if let Some(Err(cause)) = self.errors().map(normalize_topic) {
            return Err(SubscriptionError(format!("in `errors`: {cause}")));
        }
        let mut warnings = Vec::new();
        let topic = topic.as_deref().map(normalize_filter).transpose().map_err(SubscriptionError)?;
        let query = sparql.as_deref().map(|text| Query::parse(text, limits, &mut warnings));
        let mut query = query.transpose().map_err(SubscriptionError)?;
        let mut conditions = self.other_conditions(limits, &mut warnings).map_err(SubscriptionError)?;
        if topic.is_none() && query.is_none() && conditions.is_empty() {
            return Err(SubscriptionError(
                "a subscription needs a `sparql` query, a `topic`, a `selector`, a `pattern`, an `xpath` or a `regex`"
                    .into(),
            ));
        }
        let variables = || query.as_ref().map(Query::variables).unwrap_or_default();
        // A library that builds URLs may have encoded the braces, and gateways decode them.
        let gateway = self.gateway().map(|to| percent_decode_str(to).decode_utf8_lossy());
        if let Some(Err(cause)) = gateway.as_deref().map(|to| placeholders(to, Some(&variables()))) {
            return Err(SubscriptionError(format!("in `to`: {cause}")));
        }
        let transform = transform.as_ref().map(|transform| {
            let is_construct = query.as_ref().is_some_and(Query::is_construct);
            transform.parse(&Context {
                variables: &variables(),
                is_construct,
                regex: self.0.regex.as_deref(),
            })
        });
        let transform =
            transform.transpose().map_err(|cause| SubscriptionError(format!("in `transform`: {cause}")))?;
        let once = once.as_ref().map(|once| once.parse(query.as_ref(), limits, &mut warnings)).transpose();
        let once = once.map_err(|cause| SubscriptionError(format!("in `once`: {cause}")))?;
        let slices = self.slices(topic.as_deref(), limits, &mut warnings).map_err(SubscriptionError)?;
        if let (Some(query), Some(slices)) = (&mut query, &slices) {
            query.declare(slices.iter().flat_map(Slicing::graphs));
        }
        let filters = self.0.filters.as_ref().map(|filters| filters.parse(limits)).transpose();
        let filters = filters.map_err(SubscriptionError)?.map(Arc::new);
        warnings.extend(filters.iter().flat_map(|filters| filters.warnings()));
        let onward = self.onward(matches!(transform, Some(Transformer::Xslt(_))));
        let (transform, once) = (transform.map(Arc::new), once.map(Arc::new));
        let reroutes = filters.as_ref().is_some_and(|filters| filters.targets().next().is_some());
        if (reroutes || (to.is_some() && self.url().is_none())) && topic.as_deref().is_some_and(is_mailbox) {
            return Err(SubscriptionError(format!("no route leads out of a {MAILBOX} to another topic")));
        }
        let is_fit = |topic: &str| !has_wildcard(topic) && (to.is_some() || is_mailbox(topic));
        if self.knownow().is_some() && !topic.as_deref().is_some_and(is_fit) {
            return Err(SubscriptionError(format!(
                "the key `knownow` needs a `topic` with no wildcard, and a `to` unless that is a {MAILBOX}"
            )));
        }
        let (label, knownow_until) =
            (self.knownow().and_then(KnowNow::label), self.knownow().map(KnowNow::expires));
        let is_rewritten = self.knownow().is_some_and(|knownow| knownow.transform().is_some());
        let is_reshaped = transform.is_some() || query.as_ref().is_some_and(Query::is_construct);
        if is_rewritten && (is_reshaped || to.is_none()) {
            return Err(SubscriptionError(
                "kn_content_transform needs a `to`, and no other transform".into(),
            ));
        }
        let mut names = slices.as_deref().unwrap_or_default().iter().map(|slice| slice.name.as_str());
        if matches!(transform.as_deref(), Some(Transformer::Xslt(_)))
            && let Some(name) = names.find(|name| [EVENT_PARAMETER, ROWS_PARAMETER].contains(name))
        {
            return Err(SubscriptionError(format!(
                "a stylesheet has $tw:{name} already, so no slice can have that name"
            )));
        }
        if slices.is_some() && filters.as_ref().is_some_and(|filters| filters.has_transform()) {
            return Err(SubscriptionError(
                "a rule with slices is decided before its `filters`, so none of them can transform".into(),
            ));
        }
        let is_plain = !(is_reshaped || is_rewritten)
            && once.is_none()
            && self.delay().is_none()
            && slices.is_none()
            && !self.is_otherwise()
            && !filters.as_ref().is_some_and(|filters| filters.has_transform());
        let route = self.to_topic().filter(|_| is_plain).map(|to| {
            Arc::new(Route {
                id: self.id().unwrap_or_default().into(),
                to: to.into(),
                filters: filters.clone(),
                label,
            })
        });
        conditions.extend(query.map(Condition::sparql));
        Ok(Pattern {
            topic,
            conditions,
            warnings,
            transform,
            filters,
            once,
            slices,
            is_otherwise: self.is_otherwise(),
            onward,
            is_sent: to.is_some(),
            is_local: to.as_deref().is_some_and(sending::is_topic),
            knownow_until,
            route,
        })
    }

    /// Also checks `otherwise`, the other key that looks beyond one match.
    fn slices(
        &self,
        topic: Option<&str>,
        limits: PatternLimits,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Arc<[Slicing]>>, String> {
        if self.is_otherwise() && (topic.is_none() || self.replay().is_some()) {
            return Err(
                "`otherwise` needs the `topic` of the rules that it follows, and takes no `replay`".into()
            );
        }
        let mut own_warnings = Vec::new();
        let given = (self.0.slice.as_deref(), self.0.slices.as_ref());
        let slices = slice::parse(given, topic, limits, &mut own_warnings)?;
        for graph in slices.iter().flat_map(Slicing::graphs) {
            warnings.retain(|warning| *warning != unknown_graph(&graph));
        }
        warnings.append(&mut own_warnings);
        Ok((!slices.is_empty()).then(|| slices.into()))
    }

    /// Those of the keys that are not SPARQL.
    fn other_conditions(
        &self,
        limits: PatternLimits,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Condition>, String> {
        let Keys { selector, pattern, xpath, namespaces, regex, .. } = &self.0;
        if namespaces.is_some() && xpath.is_none() {
            return Err("the key `namespaces` needs an `xpath`".into());
        }
        let none = BTreeMap::new();
        let namespaces = namespaces.as_ref().unwrap_or(&none);
        let compiled = [
            selector.as_deref().map(|text| dialect::selector::compile(text, limits, warnings)),
            pattern.as_deref().map(|json| dialect::event_pattern::compile(json, limits, warnings)),
            xpath.as_deref().map(|text| dialect::xpath::compile(text, namespaces, limits, warnings)),
            regex.as_deref().map(|text| dialect::regex::compile(text, limits, warnings)),
        ];
        compiled.into_iter().flatten().collect()
    }
}
