//! Reading well-known text, with GeoSPARQL's optional reference system before it.

use crate::lift::geometry::{Part, Position};

const MAX_NESTING: usize = 8;
const SYSTEMS: &str = "http://www.opengis.net/def/crs/";

/// The parts as they are written, but with the longitude first.
pub(super) fn read(text: &str) -> Result<Vec<Part>, String> {
    let mut reader = Reader { text, rest: text, is_latitude_first: false, parts: Vec::new() };
    reader.system()?;
    reader.geometry(0)?;
    match reader.rest.trim_ascii_start() {
        "" => Ok(reader.parts),
        _ => Err(reader.fault("expected the end")),
    }
}

struct Reader<'a> {
    text: &'a str,
    rest: &'a str,
    is_latitude_first: bool,
    parts: Vec<Part>,
}

impl<'a> Reader<'a> {
    fn fault(&self, cause: &str) -> String {
        self.fault_at(self.rest, cause)
    }

    fn fault_at(&self, rest: &str, cause: &str) -> String {
        let before = &self.text[..self.text.len() - rest.trim_ascii_start().len()];
        format!("at character {}, {cause}", before.chars().count() + 1)
    }

    fn eat(&mut self, c: char) -> bool {
        self.rest.trim_ascii_start().strip_prefix(c).map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, is_wanted: impl Fn(u8) -> bool) -> &'a str {
        let (rest, taken) = (self.rest.trim_ascii_start(), self.rest);
        let length = rest.bytes().position(|byte| !is_wanted(byte)).unwrap_or(rest.len());
        self.rest = if length == 0 { taken } else { &rest[length..] };
        &rest[..length]
    }

    /// Reads the next word if it is one of these.
    fn eat_word(&mut self, words: &[&str]) -> bool {
        let before = self.rest;
        let word = self.take(|byte| byte.is_ascii_alphabetic());
        let is_one = words.iter().any(|it| it.eq_ignore_ascii_case(word));
        self.rest = if is_one { self.rest } else { before };
        is_one
    }

    fn system(&mut self) -> Result<(), String> {
        if !self.eat('<') {
            return Ok(());
        }
        let (iri, rest) = self.rest.split_once('>').ok_or_else(|| self.fault("a `<` is not closed"))?;
        self.is_latitude_first = match iri.strip_prefix(SYSTEMS) {
            Some("OGC/1.3/CRS84") => false,
            Some("EPSG/0/4326") => true,
            _ => {
                return Err(format!(
                    "the reference system <{iri:.80}> is not supported; use <{SYSTEMS}OGC/1.3/CRS84>, which is \
                     the default, or <{SYSTEMS}EPSG/0/4326>"
                ));
            }
        };
        self.rest = rest;
        Ok(())
    }

    fn geometry(&mut self, depth: usize) -> Result<(), String> {
        let start = self.rest;
        if depth > MAX_NESTING {
            return Err(self.fault(&format!("collections are nested deeper than {MAX_NESTING} levels")));
        }
        let kind = self.take(|byte| byte.is_ascii_alphabetic()).to_ascii_uppercase();
        self.eat_word(&["Z", "M", "ZM"]);
        match kind.as_str() {
            "POINT" => self.point(),
            "LINESTRING" => self.line(),
            "POLYGON" => self.polygon(),
            "MULTIPOINT" => self.list(Self::point_of_many),
            "MULTILINESTRING" => self.list(Self::line),
            "MULTIPOLYGON" => self.list(Self::polygon),
            "GEOMETRYCOLLECTION" => self.list(|this| this.geometry(depth + 1)),
            _ => Err(self.fault_at(
                start,
                "expected POINT, LINESTRING, POLYGON, one of their MULTI forms, or GEOMETRYCOLLECTION",
            )),
        }
    }

    /// `EMPTY`, or items in brackets.
    fn list(&mut self, mut item: impl FnMut(&mut Self) -> Result<(), String>) -> Result<(), String> {
        if !self.eat('(') {
            return if self.eat_word(&["EMPTY"]) { Ok(()) } else { Err(self.fault("expected `(`")) };
        }
        item(self)?;
        while self.eat(',') {
            item(self)?;
        }
        if self.eat(')') { Ok(()) } else { Err(self.fault("expected `,` or `)`")) }
    }

    fn number(&mut self) -> Option<f64> {
        let before = self.rest;
        let digits = self.take(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-' | b'+' | b'e' | b'E'));
        let number = digits.parse().ok();
        self.rest = if number.is_some() { self.rest } else { before };
        number
    }

    /// A height and a measure are dropped.
    fn position(&mut self) -> Result<Position, String> {
        let start = self.rest;
        let (Some(first), Some(second)) = (self.number(), self.number()) else {
            return Err(self.fault("expected a number; a position is two, with a space between"));
        };
        _ = self.number().and_then(|_| self.number());
        let (longitude, latitude) = if self.is_latitude_first { (second, first) } else { (first, second) };
        Position::new(longitude, latitude).ok_or_else(|| {
            let first = if self.is_latitude_first { "latitude" } else { "longitude" };
            let cause = format!(
                "longitude {longitude:?} and latitude {latitude:?} are not on the globe; the {first} comes first"
            );
            self.fault_at(start, &cause)
        })
    }

    fn positions(&mut self) -> Result<Vec<Position>, String> {
        let mut positions = Vec::new();
        self.list(|this| this.position().map(|position| positions.push(position)))?;
        Ok(positions)
    }

    fn point(&mut self) -> Result<(), String> {
        let start = self.rest;
        match self.positions()?[..] {
            [] => {}
            [position] => self.parts.push(Part::Point(position)),
            _ => return Err(self.fault_at(start, "a point has one position")),
        }
        Ok(())
    }

    /// It may lack its brackets.
    fn point_of_many(&mut self) -> Result<(), String> {
        if self.rest.trim_ascii_start().starts_with(['(', 'E', 'e']) {
            return self.point();
        }
        self.position().map(|position| self.parts.push(Part::Point(position)))
    }

    fn line(&mut self) -> Result<(), String> {
        let start = self.rest;
        let mut path = self.positions()?;
        path.dedup();
        match path.len() {
            0 => {}
            1 => return Err(self.fault_at(start, "a line needs two different positions")),
            _ => self.parts.push(Part::Line(path)),
        }
        Ok(())
    }

    fn polygon(&mut self) -> Result<(), String> {
        let mut rings = Vec::new();
        self.list(|this| {
            let start = this.rest;
            let mut ring = this.positions()?;
            ring.dedup();
            if ring.first() != ring.last() {
                return Err(this.fault_at(start, "a ring must end where it starts"));
            }
            ring.pop();
            if ring.len() < 3 {
                return Err(this.fault_at(start, "a ring needs three corners"));
            }
            rings.push(ring);
            Ok(())
        })?;
        self.parts.extend((!rings.is_empty()).then_some(Part::Area(rings)));
        Ok(())
    }
}
