//! XML and its mappings, through the library's public interface.

mod choosing;
mod example;
mod guards;
mod loading;
mod soap;
mod splitting;
mod structure;
mod stylesheets;

use triplewire::{
    Answer, Document, Event, LiftError, Limits, MappingError, Mappings, MappingsBuilder, Matcher, Ontology,
    Subscription,
};

use crate::lifting::lift_all;

/// A mapping for the root `doc`, with no split.
const WHOLE: &str = "[when]\nroot = '{*}doc'\n[xml]\nstylesheet = 'lift.xsl'\n";

/// A stylesheet whose `templates` start on line 2.
fn stylesheet(templates: &str) -> String {
    format!(
        "<xsl:stylesheet version='1.0' xmlns:xsl='http://www.w3.org/1999/XSL/Transform' \
         xmlns:rdf='http://www.w3.org/1999/02/22-rdf-syntax-ns#' xmlns:tw='urn:triplewire:' \
         xmlns:f='urn:triplewire:field:' xmlns:exsl='http://exslt.org/common' \
         xmlns:str='http://exslt.org/strings' xmlns:func='http://exslt.org/functions' \
         extension-element-prefixes='exsl func'>\n{templates}</xsl:stylesheet>"
    )
}

/// A template that gives the event the properties that `instructions` write.
fn describing(instructions: &str) -> String {
    format!(
        "<xsl:template match='*'><rdf:Description rdf:about=''>{instructions}</rdf:Description></xsl:template>"
    )
}

/// A template that gives the event the value of an expression as `f:v`.
fn giving(expression: &str) -> String {
    describing(&format!("<f:v><xsl:value-of select=\"{expression}\"/></f:v>"))
}

fn builder() -> MappingsBuilder {
    Mappings::builder().builtin(false)
}

fn load(manifest: &str, templates: &str, limits: Limits) -> Result<Mappings, MappingError> {
    let files = [("mapping.toml", manifest.to_owned()), ("lift.xsl", stylesheet(templates))];
    builder().limits(limits).files("test", files)?.build()
}

fn mapping(manifest: &str, templates: &str) -> Mappings {
    load(manifest, templates, Limits::default()).unwrap()
}

fn lift(mappings: &Mappings, xml: &(impl AsRef<[u8]> + ?Sized)) -> Result<Event, LiftError> {
    let mut events = lift_all(mappings, Document::new(xml).content_type("application/xml"))?;
    assert_eq!(events.len(), 1);
    Ok(events.remove(0))
}

/// The values of `?v` in the solutions of a graph pattern, sorted.
fn values(event: &mut Event, pattern: &str) -> Vec<String> {
    let pattern = Subscription::sparql(format!("SELECT ?v {{ {pattern} }}")).pattern().unwrap();
    let Answer::Rows(rows) = Matcher::new(Ontology::default()).answer(&pattern, event).unwrap() else {
        panic!("a SELECT gives rows");
    };
    let mut values: Vec<_> = (0..rows.len()).map(|row| rows.value(row, "v").unwrap().to_owned()).collect();
    values.sort();
    values
}

fn value(event: &mut Event) -> String {
    values(event, "tw:this f:v ?v").join("|")
}

#[track_caller]
fn assert_says(error: impl ToString, parts: &[&str]) {
    let message = error.to_string();
    for part in parts {
        assert!(message.contains(part), "{message:?} lacks {part:?}");
    }
}
