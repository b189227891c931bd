//! A pattern with no event: what the index keeps of it, and what it leaves to the slow path.

use spargebra::algebra::Expression;

use super::condition::{self, Condition, Kind, Variables};
use super::inquiry::{cost_of_planning, with};
use super::report::Outline;
use super::tree::Drawing;
use super::{Explainer, keys};
use crate::pattern::operands;

/// The most combinations of keys that are shown.
const MAX_COMBINATIONS: usize = 24;
/// Working out a condition on the ontology may take a whole budget, so only so many are.
const MAX_ONTOLOGY_PLANS: u64 = 32;

pub(super) fn outline(explainer: &Explainer) -> Outline {
    let Explainer { matcher, pattern, names, conditions, translated } = explainer;
    let plan = matcher.plan(pattern);
    let mut arcs = Vec::new();
    let mut drawing = Drawing::new(names);
    each_condition(conditions, &mut |condition| match &condition.kind {
        Kind::Arc(_) => arcs.push(names.condition(condition)),
        Kind::Filter(expression) => drawing.learn(expression),
        _ => {}
    });
    arcs.extend(pattern.topic().map(|filter| format!("topic {filter:?}")));

    let combinations = &plan.keys.combinations;
    let every_event = combinations.iter().any(|combination| keys::is_idle(&plan.keys, combination));
    let mut warnings = pattern.warnings().to_vec();
    if every_event {
        let work = if plan.remainder.is_some() { "runs on the slow path for" } else { "must run on" };
        warnings.push(format!(
            "it {work} every event, since it needs no key that events lack; add a topic, a class or a constant"
        ));
    } else if combinations.is_empty() {
        warnings.push("it can never match".into());
    }
    Outline {
        graph_pattern: conditions[..*translated].iter().map(|it| names.condition(it)).collect(),
        arcs,
        keys: combinations
            .iter()
            .take(MAX_COMBINATIONS)
            .map(|it| keys::describe(names, &plan.keys, it))
            .collect(),
        more_keys: combinations.len().saturating_sub(MAX_COMBINATIONS),
        slow_path: if plan.remainder.is_some() { slow_path(explainer) } else { Vec::new() },
        every_event,
        warnings,
        tree: drawing.draw(&plan.tree, plan.is_rooted_anywhere),
    }
}

/// Those inside other conditions too.
fn each_condition(conditions: &[Condition], visit: &mut dyn FnMut(&Condition)) {
    for condition in conditions {
        visit(condition);
        match &condition.kind {
            Kind::Arc(_) => {}
            Kind::Filter(expression) | Kind::Bind(_, expression) => in_expression(expression, visit),
            Kind::Optional(pattern, expression) => {
                each_condition(&condition::of_pattern(pattern), visit);
                expression
                    .iter()
                    .for_each(|expression| each_condition(&condition::of_filter(expression), visit));
            }
            Kind::Minus(pattern) => each_condition(&condition::of_pattern(pattern), visit),
            Kind::Block(block) => condition::branches(block).iter().for_each(|it| each_condition(it, visit)),
        }
    }
}

fn in_expression(expression: &Expression, visit: &mut dyn FnMut(&Condition)) {
    match expression {
        Expression::Exists(pattern) => each_condition(&condition::of_pattern(pattern), visit),
        _ => operands(expression).into_iter().for_each(|operand| in_expression(operand, visit)),
    }
}

/// The compiler says only whether it has left anything out, so it is given one more condition at a time.
fn slow_path(explainer: &Explainer) -> Vec<String> {
    let Explainer { matcher, pattern, names, conditions, .. } = explainer;
    let (mut kept, mut slow, mut lost) = (Vec::new(), Vec::new(), Variables::new());
    let mut steps = matcher.budget;
    for condition in conditions {
        let mut part = condition::fold(&with(&kept, condition));
        let cost = cost_of_planning(&mut part);
        let Ok(part) = pattern.part(part) else { break };
        let reads_ontology = part.query().is_some_and(|query| query.reads_ontology);
        let cost = cost + if reads_ontology { matcher.budget / MAX_ONTOLOGY_PLANS } else { 0 };
        let Some(left) = steps.checked_sub(cost) else { break };
        steps = left;
        let bound = condition::bound_by(&kept);
        let reads_lost = condition.reads.iter().any(|it| lost.contains(it) && !bound.contains(it));
        if reads_lost || matcher.plan(&part).remainder.is_some() {
            slow.push(names.condition(condition));
            lost.extend(condition.binds.iter().cloned());
        } else {
            kept.push(condition);
        }
    }
    let unsaid = pattern.conditions().iter().flat_map(|condition| condition.unsaid());
    let unsaid = Vec::from_iter(unsaid.map(|part| format!("to libxml2: {part}")));
    if slow.is_empty() && unsaid.is_empty() || kept.len() + slow.len() < conditions.len() {
        slow.push("the query as a whole".into());
    }
    [slow, unsaid].concat()
}
