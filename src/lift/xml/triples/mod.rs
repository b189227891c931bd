//! The triples of a stylesheet's result, which is RDF/XML.
//!
//! The forms that stylesheets mostly write are read straight from the tree. Any other result, a faulty one
//! included, is written out and given to a full parser.

mod iri;

use oxrdf::{Literal, TermRef};
use oxrdfio::{RdfFormat, RdfParser};

use crate::graph::vocab::{rdf, tw};
use crate::graph::{Arcs, Kind, Term, TermId, Terms, Triple};
use crate::lift::LiftError;
use crate::lift::names::RDF;
use crate::lift::xslt::{Content, Element, Name, Tree};

const XML: &str = "http://www.w3.org/XML/1998/namespace";
/// The names in RDF's namespace that are syntax, and so neither classes nor properties.
const SYNTAX: [&str; 12] = [
    "RDF",
    "Description",
    "ID",
    "about",
    "parseType",
    "resource",
    "nodeID",
    "datatype",
    "li",
    "aboutEach",
    "aboutEachPrefix",
    "bagID",
];
/// Deeper results are left to the full parser, which does not recurse.
const DEEPEST: usize = 64;

/// Panics if the tree's reader takes a result that the full parser reads otherwise. Says whether it took it.
#[cfg(any(test, fuzzing))]
pub(in crate::lift) fn compare(text: &str) -> bool {
    let Ok(tree) = Tree::parse(text, 2 * DEEPEST) else { return false };
    // Blank nodes are told apart by the seeded test; canonical labels can take exponential time.
    let lines = |fill: &dyn Fn(&mut Terms, &mut Arcs) -> Option<()>| {
        let (mut terms, mut arcs) = (Terms::default(), Arcs::default());
        fill(&mut terms, &mut arcs)?;
        let term = |id| (terms.kind(id) != Kind::Blank).then(|| terms.get(id).to_owned());
        let mut lines = Vec::from_iter(arcs.pushed().iter().map(|arc| [arc.s, arc.p, arc.o].map(term)));
        lines.sort_unstable();
        Some(lines)
    };
    let slow = lines(&|terms, arcs| read_text(&tree, terms, arcs).ok());
    let fast = lines(&|terms, arcs| read_tree(&tree, terms, arcs));
    assert!(fast.is_none() || fast == slow, "{text}\n{fast:?}\n{slow:?}");
    fast.is_some()
}

/// Fills an empty graph.
pub(super) fn read(result: &Tree, terms: &mut Terms, arcs: &mut Arcs) -> Result<(), LiftError> {
    if read_tree(result, terms, arcs).is_some() {
        return Ok(());
    }
    terms.clear();
    arcs.clear();
    read_text(result, terms, arcs)
}

fn read_text(result: &Tree, terms: &mut Terms, arcs: &mut Arcs) -> Result<(), LiftError> {
    let invalid = |cause: String| LiftError::mapping(format!("its output is not RDF/XML: {cause}"));
    for root in result.roots() {
        // The parser fails on a text that a comment cuts in two.
        let mut text = Vec::new();
        root.write_standalone(Content::ElementsAndText, &mut text);
        let parser =
            RdfParser::from_format(RdfFormat::RdfXml).with_base_iri(tw::THIS).expect("this is an IRI");
        for quad in parser.for_slice(&text) {
            let quad = quad.map_err(|error| invalid(error.to_string()))?;
            let [s, p, o] =
                [quad.subject.as_ref().into(), quad.predicate.as_ref().into(), quad.object.as_ref()]
                    .map(|term: TermRef<'_>| terms.intern_rdf(term));
            arcs.push(Triple { s, p, o });
        }
    }
    Ok(())
}

/// Gives `None` where it declines.
fn read_tree(result: &Tree, terms: &mut Terms, arcs: &mut Arcs) -> Option<()> {
    let mut reader = Reader { terms, arcs };
    let scope = Scope { language: None, depth: 0 };
    for root in result.roots() {
        if root.name().parts() != (RDF, "RDF") {
            reader.node(root, scope)?;
            continue;
        }
        (root.attributes().next().is_none() && root.has_no_text()).then_some(())?;
        root.children().try_for_each(|node| reader.node(node, scope).map(drop))?;
    }
    Some(())
}

#[derive(Clone, Copy)]
struct Scope<'a> {
    language: Option<&'a str>,
    depth: usize,
}

