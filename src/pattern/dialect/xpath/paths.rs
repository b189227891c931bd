//! From node-sets to arcs.

use super::super::logic::{Logic, iri};
use super::check::{Check, TextTest, all, any, constant};
use super::syntax::{Axis, Expr, Form, NodeTest, Start, Step, Type};
use super::translate::{Context, NodeKind, Translator};
use crate::graph::value::Operator;
use crate::graph::xml_views::{Aspect, Naming, Reach};

/// The most steps that lead to a node. The index keeps no deeper tree.
const MAX_DEPTH: usize = 32;

/// What is asked of a node that a step has reached: that these steps lead on to a node that passes the check.
type Onward<'o> = (&'o [&'o Step<'o>], &'o Check<'o>);

impl Translator {
    /// Some node that `then` leads to from the set passes the check.
    pub(super) fn some(
        &mut self,
        nodes: &Expr<'_>,
        then: &[&Step<'_>],
        check: &Check<'_>,
        context: &Context,
    ) -> Logic {
        match &nodes.form {
            _ if self.is_spent() => self.unknown(&nodes.span),
            Form::Union(parts) => {
                any(parts.iter().map(|part| self.some(part, then, check, context)).collect())
            }
            Form::Path(start, steps) => self.along(start, steps, then, check, context),
            _ => self.unknown(&nodes.span),
        }
    }

    fn along(
        &mut self,
        start: &Start<'_>,
        steps: &[Step<'_>],
        then: &[&Step<'_>],
        check: &Check<'_>,
        context: &Context,
    ) -> Logic {
        let steps = Vec::from_iter(steps.iter().chain(then.iter().copied()).take(MAX_DEPTH + 2));
        match start {
            Start::Root => self.walk((&steps, check), &Context::document()),
            Start::Context => self.walk((&steps, check), context),
            Start::Nodes(nodes) => self.some(nodes, &steps, check, context),
        }
    }

    /// The check holds of what the set converts to: its first node, or nothing. With no set, of the context node.
    pub(super) fn first(&mut self, nodes: Option<&Expr<'_>>, check: Check<'_>, context: &Context) -> Logic {
        let Some(nodes) = nodes else { return self.check(&check, context) };
        if check.holds_of_nothing() {
            return self.negation(|this| this.first(Some(nodes), check.negated(), context));
        }
        match fork(nodes, context) {
            Some((.., [])) => self.some(nodes, &[], &check, context),
            Some((start, stem, [last])) if is_bare(last, Axis::Child) && last.test == NodeTest::Text => {
                self.along(start, stem, &[], &Check::OfFirstText(Box::new(check)), context)
            }
            Some((.., rest))
                if rest.iter().all(|it| is_name(it, Axis::Child) || is_name(it, Axis::Attribute)) =>
            {
                let repeats = Check::Number(Aspect::RepeatsWithin, Operator::LessOrEqual, rest.len() as f64);
                self.some(nodes, &[], &Check::Both(Box::new([check, repeats.negated()])), context)
            }
            _ => self.roughly(&nodes.span, |this| this.some(nodes, &[], &check, context)),
        }
    }

    /// The set has `least` nodes or more, which is one or more.
    pub(super) fn at_least(
        &mut self,
        whole: &Expr<'_>,
        nodes: &Expr<'_>,
        least: f64,
        context: &Context,
    ) -> Logic {
        match fork(nodes, context) {
            _ if least == 1.0 => self.some(nodes, &[], &Check::Exists, context),
            Some((.., [])) => Logic::FALSE,
            Some((.., [last])) if is_name(last, Axis::Child) => {
                self.some(nodes, &[], &Check::Number(Aspect::Position, Operator::Equal, least), context)
            }
            _ => self.roughly(&whole.span, |this| this.some(nodes, &[], &Check::Exists, context)),
        }
    }

    fn walk(&mut self, (steps, check): Onward<'_>, from: &Context) -> Logic {
        let Some((step, rest)) = steps.split_first() else { return self.check(check, from) };
        if self.depth + steps.len() > MAX_DEPTH || self.is_spent() {
            return self.unknown(&step.span);
        }
        self.depth += 1;
        let logic = self.step(step, (rest, check), from).unwrap_or_else(|| self.lost((steps, check)));
        self.depth -= 1;
        logic
    }

    /// None if no arc goes that way.
    fn step(&mut self, step: &Step<'_>, onward: Onward<'_>, from: &Context) -> Option<Logic> {
        let below = if from.kind == NodeKind::Document { Reach::Element } else { Reach::Descendant };
        Some(match (step.axis, step.test) {
            (Axis::Itself, _) => self.stay(step, onward, from),
            (Axis::Child, NodeTest::Text) => self.text(step, onward, from),
            (Axis::Attribute, NodeTest::Node) => self.follow(Reach::Attribute, step, false, onward, from),
            _ if step.takes_all(Axis::DescendantOrSelf) => {
                let (next, rest) = onward.0.split_first()?;
                match (next.axis, next.test) {
                    (Axis::Child | Axis::Descendant, test) if tests_name(test) => {
                        self.follow(below, next, next.axis == Axis::Child, (rest, onward.1), from)
                    }
                    // Only elements have these.
                    (Axis::Attribute, _) | (Axis::Child, NodeTest::Text) => {
                        let here = (from.kind == NodeKind::Element).then(|| self.walk(onward, from));
                        any(here.into_iter().chain([self.via_any_element(below, onward, from)]).collect())
                    }
                    _ => return None,
                }
            }
            (_, test) if !tests_name(test) => return None,
            (Axis::Child, _) => self.follow(Reach::Child, step, true, onward, from),
            (Axis::Attribute, _) => self.follow(Reach::Attribute, step, false, onward, from),
            (Axis::Descendant, _) => self.follow(below, step, false, onward, from),
            (Axis::DescendantOrSelf, _) => {
                any(vec![self.stay(step, onward, from), self.follow(below, step, false, onward, from)])
            }
            (Axis::Namespace | Axis::Other, _) => return None,
        })
    }

    /// Past a step that has no arc, the next node with a name must still be somewhere in the document.
    fn lost(&mut self, (steps, check): Onward<'_>) -> Logic {
        let named = steps.iter().position(|step| step.axis != Axis::Namespace && tests_name(step.test));
        let document = Context::document();
        self.roughly(&steps[0].span, |this| match named {
            Some(at) if steps[at].axis == Axis::Attribute => {
                this.via_any_element(Reach::Element, (&steps[at..], check), &document)
            }
            Some(at) => this.follow(Reach::Element, steps[at], false, (&steps[at + 1..], check), &document),
            None => Logic::TRUE,
        })
    }

    fn arc(&mut self, from: &Context, property: &str, hint: &str, kind: NodeKind) -> (Logic, Context) {
        let to = Context { node: self.variables.fresh(hint).into(), kind, has_position: false };
        (Logic::arc(from.node.clone(), iri(property), to.node.clone()), to)
    }

    fn reach(&mut self, from: &Context, reach: Reach, naming: Naming<'_>) -> (Logic, Context) {
        let mut property = String::new();
        reach.push_property(naming, &mut property);
        let hint = match naming {
            Naming::Expanded { local, .. } | Naming::Local(local) => local,
            Naming::Any => reach.word(),
        };
        let kind = if reach == Reach::Attribute { NodeKind::Attribute } else { NodeKind::Element };
        self.arc(from, &property, hint, kind)
    }

    fn via_any_element(&mut self, reach: Reach, onward: Onward<'_>, from: &Context) -> Logic {
        let (arc, to) = self.reach(from, reach, Naming::Any);
        all(vec![arc, self.walk(onward, &to)])
    }

    /// `counts_siblings` says that the step's positions are those among the children of one node.
    fn follow(
        &mut self,
        reach: Reach,
        step: &Step<'_>,
        counts_siblings: bool,
        onward: Onward<'_>,
        from: &Context,
    ) -> Logic {
        let (naming, said) = match step.test {
            NodeTest::Name { namespace, local } => (Naming::Expanded { namespace, local }, None),
            _ => step.predicates.iter().flat_map(conjuncts).find_map(naming).unwrap_or((Naming::Any, None)),
        };
        let (arc, to) = self.reach(from, reach, naming);
        let mut parts = vec![arc];
        if let NodeTest::InNamespace(namespace) = step.test {
            parts.push(self.check(&Check::Text(Aspect::Namespace, TextTest::Equals(namespace)), &to));
        }
        let has_position = counts_siblings && matches!(step.test, NodeTest::Name { .. });
        parts.extend([self.predicates(&step.predicates, said, has_position, &to), self.walk(onward, &to)]);
        all(parts)
    }

    fn text(&mut self, step: &Step<'_>, onward: Onward<'_>, from: &Context) -> Logic {
        let (aspect, predicates) = match &step.predicates[..] {
            [Expr { form: Form::Number(1.0), .. }, rest @ ..] => (Aspect::FirstText, rest),
            predicates => (Aspect::Text, predicates),
        };
        let (arc, to) = self.arc(from, &aspect.property(), "text", NodeKind::Text);
        all(vec![arc, self.predicates(predicates, None, false, &to), self.walk(onward, &to)])
    }

    /// A step along `self`.
    fn stay(&mut self, step: &Step<'_>, onward: Onward<'_>, at: &Context) -> Logic {
        let is = |this: &mut Self, aspect, text| this.check(&Check::Text(aspect, TextTest::Equals(text)), at);
        let test = match step.test {
            NodeTest::Node => Logic::TRUE,
            NodeTest::Text => constant(at.kind == NodeKind::Text),
            NodeTest::CommentOrInstruction => Logic::FALSE,
            _ if at.kind != NodeKind::Element => Logic::FALSE,
            NodeTest::AnyName => Logic::TRUE,
            NodeTest::InNamespace(namespace) => is(self, Aspect::Namespace, namespace),
            // An element that lost its namespace in an entity seems to have none, yet no name selects it.
            NodeTest::Name { namespace: "", local } => {
                self.roughly(&step.span, |this| is(this, Aspect::LocalName, local))
            }
            NodeTest::Name { namespace, local } => {
                all(vec![is(self, Aspect::LocalName, local), is(self, Aspect::Namespace, namespace)])
            }
        };
        all(vec![test, self.predicates(&step.predicates, None, false, at), self.walk(onward, at)])
    }

    /// `said` is a part of one that the arc has tested already. Each predicate but the first counts positions
    /// among the nodes that those before it left.
    fn predicates(
        &mut self,
        predicates: &[Expr<'_>],
        said: Option<&Expr<'_>>,
        has_position: bool,
        at: &Context,
    ) -> Logic {
        let mut parts = Vec::new();
        for (number, predicate) in predicates.iter().enumerate() {
            let context = Context { has_position: has_position && number == 0, ..at.clone() };
            if predicate.gives() == Type::Number {
                parts.push(match position(predicate).filter(|_| context.has_position) {
                    Some(check) => self.check(&check, &context),
                    None => self.unknown(&predicate.span),
                });
                continue;
            }
            let unsaid =
                conjuncts(predicate).iter().filter(|part| said.is_none_or(|said| said.span != part.span));
            parts.extend(unsaid.map(|part| self.test(part, &context)));
        }
        all(parts)
    }
}

fn tests_name(test: NodeTest<'_>) -> bool {
    matches!(test, NodeTest::Name { .. } | NodeTest::InNamespace(_) | NodeTest::AnyName)
}

fn is_bare(step: &Step<'_>, axis: Axis) -> bool {
    step.axis == axis && step.predicates.is_empty()
}

fn is_name(step: &Step<'_>, axis: Axis) -> bool {
    is_bare(step, axis) && matches!(step.test, NodeTest::Name { .. })
}

fn conjuncts<'e>(test: &'e Expr<'e>) -> &'e [Expr<'e>] {
    if let Form::And(parts) = &test.form { parts } else { std::slice::from_ref(test) }
}

/// What a predicate that is a number, or `last()`, asks of a node.
fn position(predicate: &Expr<'_>) -> Option<Check<'static>> {
    match (&predicate.form, predicate.call()) {
        (&Form::Number(number), _) if number.is_finite() => {
            Some(Check::Number(Aspect::Position, Operator::Equal, number))
        }
        (_, Some(("last", _))) => Some(Check::HasNext.negated()),
        _ => None,
    }
}

/// The local name that `local-name() = '…'` or `name() = '…'` asks for, and the test if that is all it asks.
fn naming<'e>(test: &'e Expr<'e>) -> Option<(Naming<'e>, Option<&'e Expr<'e>>)> {
    let Form::Compare(Operator::Equal, sides) = &test.form else { return None };
    let ([call, Expr { form: Form::Literal(name), .. }] | [Expr { form: Form::Literal(name), .. }, call]) =
        &**sides
    else {
        return None;
    };
    let is_context = |nodes: &Expr<'_>| matches!(&nodes.form, Form::Path(Start::Context, steps) if steps.iter().all(|it| it.takes_all(Axis::Itself)));
    match call.call().filter(|(_, arguments)| arguments.iter().all(is_context))? {
        ("local-name", _) => Some((Naming::Local(name), Some(test))),
        ("name", _) => Some((Naming::Local(name.split_once(':').map_or(name, |(_, local)| local)), None)),
        _ => None,
    }
}

/// A path's start, the steps that lead to one node at most, and the others.
fn fork<'e>(
    nodes: &'e Expr<'e>,
    context: &Context,
) -> Option<(&'e Start<'e>, &'e [Step<'e>], &'e [Step<'e>])> {
    let Form::Path(start, steps) = &nodes.form else { return None };
    let mut is_at_document = match start {
        Start::Root => true,
        Start::Context => context.kind == NodeKind::Document,
        Start::Nodes(_) => return None,
    };
    let leads_to_one = |step: &&Step<'_>| match step.axis {
        Axis::Itself => true,
        Axis::Attribute => matches!(step.test, NodeTest::Name { .. }),
        Axis::Child => {
            let is_root = std::mem::take(&mut is_at_document) && tests_name(step.test);
            is_root || step.predicates.iter().any(|predicate| position(predicate).is_some())
        }
        _ => false,
    };
    let (stem, rest) = steps.split_at(steps.iter().take_while(leads_to_one).count());
    Some((start, stem, rest))
}
