//! Random documents and expressions over so few names and values that they often meet.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

const NAMES: &[&str] = &["a", "a", "a", "b", "b", "é", "p:a", "q:a", "p:b", "div"];
const TEXTS: &[&str] = &[
    "", "x", "x", "y", "xy", "x y", " x", "x ", " x \n y ", " ", "\t", "é", "1", "1", "2", " 2 ", "1.0",
    "01", "-1", "-0", "0", ".5", "1.", "1e1", "10", "+1", "-", "0.1", "1.1", "NaN", "1e999", "1 2", "12",
    "true",
];
const NUMBERS: &[&str] = &["0", "1", "1", "1", "2", "2", "3", "-1", ".5", "1.5", "1.1", "1e1", "12", "1e999"];
const COMPARISONS: &[&str] = &["=", "=", "=", "!=", "<", "<=", ">", ">="];
const RARE_AXES: &[&str] = &[
    "self",
    "descendant",
    "descendant-or-self",
    "child",
    "attribute",
    "parent",
    "ancestor",
    "ancestor-or-self",
    "following",
    "following-sibling",
    "preceding",
    "preceding-sibling",
    "namespace",
];

pub struct Generator {
    random: StdRng,
    /// How often in a hundred it takes what the index has no arcs for.
    rarity: u32,
}

impl Generator {
    pub fn new(seed: u64, rarity: u32) -> Self {
        Self { random: StdRng::seed_from_u64(seed), rarity }
    }

