//! From a formula to an AND-OR tree: in which order its variables get their vertices.
//!
//! Conditions that share no open variable are planned apart, so a tree-shaped pattern gives closed
//! subtrees all the way down. Only the variables of a cycle or of a test across variables are held in slots.

use std::cmp::Reverse;

use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;

use super::formula::{Formula, Var, Vars};
use crate::graph::OwnedTerm;
use crate::matcher::tree::{Step, Tree, is_home};

/// The deepest that a tree may be, which bounds the stack of all that walks it.
const MAX_DEPTH: usize = 48;
/// How many conditions may be visited. Distributing AND over OR can double their number each time.
const MAX_WORK: usize = 400_000;

/// One of the conditions that must all hold.
#[derive(Clone)]
struct Condition<'f> {
    formula: &'f Formula,
    vars: Vars,
}

/// A tree that holds at `tw:this` where the formula is true, and whether it holds only there.
pub(super) fn plan(formula: &Formula) -> (Tree, bool) {
    let mut planner =
        Planner { bound: Vec::with_capacity(16), first_uses: Vec::new(), depth: 0, work: 0, is_exact: true };
    let mut tree = planner.conjunction(conditions([formula]), None);
    number_slots(&mut tree, &mut Vec::new());
    (tree, planner.is_exact)
}

fn conditions<'f>(formulas: impl IntoIterator<Item = &'f Formula>) -> Vec<Condition<'f>> {
    let mut pending: SmallVec<[_; 32]> = formulas.into_iter().collect();
    let mut conditions = Vec::with_capacity(16);
    while let Some(formula) = pending.pop() {
        match formula {
            Formula::And(parts) => pending.extend(parts),
            Formula::Or(parts) if parts.len() == 1 => pending.extend(parts),
            _ => conditions.push(Condition { formula, vars: formula.vars() }),
        }
    }
    conditions
}

/// While planning, a tree's slots hold variables, and its `Bind`s are `Bind(Back(variable, …))`.
struct Planner {
    /// The variables that have a vertex, and whether the tree reads it from a slot.
    bound: Vec<(Var, bool)>,
    /// By variable, its first condition in a conjunction, and `work` as it was at that conjunction.
    first_uses: Vec<(usize, usize)>,
    depth: usize,
    work: usize,
    is_exact: bool,
}

impl Planner {
    fn is_bound(&self, var: Var) -> bool {
        self.bound.iter().any(|&(bound, _)| bound == var)
    }

    fn slot(&mut self, var: Var) -> Var {
        self.bound.iter_mut().filter(|(bound, _)| *bound == var).for_each(|(_, is_read)| *is_read = true);
        var
    }

    fn leave_out(&mut self) -> Tree {
        self.is_exact = false;
        Tree::TRUE
    }

    /// `here` is the variable on whose vertex the tree stands.
    fn conjunction(&mut self, conditions: Vec<Condition<'_>>, here: Option<Var>) -> Tree {
        self.work += conditions.len();
        if !conditions.is_empty() && (self.depth == MAX_DEPTH || self.work > MAX_WORK) {
            return self.leave_out();
        }
        self.depth += 1;
        let mut groups = self.groups(conditions);
        let tree = match groups.len() {
            1 => self.group(groups.swap_remove(0), here),
            _ => Tree::All(groups.into_iter().map(|group| self.group(group, here)).collect()),
        };
        self.depth -= 1;
        tree
    }

