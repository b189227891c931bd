//! The rules of a map schema, and the triples that they make.

use std::collections::BTreeMap;

use super::datatype::{self, Datatype};
use super::expression::{Expression, Scope, Value};
use super::spelling::{self, Spelling};
use super::syntax::Piece;
use crate::graph::{Arcs, Kind, TermId, Terms, Triple};
use crate::lift::error::excerpt;
use crate::lift::{LiftError, Limits, names};

/// How one property gets its values. They pass through the fields in this order.
pub(super) struct Rule {
    pub(super) property: String,
    /// The property and the source as the schema writes them, for messages.
    pub(super) label: String,
    /// With none, the value is the current one, or `default` alone where that is given.
    pub(super) from: Option<Expression>,
    pub(super) separator: Option<String>,
    pub(super) codes: Option<BTreeMap<String, Constant>>,
    pub(super) default: Option<Constant>,
    pub(super) datatype: Datatype,
    pub(super) spelling: Option<Spelling>,
    pub(super) iri: Option<Vec<Piece>>,
    /// The properties of a nested node.
    pub(super) rules: Vec<Rule>,
    pub(super) is_required: bool,
}

pub(super) struct Constant {
    pub(super) kind: Kind,
    pub(super) text: String,
}

impl Constant {
    fn value(&self) -> Value<'_> {
        Value::Literal(self.kind, self.text.as_str().into())
    }
}

impl Rule {
    pub(super) fn values<'a>(&'a self, scope: &Scope<'a, '_>, faults: &mut Vec<String>) -> Vec<Value<'a>> {
        let mut values = match (&self.from, &self.default) {
            (Some(from), _) => from.values(scope, faults),
            (None, Some(_)) => Vec::new(),
            (None, None) => vec![scope.current.clone()],
        };
        if let Some(separator) = &self.separator {
            let parts =
                values.iter().filter_map(Value::text).flat_map(|text| text.split(separator).map(str::trim));
            values =
                parts.filter(|part| !part.is_empty()).map(|part| Value::string(part.to_owned())).collect();
        }
        if let Some(codes) = &self.codes {
            let look_up = |code: &str| {
                let in_any_case = || {
                    let code = spelling::narrow(code);
                    codes.iter().find(|(known, _)| known.eq_ignore_ascii_case(&code)).map(|entry| entry.1)
                };
                let found = codes.get(code).or_else(in_any_case).or(self.default.as_ref());
                faults.extend(found.is_none().then(|| format!("{} is not among the codes", excerpt(code))));
                found.map(Constant::value)
            };
            values = values.iter().filter_map(Value::text).map(str::trim).filter_map(look_up).collect();
        }
        if values.is_empty() {
            values.extend(self.default.as_ref().map(Constant::value));
        }
        // A code that stands for "" is known, and means no value.
        values.retain(|value| value.text() != Some(""));
        values
    }
}

pub(super) struct Writer<'w> {
    pub(super) limits: &'w Limits,
    /// For the rules that state none.
    pub(super) spelling: Spelling,
    pub(super) terms: &'w mut Terms,
    pub(super) arcs: &'w mut Arcs,
    pub(super) warnings: &'w mut Vec<String>,
}

impl Writer<'_> {
    pub(super) fn write<'a>(
        &mut self,
        s: TermId,
        rules: &'a [Rule],
        scope: &Scope<'a, '_>,
    ) -> Result<(), LiftError> {
        for rule in rules {
            let (mut faults, mut has_value) = (Vec::new(), false);
            for value in rule.values(scope, &mut faults) {
                let object = match (&rule.from, &rule.default) {
                    (None, None) => self.object(rule, scope, &mut faults),
                    _ => self.object(rule, &scope.enter(value), &mut faults),
                };
                if let Some(o) = object? {
                    self.arcs.push(Triple { s, p: self.terms.iri(&rule.property), o });
                    self.limits.check_triples(self.arcs.pushed().len())?;
                    has_value = true;
                }
            }
            let causes = faults.iter().map(|fault| fault.trim_end_matches(LEFT_OUT));
            if rule.is_required && !has_value {
                let cause = causes.clone().next().unwrap_or("it has no value");
                return Err(LiftError::mapping(format!("{} is required, but {cause}", rule.label)));
            }
            self.warnings.extend(causes.map(|cause| format!("{}: {cause}{LEFT_OUT}", rule.label)));
        }
        Ok(())
    }

    /// The term for the scope's current value.
    fn object<'a>(
        &mut self,
        rule: &'a Rule,
        scope: &Scope<'a, '_>,
        faults: &mut Vec<String>,
    ) -> Result<Option<TermId>, LiftError> {
        let term = match (&rule.iri, scope.current.literal()) {
            (Some(template), _) => {
                fill(template, scope, faults).map(|iri| iri.map(|iri| self.terms.iri(&iri)))
            }
            (None, _) if !rule.rules.is_empty() => None,
            (None, Some((kind, text))) => {
                Some(rule.datatype.intern(kind, text, rule.spelling.unwrap_or(self.spelling), self.terms))
            }
            (None, None) => Some(Err("an object stands where one value was expected".to_owned())),
        };
        let term = term.and_then(|term| term.map_err(|fault| faults.push(fault)).ok());
        if rule.rules.is_empty() {
            return Ok(term);
        }
        let (node, before) = (term.unwrap_or_else(|| self.terms.fresh_blank()), self.arcs.pushed().len());
        self.write(node, &rule.rules, scope)?;
        Ok((term.is_some() || self.arcs.pushed().len() > before).then_some(node))
    }
}

/// How functions end their warnings.
const LEFT_OUT: &str = ", so it was left out";

/// None if a hole has no value. A hole that is the whole template holds a whole IRI.
fn fill<'a>(
    template: &'a [Piece],
    scope: &Scope<'a, '_>,
    faults: &mut Vec<String>,
) -> Option<Result<String, String>> {
    static UNRESERVED: [bool; 256] = names::ascii_set(b"-._~");
    let mut iri = String::new();
    for piece in template {
        match piece {
            Piece::Text(text) => iri.push_str(text),
            Piece::Hole(expression) => match expression.text(scope, faults).trim() {
                "" => return None,
                text if template.len() == 1 => iri.push_str(text),
                text => names::push_encoded(&mut iri, text, &UNRESERVED),
            },
        }
    }
    Some(datatype::convert(Kind::Iri, &iri, Spelling::Unstated).map(Into::into))
}