    fn below(&mut self, end: u32) -> u32 {
        self.random.random_range(0..end)
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.random_range(0..choices.len())]
    }

    fn is_rare(&mut self) -> bool {
        self.below(100) < self.rarity
    }

    pub fn document(&mut self) -> String {
        let prolog = self.pick(&["", "", "<!--x--><?a x?>"]);
        let dtd = "<!DOCTYPE a [<!--y--><!ENTITY t 'x'><!ENTITY m '1<b>y</b>'><!ATTLIST b a CDATA '2'>]>";
        let has_dtd = self.below(4) == 0;
        let declarations = " xmlns:p='urn:p' xmlns:q='urn:q' xmlns:r='urn:p'";
        format!("{prolog}{}{}", if has_dtd { dtd } else { "" }, self.element(3, declarations, has_dtd))
    }

    fn element(&mut self, depth: u32, declarations: &str, has_dtd: bool) -> String {
        let name = if self.below(12) == 0 { "r:a" } else { self.pick(NAMES) };
        let mut xml = format!("<{name}{declarations}");
        xml += match self.below(16) {
            0 => " xmlns='urn:p'",
            1 => " xmlns=''",
            2 => " xml:lang='x'",
            _ => "",
        };
        for attribute in ["a", "b", "p:a"] {
            if self.below(3) == 0 {
                xml += &format!(" {attribute}='{}'", self.pick(TEXTS));
            }
        }
        xml += ">";
        let is_leaf = depth == 0 || (depth < 3 && self.below(3) == 0);
        for _ in 0..if is_leaf { 1 + self.below(5) / 4 } else { 2 + self.below(5) } {
            xml += &match self.below(if is_leaf { 8 } else { 24 }) {
                0 => self.pick(&["<!--1-->", "<?a y?>", "<![CDATA[x]]>", "<![CDATA[]]>", "&#32;"]).into(),
                1 if has_dtd => self.pick(&["&t;", "&m;"]).into(),
                1..8 => self.pick(TEXTS).into(),
                _ => self.element(depth - 1, "", has_dtd),
            };
        }
        format!("{xml}</{name}>")
    }

    pub fn expression(&mut self) -> String {
        self.test(3)
    }

    /// At a depth of 3 the context is the document.
    fn test(&mut self, depth: u32) -> String {
        match self.below(if depth == 0 { 14 } else { 20 }) {
            _ if self.is_rare() => match self.below(4) {
                0 => format!("lang({})", self.string(depth)),
                1 => format!("contains({}, {})", self.value(depth), self.value(depth)),
                2 => self.value(depth),
                _ => format!("{} {} {}", self.value(depth), self.pick(COMPARISONS), self.value(depth)),
            },
            0..3 => self.nodes(depth),
            3..7 => {
                let constant = if self.below(2) == 0 { self.literal() } else { self.pick(NUMBERS).into() };
                let nodes = self.nodes(depth);
                self.comparison(nodes, constant)
            }
            7..9 => {
                let (string, literal) = (self.string(depth), self.literal());
                self.comparison(string, literal)
            }
            9..11 => {
                let (number, constant) = (self.number(depth), self.pick(NUMBERS).into());
                self.comparison(number, constant)
            }
            11..13 => {
                let haystack = if self.below(2) == 0 { self.nodes(depth) } else { self.string(depth) };
                format!("{}({haystack}, {})", self.pick(&["contains", "starts-with"]), self.literal())
            }
            13 => {
                let (value, truth) = (self.value(depth), self.pick(&["true()", "false()"]).into());
                self.comparison(value, truth)
            }
            14..16 => format!("not({})", self.smaller_test(depth)),
            16 => format!("boolean({})", self.smaller_test(depth)),
            _ => {
                let join = self.pick(&["and", "or"]);
                format!("({} {join} {})", self.smaller_test(depth), self.smaller_test(depth))
            }
        }
    }

    fn smaller_test(&mut self, depth: u32) -> String {
        let depth = if depth == 3 && self.below(4) > 0 { depth } else { depth - 1 };
        self.test(depth)
    }

    fn comparison(&mut self, a: String, b: String) -> String {
        let operator = self.pick(COMPARISONS);
        if self.below(4) == 0 { format!("{b} {operator} {a}") } else { format!("{a}{operator}{b}") }
    }

    fn literal(&mut self) -> String {
        let text = if self.below(5) == 0 { self.pick(&["a", "b", "p:a", "urn:p"]) } else { self.pick(TEXTS) };
        format!("'{text}'")
    }

    fn value(&mut self, depth: u32) -> String {
        match self.below(6) {
            0 => self.literal(),
            1 => self.pick(NUMBERS).into(),
            2 => self.string(depth),
            3 => self.number(depth),
            _ => self.nodes(depth),
        }
    }

    fn nodes_or_context(&mut self, depth: u32) -> String {
        if self.below(3) == 0 { String::new() } else { self.nodes(depth) }
    }

    fn string(&mut self, depth: u32) -> String {
        if self.is_rare() {
            let inner = self.value(depth);
            return match self.below(7) {
                0 => format!("concat({inner}, {})", self.literal()),
                1 => format!("substring({inner}, {})", self.pick(NUMBERS)),
                2 => format!("substring({inner}, 1, {})", self.pick(NUMBERS)),
                3 => format!("substring-before({inner}, {})", self.literal()),
                4 => format!("substring-after({inner}, {})", self.literal()),
                5 => format!("normalize-space({inner})"),
                _ => format!("translate({inner}, 'x1', 'y')"),
            };
        }
        let names =
            ["string", "string", "normalize-space", "normalize-space", "local-name", "name", "namespace-uri"];
        format!("{}({})", self.pick(&names), self.nodes_or_context(depth))
    }

    fn number(&mut self, depth: u32) -> String {
        if self.is_rare() {
            return match self.below(5) {
                0 => format!("sum({})", self.nodes(depth)),
                1 => {
                    format!("{}({})", self.pick(&["floor", "ceiling", "round", "number"]), self.value(depth))
                }
                2 => format!("(-{})", self.value(depth)),
                3 => "last()".into(),
                _ => {
                    let operator = self.pick(&["+", "-", "*", "div", "mod"]);
                    format!("({} {operator} {})", self.value(depth), self.value(depth))
                }
            };
        }
        match self.below(6) {
            0..2 => format!("count({})", self.nodes(depth)),
            2 => format!("number({})", self.nodes_or_context(depth)),
            3 => format!("string-length({})", self.nodes_or_context(depth)),
            4 => format!("string-length({})", self.string(depth)),
            _ => "position()".into(),
        }
    }

    fn nodes(&mut self, depth: u32) -> String {
        match self.below(16) {
            0 if depth > 0 => format!("({} | {})", self.path(depth), self.path(depth)),
            1 if depth > 0 => {
                let (a, b) = (self.path(depth), self.path(depth));
                let set = if self.below(2) == 0 { a } else { format!("{a}|{b}") };
                format!("({set}){}{}", self.predicates(depth), self.pick(&["", "/a", "//b", "/@a"]))
            }
            2 if self.is_rare() => self.pick(&["(/)", "id('x')"]).into(),
            _ => self.path(depth),
        }
    }

    fn path(&mut self, depth: u32) -> String {
        let start = match depth {
            3 => self.pick(&["/", "/*/", "/*/", "//", "//", "//", "", "*/"]),
            _ => self.pick(&["", "", "", "", "", "", "", "", "./", ".//", "//", "/*/"]),
        };
        let mut path = start.to_owned();
        for _ in 0..self.below(7) / 3 {
            path += &(self.step(depth, false) + self.pick(&["/", "/", "/", "//"]));
        }
        path + &self.step(depth, true)
    }

    fn step(&mut self, depth: u32, is_last: bool) -> String {
        let step = match self.below(if is_last { 20 } else { 12 }) {
            _ if self.is_rare() => {
                let tests = ["a", "b", "p:a", "*", "*", "p:*", "node()", "node()", "text()", "comment()"];
                match self.below(8) {
                    0 => return "..".into(),
                    1 => self.pick(&["node()", "processing-instruction('a')"]).into(),
                    _ => format!("{}::{}", self.pick(RARE_AXES), self.pick(&tests)),
                }
            }
            0..8 => self.pick(NAMES).into(),
            8..10 => self.pick(&["*", "*", "*", "p:*"]).to_owned(),
            10 => format!("*[local-name() = '{}']", self.pick(&["a", "b"])),
            11 => self.pick(&["*[local-name(.)='a' and namespace-uri()='urn:p']", "*[name()='p:a']"]).into(),
            12..16 => self.pick(&["@a", "@a", "@b", "@p:a", "@*", "@p:*", "@*[local-name()='a']"]).into(),
            16..18 => "text()".into(),
            _ => return ".".into(),
        };
        step + &self.predicates(depth)
    }

    fn predicates(&mut self, depth: u32) -> String {
        let mut predicates = String::new();
        while self.below(4) == 0 {
            let predicate = match self.below(8) {
                0..2 => self.pick(NUMBERS).into(),
                2 => self
                    .pick(&["last()", "position() = last()", "position() != last()", "position()<last()"])
                    .into(),
                _ if depth == 0 => "@a".into(),
                _ => self.test(depth - 1),
            };
            predicates += &format!("[{predicate}]");
        }
        predicates
    }
}
