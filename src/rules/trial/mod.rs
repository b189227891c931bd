//! Running whole chains of rules with no broker: each event in order, and then what the rules make of it.
//!
//! Time stands still while the inputs arrive. After the last it jumps from one delayed output to the next.

mod agenda;
mod setting;
mod shown;

use std::time::{Duration, Instant, SystemTime};

use foldhash::HashMap;

use self::agenda::{Agenda, Entrant, Lineage};
#[cfg(feature = "cli")]
pub(crate) use self::setting::needs_a_trial;
pub(crate) use self::setting::{Bounds, Cast, Rule, Setting};
pub(crate) use self::shown::{Fate, Origin, Outcome, OutputView, RuleView};
use self::shown::{MemberView, SliceView};
use super::slices::Gathered;
use super::{Decision, Firing, Input, Output, Rehearsal, apply, inherited_headers};
use crate::graph::topic::topic_matches;
use crate::lift::{Document, Event, LiftError};
use crate::matcher::{Answer, Explainer, Explanation, Matches};

/// One event in one topic, and what the subscriptions made of it.
pub(crate) struct Step {
    pub(crate) name: String,
    /// None for an input.
    pub(crate) origin: Option<Origin>,
    /// By number, ascending.
    pub(crate) outcomes: Vec<(u64, Outcome)>,
    /// By the number of its explainer.
    pub(crate) explanations: Vec<(u64, Explanation, Vec<SliceView>)>,
    /// Beside explanations: the other rules that failed, and why. The chain may end there.
    pub(crate) failures_aside: Vec<(String, String)>,
}

impl Step {
    /// Each explanation, with what its subscription did.
    pub(crate) fn into_explained(self) -> impl Iterator<Item = (u64, Explanation, RuleView)> {
        let mut outcomes: HashMap<_, _> = self.outcomes.into_iter().collect();
        self.explanations.into_iter().map(move |(number, explanation, slices)| {
            (number, explanation, RuleView::new(self.origin.clone(), outcomes.remove(&number), slices))
        })
    }
}

pub(crate) struct Trial<'a> {
    setting: &'a dyn Setting,
    bounds: Bounds,
    start: Instant,
    /// Their numbers are their places.
    explainers: &'a [&'a Explainer],
    rehearsal: Rehearsal,
    agenda: Agenda,
    matches: Matches,
    /// By uid and topic: the names of the events so far, if any subscription is explained.
    names: HashMap<(String, String), String>,
}

