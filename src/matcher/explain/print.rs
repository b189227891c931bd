//! Conditions as SPARQL, with the author's prefixes and variables.

use oxrdf::{Term, Variable};
use spargebra::algebra::{
    AggregateExpression, Expression, Function, GraphPattern, PropertyPathExpression as Path,
};
use spargebra::term::{NamedNodePattern, TermPattern};

use super::condition::{self, ArcPattern, Condition, Kind, Link};
use super::names::{Names, list, shorten};
use crate::pattern::operands;

/// How tightly an operator binds.
type Precedence = u8;
const COMPARISON: Precedence = 3;
const UNARY: Precedence = 6;

impl Names {
    pub(super) fn condition(&self, condition: &Condition) -> String {
        shorten(match &condition.kind {
            Kind::Arc(arc) => self.arc(arc),
            Kind::Filter(expression) => self.filter(expression),
            Kind::Bind(variable, expression) => {
                format!("BIND({} AS {})", self.expression(expression), self.variable(variable))
            }
            Kind::Optional(pattern, expression) => {
                let filter = expression.iter().flat_map(condition::of_filter);
                let inside: Vec<_> = condition::of_pattern(pattern).into_iter().chain(filter).collect();
                format!("OPTIONAL {}", self.group(&inside))
            }
            Kind::Minus(pattern) => format!("MINUS {}", self.pattern(pattern)),
            Kind::Block(pattern) => self.block(pattern),
        })
    }

    fn filter(&self, expression: &Expression) -> String {
        let tested = if let Expression::Not(inner) = expression { inner } else { expression };
        match tested {
            Expression::Exists(_) => format!("FILTER {}", self.expression(expression)),
            _ => format!("FILTER({})", self.expression(expression)),
        }
    }

    fn arc(&self, arc: &ArcPattern) -> String {
        let triple = format!("{} {} {}", self.end(&arc.subject), self.link(&arc.link), self.end(&arc.object));
        match &arc.graph {
            Some(graph) => format!("GRAPH {} {{ {triple} }}", self.iri(graph.as_str())),
            None => triple,
        }
    }

    pub(super) fn end(&self, end: &TermPattern) -> String {
        match end {
            TermPattern::Variable(variable) => self.variable(variable),
            TermPattern::NamedNode(iri) => self.iri(iri.as_str()),
            TermPattern::Literal(literal) => self.literal(literal),
            TermPattern::BlankNode(node) => node.to_string(),
        }
    }

    pub(super) fn link(&self, link: &Link) -> String {
        match link {
            Link::Property(NamedNodePattern::NamedNode(iri)) => self.property(iri.as_str()),
            Link::Property(NamedNodePattern::Variable(variable)) => self.variable(variable),
            Link::Path(path) => shorten(self.path(path, 0)),
        }
    }

    fn path(&self, path: &Path, around: Precedence) -> String {
        let (own, text) = match path {
            Path::NamedNode(iri) => return self.property(iri.as_str()),
            Path::Alternative(a, b) => (1, format!("{}|{}", self.path(a, 1), self.path(b, 1))),
            Path::Sequence(a, b) => (2, format!("{}/{}", self.path(a, 2), self.path(b, 2))),
            Path::Reverse(inner) => (3, format!("^{}", self.path(inner, 4))),
            Path::ZeroOrMore(inner) => (4, format!("{}*", self.path(inner, 5))),
            Path::OneOrMore(inner) => (4, format!("{}+", self.path(inner, 5))),
            Path::ZeroOrOne(inner) => (4, format!("{}?", self.path(inner, 5))),
            Path::NegatedPropertySet(set) => {
                let set: Vec<_> = set.iter().map(|iri| self.property(iri.as_str())).collect();
                (5, format!("!({})", set.join("|")))
            }
        };
        if own < around { format!("({text})") } else { text }
    }

    fn pattern(&self, pattern: &GraphPattern) -> String {
        self.group(&condition::of_pattern(pattern))
    }

    fn group(&self, conditions: &[Condition]) -> String {
        let inside: Vec<_> = conditions.iter().map(|condition| self.condition(condition)).collect();
        format!("{{ {} }}", inside.join(" . "))
    }