    /// The sets of conditions that open variables connect.
    fn groups<'f>(&mut self, conditions: Vec<Condition<'f>>) -> SmallVec<[Vec<Condition<'f>>; 4]> {
        fn leader(leaders: &mut [usize], mut at: usize) -> usize {
            while leaders[at] != at {
                leaders[at] = leaders[leaders[at]];
                at = leaders[at];
            }
            at
        }
        let mut leaders: SmallVec<[usize; 32]> = (0..conditions.len()).collect();
        for (at, condition) in conditions.iter().enumerate() {
            for &var in &condition.vars {
                if self.is_bound(var) {
                    continue;
                }
                if self.first_uses.len() <= var as usize {
                    self.first_uses.resize(var as usize + 16, (0, 0));
                }
                match &mut self.first_uses[var as usize] {
                    &mut (work, first) if work == self.work => {
                        let [a, b] = [first, at].map(|at| leader(&mut leaders, at));
                        leaders[a.max(b)] = a.min(b);
                    }
                    stale => *stale = (self.work, at),
                }
            }
        }
        let mut groups = SmallVec::<[Vec<_>; 4]>::new();
        if (0..leaders.len()).all(|at| leader(&mut leaders, at) == 0) {
            groups.extend((!conditions.is_empty()).then_some(conditions));
            return groups;
        }
        // A leader comes before those that it leads.
        let (mut places, count) = (SmallVec::<[usize; 32]>::new(), conditions.len());
        for (at, condition) in conditions.into_iter().enumerate() {
            let leader = leader(&mut leaders, at);
            places.push(if leader == at { groups.len() } else { places[leader] });
            if leader == at {
                groups.push(Vec::with_capacity((count - at).min(12)));
            }
            groups[places[at]].push(condition);
        }
        groups
    }

    fn group(&mut self, mut group: Vec<Condition<'_>>, here: Option<Var>) -> Tree {
        if let [Condition { formula, vars }] = &group[..]
            && vars.iter().all(|&var| self.is_bound(var))
            && !matches!(formula, Formula::Or(_))
        {
            return self.closed(formula, here);
        }
        if let Some((_, at, from, step, to)) = self.next_arc(&group, here) {
            group.swap_remove(at);
            let arc = Tree::Arc(step, Box::new(self.bind(to, group)));
            return self.on(from, here, arc);
        }
        // A union that starts from a known vertex is a better way in than a search of all vertices.
        let unions = || (0..group.len()).filter(|&at| matches!(group[at].formula, Formula::Or(_)));
        let is_attached =
            |&at: &usize| group[at].vars.iter().any(|&var| self.is_bound(var)) && has_arcs(group[at].formula);
        let union = match (unions().find(is_attached), root(&group)) {
            (None, Some((var, Some(constant)))) => {
                group.retain(|c| !matches!(c.formula, Formula::Is(v, term) if *v == var && term == constant));
                return Tree::At(constant.clone(), Box::new(self.bind(var, group)));
            }
            (None, Some((var, None))) => return Tree::Anywhere(Box::new(self.bind(var, group))),
            (attached, _) => {
                attached.or_else(|| unions().find(|&at| group.len() == 1 || has_arcs(group[at].formula)))
            }
        };
        // With no arc to reach them, the variables have their values from outside the event.
        let Some(union) = union else { return self.leave_out() };
        let Formula::Or(branches) = group.swap_remove(union).formula else { return self.leave_out() };
        let mut trees = Vec::with_capacity(branches.len());
        for branch in branches {
            let mut conditions = conditions([branch]);
            conditions.extend(group.iter().cloned());
            trees.push(self.conjunction(conditions, here));
        }
        Tree::Any(trees)
    }

    /// The best arc from a variable that has a vertex to one that has none: forwards, since keys
    /// run that way, and from here. Properties break ties, so that the order of triples does not.
    fn next_arc(
        &self,
        group: &[Condition<'_>],
        here: Option<Var>,
    ) -> Option<([bool; 2], usize, Var, Step, Var)> {
        let arcs = group.iter().enumerate().filter_map(|(at, condition)| {
            let &Formula::Arc { graph, subject, ref property, object } = condition.formula else {
                return None;
            };
            let (from, to, is_backward) = match (self.is_bound(subject), self.is_bound(object)) {
                (true, false) => (subject, object, false),
                (false, true) => (object, subject, true),
                _ => return None,
            };
            Some(([is_backward, Some(from) != here], property, graph, at, from, to))
        });
        let (rank, property, graph, at, from, to) = arcs.min()?;
        Some((rank, at, from, Step { graph, property: property.clone(), is_backward: rank[0] }, to))
    }

    /// The tree for a vertex that `var` has just been given.
    fn bind(&mut self, var: Var, conditions: Vec<Condition<'_>>) -> Tree {
        self.bound.push((var, false));
        let tree = self.conjunction(conditions, Some(var));
        match self.bound.pop() {
            Some((_, true)) => Tree::Bind(Box::new(Tree::Back(var, Box::new(tree)))),
            _ => tree,
        }
    }

    fn on(&mut self, var: Var, here: Option<Var>, tree: Tree) -> Tree {
        if here == Some(var) { tree } else { Tree::Back(self.slot(var), Box::new(tree)) }
    }

    /// A condition whose variables all have their vertices.
    fn closed(&mut self, formula: &Formula, here: Option<Var>) -> Tree {
        let (var, tree) = match *formula {
            Formula::Is(var, ref term) => (var, Tree::OneOf(vec![term.clone()])),
            Formula::Compare(var, operator, ref term) => (var, Tree::Compare(operator, term.clone())),
            Formula::Same(a, b) if here == Some(b) => (b, Tree::Same(self.slot(a))),
            Formula::Same(a, b) => (a, Tree::Same(self.slot(b))),
            Formula::CompareVars(a, operator, b) if here == Some(b) => {
                (b, Tree::CompareSlot(operator.mirrored(), self.slot(a)))
            }
            Formula::CompareVars(a, operator, b) => (a, Tree::CompareSlot(operator, self.slot(b))),
            Formula::Test(ref vars, ref test) => {
                (vars[0], Tree::Test(test.clone(), vars[1..].iter().map(|&var| self.slot(var)).collect()))
            }
            Formula::Arc { graph, subject, ref property, object } => {
                let step = Step { graph, property: property.clone(), is_backward: false };
                (subject, Tree::Arc(step, Box::new(Tree::Same(self.slot(object)))))
            }
            Formula::Not(_, ref inner) => {
                let was_exact = std::mem::replace(&mut self.is_exact, true);
                let tree = self.conjunction(conditions([&**inner]), here);
                // The negation of something too wide would be too narrow.
                let tree = if self.is_exact { Tree::Not(Box::new(tree)) } else { Tree::TRUE };
                self.is_exact &= was_exact;
                return tree;
            }
            Formula::Background(..) | Formula::Unknown => return self.leave_out(),
            Formula::And(_) | Formula::Or(_) => return self.conjunction(conditions([formula]), here),
        };
        self.on(var, here, tree)
    }
}

