//! The graph of XML when no mapping takes it.
//!
//! The root element is `tw:this`, and its name is its class. Attributes and child elements are properties.
//! An element that has neither is a string; any other is a blank node, with its own text as `rdf:value`.

use oxiri::Iri;

use super::parse::parse;
use crate::graph::vocab::{self, rdf};
use crate::graph::{Arcs, Kind, TermId, Terms, Triple};
use crate::lift::xslt::{Element, Name};
use crate::lift::{LiftError, Limits, names};

pub(in crate::lift) fn structure(
    text: &str,
    limits: &Limits,
    terms: &mut Terms,
    arcs: &mut Arcs,
) -> Result<(), LiftError> {
    let tree = parse(text, limits)?;
    let mut writer = Writer { limits, terms, arcs, namespace: String::new(), stem: vocab::FIELD.to_owned() };
    tree.roots().try_for_each(|root| {
        let (p, o) = (writer.terms.iri(rdf::TYPE), writer.name(&root.name()));
        writer.arcs.push(Triple { s: TermId::THIS, p, o });
        writer.describe(TermId::THIS, root)
    })
}

struct Writer<'a> {
    limits: &'a Limits,
    terms: &'a mut Terms,
    arcs: &'a mut Arcs,
    /// The last namespace that was met, and what the IRIs of its names start with.
    namespace: String,
    stem: String,
}

impl Writer<'_> {
    fn describe(&mut self, s: TermId, element: Element<'_>) -> Result<(), LiftError> {
        for (name, value) in element.attributes() {
            let (p, o) = (self.name(&name), self.terms.string(&value));
            self.arcs.push(Triple { s, p, o });
        }
        let text = element.own_text();
        if !text.trim_ascii().is_empty() {
            let (p, o) = (self.terms.iri(names::RDF_VALUE), self.terms.string(text.trim_ascii()));
            self.arcs.push(Triple { s, p, o });
        }
        for child in element.children() {
            self.limits.check_triples(self.arcs.pushed().len())?;
            let p = self.name(&child.name());
            if child.attributes().next().is_none() && child.children().next().is_none() {
                let o = self.terms.string(child.own_text().trim_ascii());
                self.arcs.push(Triple { s, p, o });
            } else {
                let o = self.terms.fresh_blank();
                self.arcs.push(Triple { s, p, o });
                self.describe(o, child)?;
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
