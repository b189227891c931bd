//! Checking how a query uses geometries, when it is subscribed.

use geo::kernels::{Kernel, Orientation, RobustKernel};
use oxrdf::Literal;
use spargebra::algebra::Expression;

use super::function::Setting;
use super::literal::{self, GEOJSON, WKT};
use super::matrix::Pattern;
use super::shape::{Dimension, Edge};
use super::unit::{OGC, QUDT, square_metres};
use super::{Function, NAMESPACE, Shape, Unit};
use crate::graph::{OwnedTerm, Term};
use crate::pattern::expression::constant;

/// How many pairs of edges are looked at for crossings, in all of a query's constants.
const MAX_PAIRS: usize = 50_000_000;

#[derive(Default)]
pub(in crate::pattern) struct Usage {
    has_call: bool,
    reads_shapes: bool,
    /// Whether it also reads geocodes, or is about events that never have those.
    misses_no_alert: bool,
    /// A constant with an edge that spans more than half of the map, but not all.
    long_way: Option<String>,
    /// A relation that is asked for as a property.
    relation: Option<String>,
    pairs: usize,
}

impl Usage {
    /// Notes a property or a class of the query.
    pub(in crate::pattern) fn note(&mut self, iri: &str) {
        match iri {
            "http://www.opengis.net/ont/geosparql#asWKT" => self.reads_shapes = true,
            "urn:triplewire:hazard:geocode"
            | "urn:triplewire:hazard:Observation"
            | "https://schema.org/contentLocation"
            | "http://www.opengis.net/ont/geosparql#hasGeometry" => self.misses_no_alert = true,
            _ => {
                let is_relation = |name: &&str| {
                    matches!(
                        Function::named(&format!("{NAMESPACE}{name}")),
                        Some(Function::Relation(_) | Function::Matrix(_))
                    )
                };
                if let Some(name) =
                    iri.strip_prefix("http://www.opengis.net/ont/geosparql#").filter(is_relation)
                {
                    self.relation = Some(name.to_owned());
                }
            }
        }
    }

    /// Checks a call, and says whether it is one of GeoSPARQL's.
    pub(in crate::pattern) fn call(&mut self, iri: &str, arguments: &[Expression]) -> Result<bool, String> {
        let Some(name) = iri.strip_prefix(NAMESPACE) else { return Ok(false) };
        let function = Function::named(iri).ok_or_else(|| {
            let hint = if name.ends_with("uffer") { "; compare geof:distance with the radius" } else { "" };
            format!("in `sparql`: the function <{iri}> is not supported{hint}")
        })?;
        let (count, setting) = function.signature();
        if arguments.len() != count + usize::from(setting.is_some()) {
            let geometries = if count == 1 { "a geometry" } else { "two geometries" };
            let setting = setting.map_or("", |setting| match setting {
                Setting::Pattern => " and a pattern",
                Setting::UnitOfLength | Setting::UnitOfArea => " and a unit",
            });
            return Err(format!("in `sparql`: geof:{name} takes {geometries}{setting}"));
        }
        self.has_call = true;
        for term in arguments[..count].iter().filter_map(constant) {
            let term = term.as_term();
            // The others come to `literal` in their turn.
            if ![WKT, GEOJSON].contains(&term.parts().1) {
                self.geometry(term)?;
            }
            let is_mixed = |shape: Shape| shape.edges.iter().any(|edge| edge.dimension != Dimension::Area);
            if matches!(function, Function::Overlay(_)) && Shape::of(term).is_some_and(is_mixed) {
                return Err(format!(
                    "in `sparql`: geof:{name} takes polygons, and {} is not one",
                    quoted(term)
                ));
            }
        }
        if let Some((setting, term)) = setting.zip(arguments.get(count).and_then(constant))
            && let Some(fault) = fault_of(setting, term.as_term())
        {
            return Err(format!("in `sparql`: {} is not {fault}", term.as_term().to_rdf()));
        }
        Ok(true)
    }

    /// Checks a literal if its datatype is a geometry's, since it may reach a function through a variable.
    pub(in crate::pattern) fn literal(&mut self, literal: &Literal) -> Result<(), String> {
        match literal.datatype().as_str() {
            WKT | GEOJSON => self.geometry(OwnedTerm::from(literal.as_ref()).as_term()),
            _ => Ok(()),
        }
    }

