//! Random ontologies, events and queries over a vocabulary so small that they often meet.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

const XSD: &str = "http://www.w3.org/2001/XMLSchema#";
const TYPE: &str = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>";

/// Lexical forms with their datatypes, many of them equal in value, or nearly, or not valid.
const TYPED: &[(&str, &str)] = &[
    ("2", "integer"),
    ("02", "integer"),
    ("2", "int"),
    ("2.0", "decimal"),
    ("2e0", "double"),
    ("2", "float"),
    ("0.1", "decimal"),
    ("0.1", "float"),
    ("0.1", "double"),
    ("0", "integer"),
    ("-0", "double"),
    ("-3", "integer"),
    ("16777217", "integer"),
    ("16777216", "float"),
    ("9007199254740992", "integer"),
    ("9007199254740993", "integer"),
    ("9007199254740992", "double"),
    ("99999999999999999999", "integer"),
    ("99999999999999999998", "integer"),
    ("-99999999999999999999.5", "decimal"),
    ("18446744073709551615", "unsignedLong"),
    ("1e20", "double"),
    ("0.1000000000000000000001", "decimal"),
    ("1.9999999999999999999999", "decimal"),
    ("0.30000000000000004", "decimal"),
    ("0.30000000000000004", "double"),
    ("0.00000000000000000000000000000000000000000000000001", "decimal"),
    ("0", "float"),
    ("+2", "integer"),
    ("2.", "decimal"),
    ("2.0", "integer"),
    ("2e0", "decimal"),
    ("300", "byte"),
    ("NaN", "double"),
    ("NaN", "float"),
    ("nan", "double"),
    ("inf", "double"),
    ("INF", "double"),
    ("-INF", "float"),
    ("two", "integer"),
    ("true", "boolean"),
    ("1", "boolean"),
    ("false", "boolean"),
    ("2024-03-01T12:00:00Z", "dateTime"),
    ("2024-03-01T13:00:00+01:00", "dateTime"),
    ("2024-03-01T12:00:00.001Z", "dateTime"),
    ("2024-03-01T12:00:00", "dateTime"),
    ("2024-03-01T20:00:00", "dateTime"),
    ("2024-03-03T00:00:00", "dateTime"),
    ("2024-03-02T02:00:00Z", "dateTime"),
    ("2024-02-29T24:00:00-12:00", "dateTime"),
    ("2024-03-01T12:00:00Z", "dateTimeStamp"),
    ("2024-02-30T12:00:00Z", "dateTime"),
    ("2024-03-01", "date"),
    ("2024-03-01Z", "date"),
    ("2024-03-04+02:00", "date"),
    ("P1D", "dayTimeDuration"),
    ("PT24H", "duration"),
    ("P1M", "duration"),
    ("soon", "duration"),
    ("2024", "gYear"),
    ("12:00:00Z", "time"),
    ("12:00:00", "time"),
    ("ab", "anyURI"),
];
const TEXTS: &[&str] =
    &["", "a", "ab", "Ab", "abc", "cab", "2", "ΟΔΟΣ", "οδος", "straße", "a long text with abc in it"];
const REGEXES: &[&str] = &[
    "^a",
    "b$",
    "^ab$",
    "ab|ca",
    "ab|",
    "a.c",
    "(ab)+c",
    "(ab)?c",
    "[Aa]b",
    "",
    "οδ",
    "ss",
    r"\\bwith a",
    "x*",
    "[a-c-[b]]b",
    "a b c",
    r"^\\d{1,3}$",
];
const TOPICS: &[&str] = &["/", "/a", "/a/b", "/a/b/c", "/b", "/b/b"];
const FILTERS: &[&str] = &["/a", "/a/b", "/a/#", "/#", "/+", "/+/b", "/a/+/c", "/+/+/#", "/"];
pub const OPERATORS: &[&str] = &["=", "!=", "<", "<=", ">", ">="];

pub fn typed_literals() -> Vec<String> {
    TYPED.iter().map(|(lexical, datatype)| format!("\"{lexical}\"^^<{XSD}{datatype}>")).collect()
}