impl<'a> Scope<'a> {
    fn inside(self, language: Option<&'a str>) -> Option<Self> {
        let is_valid = language.is_none_or(|tag| Literal::new_language_tagged_literal("", tag).is_ok());
        (is_valid && self.depth < DEEPEST)
            .then(|| Self { language: language.or(self.language), depth: self.depth + 1 })
    }
}

struct Reader<'a> {
    terms: &'a mut Terms,
    arcs: &'a mut Arcs,
}

impl Reader<'_> {
    fn node(&mut self, element: Element<'_>, scope: Scope<'_>) -> Option<TermId> {
        let (mut subject, mut language) = (None, None);
        for (name, value) in element.attributes() {
            match name.parts() {
                (RDF, "about") if subject.is_none() => subject = Some(self.reference(&value)?),
                (RDF, "nodeID") if subject.is_none() => subject = Some(self.labelled(&value)?),
                (XML, "lang") => language = Some(value),
                _ => return None,
            }
        }
        let s = subject.unwrap_or_else(|| self.terms.fresh_blank());
        let name = element.name();
        if name.parts() != (RDF, "Description") {
            let (p, o) = (self.terms.iri(rdf::TYPE), self.name(&name)?);
            self.arcs.push(Triple { s, p, o });
        }
        self.properties(s, element, scope.inside(language.as_deref())?).map(|()| s)
    }

    fn properties(&mut self, s: TermId, element: Element<'_>, scope: Scope<'_>) -> Option<()> {
        element.has_no_text().then_some(())?;
        for property in element.children() {
            let (p, o) = (self.name(&property.name())?, self.object(property, scope)?);
            self.arcs.push(Triple { s, p, o });
        }
        Some(())
    }

    fn object(&mut self, property: Element<'_>, scope: Scope<'_>) -> Option<TermId> {
        let (mut form, mut language) = (None, None);
        for (name, value) in property.attributes() {
            match name.parts() {
                (XML, "lang") => language = Some(value),
                (RDF, _) if form.is_none() => form = Some((name.local, value)),
                _ => return None,
            }
        }
        let scope = scope.inside(language.as_deref())?;
        let text = (!property.has_raw_text()).then(|| property.own_text())?;
        let mut children = property.children();
        match (form.as_ref().map(|(name, value)| (&**name, &**value)), children.next()) {
            (None, None) => Some(match scope.language {
                Some(language) => self.terms.lang(&text, language),
                None => self.terms.string(&text),
            }),
            (None, Some(node)) if children.next().is_none() && property.has_no_text() => {
                self.node(node, scope)
            }
            (Some(("datatype", datatype)), None) => {
                iri::is_absolute(datatype).then(|| self.terms.typed(&text, datatype))
            }
            (Some(("resource", iri)), None) if text.is_empty() => self.reference(iri),
            (Some(("nodeID", label)), None) if text.is_empty() => self.labelled(label),
            (Some(("parseType", "Resource")), _) => {
                let node = self.terms.fresh_blank();
                self.properties(node, property, scope).map(|()| node)
            }
            _ => None,
        }
    }

    fn name(&mut self, name: &Name<'_>) -> Option<TermId> {
        let (namespace, local) = name.parts();
        if namespace.is_empty() || namespace == RDF && SYNTAX.contains(&local) {
            return None;
        }
        self.absolute([namespace, local])
    }

    fn reference(&mut self, reference: &str) -> Option<TermId> {
        match reference.as_bytes() {
            [] | [b'#', ..] => self.absolute([tw::THIS, reference]),
            // Resolving takes out segments of dots.
            bytes if bytes.windows(2).any(|pair| matches!(pair, [b'/' | b':', b'.'])) => None,
            _ => self.absolute([reference, ""]),
        }
    }

    fn absolute(&mut self, parts: [&str; 2]) -> Option<TermId> {
        let known = self.terms.len();
        let id = self.terms.intern_with(Kind::Iri, |iri| iri.extend(parts));
        (id.index() < known || iri::is_absolute(self.terms.get(id).text)).then_some(id)
    }

    fn labelled(&mut self, label: &str) -> Option<TermId> {
        let is_plain = label.starts_with(|c: char| c.is_ascii_alphabetic())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        is_plain.then(|| self.terms.intern(Term::new(Kind::Blank, label)))
    }
}

#[cfg(test)]
mod tests;
