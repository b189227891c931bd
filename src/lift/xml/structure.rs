//! The graph of XML when no mapping takes it.
//!
//! The root element is `tw:this`, and its name is its class. Attributes and child elements are properties.
//! An element that has neither is a string; any other is a blank node, with its own text as `rdf:value`.
//! A mapping with a schema and no stylesheet gives the same graph, with the schema's datatypes.

use oxiri::Iri;

use super::parse::parse;
use super::schema::{Model, Simple, Text, Type};
use crate::graph::vocab::{self, rdf, xsd};
use crate::graph::{Arcs, Kind, TermId, Terms, Triple};
use crate::lift::error::excerpt;
use crate::lift::xslt::{Element, Name};
use crate::lift::{LiftError, Limits, names};

const MOST_WARNINGS: usize = 100;

pub(in crate::lift) fn structure(
    text: &str,
    limits: &Limits,
    terms: &mut Terms,
    arcs: &mut Arcs,
) -> Result<(), LiftError> {
    let tree = parse(text, limits)?;
    let mut writer = Writer::new(None, limits, terms, arcs);
    tree.roots().try_for_each(|root| writer.event(root, None))
}

/// The structure of the element that is an event, with a schema's datatypes. Gives the warnings.
pub(super) fn typed(
    element: Element<'_>,
    model: &Model,
    limits: &Limits,
    terms: &mut Terms,
    arcs: &mut Arcs,
) -> Result<Vec<String>, LiftError> {
    let (mut writer, of_type) = (Writer::new(Some(model), limits, terms, arcs), model.locate(element));
    if of_type.is_none() {
        let Name { namespace, local } = element.name();
        let place = if namespace.is_empty() { "no namespace".into() } else { excerpt(&namespace) };
        writer
            .warnings
            .push(format!("the schema does not declare `{local}` in {place}, so it has no datatypes"));
    }
    writer.event(element, of_type)?;
    Ok(writer.warnings)
}

struct Writer<'a> {
    model: Option<&'a Model>,
    limits: &'a Limits,
    terms: &'a mut Terms,
    arcs: &'a mut Arcs,
    warnings: Vec<String>,
    /// The last namespace that was met, and what the IRIs of its names start with.
    namespace: String,
    stem: String,
}

impl<'a> Writer<'a> {
    fn new(model: Option<&'a Model>, limits: &'a Limits, terms: &'a mut Terms, arcs: &'a mut Arcs) -> Self {
        let (namespace, stem) = (String::new(), vocab::FIELD.to_owned());
        Self { model, limits, terms, arcs, warnings: Vec::new(), namespace, stem }
    }

    fn event(&mut self, element: Element<'_>, of_type: Option<&'a Type>) -> Result<(), LiftError> {
        let (p, o) = (self.terms.iri(rdf::TYPE), self.name(&element.name()));
        self.arcs.push(Triple { s: TermId::THIS, p, o });
        self.describe(TermId::THIS, element, of_type)
    }

    fn describe(
        &mut self,
        s: TermId,
        element: Element<'_>,
        of_type: Option<&'a Type>,
    ) -> Result<(), LiftError> {
        for (name, value) in element.attributes() {
            let (p, simple) =
                (self.name(&name), self.model.and_then(|model| model.attribute(of_type, &name)));
            self.value(s, p, &value, simple, || format!("{}/@{}", element.name().local, name.local))?;
        }
        let text = element.own_text();
        if !text.trim_ascii().is_empty() {
            let (p, simple) = (self.terms.iri(names::RDF_VALUE), of_type.and_then(|own| own.value.as_ref()));
            self.value(s, p, text.trim_ascii(), simple, || element.name().local.into())?;
        }
        for child in element.children() {
            self.limits.check_triples(self.arcs.pushed().len())?;
            let name = child.name();
            let p = self.name(&name);
            let declared = self.model.and_then(|model| model.element(of_type, &name));
            let child_type = self.model.and_then(|model| model.type_of(child, declared));
            if child.attributes().next().is_none() && child.children().next().is_none() {
                let is_default = declared.is_some_and(|declared| declared.has_default && child.has_no_text());
                let simple = child_type.and_then(|own| own.value.as_ref()).filter(|_| !is_default);
                self.value(s, p, child.own_text().trim_ascii(), simple, || name.local.into())?;
            } else {
                let o = self.terms.fresh_blank();
                self.arcs.push(Triple { s, p, o });
                self.describe(o, child, child_type)?;
            }
        }
        Ok(())
    }

    /// `label` names the value in a warning.
    #[inline]
    fn value(
        &mut self,
        s: TermId,
        p: TermId,
        text: &str,
        simple: Option<&Simple>,
        label: impl FnOnce() -> String,
    ) -> Result<(), LiftError> {
        let Some(simple) = simple else {
            self.arcs.push(Triple { s, p, o: self.terms.string(text) });
            return Ok(());
        };
        let is_cut = |c: char| simple.is_list && c.is_ascii_whitespace();
        let mut broken = None;
        for part in text.split(is_cut).filter(|part| !simple.is_list || !part.is_empty()) {
            let o = match simple.read(part) {
                Some((value, datatype)) => self.terms.typed(&value, &[xsd::NAMESPACE, datatype].concat()),
                None => {
                    broken = broken.or((simple.text == Text::None).then_some(part));
                    self.terms.string(part)
                }
            };
            self.arcs.push(Triple { s, p, o });
            self.limits.check_triples(self.arcs.pushed().len())?;
        }
        if let Some(part) = broken.filter(|_| self.warnings.len() < MOST_WARNINGS) {
            let (value, wanted) = (excerpt(part), simple.builtins.join(" or "));
            let warning = format!("`{}`: {value} is not of the type {wanted}, so it stays a string", label());
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
        Ok(())
    }

    fn name(&mut self, name: &Name<'_>) -> TermId {
        let (namespace, local) = name.parts();
        let stem = if namespace.is_empty() {
            vocab::FIELD
        } else {
            if namespace != self.namespace {
                (self.namespace, self.stem) = (namespace.to_owned(), stem(namespace));
            }
            &self.stem
        };
        self.terms.intern_with(Kind::Iri, |iri| {
            iri.push_str(stem);
            names::push_name(iri, local);
        })
    }
}

fn stem(namespace: &str) -> String {
    let separator = match namespace {
        _ if namespace.ends_with(['/', '#', ':']) => "",
        _ if namespace.contains('#') => "/",
        _ => "#",
    };
    let stem = format!("{namespace}{separator}");
    // With a name after it, since `http://host:` takes only digits.
    if Iri::parse(format!("{stem}a")).is_ok() {
        return stem;
    }
    let mut stem = vocab::FIELD.to_owned();
    names::push_name(&mut stem, namespace);
    stem + "#"
}