fn has_arcs(formula: &Formula) -> bool {
    match formula {
        Formula::And(parts) | Formula::Or(parts) => parts.iter().any(has_arcs),
        formula => matches!(formula, Formula::Arc { .. }),
    }
}

/// The subject to start a group from, with its constant if it has one: `tw:this`, else a vertex
/// that no arc leads to, and of those the one with the most arcs.
fn root<'f>(group: &[Condition<'f>]) -> Option<(Var, Option<&'f OwnedTerm>)> {
    let mut subjects: HashMap<Var, (usize, &OwnedTerm)> = HashMap::with_capacity(group.len());
    let (mut objects, mut constants) =
        (HashSet::with_capacity(group.len()), HashMap::with_capacity(group.len()));
    for condition in group {
        match condition.formula {
            Formula::Arc { subject, property, object, .. } => {
                let (arcs, least) = subjects.entry(*subject).or_insert((0, property));
                (*arcs, *least) = (*arcs + 1, property.min(least));
                objects.insert(*object);
            }
            Formula::Is(var, term) => drop(constants.insert(*var, term)),
            _ => {}
        }
    }
    // The first that a pattern names is the likeliest top of a cycle.
    let rank = |(&var, &(arcs, property)): (&Var, &(usize, &'f OwnedTerm))| {
        let constant = constants.get(&var).copied();
        let is_top = !objects.contains(&var);
        let size = is_top.then_some((arcs, property));
        (constant.is_some_and(is_home), constant.is_some(), size, Reverse(var), constant)
    };
    subjects.iter().map(rank).max().map(|(.., Reverse(var), constant)| (var, constant))
}

/// Turns variables into slots, and puts every conjunction and disjunction in its one form.
fn number_slots(tree: &mut Tree, held: &mut Vec<Var>) {
    let slot =
        |var: &mut Var, held: &[Var]| *var = held.iter().rev().take_while(|&held| held != var).count() as Var;
    match tree {
        Tree::Same(var) | Tree::CompareSlot(_, var) => slot(var, held),
        Tree::Test(_, vars) => vars.iter_mut().for_each(|var| slot(var, held)),
        Tree::OneOf(_) | Tree::Compare(..) => {}
        Tree::Back(var, inner) => {
            slot(var, held);
            number_slots(inner, held);
        }
        Tree::Bind(marker) => {
            if let Tree::Back(var, inner) = std::mem::replace(&mut **marker, Tree::TRUE) {
                *marker = inner;
                held.push(var);
                number_slots(marker, held);
                held.pop();
            }
        }
        Tree::Arc(_, inner) | Tree::Not(inner) | Tree::At(_, inner) | Tree::Anywhere(inner) => {
            number_slots(inner, held);
        }
        Tree::All(parts) => {
            parts.iter_mut().for_each(|part| number_slots(part, held));
            *tree = Tree::all(std::mem::take(parts));
        }
        Tree::Any(parts) => {
            parts.iter_mut().for_each(|part| number_slots(part, held));
            *tree = Tree::any(std::mem::take(parts));
        }
    }
}
