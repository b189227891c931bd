//! The terms that are geometries.

use std::cell::RefCell;
use std::rc::Rc;

use hashbrown::HashMap;

use super::{Shape, Spend, wkt};
use crate::graph::{Kind, Term};
use crate::lift::geometry::{Part, read_geojson};

pub(super) const WKT: &str = "http://www.opengis.net/ont/geosparql#wktLiteral";
pub(super) const GEOJSON: &str = "http://www.opengis.net/ont/geosparql#geoJSONLiteral";

/// How much text one step parses.
const PARSED_FOR_A_STEP: usize = 4;
/// A thread forgets its shapes once their texts are longer than this together.
const MAX_RECENT_BYTES: usize = 1 << 20;
/// What a shape is taken to weigh beside its text.
const BYTES_FOR_A_SHAPE: usize = 256;

#[derive(Clone, Copy)]
enum Notation {
    Wkt,
    GeoJson,
}

fn notation(term: Term<'_>) -> Option<(Notation, &str)> {
    match (term.kind, term.parts()) {
        (Kind::String, (text, _)) | (Kind::Typed, (text, WKT)) => Some((Notation::Wkt, text)),
        (Kind::Typed, (text, GEOJSON)) => Some((Notation::GeoJson, text)),
        _ => None,
    }
}

/// The parts as they are written.
pub(super) fn parts(term: Term<'_>) -> Result<Vec<Part>, String> {
    match notation(term).ok_or("it is not a geo:wktLiteral, a geo:geoJSONLiteral or a string")? {
        (_, text) if text.trim_ascii().is_empty() => Ok(Vec::new()),
        (Notation::Wkt, text) => wkt::read(text),
        (Notation::GeoJson, text) => read_geojson(text).ok_or_else(|| "it is not a GeoJSON geometry".into()),
    }
}

impl Shape {
    /// None if the term is no geometry.
    pub(crate) fn of(term: Term<'_>) -> Option<Self> {
        notation(term)?;
        Self::new(parts(term).ok()?)
    }
}

#[derive(Default)]
struct Recent {
    /// By [`Notation`] and text.
    shapes: [HashMap<Box<str>, Option<Rc<Shape>>>; 2],
    bytes: usize,
}

/// [`Shape::of`] for where a term has no number, so that row after row and query after query share one parse.
pub(super) fn recall(term: Term<'_>, spend: Spend<'_>) -> Option<Rc<Shape>> {
    thread_local!(static RECENT: RefCell<Recent> = RefCell::default());
    let (notation, text) = notation(term)?;
    if let Some(known) = RECENT.with_borrow(|recent| recent.shapes[notation as usize].get(text).cloned()) {
        return known;
    }
    spend(16 + (text.len() / PARSED_FOR_A_STEP) as u64);
    let shape = Shape::of(term).map(Rc::new);
    RECENT.with_borrow_mut(|recent| {
        if recent.bytes > MAX_RECENT_BYTES {
            *recent = Recent::default();
        }
        // A very long text must not be forgotten for the next short one that it is compared with.
        recent.bytes += text.len().min(MAX_RECENT_BYTES / 4) + BYTES_FOR_A_SHAPE;
        recent.shapes[notation as usize].insert(text.into(), shape.clone());
    });
    shape
}