impl<'a> Trial<'a> {
    /// `numbers` has at least the subscriptions with candidates, and if one is an `otherwise`, those with a `to`.
    pub(crate) fn new(
        setting: &'a dyn Setting,
        bounds: Bounds,
        numbers: impl IntoIterator<Item = u64>,
        explainers: &'a [&'a Explainer],
    ) -> Self {
        let ontology = setting.matcher().ontology().clone();
        let mut rehearsal = Rehearsal::new(ontology, bounds.steps, bounds.slice_bytes);
        for number in numbers {
            setting.rule(number).into_iter().for_each(|rule| rehearsal.add(number, rule.pattern));
        }
        let (matches, names) = Default::default();
        Self {
            setting,
            bounds,
            start: Instant::now(),
            explainers,
            rehearsal,
            agenda: Agenda::new(bounds),
            matches,
            names,
        }
    }

    /// Takes an input. Its step and those of what comes of it at once are the next.
    pub(crate) fn feed(&mut self, name: &str, uid: Option<&str>, event: Event) {
        self.agenda.begin(name, uid, event);
    }

    /// Lets the first delayed event come due, if there is one.
    pub(crate) fn advance(&mut self) -> bool {
        self.agenda.advance()
    }

    /// The error is an event's name, and why it could not be matched.
    pub(crate) fn step(&mut self) -> Option<Result<Step, (String, LiftError)>> {
        let mut entrant = self.agenda.pop()?;
        Some(self.run(&mut entrant).map_err(|error| (entrant.name, error)))
    }

    fn run(&mut self, entrant: &mut Entrant) -> Result<Step, LiftError> {
        self.setting.matcher().matches(&mut entrant.event, &mut self.matches)?;
        let mut outcomes = HashMap::<u64, Outcome>::default();
        let mut numbers = self.matches.ids().to_vec();
        numbers.sort_unstable();
        numbers.retain(|number| {
            let is_new = entrant.lineage.maker != Some(*number) && self.agenda.give(&entrant.uid, *number);
            outcomes.extend((!is_new).then(|| (*number, Outcome::of(Fate::Spared))));
            is_new
        });
        let failures = self.matches.failures().iter();
        let mut failed: Vec<_> = failures.map(|(number, error)| (*number, error.to_string())).collect();
        let undecided: Vec<_> = failed.iter().map(|(number, _)| *number).collect();
        failed.extend(self.rehearsal.admit(&mut entrant.event, &entrant.uid));
        let explanations = self.explain(entrant)?;

        let decisions = self.rehearsal.decide(&entrant.event, &numbers, &undecided);
        let mut decisions: HashMap<_, _> = decisions.into_iter().collect();
        for number in numbers {
            let rule = self.setting.rule(number);
            let outcome = match (rule, decisions.remove(&number)) {
                (None, _) => Outcome::of(Fate::Fired),
                (Some(rule), None) => self.fire((number, rule), entrant, Firing::default())?,
                (Some(rule), Some(Decision::Fired(firing))) => self.fire((number, rule), entrant, firing)?,
                (Some(rule), Some(Decision::Passed)) if rule.pattern.is_otherwise() => {
                    Outcome::of(Fate::PassedOver)
                }
                (_, Some(Decision::Passed)) => continue,
                (_, Some(Decision::Repeat)) => Outcome::of(Fate::Repeat),
                (_, Some(Decision::Failed(cause))) => {
                    Outcome { error: Some(cause), ..Outcome::of(Fate::Undecided) }
                }
            };
            outcomes.insert(number, outcome);
        }
        for (number, cause) in failed {
            outcomes.entry(number).or_insert_with(|| Outcome::of(Fate::Undecided)).error.get_or_insert(cause);
        }
        let mut outcomes: Vec<_> = outcomes.into_iter().collect();
        outcomes.sort_unstable_by_key(|(number, _)| *number);
        let is_aside = |number: u64| !self.explainers.is_empty() && number >= self.explainers.len() as u64;
        let failures_aside = outcomes
            .iter()
            .filter(|(number, _)| is_aside(*number))
            .filter_map(|(number, outcome)| {
                Some((self.setting.rule(*number)?.id.to_owned(), outcome.error.clone()?))
            })
            .collect();
        Ok(Step {
            name: entrant.name.clone(),
            origin: entrant.origin(),
            outcomes,
            explanations,
            failures_aside,
        })
    }

    /// An input is explained to every subscription, and what rules make to those whose topics cover it.
    fn explain(&mut self, entrant: &Entrant) -> Result<Vec<(u64, Explanation, Vec<SliceView>)>, LiftError> {
        let place = |uid: &str, event: &Event| (uid.to_owned(), event.topic().unwrap_or("/").to_owned());
        let mut explanations = Vec::new();
        for (number, explainer) in (0..).zip(self.explainers) {
            let (uid, topic) = place(&entrant.uid, &entrant.event);
            let filter = self.setting.rule(number).and_then(|rule| rule.pattern.topic());
            let is_covered = filter.is_none_or(|filter| topic_matches(filter, &topic));
            self.names.entry((uid, topic)).or_insert_with(|| entrant.name.clone());
            if !is_covered && entrant.lineage.cause.is_some() {
                continue;
            }
            // Why its slices cannot be found comes with the decision.
            let seen = is_covered.then(|| self.rehearsal.look(number, &entrant.event).ok()).flatten();
            let (mut event, gathered) = seen.unwrap_or_else(|| (entrant.event.clone(), Gathered::default()));
            let slices = gathered.slices.into_iter().zip(gathered.keys).map(|(slice, keys)| {
                let members = slice.members.into_iter().map(|member| MemberView {
                    event: self.names.get(&place(&member.uid, &member.event)).cloned().unwrap_or_default(),
                    uid: member.uid,
                });
                SliceView { name: slice.name, keys, members: members.collect() }
            });
            explanations.push((number, explainer.explain(&mut event)?, slices.collect()));
        }
        Ok(explanations)
    }

    fn fire(
        &mut self,
        (number, rule): (u64, Rule<'_>),
        entrant: &mut Entrant,
        mut firing: Firing,
    ) -> Result<Outcome, LiftError> {
        let failure = |cause| Outcome { error: Some(cause), ..Outcome::of(Fate::Failed) };
        if self.start.elapsed() > self.bounds.time {
            return Ok(failure(format!(
                "the trial is over its limit of {} seconds",
                self.bounds.time.as_secs()
            )));
        }
        let answer = match firing.answer.take() {
            Some(answer) => answer,
            None if !rule.pattern.has_answer() => Answer::Boolean(true),
            None => match self.setting.matcher().answer(rule.pattern, &mut entrant.event) {
                Ok(answer) => answer,
                Err(cause) => return Ok(failure(cause.to_string())),
            },
        };
        let to = rule.keys.to_topic();
        let is_made =
            rule.pattern.transform().is_some() || (to.is_some() && matches!(answer, Answer::Graph(_)));
        let input = Input {
            event: &entrant.event,
            uid: &entrant.uid,
            answer: &answer,
            slices: &firing.gathered.slices,
        };
        let made = match is_made
            .then(|| apply(rule.pattern, &input, self.setting.mappings()))
            .transpose()?
            .transpose()
        {
            Ok(made) => made,
            Err(cause) => return Ok(Outcome { answer: Some(answer), ..failure(cause) }),
        };
        self.rehearsal.settle(number, &firing);
        let sent = match (to, made) {
            (None, made) => Ok(made.into_iter().flatten().map(OutputView::of).collect()),
            (Some(to), None) => self.pass_on((number, rule), entrant, &to),
            (Some(to), Some(made)) => self.publish((number, rule), entrant, &to, made),
        };
        let outcome = match sent {
            Ok(outputs) => Outcome { outputs, error: firing.doubt, ..Outcome::of(Fate::Fired) },
            Err(cause) => failure(cause),
        };
        Ok(Outcome { answer: Some(answer), ..outcome })
    }

    /// A route's copy is the same event, which enters a topic once. One that is held back is a new event.
    fn pass_on(
        &mut self,
        (number, rule): (u64, Rule<'_>),
        cause: &Entrant,
        to: &str,
    ) -> Result<Vec<OutputView>, String> {
        let (name, delay) = (format!("{} > {}", cause.name, rule.id), rule.keys.delay());
        let mut lineage = self.lineage_after(cause, delay)?;
        let (uid, event) = if delay.is_some() {
            lineage.maker = Some(number);
            let (mut graph, mut event) = (Vec::new(), self.setting.mappings().new_event());
            cause.event.freeze(&mut graph);
            let headers = inherited_headers(cause.event.headers(), &cause.uid);
            let document = Document::new(cause.event.body()).content_type(cause.event.content_type());
            let document = document.topic(to).headers(&headers).time(time_after(cause, delay));
            event.thaw(&graph, &document).map_err(|error| error.to_string())?;
            (None, event)
        } else if self.agenda.enter(&cause.uid, to) {
            let mut event = cause.event.clone();
            event.set_topic(to);
            (Some(cause.uid.as_str()), event)
        } else {
            return Ok(Vec::new());
        };
        let entrant = self.agenda.entrant(&name, uid, event, lineage);
        self.agenda.add(vec![entrant])?;
        Ok(vec![OutputView::of_copy(to, delay, name)])
    }

    /// All outputs go on, or none.
    fn publish(
        &mut self,
        (number, rule): (u64, Rule<'_>),
        cause: &Entrant,
        to: &str,
        made: Vec<Output>,
    ) -> Result<Vec<OutputView>, String> {
        let (mappings, inherited) =
            (self.setting.mappings(), inherited_headers(cause.event.headers(), &cause.uid));
        let (mut entrants, mut views, is_one) = (Vec::new(), Vec::new(), made.len() == 1);
        for output in made {
            let (topic, delay) =
                (output.topic.as_deref().unwrap_or(to), output.delay_over(rule.keys.delay()));
            let lineage = Lineage { maker: Some(number), ..self.lineage_after(cause, delay)? };
            let (headers, mapping) = (output.headers_over(&inherited), self.setting.mapping_of(topic));
            let document = Document::new(&output.body)
                .content_type(output.content_type.as_str())
                .topic(topic)
                .id(output.id.as_deref())
                .headers(&headers)
                .mapping(mapping.as_deref())
                .time(time_after(cause, delay));
            let refusal = |error: LiftError| format!("{topic} cannot take it: {error}");
            let (batch, first) = (mappings.read(&document).map_err(refusal)?, entrants.len());
            self.agenda.check_room(&lineage, first + batch.len(), 0)?;
            for at in 0..batch.len() {
                let mut event = mappings.new_event();
                batch.lift(at, &mut event).map_err(refusal)?;
                let place =
                    if is_one && batch.len() == 1 { String::new() } else { format!("#{}", first + at + 1) };
                let name = format!("{} > {}{place}", cause.name, rule.id);
                entrants.push(self.agenda.entrant(&name, None, event, lineage.clone()));
            }
            drop(batch);
            let events = entrants[first..].iter().map(|entrant| entrant.name.clone()).collect();
            let topic = Some(topic.to_owned());
            views.push(OutputView { events, ..OutputView::of(Output { topic, delay, headers, ..output }) });
        }
        self.agenda.add(entrants)?;
        Ok(views)
    }

    fn lineage_after(&self, cause: &Entrant, delay: Option<Duration>) -> Result<Lineage, String> {
        let Lineage { hops, after, .. } = cause.lineage;
        if hops >= self.bounds.hops {
            return Err(format!("the event has made {hops} hops, the limit (`limits.hops`)"));
        }
        let after = after.saturating_add(delay.unwrap_or_default());
        Ok(Lineage { cause: Some(cause.name.clone()), hops: hops + 1, after, ..cause.lineage })
    }
}

fn time_after(cause: &Entrant, delay: Option<Duration>) -> Option<SystemTime> {
    cause.event.time()?.checked_add(delay.unwrap_or_default())
}
