//! What a SOAP caller is answered with.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::tokens::{Tokens, is_xml_text};
use super::{NAMESPACE, Soap};
use crate::lift::format::{self, Format};
use crate::lift::{decode, is_xml_character};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Blame {
    Sender,
    Receiver,
}

pub(crate) enum Answer<'a> {
    /// The uid of each event, and whether it is a duplicate.
    Ack {
        events: Vec<(String, bool)>,
        warnings: &'a [String],
    },
    Result {
        uid: &'a str,
        headers: &'a [(String, String)],
        content_type: Option<&'a str>,
        body: &'a [u8],
    },
    /// `kind` is the `type` of the problem.
    Fault {
        blame: Blame,
        status: u16,
        kind: &'a str,
        detail: &'a str,
    },
}

impl Answer<'_> {
    /// It declares no default namespace, so a body's elements keep their own.
    pub(crate) fn to_soap(&self, version: Soap) -> String {
        let content = match self {
            Self::Ack { events, warnings } => {
                let events = events
                    .iter()
                    .map(|(uid, duplicate)| format!(r#"<tw:event uid="{uid}" duplicate="{duplicate}"/>"#));
                let warnings =
                    warnings.iter().map(|warning| format!("<tw:warning>{}</tw:warning>", escape(warning)));
                format!("<tw:ack>{}</tw:ack>", String::from_iter(events.chain(warnings)))
            }
            Self::Result { uid, headers, content_type, body } => {
                let property = |(name, value): &(String, String)| {
                    format!(r#"<tw:property name="{}">{}</tw:property>"#, escape(name), escape(value))
                };
                let properties: String = headers.iter().map(property).collect();
                format!(
                    r#"<tw:result uid="{uid}">{properties}{}</tw:result>"#,
                    body_element(*content_type, body)
                )
            }
            Self::Fault { blame, status, kind, detail } => {
                let (problem, detail) =
                    (format!(r#"<tw:problem type="{kind}" status="{status}"/>"#), escape(detail));
                let code = match (version, blame) {
                    (Soap::V11, Blame::Sender) => "Client",
                    (Soap::V11, Blame::Receiver) => "Server",
                    (Soap::V12, Blame::Sender) => "Sender",
                    (Soap::V12, Blame::Receiver) => "Receiver",
                };
                match version {
                    Soap::V11 => format!(
                        "<s:Fault><faultcode>s:{code}</faultcode><faultstring>{detail}</faultstring>\
                         <detail>{problem}</detail></s:Fault>"
                    ),
                    Soap::V12 => format!(
                        "<s:Fault><s:Code><s:Value>s:{code}</s:Value></s:Code><s:Reason>\
                         <s:Text xml:lang=\"en\">{detail}</s:Text></s:Reason><s:Detail>{problem}</s:Detail></s:Fault>"
                    ),
                }
            }
        };
        let soap = version.namespace();
        format!(
            r#"<s:Envelope xmlns:s="{soap}" xmlns:tw="{NAMESPACE}"><s:Body>{content}</s:Body></s:Envelope>"#
        )
    }
}

/// XML stands in it as it is, text is escaped, and anything else is in base64.
fn body_element(content_type: Option<&str>, body: &[u8]) -> String {
    let label = content_type.map(|given| format!(r#" content_type="{}""#, escape(given))).unwrap_or_default();
    let is_xml = content_type.and_then(Format::of_media_type).is_some_and(Format::is_xml);
    let element = is_xml.then(|| root_element(body, content_type.and_then(format::charset))).flatten();
    match (element, str::from_utf8(body).ok().filter(|text| is_xml_text(text))) {
        (Some(element), _) => format!("<tw:body{label}>{element}</tw:body>"),
        (None, Some(text)) => format!("<tw:body{label}>{}</tw:body>", escape(text)),
        (None, None) => {
            format!(r#"<tw:body{label} encoding="base64">{}</tw:body>"#, BASE64_STANDARD.encode(body))
        }
    }
}

/// None unless the document is well formed.
fn root_element(body: &[u8], charset: Option<&str>) -> Option<String> {
    let text = decode::decode(body, charset, &mut Vec::new());
    text.check(0..text.content.len()).ok()?;
    let mut tokens = Tokens::new(&text.content);
    let root = tokens.child().ok()??;
    let element = tokens.standalone(&root, "").ok()?;
    (tokens.child().ok()?.is_none() && is_xml_text(&element)).then_some(element)
}

/// For text and for attributes. What XML cannot hold becomes U+FFFD.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '"' => escaped.push_str("&quot;"),
            '\r' => escaped.push_str("&#13;"),
            c if is_xml_character(c) => escaped.push(c),
            _ => escaped.push(char::REPLACEMENT_CHARACTER),
        }
    }
    escaped
}
