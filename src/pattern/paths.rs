//! Property paths as [SPARQL evaluates them](https://www.w3.org/TR/sparql11-query/#PropertyPathPatterns).
//!
//! `spareval` merges the repeats among alternatives, and has no path of length zero from a constant
//! that the graph does not hold.

use oxrdf::Variable;
use spargebra::algebra::{Expression, GraphPattern, PropertyPathExpression as Path};
use spargebra::term::{GroundTerm, TermPattern};

/// The path as a pattern that `spareval` gets right. Neither end is a blank node.
pub(super) fn expand(
    subject: &TermPattern,
    path: &Path,
    object: &TermPattern,
    fresh: &mut dyn FnMut() -> Variable,
) -> GraphPattern {
    let whole =
        || GraphPattern::Path { subject: subject.clone(), path: path.clone(), object: object.clone() };
    match path {
        Path::Reverse(path) => expand(object, path, subject, fresh),
        Path::Alternative(a, b) => {
            let [left, right] = [a, b].map(|path| Box::new(expand(subject, path, object, fresh)));
            GraphPattern::Union { left, right }
        }
        Path::Sequence(a, b) => {
            let middle = fresh().into();
            let left = Box::new(expand(subject, a, &middle, fresh));
            GraphPattern::Join { left, right: Box::new(expand(&middle, b, object, fresh)) }
        }
        _ if !can_be_empty(path) => whole(),
        _ => match (subject, object) {
            (TermPattern::Variable(variable), end) | (end, TermPattern::Variable(variable)) => {
                let (constant, term): (GroundTerm, Expression) = match end {
                    TermPattern::NamedNode(iri) => (iri.clone().into(), iri.clone().into()),
                    TermPattern::Literal(literal) => (literal.clone().into(), literal.clone().into()),
                    _ => return whole(),
                };
                let is_itself = Expression::SameTerm(Box::new(variable.clone().into()), Box::new(term));
                let others = GraphPattern::Filter {
                    expr: Expression::Not(Box::new(is_itself)),
                    inner: Box::new(whole()),
                };
                let itself = GraphPattern::Values {
                    variables: vec![variable.clone()],
                    bindings: vec![vec![Some(constant)]],
                };
                GraphPattern::Union { left: Box::new(itself), right: Box::new(others) }
            }
            _ if subject == object => GraphPattern::default(),
            _ => whole(),
        },
    }
}

pub(crate) fn can_be_empty(path: &Path) -> bool {
    match path {
        Path::NamedNode(_) | Path::NegatedPropertySet(_) => false,
        Path::ZeroOrMore(_) | Path::ZeroOrOne(_) => true,
        Path::Reverse(path) | Path::OneOrMore(path) => can_be_empty(path),
        Path::Sequence(a, b) => can_be_empty(a) && can_be_empty(b),
        Path::Alternative(a, b) => can_be_empty(a) || can_be_empty(b),
    }
}