    fn geometry(&mut self, term: Term<'_>) -> Result<(), String> {
        let shape = literal::parts(term).and_then(|parts| match parts.is_empty() {
            true => Err("it is empty".into()),
            false => Shape::new(parts).ok_or_else(|| "it cannot be cut at the antimeridian".into()),
        });
        shape
            .and_then(|shape| self.shape(&shape, term))
            .map_err(|cause| format!("in `sparql`: the geometry {} cannot be used: {cause}", quoted(term)))
    }

    fn shape(&mut self, shape: &Shape, term: Term<'_>) -> Result<(), String> {
        let is_long = |edge: &Edge| {
            let span = (edge.to.x - edge.from.x).abs();
            span > 180.0 && edge.from.x.abs() < 180.0 && edge.to.x.abs() < 180.0
        };
        if self.long_way.is_none() && shape.edges.iter().any(is_long) {
            self.long_way = Some(quoted(term));
        }
        let mut rings = shape.edges.split_inclusive(|edge| edge.is_last);
        let is_flat = |ring: &[Edge]| {
            ring[0].dimension == Dimension::Area
                && ring.iter().all(|edge| side(&ring[0], edge.to) == Orientation::Collinear)
        };
        if shape.edges.is_empty() || rings.any(is_flat) {
            return Err("a ring encloses nothing".into());
        }
        let mut crossed = None;
        shape.any_leaves(shape, 0.0, &|_| (), |a, b| {
            self.pairs += a.len() * b.len();
            crossed = a.iter().find(|a| b.iter().any(|b| cross(a, b))).copied();
            crossed.is_some() || self.pairs > MAX_PAIRS
        });
        match crossed {
            Some(Edge { from, to, .. }) => {
                Err(format!("a polygon crosses its own edge from {} {} to {} {}", from.x, from.y, to.x, to.y))
            }
            None if self.pairs > MAX_PAIRS => Err("it has too many edges that lie close together".into()),
            None => Ok(()),
        }
    }

    pub(in crate::pattern) fn warnings(&self) -> impl Iterator<Item = String> {
        let long_way = self.long_way.iter().map(|geometry| {
            format!(
                "the geometry {geometry} has an edge that goes the long way round the globe; to cross the \
                 antimeridian, go on past 180, as with 190 for -170"
            )
        });
        let is_by_region_alone = self.has_call && self.reads_shapes && !self.misses_no_alert;
        let relation = self.relation.iter().map(|name| {
            format!("geo:{name} matches only where an event has that triple; to compare geometries, use FILTER(geof:{name}(…))")
        });
        long_way.chain(relation).chain(is_by_region_alone.then(|| {
            "many alerts have geocodes and no geometry, and a test of geo:asWKT alone misses those; add a \
             UNION with your region's hz:geocode"
                .to_owned()
        }))
    }
}

/// What the term should have been, if it is not.
fn fault_of(setting: Setting, term: Term<'_>) -> Option<String> {
    match setting {
        Setting::UnitOfLength => Unit::named(term).is_none().then(|| {
            format!("a known unit of length; use metre or kilometre in <{OGC}>, or M, KiloM, FT, MI or MI_N in <{QUDT}>")
        }),
        Setting::UnitOfArea => square_metres(term).is_none().then(|| {
            format!("a known unit of area; use square_metre or square_kilometre in <{OGC}>, or M2, HA or KiloM2 in <{QUDT}>")
        }),
        Setting::Pattern => Pattern::of(term).is_none().then(|| "a pattern, which is a string of nine of T, F, *, 0, 1 and 2".into()),
    }
}

fn side(edge: &Edge, at: geo::Coord) -> Orientation {
    RobustKernel::orient2d(edge.from, edge.to, at)
}

/// Whether they are of one polygon, and each has its ends on both sides of the other.
fn cross(a: &Edge, b: &Edge) -> bool {
    let parts = |a: &Edge, b: &Edge| {
        let sides = [side(a, b.from), side(a, b.to)];
        sides[0] != sides[1] && !sides.contains(&Orientation::Collinear)
    };
    a.dimension == Dimension::Area
        && a.part == b.part
        && a.bounds().touches(b.bounds())
        && parts(a, b)
        && parts(b, a)
}

/// The start of a term's text, in quotes.
pub(super) fn quoted(term: Term<'_>) -> String {
    const QUOTED_CHARACTERS: usize = 60;
    let text = term.parts().0;
    let start: String = text.chars().take(QUOTED_CHARACTERS).collect();
    format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
}
