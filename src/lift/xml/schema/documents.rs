//! A schema's files as one list of nodes, with includes followed and references qualified.

use std::collections::{BTreeMap, HashSet};

use percent_encoding::percent_decode_str;

use super::QName;
use crate::lift::mappings::{Files, files};
use crate::lift::xml::parse::parse;
use crate::lift::xslt::{Element, Tree};
use crate::lift::{Limits, decode};

pub(super) const XS: &str = "http://www.w3.org/2001/XMLSchema";
const LINKS: [&str; 3] = ["include", "import", "redefine"];
const REFERENCES: [&str; 6] = ["type", "base", "ref", "itemType", "memberTypes", "substitutionGroup"];
const LONGEST_CHAIN: usize = 200;

/// An element of a schema.
pub(super) struct Node {
    pub(super) tag: String,
    /// What it declares or defines. For an anonymous type, the declaration around it.
    pub(super) name: QName,
    pub(super) documentation: String,
    pub(super) children: Vec<usize>,
    attributes: Vec<(String, String)>,
    references: Vec<(&'static str, QName)>,
    /// The global component that it is part of.
    top: usize,
}

impl Node {
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(own, _)| own == name).map(|(_, value)| value.trim_ascii())
    }

    pub(super) fn is_true(&self, name: &str) -> bool {
        matches!(self.get(name), Some("true" | "1"))
    }

    pub(super) fn references(&self, name: &'static str) -> impl Iterator<Item = &QName> {
        self.references.iter().filter(move |(own, _)| *own == name).map(|(_, target)| target)
    }
}

/// The kinds of component, each of which has names of its own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Space {
    Type,
    Element,
    Attribute,
    Group,
    AttributeGroup,
}

#[derive(Default)]
pub(super) struct Documents {
    pub(super) nodes: Vec<Node>,
    pub(super) globals: BTreeMap<(Space, QName), usize>,
    pub(super) namespace: String,
    pub(super) prefixes: Vec<(String, String)>,
    /// For a component in `redefine`, the one that it replaces.
    originals: BTreeMap<usize, usize>,
    /// Paths, each with the namespace that it was read into.
    read: HashSet<(String, String)>,
}

/// What a file's `schema` element says of all in it.
struct Context<'a> {
    namespace: &'a str,
    /// A file with no namespace takes that of the one that includes it.
    is_chameleon: bool,
    qualifies_elements: bool,
    qualifies_attributes: bool,
}

impl Documents {
    pub(super) fn read(files: &Files, path: &str) -> Result<Self, String> {
        let mut documents = Self::default();
        documents.file(files, path, "", 0)?;
        Ok(documents)
    }

    pub(super) fn find(&self, space: Space, name: &QName) -> Option<usize> {
        self.globals.get(&(space, name.clone())).copied()
    }

    /// As `find`, for a base or a group. In a redefinition, its own name means what it replaces.
    pub(super) fn find_from(&self, from: usize, space: Space, name: &QName) -> Option<usize> {
        let top = self.nodes[from].top;
        let is_own = self.nodes[top].name == *name && space_of(&self.nodes[top].tag) == Some(space);
        self.originals.get(&top).copied().filter(|_| is_own).or_else(|| self.find(space, name))
    }

    fn file(&mut self, files: &Files, path: &str, outer_namespace: &str, depth: usize) -> Result<(), String> {
        if depth > LONGEST_CHAIN {
            return Err(format!("files include one another more than {LONGEST_CHAIN} deep"));
        }
        let bytes = files.get(path).ok_or_else(|| format!("{path:?} is not among the mapping's files"))?;
        let tree = tree_of(bytes).map_err(|cause| format!("{path}: {cause}"))?;
        let schema = tree.roots().find(|root| root.name().parts() == (XS, "schema"));
        let schema = schema.ok_or_else(|| format!("{path} is not an XML Schema"))?;
        let own_namespace = attribute(schema, "targetNamespace");
        let context = Context {
            namespace: own_namespace.as_deref().unwrap_or(outer_namespace),
            is_chameleon: own_namespace.is_none(),
            qualifies_elements: attribute(schema, "elementFormDefault").as_deref() == Some("qualified"),
            qualifies_attributes: attribute(schema, "attributeFormDefault").as_deref() == Some("qualified"),
        };
        if !self.read.insert((path.to_owned(), context.namespace.to_owned())) {
            return Ok(());
        }
        if depth == 0 {
            self.namespace = context.namespace.to_owned();
        }
        self.prefixes
            .extend(schema.namespaces().map(|(prefix, namespace)| (prefix.into(), namespace.into())));
        for child in schema.children() {
            let tag = child.name().local;
            if !LINKS.contains(&&*tag) {
                self.global(child, &context, false);
            } else if let Some(location) = attribute(child, "schemaLocation") {
                let target = resolve(path, &location);
                let target =
                    target.ok_or_else(|| format!("{location:?} is not among the mapping's files"))?;
                let namespace = if tag == "import" { "" } else { context.namespace };
                // The file is parsed again to learn its namespace, unless it was read into the one expected.
                let expected = attribute(child, "namespace").unwrap_or_else(|| namespace.to_owned());
                if !self.read.contains(&(target.clone(), expected)) {
                    self.file(files, &target, namespace, depth + 1)?;
                }
                child.children().for_each(|component| self.global(component, &context, true));
            }
        }
        Ok(())
    }

