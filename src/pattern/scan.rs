//! A look at SPARQL text before the parser gets it.
//!
//! The parser recurses on brackets, and reads some constructs twice at each level, so a short
//! text could overflow the stack or take hours. This finds such texts in one pass.

use super::PatternLimits;

/// How many tokens the parser may read beyond eight passes over the text: about a quarter second.
const MAX_EXTRA_READS: u64 = 1 << 18;
/// Functions whose arguments the parser reads again when the longer form does not fit.
const READ_TWICE: [&str; 4] = ["regex", "substr", "replace", "group_concat"];

/// What the text inside one pair of brackets is.
#[derive(Clone, Copy, Default)]
struct Level {
    /// Here `<` after an operand compares; elsewhere it opens an IRI.
    is_expression: bool,
    /// A query's own clauses are here, in which every round bracket holds an expression.
    has_clauses: bool,
    doublings: u32,
}

#[derive(Default)]
struct Scanner {
    outer: Vec<Level>,
    level: Level,
    after_operand: bool,
    expression_follows: bool,
    pending_doublings: u32,
    tokens: u64,
    reads: u64,
    has_groups: bool,
}

/// What a scan finds in a text that is within the limits.
pub(super) struct Scanned {
    pub(super) tokens: usize,
    pub(super) nesting: usize,
    /// Whether it may have a `GROUP BY`.
    pub(super) has_groups: bool,
    /// The offsets of the `+` signs that may start a number outside any expression.
    pub(super) signs: Vec<usize>,
}

/// The error is the offset at which the text passes a limit, and which.
pub(super) fn scan(
    text: &str,
    PatternLimits { bytes: most, nesting }: PatternLimits,
) -> Result<Scanned, (usize, String)> {
    if text.len() > most {
        let length = text.len();
        return Err((
            0,
            format!("the text has {length} bytes, and the limit is {most} (`limits.pattern_bytes`)"),
        ));
    }
    let mut scanner = Scanner::default();
    scanner.level.has_clauses = true;
    let (bytes, mut at) = (text.as_bytes(), 0);
    let (mut signs, mut deepest) = (Vec::new(), 0);
    while at < bytes.len() {
        if matches!(bytes[at..], [b'+', b'0'..=b'9' | b'.', ..]) && !scanner.level.is_expression {
            signs.push(at);
        }
        let length = scanner.token(&bytes[at..]);
        deepest = deepest.max(scanner.outer.len());
        if deepest > nesting {
            return Err((
                at,
                format!("brackets nest deeper than the limit of {nesting} (`limits.pattern_nesting`)"),
            ));
        }
        if scanner.reads > MAX_EXTRA_READS + 8 * scanner.tokens {
            return Err((at, "`!`, REGEX, SUBSTR and REPLACE nest too deeply to be parsed in time".into()));
        }
        at += length;
    }
    Ok(Scanned { tokens: scanner.tokens as usize, nesting: deepest, has_groups: scanner.has_groups, signs })
}

impl Scanner {
    /// Takes the token at the start of `rest`, and gives its length.
    fn token(&mut self, rest: &[u8]) -> usize {
        let until = |end: fn(&u8) -> bool| rest.iter().position(end).unwrap_or(rest.len());
        let mut is_operand = true;
        let length = match rest[0] {
            b' ' | b'\t' | b'\r' | b'\n' => return 1,
            b'#' => return until(|byte| matches!(byte, b'\n' | b'\r')),
            b'"' | b'\'' => string_length(rest),
            b'<' if !(self.level.is_expression && self.after_operand) => until(|byte| *byte == b'>') + 1,
            b')' | b']' | b'}' => {
                self.level = self.outer.pop().unwrap_or(self.level);
                self.pending_doublings = 0;
                1
            }
            byte if is_word(byte) => {
                let word = &rest[..word_length(rest)];
                is_operand = self.word(word);
                word.len()
            }
            byte => {
                self.sign(byte, rest.get(1).copied());
                is_operand = false;
                1
            }
        };
        self.after_operand = is_operand;
        self.tokens += 1;
        self.reads += 1 << self.level.doublings.min(40);
        length
    }

    /// Whether the word is an operand, as opposed to a keyword that one follows.
    fn word(&mut self, word: &[u8]) -> bool {
        // The parser needs no space after a keyword, so these tests take any word that holds one.
        let starts =
            |key: &str| word.get(..key.len()).is_some_and(|w| w.eq_ignore_ascii_case(key.as_bytes()));
        let ends = |key: &&str| {
            word.len()
                .checked_sub(key.len())
                .is_some_and(|at| word[at..].eq_ignore_ascii_case(key.as_bytes()))
        };
        self.level.has_clauses |= starts("select");
        self.has_groups |= starts("group");
        self.expression_follows |= starts("filter") || starts("bind");
        self.pending_doublings += u32::from(READ_TWICE.iter().any(ends));
        !word.eq_ignore_ascii_case(b"distinct")
    }

    fn sign(&mut self, sign: u8, next: Option<u8>) {
        match sign {
            b'(' | b'[' | b'{' => {
                let Level { is_expression, has_clauses, doublings } = self.level;
                let is_expression = sign == b'(' && (is_expression || has_clauses || self.expression_follows);
                self.outer.push(self.level);
                self.level = Level {
                    is_expression,
                    has_clauses: false,
                    doublings: doublings + self.pending_doublings,
                };
                (self.expression_follows, self.pending_doublings) = (false, 0);
            }
            b'!' if next != Some(b'=') => {
                self.pending_doublings += 1;
                // A run of `!` nests without any bracket.
                self.reads += 1 << self.pending_doublings.min(40);
            }
            b'&' | b'|' | b',' | b';' => self.pending_doublings = 0,
            _ => {}
        }
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric()
        || !byte.is_ascii()
        || matches!(byte, b'_' | b':' | b'?' | b'$' | b'%' | b'\\')
}

fn word_length(rest: &[u8]) -> usize {
    let mut at = 0;
    while at < rest.len() && is_word(rest[at]) {
        at += if rest[at] == b'\\' { 2 } else { 1 };
    }
    at.min(rest.len())
}

fn string_length(rest: &[u8]) -> usize {
    let quotes = if rest.starts_with(&[rest[0]; 3]) { &rest[..3] } else { &rest[..1] };
    let mut at = quotes.len();
    while at < rest.len() && !rest[at..].starts_with(quotes) {
        at += if rest[at] == b'\\' { 2 } else { 1 };
    }
    at + quotes.len()
}
