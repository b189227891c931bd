//! An envelope's header blocks and its fault, as names and values.

use super::{NAMESPACES, is_soap};
use crate::lift::xslt::{Element, Name};
use crate::lift::{LiftError, LiftErrorKind};

/// Of all names and values. Each item of a body that is split carries them.
const MOST_BYTES: usize = 64 << 10;

/// What the namespaces of WS-Security, WS-Trust, SAML, XML Signature and XML Encryption start with.
const SECURITY: [&str; 7] = [
    "http://docs.oasis-open.org/wss/",
    "http://docs.oasis-open.org/ws-sx/",
    "http://schemas.xmlsoap.org/ws/2005/02/trust",
    "http://schemas.xmlsoap.org/ws/2005/02/sc",
    "urn:oasis:names:tc:SAML:",
    "http://www.w3.org/2000/09/xmldsig#",
    "http://www.w3.org/2001/04/xmlenc#",
];
/// Attributes that tell how to read an element, and nothing about the message.
const MARKUP: [&str; 2] =
    ["http://www.w3.org/2001/XMLSchema-instance", "http://www.w3.org/XML/1998/namespace"];

/// `action` is that parameter of the media type.
pub(super) fn of(envelope: Element<'_>, action: Option<&str>) -> Result<Vec<(String, String)>, LiftError> {
    let mut headers = Headers::default();
    if let Some(action) = action.filter(|action| !action.is_empty()) {
        headers.add("soapaction", action)?;
    }
    for block in inside(envelope, "Header").flat_map(Element::children) {
        headers.add_element(&mut String::new(), block)?;
    }
    for fault in inside(envelope, "Body").flat_map(|body| inside(body, "Fault")) {
        headers.add_fault(fault)?;
    }
    Ok(headers.found)
}

fn inside<'a>(parent: Element<'a>, local: &'static str) -> impl Iterator<Item = Element<'a>> {
    parent.children().filter(move |&child| is_soap(child, local))
}

#[derive(Default)]
struct Headers {
    found: Vec<(String, String)>,
    bytes: usize,
}

impl Headers {
    /// `path` has the names of the elements around it, each with a `_` after it.
    fn add_element(&mut self, path: &mut String, element: Element<'_>) -> Result<(), LiftError> {
        let (name, length) = (element.name(), path.len());
        if is_secret(&name) {
            return Ok(());
        }
        path.push_str(&name.local);
        let text = element.own_text();
        let is_told = |(name, _): &(Name<'_>, _)| {
            !is_secret(name) && !NAMESPACES.iter().chain(&MARKUP).any(|own| *own == name.namespace)
        };
        let attributes: Vec<_> = element.attributes().filter(is_told).collect();
        if !text.trim_ascii().is_empty() || attributes.is_empty() && element.children().next().is_none() {
            self.add(path, &text)?;
        }
        path.push('_');
        for (name, value) in attributes {
            self.add(&format!("{path}{}", name.local), &value)?;
        }
        element.children().try_for_each(|child| self.add_element(path, child))?;
        path.truncate(length);
        Ok(())
    }

    /// Both versions get the names of SOAP 1.1. A code loses its prefix, which each sender chooses.
    fn add_fault(&mut self, fault: Element<'_>) -> Result<(), LiftError> {
        let first = |plain: &str, outer: &'static str, inner: &'static str| {
            let nested = inside(fault, outer).flat_map(|element| inside(element, inner));
            fault.children().filter(|child| child.name().local == plain).chain(nested).next()
        };
        let code = first("faultcode", "Code", "Value").map(Element::own_text).unwrap_or_default();
        self.add("faultcode", code.rsplit(':').next().unwrap_or_default())?;
        let reason = first("faultstring", "Reason", "Text").map(Element::own_text).unwrap_or_default();
        // It may be a whole stack trace, which the body keeps.
        self.add("faultstring", &reason[..reason.floor_char_boundary(1024)])
    }

    fn add(&mut self, name: &str, value: &str) -> Result<(), LiftError> {
        let value = value.trim_ascii();
        self.bytes += name.len() + value.len();
        if self.bytes > MOST_BYTES {
            let cause =
                format!("the SOAP header blocks give more than the limit of {MOST_BYTES} bytes of headers");
            return Err(LiftError::new(LiftErrorKind::Limit, cause));
        }
        self.found.push((name.to_owned(), value.to_owned()));
        Ok(())
    }
}

/// Headers are shown and sent on even where a template or a `CONSTRUCT` keeps the body back.
fn is_secret(name: &Name<'_>) -> bool {
    name.local == "Security"
        || SECURITY.iter().any(|start| name.namespace.starts_with(start))
        || name.local.to_ascii_lowercase().contains("password")
}
