//! The engines in this program. They share the parser and the entailment, and differ in the last step.

use std::time::{Duration, Instant};

use super::backtracking::Backtracking;
use super::{Desk, Engine, Timing};
use crate::bench::input::{Input, pattern};
use crate::graph::GraphName;
use crate::matcher::{self, Matcher};

pub(in crate::bench) struct Own<'a> {
    input: &'a Input,
    method: matcher::Engine,
    /// With backtracking, it has only the subscriptions which that cannot take.
    matcher: Matcher,
    backtracking: Option<Backtracking>,
    /// If no query reads the default graph, the matcher entails nothing, and so neither do we.
    entails: bool,
}

impl<'a> Own<'a> {
    pub(in crate::bench) fn matcher(input: &'a Input, method: matcher::Engine) -> Self {
        let matcher = Matcher::with_engine(input.ontology.clone(), method);
        Self { input, method, matcher, backtracking: None, entails: false }
    }

    pub(super) fn backtracking(input: &'a Input) -> Self {
        Self {
            backtracking: Some(Backtracking::default()),
            ..Self::matcher(input, matcher::Engine::Reference)
        }
    }

    fn decide(&self, desk: &mut Desk) -> Result<(), String> {
        desk.ids.clear();
        desk.undecided.clear();
        collect(&self.matcher, desk)?;
        let is_index = self.method == matcher::Engine::Index;
        desk.candidates = Some(if is_index { desk.matches.candidates() } else { self.input.count });
        if let Some(backtracking) = &self.backtracking {
            for number in backtracking.matches(&desk.event, &mut desk.ids) {
                let reference = Matcher::with_engine(self.input.ontology.clone(), self.method);
                reference.insert(number, &pattern(&self.input.subscription(number as usize))?);
                collect(&reference, desk)?;
            }
        }
        Ok(())
    }
}

fn collect(matcher: &Matcher, desk: &mut Desk) -> Result<(), String> {
    matcher.matches(&mut desk.event, &mut desk.matches).map_err(|error| error.to_string())?;
    desk.ids.extend_from_slice(desk.matches.ids());
    desk.undecided.extend(desk.matches.failures().iter().map(|&(number, _)| number));
    Ok(())
}

impl Engine for Own<'_> {
    fn process(&self) -> u32 {
        std::process::id()
    }

    fn load(&mut self) -> Result<Duration, String> {
        let mut spent = Duration::ZERO;
        for number in 0..self.input.count as u64 {
            let subscription = self.input.subscription(number as usize);
            let start = Instant::now();
            let pattern = pattern(&subscription)?;
            self.entails |= pattern.query().is_some_and(|query| query.needs.has(GraphName::Default));
            if !self.backtracking.as_mut().is_some_and(|engine| engine.insert(number, &pattern)) {
                self.matcher.insert(number, &pattern);
            }
            drop(pattern);
            spent += start.elapsed();
        }
        Ok(spent)
    }

    fn run(&self, event: usize, desk: &mut Desk) -> Result<Timing, String> {
        let start = Instant::now();
        self.input.events[event].lift(self.input.mappings, &mut desk.event)?;
        let parsed = Instant::now();
        if self.entails {
            desk.event
                .prepare(&self.input.ontology, GraphName::Default.into())
                .map_err(|error| error.to_string())?;
        }
        let entailed = Instant::now();
        self.decide(desk)?;
        let end = Instant::now();
        Ok(Timing {
            total: end - start,
            steps: [parsed - start, entailed - parsed, end - entailed].map(Some),
        })
    }

    fn delegated(&self) -> usize {
        if self.backtracking.is_some() { self.matcher.len() } else { 0 }
    }
}