    fn global(&mut self, element: Element<'_>, context: &Context<'_>, is_redefinition: bool) {
        let Some(space) = space_of(&element.name().local) else { return };
        let number = self.node(element, context, None);
        let replaced = self.globals.insert((space, self.nodes[number].name.clone()), number);
        self.originals.extend(replaced.filter(|_| is_redefinition).map(|original| (number, original)));
    }

    fn node(&mut self, element: Element<'_>, context: &Context<'_>, parent: Option<usize>) -> usize {
        let (number, tag) = (self.nodes.len(), element.name().local.into_owned());
        let is_qualified = match attribute(element, "form") {
            _ if parent.is_none() => true,
            Some(form) => form == "qualified",
            None if tag == "element" => context.qualifies_elements,
            None => context.qualifies_attributes,
        };
        let name = match attribute(element, "name") {
            Some(local) => QName::new(if is_qualified { context.namespace } else { "" }, &local),
            None => parent.map(|parent| self.nodes[parent].name.clone()).unwrap_or_default(),
        };
        let mut references = Vec::new();
        for kind in REFERENCES {
            for text in attribute(element, kind).unwrap_or_default().split_ascii_whitespace() {
                let mut target = qualify(element, text);
                if context.is_chameleon && target.namespace.is_empty() {
                    target.namespace = context.namespace.to_owned();
                }
                references.push((kind, target));
            }
        }
        let own = element.attributes().filter(|(name, _)| name.namespace.is_empty());
        let attributes = own.map(|(name, value)| (name.local.into(), value.into())).collect();
        let inherited =
            parent.filter(|_| tag == "complexType").map(|at| self.nodes[at].documentation.clone());
        let documentation = documentation(element).or(inherited).unwrap_or_default();
        let top = parent.map_or(number, |parent| self.nodes[parent].top);
        self.nodes.push(Node { tag, name, documentation, children: Vec::new(), attributes, references, top });
        for child in element.children().filter(|child| child.name().local != "annotation") {
            let child = self.node(child, context, Some(number));
            self.nodes[number].children.push(child);
        }
        number
    }
}

fn space_of(tag: &str) -> Option<Space> {
    Some(match tag {
        "simpleType" | "complexType" => Space::Type,
        "element" => Space::Element,
        "attribute" => Space::Attribute,
        "group" => Space::Group,
        "attributeGroup" => Space::AttributeGroup,
        _ => return None,
    })
}

fn tree_of(bytes: &[u8]) -> Result<Tree, String> {
    let text = decode::decode(bytes, None, &mut Vec::new());
    parse(&text.content, &Limits::default()).map_err(|error| error.to_string())
}

fn attribute(element: Element<'_>, local: &str) -> Option<String> {
    let found = element.attributes().find(|(name, _)| name.parts() == ("", local));
    found.map(|(_, value)| value.trim_ascii().to_owned())
}

fn documentation(element: Element<'_>) -> Option<String> {
    let annotation = element.children().find(|child| child.name().local == "annotation")?;
    let text = annotation.children().find(|child| child.name().local == "documentation")?.own_text();
    Some(Vec::from_iter(text.split_whitespace()).join(" "))
}

/// The name that `prefix:local` stands for inside an element.
pub(super) fn qualify(element: Element<'_>, text: &str) -> QName {
    let (prefix, local) = text.split_once(':').unwrap_or(("", text));
    if prefix == "xml" {
        return QName::new("http://www.w3.org/XML/1998/namespace", local);
    }
    let around = std::iter::successors(Some(element), |element| element.parent());
    let declared = around.flat_map(Element::namespaces).find(|(own, _)| own == prefix);
    QName::new(&declared.unwrap_or_default().1, local)
}

/// The locations of the files that a schema includes, imports or redefines, as it writes them.
pub(in crate::lift) fn locations(schema: &[u8]) -> Result<Vec<String>, String> {
    let tree = tree_of(schema)?;
    let links =
        tree.roots().flat_map(Element::children).filter(|child| LINKS.contains(&&*child.name().local));
    Ok(links.filter_map(|link| attribute(link, "schemaLocation")).collect())
}

/// The path that a location leads to from the file at `path`, if it is a relative one.
pub(in crate::lift) fn resolve(path: &str, location: &str) -> Option<String> {
    let relative = percent_decode_str(location).decode_utf8().ok().filter(|_| !location.contains(':'))?;
    files::join(path.rsplit_once('/').map_or("", |(folder, _)| folder), &relative)
}