    fn block(&self, block: &GraphPattern) -> String {
        use GraphPattern as P;
        let names = |all: &[Variable]| all.iter().map(|it| self.variable(it)).collect::<Vec<_>>().join(" ");
        match block {
            P::Values { variables, bindings } => {
                let cell = |cell: Option<Term>| cell.map_or("UNDEF".into(), |term| self.term(&term));
                let rows = bindings.iter().map(|row| {
                    let cells: Vec<_> = row.iter().map(|it| cell(it.clone().map(Term::from))).collect();
                    format!("({})", cells.join(" "))
                });
                format!("VALUES ({}) {{ {} }}", names(variables), rows.collect::<Vec<_>>().join(" "))
            }
            P::Graph { name, inner } => {
                format!("GRAPH {} {}", self.link(&Link::Property(name.clone())), self.pattern(inner))
            }
            P::Project { inner, variables } => format!("SELECT {} {}", names(variables), self.pattern(inner)),
            P::Distinct { inner } => self.block(inner).replacen("SELECT", "SELECT DISTINCT", 1),
            P::Reduced { inner } | P::OrderBy { inner, .. } => self.block(inner),
            P::Slice { inner, start, length } => {
                let mut text = self.block(inner);
                text.extend((*start > 0).then(|| format!(" OFFSET {start}")));
                text.extend(length.map(|length| format!(" LIMIT {length}")));
                text
            }
            _ => {
                let branches: Vec<_> = condition::branches(block).iter().map(|it| self.group(it)).collect();
                let inside = branches.join(" UNION ");
                match block {
                    P::Group { variables, .. } if variables.is_empty() => format!("{inside} as one group"),
                    P::Group { variables, .. } => format!("{inside} GROUP BY {}", names(variables)),
                    _ => inside,
                }
            }
        }
    }

    pub(super) fn aggregate(&self, aggregate: &AggregateExpression) -> String {
        match aggregate {
            AggregateExpression::CountSolutions { .. } => aggregate.to_string(),
            AggregateExpression::FunctionCall { name, expr, distinct } => {
                format!("{name}({}{})", if *distinct { "DISTINCT " } else { "" }, self.expression(expr))
            }
        }
    }

    pub(super) fn expression(&self, expression: &Expression) -> String {
        self.expression_with(expression, &|variable| self.variable(variable))
    }

    /// With other names for its variables.
    pub(super) fn expression_with(
        &self,
        expression: &Expression,
        name: &dyn Fn(&Variable) -> String,
    ) -> String {
        shorten(self.operand(expression, 0, name))
    }

    fn operand(
        &self,
        expression: &Expression,
        around: Precedence,
        name: &dyn Fn(&Variable) -> String,
    ) -> String {
        use Expression as E;
        let at = |precedence, operand| self.operand(operand, precedence, name);
        let infix = |own, a, operator, b| {
            let right = if own < COMPARISON { own } else { own + 1 };
            (own, format!("{} {operator} {}", at(own + u8::from(own == COMPARISON), a), at(right, b)))
        };
        let call = |function: &str| {
            let arguments: Vec<_> = operands(expression).into_iter().map(|it| at(0, it)).collect();
            format!("{function}({})", arguments.join(", "))
        };
        let among = |item, operator, members: &[E]| {
            let members = list(members.iter().map(|member| self.operand(member, 0, name)));
            (COMPARISON, format!("{} {operator} ({members})", at(COMPARISON + 1, item)))
        };
        let (own, text) = match expression {
            E::NamedNode(iri) => return self.iri(iri.as_str()),
            E::Literal(literal) => return self.literal(literal),
            E::Variable(variable) => return name(variable),
            E::Bound(variable) => return format!("BOUND({})", name(variable)),
            E::Exists(pattern) => return format!("EXISTS {}", self.pattern(pattern)),
            E::SameTerm(..) => return call("sameTerm"),
            E::If(..) => return call("IF"),
            E::Coalesce(_) => return call("COALESCE"),
            E::FunctionCall(Function::Custom(iri), _) => return call(&self.iri(iri.as_str())),
            E::FunctionCall(function, _) => return call(&function.to_string()),
            E::Or(a, b) => infix(1, a, "||", b),
            E::And(a, b) => infix(2, a, "&&", b),
            E::Equal(a, b) => infix(COMPARISON, a, "=", b),
            E::Less(a, b) => infix(COMPARISON, a, "<", b),
            E::LessOrEqual(a, b) => infix(COMPARISON, a, "<=", b),
            E::Greater(a, b) => infix(COMPARISON, a, ">", b),
            E::GreaterOrEqual(a, b) => infix(COMPARISON, a, ">=", b),
            E::In(item, members) => among(item, "IN", members),
            E::Add(a, b) => infix(4, a, "+", b),
            E::Subtract(a, b) => infix(4, a, "-", b),
            E::Multiply(a, b) => infix(5, a, "*", b),
            E::Divide(a, b) => infix(5, a, "/", b),
            E::UnaryPlus(a) => (UNARY, format!("+{}", at(UNARY + 1, a))),
            E::UnaryMinus(a) => (UNARY, format!("-{}", at(UNARY + 1, a))),
            E::Not(inner) => match &**inner {
                E::Equal(a, b) => infix(COMPARISON, a, "!=", b),
                E::In(item, members) => among(item, "NOT IN", members),
                E::Exists(_) => return format!("NOT {}", at(0, inner)),
                _ => (UNARY, format!("!{}", at(UNARY + 1, inner))),
            },
        };
        if own < around { format!("({text})") } else { text }
    }
}