pub struct Generator(pub StdRng);

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.random_range(0..bound)
    }

    fn chance(&mut self, odds: f64) -> bool {
        self.0.random_bool(odds)
    }

    fn one_of(&mut self, choices: &[&'static str]) -> &'static str {
        choices.choose(&mut self.0).unwrap()
    }

    fn several(&mut self, most: usize, separator: &str, mut make: impl FnMut(&mut Self) -> String) -> String {
        (0..=self.below(most)).map(|_| make(self)).collect::<Vec<_>>().join(separator)
    }

    fn class(&mut self) -> String {
        format!("<urn:x:C{}>", self.below(4))
    }

    fn property(&mut self) -> String {
        format!("<urn:x:p{}>", self.below(4))
    }

    fn named_vertex(&mut self) -> String {
        if self.chance(0.4) { "<urn:triplewire:this>".into() } else { format!("<urn:x:v{}>", self.below(3)) }
    }

    fn literal(&mut self) -> String {
        match self.below(10) {
            0..3 => format!("\"{}\"^^<{XSD}integer>", self.below(4)),
            3..5 => format!("\"{}\"", self.one_of(TEXTS)),
            5 => format!("\"{}\"@{}", self.one_of(TEXTS), self.one_of(&["en", "de", "EN", "en-GB"])),
            _ => {
                let (lexical, datatype) = TYPED.choose(&mut self.0).unwrap();
                format!("\"{lexical}\"^^<{XSD}{datatype}>")
            }
        }
    }

    fn constant(&mut self) -> String {
        if self.chance(0.7) { self.literal() } else { self.named_vertex() }
    }

    pub fn ontology(&mut self) -> String {
        let axioms = self.several(5, " .\n", |this| match this.below(10) {
            0..3 => format!("{} rdfs:subClassOf {}", this.class(), this.class()),
            3 => format!("{} owl:equivalentClass {}", this.class(), this.class()),
            4 => format!("{} rdfs:subPropertyOf {}", this.property(), this.property()),
            5 => format!(
                "{} {} {}",
                this.property(),
                this.one_of(&["rdfs:domain", "rdfs:range"]),
                this.class()
            ),
            6 => format!("{} owl:inverseOf {}", this.property(), this.property()),
            7 => format!("{} a owl:{}Property", this.property(), this.one_of(&["Symmetric", "Transitive"])),
            8 => format!("{} owl:equivalentProperty {}", this.property(), this.property()),
            _ => format!("[] {} {}", this.property(), this.constant()),
        });
        let facts = self.several(8, " .\n", |this| {
            let subject = if this.chance(0.8) { this.named_vertex() } else { this.class() };
            let object = if this.chance(0.6) { this.named_vertex() } else { this.literal() };
            format!("{subject} {} {object}", this.property())
        });
        format!(
            "@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
             @prefix owl: <http://www.w3.org/2002/07/owl#> . {axioms} . {facts} ."
        )
    }

    fn vertex(&mut self) -> String {
        if self.chance(0.6) { self.named_vertex() } else { format!("_:b{}", self.below(3)) }
    }

    /// In N-Triples.
    pub fn event(&mut self) -> String {
        self.several(30, "", |this| {
            let (property, object) = match this.below(10) {
                0..2 => (TYPE.into(), this.class()),
                2..6 => (this.property(), this.vertex()),
                _ => (this.property(), this.literal()),
            };
            format!("{} {property} {object} .\n", this.vertex())
        })
    }

    pub fn topic(&mut self) -> Option<&'static str> {
        self.chance(0.9).then(|| self.one_of(TOPICS))
    }

    pub fn topic_filter(&mut self) -> Option<&'static str> {
        self.chance(0.2).then(|| self.one_of(FILTERS))
    }

    fn variable(&mut self) -> String {
        self.one_of(&["?a", "?a", "?b", "?b", "?c", "?d"]).into()
    }

    fn path(&mut self, depth: usize) -> String {
        match self.below(if depth == 0 { 1 } else { 16 }) {
            0..4 => self.property(),
            4..6 => format!("^({})", self.path(depth - 1)),
            6..8 => format!("({}/{})", self.path(depth - 1), self.path(depth - 1)),
            8..10 => format!("({}|{})", self.path(depth - 1), self.path(depth - 1)),
            10..14 => format!("({}){}", self.path(depth - 1), self.one_of(&["*", "+", "?"])),
            14 => "a".into(),
            _ => format!(
                "!({})",
                self.several(2, "|", |this| this.one_of(&["", "^"]).to_owned() + &this.property())
            ),
        }
    }

    fn triple(&mut self) -> String {
        let subject = if self.chance(0.8) { self.variable() } else { self.named_vertex() };
        let property = match self.below(40) {
            0..6 => return format!("{subject} a {} .", self.class()),
            6..11 => self.path(2),
            11 => self.variable(),
            _ => self.property(),
        };
        let object = match self.below(12) {
            0..2 => self.constant(),
            2 => format!("[ {} {} ]", self.property(), self.variable()),
            _ => self.variable(),
        };
        format!("{subject} {property} {object} .")
    }

    fn text(&mut self) -> String {
        let variable = self.variable();
        let text = if self.chance(0.3) { format!("STR({variable})") } else { variable };
        if self.chance(0.3) { format!("{}({text})", self.one_of(&["LCASE", "UCASE"])) } else { text }
    }

    fn test(&mut self, depth: usize) -> String {
        let (variable, operator) = (self.variable(), self.one_of(OPERATORS));
        match self.below(if depth == 0 { 20 } else { 35 }) {
            0..5 => format!("{variable} {operator} {}", self.constant()),
            5 => format!("{} {operator} {variable}", self.constant()),
            6 => format!("{variable} {operator} -{}", self.one_of(&["3", "0", "0.1", "0e0"])),
            7..9 => format!("{variable} {operator} {}", self.variable()),
            9 => format!(
                "sameTerm({variable}, {})",
                if self.chance(0.5) { self.variable() } else { self.constant() }
            ),
            10..12 => format!(
                "{variable} {} ({})",
                self.one_of(&["IN", "NOT IN"]),
                self.several(4, ", ", Self::constant)
            ),
            12..14 => {
                let function = self.one_of(&["CONTAINS", "STRSTARTS", "STRENDS"]);
                format!(
                    "{function}({}, \"{}\"{})",
                    self.text(),
                    self.one_of(TEXTS),
                    self.one_of(&["", "", "", "@en"])
                )
            }
            14 => format!("{} {} \"{}\"", self.text(), self.one_of(&["=", "!=", "<"]), self.one_of(TEXTS)),
            15 => format!(
                "REGEX({}, \"{}\"{})",
                self.text(),
                self.one_of(REGEXES),
                self.one_of(&["", "", ", 'i'", ", 'q'", ", 'x'", ", 'iq'"])
            ),
            16 => format!(
                "{}({variable})",
                self.one_of(&["BOUND", "isIRI", "isBlank", "isNumeric", "", "STRLEN"])
            ),
            17 => {
                let other = if self.chance(0.5) { self.variable() } else { self.literal() };
                format!(
                    "{variable} {} {other} {operator} {}",
                    self.one_of(&["+", "-", "*", "/"]),
                    self.literal()
                )
            }
            18 => match self.below(7) {
                4 => format!(
                    "{}({variable}) {operator} 2",
                    self.one_of(&["ABS", "ROUND", "-", "xsd:decimal", "YEAR"])
                ),
                5 => format!("LANGMATCHES(LANG({variable}), 'en')"),
                6 => format!("REPLACE({}, 'a(b)', '$1') {operator} 'b'", self.text()),
                0 => format!("DATATYPE({variable}) = xsd:{}", self.one_of(&["int", "integer", "string"])),
                1 => format!("LANG({variable}) = 'en'"),
                2 => format!("COALESCE(xsd:integer({variable}), 1) {operator} 1"),
                _ => format!("IF({variable} > 1, {}, false)", self.variable()),
            },
            19 => self.one_of(&["true", "false", "1 < 2", "?a IN ()"]).into(),
            20..23 => format!("!({})", self.test(depth - 1)),
            23..25 => format!("({}) && ({})", self.test(depth - 1), self.test(depth - 1)),
            32..35 => format!("!({variable} {operator} {})", self.literal()),
            25..28 => format!("({}) || ({})", self.test(depth - 1), self.test(depth - 1)),
            _ => {
                format!("{} {}", self.one_of(&["EXISTS", "NOT EXISTS", "NOT EXISTS"]), self.group(depth - 1))
            }
        }
    }

    fn values(&mut self) -> String {
        let cell = |this: &mut Self| if this.chance(0.15) { "UNDEF".into() } else { this.constant() };
        if self.chance(0.7) {
            format!("VALUES {} {{ {} }}", self.variable(), self.several(6, " ", cell))
        } else {
            format!(
                "VALUES (?a ?b) {{ {} }}",
                self.several(4, " ", |this| format!("({} {})", cell(this), cell(this)))
            )
        }
    }

    fn element(&mut self, depth: usize) -> String {
        match self.below(if depth == 0 { 13 } else { 28 }) {
            0..6 => self.triple(),
            6..12 => format!("FILTER({})", self.test(depth)),
            12 => self.values(),
            13..16 => format!("FILTER({})", self.test(depth)),
            16..20 => format!("{} UNION {}", self.group(depth - 1), self.group(depth - 1)),
            20..22 => format!("OPTIONAL {}", self.group(depth - 1)),
            22..24 => format!("MINUS {}", self.group(depth - 1)),
            24 => self.group(depth - 1),
            25 => match self.below(6) {
                0 => format!("GRAPH tw:envelope {{ tw:this tw:topic {} }}", self.variable()),
                _ => format!(
                    "GRAPH {} {}",
                    self.one_of(&["tw:source", "tw:ontology", "?g", "tw:none"]),
                    self.group(0)
                ),
            },
            26 => format!("{{ {} BIND({} AS {}) }}", self.triple(), self.test(0), self.variable()),
            _ => format!("{{ {} }}", self.select(depth - 1)),
        }
    }

    fn group(&mut self, depth: usize) -> String {
        let first = if self.chance(0.95) { self.triple() } else { String::new() };
        let rest =
            if self.chance(0.7) { self.several(3, " ", |this| this.element(depth)) } else { String::new() };
        format!("{{ {first} {rest} }}")
    }

    fn select(&mut self, depth: usize) -> String {
        let (variable, group) = (self.variable(), self.group(depth));
        match self.below(8) {
            0 => format!("SELECT {variable} {group} GROUP BY {variable} HAVING(COUNT(*) > 1)"),
            1 => format!("SELECT (COUNT(*) AS ?d) {group}"),
            2 => format!("SELECT DISTINCT {variable} {group} LIMIT {}", self.one_of(&["0", "1000"])),
            3 => format!("SELECT * {group}"),
            _ => format!("SELECT {variable} {group}"),
        }
    }

    /// Any shape. A few are not valid, such as a `BIND` of a variable that is bound.
    pub fn query(&mut self) -> String {
        match self.below(10) {
            0 => self.select(2),
            1 => format!("SELECT * {} OFFSET {}", self.group(1), self.below(3)),
            2 => format!("CONSTRUCT {{ ?a <urn:x:q> ?b }} {}", self.group(1)),
            _ => format!("ASK {}", self.group(2)),
        }
    }

    /// Triples on the ontology, of which one has `?a`.
    fn background(&mut self) -> String {
        let first = match self.below(8) {
            0..2 => format!("?a rdfs:subClassOf{} {} .", self.one_of(&["", "*", "+", "?"]), self.class()),
            2..4 => {
                format!("?a {}{} {} .", self.property(), self.one_of(&["", "*", "+"]), self.named_vertex())
            }
            4 => format!("{} {} ?a .", self.named_vertex(), self.path(2)),
            5 => format!("?a {} ?c FILTER({})", self.property(), self.test(0)),
            _ => format!("?a {} {} .", self.path(2), self.variable()),
        };
        let rest = if self.chance(0.25) { self.element(1) } else { String::new() };
        format!("GRAPH tw:ontology {{ {first} {rest} }}")
    }

    /// A condition on the ontology, joined to the event in each way that there is.
    pub fn ontology_query(&mut self) -> String {
        let subject = self.one_of(&["tw:this", "?b", "?e"]);
        let property = if self.chance(0.3) { "a".into() } else { self.path(1) };
        let (arc, background) = (format!("{subject} {property} ?a ."), self.background());
        let body = match self.below(12) {
            0 => format!("{background} {arc}"),
            1 => format!("{arc} FILTER EXISTS {{ {background} }}"),
            2 => format!("{arc} FILTER NOT EXISTS {{ {background} }}"),
            3 => format!("{arc} MINUS {{ {background} }}"),
            4 => format!("{arc} OPTIONAL {{ {background} }} FILTER({})", self.test(1)),
            5 => format!("{arc} {{ {background} }} UNION {}", self.group(0)),
            6 => format!("{arc} {background} {}", self.background()),
            7 => format!("?e a [] FILTER NOT EXISTS {{ {arc} {background} }}"),
            8 | 9 => format!("{arc} {background} {}", self.element(1)),
            _ => format!("{arc} {background}"),
        };
        format!("ASK {{ {body} }}")
    }

    /// Paths of every kind, between constants and variables.
    pub fn path_query(&mut self) -> String {
        let link = |this: &mut Self| {
            let subject = if this.chance(0.5) { this.named_vertex() } else { this.variable() };
            let object = if this.chance(0.4) { this.constant() } else { this.variable() };
            format!("{subject} {} {object} .", this.path(3))
        };
        let first = link(self);
        match self.below(5) {
            0 => format!("ASK {{ {first} {} }}", link(self)),
            1 => format!("ASK {{ {first} FILTER NOT EXISTS {{ {} }} }}", link(self)),
            2 => format!("ASK {{ {first} FILTER({}) }}", self.test(0)),
            _ => format!("ASK {{ {first} }}"),
        }
    }

    /// Tests of two fields that are always bound, so that the index alone decides.
    pub fn filter_query(&mut self) -> String {
        let test = self.test(2).replace("?c", "?a").replace("?d", "?b");
        format!("ASK {{ tw:this <urn:x:p0> ?a ; <urn:x:p1> ?b FILTER({test}) }}")
    }

    /// One awkward value in each of those fields, so that no other value hides a wrong answer.
    pub fn two_fields(&mut self) -> String {
        (0..2).map(|n| format!("<urn:triplewire:this> <urn:x:p{n}> {} .\n", self.constant())).collect()
    }

    /// Constants and ranges on a few paths, so that hundreds of them share keys and split buckets.
    pub fn crowded_query(&mut self) -> String {
        let root = self.one_of(&["?e", "tw:this"]);
        let mut count = 0;
        let arcs = self.several(2, " ", |this| {
            count += 1;
            let arc = format!(
                "{root} {}",
                this.one_of(&["<urn:x:p0>", "<urn:x:p0>", "<urn:x:p1>", "<urn:x:p0>/<urn:x:p1>"])
            );
            let (low, width) = (this.below(40) as f64 / 10.0 - 0.5, this.below(12) as f64 / 10.0);
            match this.below(13) {
                8 => format!("{arc} ?x{count} FILTER(!(?x{count} {} {low:.1}))", this.one_of(OPERATORS)),
                9 => {
                    let search = this.one_of(&["CONTAINS", "STRSTARTS", "STRENDS"]);
                    let view = this.one_of(&["", "LCASE", "STR"]);
                    format!("{arc} ?x{count} FILTER({search}({view}(?x{count}), '{}'))", this.one_of(TEXTS))
                }
                10 => {
                    let (day, hour, zone) =
                        (1 + this.below(3), this.below(24), this.one_of(&["", "Z", "+05:30"]));
                    let time = format!("'2024-03-0{day}T{hour:02}:00:00{zone}'^^xsd:dateTime");
                    format!("{arc} ?x{count} FILTER(?x{count} {} {time})", this.one_of(OPERATORS))
                }
                11 => format!(
                    "{arc} ?x{count} ; <urn:x:p2> ?y FILTER(?x{count} < {low:.1} || ?y = {})",
                    this.constant()
                ),
                0 => format!("{arc} {} .", this.constant()),
                1 => {
                    format!("{arc} ?x{count} FILTER(?x{count} {} {})", this.one_of(OPERATORS), this.literal())
                }
                2 => format!(
                    "{arc} ?x{count} FILTER(?x{count} IN ({}))",
                    this.several(3, ", ", Self::constant)
                ),
                3 => format!("{arc} ?x{count} FILTER(?x{count} * 10 > {})", this.below(40)),
                _ => {
                    format!("{arc} ?x{count} FILTER(?x{count} >= {low:.1} && ?x{count} < {:.1})", low + width)
                }
            }
        });
        format!("ASK {{ {arcs} }}")
    }
}
