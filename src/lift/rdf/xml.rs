//! RDF/XML, through `oxrdfxml`.

use foldhash::HashMap;
use oxrdfxml::RdfXmlParser;
use quick_xml::events::Event;

use super::{Budget, Collector};
use crate::graph::vocab::tw;
use crate::graph::{Arcs, Terms};
use crate::lift::{LiftError, Limits, Position};

pub(in crate::lift) fn read(
    text: &str,
    limits: &Limits,
    terms: &mut Terms,
    arcs: &mut Arcs,
) -> Result<(), LiftError> {
    check_shape(text, limits)?;
    check_entities(text)?;
    // The parser refuses a declaration of any encoding but UTF-8, though the text is decoded by now.
    let has_declaration = text.trim_start().starts_with("<?xml");
    let start = text.find("?>").filter(|_| has_declaration).map_or(0, |at| at + 2);
    // It also leaves line ends as they are, where XML makes them all LF.
    let rest = text[start..].replace("\r\n", "\n").replace('\r', "\n");
    let mut triples =
        RdfXmlParser::new().with_base_iri(tw::THIS).expect("tw:this is an IRI").for_slice(&rest);
    let mut collector = Collector::new(text, limits, terms, arcs);
    while let Some(triple) = triples.next() {
        let triple = triple.map_err(|error| {
            let line = Position::of(rest.as_bytes(), triples.buffer_position() as usize).line;
            let first_line = Position::of(text.as_bytes(), start).line;
            LiftError::syntax(error.to_string()).at(Position::line(line)).starting_on(first_line)
        })?;
        collector.add(triple.as_ref())?;
    }
    Ok(())
}

/// The parser bounds no nesting, and takes a document that was cut short for a whole one.
fn check_shape(text: &str, limits: &Limits) -> Result<(), LiftError> {
    let position = |offset: u64| Position::of(text.as_bytes(), offset as usize);
    let (mut reader, mut depth) = (quick_xml::Reader::from_str(text), 0);
    loop {
        let start = reader.buffer_position();
        match reader.read_event() {
            Ok(Event::Start(_) | Event::Empty(_)) if depth == limits.nesting => {
                return Err(limits.too_deep().at(position(start)));
            }
            Ok(Event::Start(_)) => depth += 1,
            Ok(Event::End(_)) => depth -= 1,
            Ok(Event::Eof) if depth == 0 => return Ok(()),
            Ok(Event::Eof) => {
                return Err(LiftError::syntax("the text ends inside an element").at(position(start)));
            }
            Ok(_) => {}
            Err(error) => {
                return Err(LiftError::syntax(error.to_string()).at(position(reader.error_position())));
            }
        }
    }
}

/// Nor does it bound what entities expand to, so every reference is weighed first.
fn check_entities(text: &str) -> Result<(), LiftError> {
    let mut budget = Budget::of(text);
    let mut sizes: HashMap<&str, usize> = HashMap::default();
    let expanded = |text: &str, sizes: &HashMap<&str, usize>| {
        let references = text.split('&').skip(1).filter_map(|rest| sizes.get(rest.split_once(';')?.0));
        references.fold(text.len(), |sum, size| sum.saturating_add(*size))
    };
    for declaration in text.split("<!ENTITY").skip(1) {
        let name = declaration.trim_start().trim_start_matches('%').split_ascii_whitespace().next();
        let size = expanded(declaration.split('"').nth(1).unwrap_or_default(), &sizes);
        budget.spend(size)?;
        let known = sizes.entry(name.unwrap_or_default()).or_default();
        *known = size.max(*known);
    }
    budget.spend(expanded(text, &sizes))
}
