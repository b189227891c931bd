//! A JSON reader (RFC 8259) that hands values to a [`Sink`] without building anything.
//!
//! It exists for speed, and because numbers must keep their text: `3.50` is not `3.5` to RDF, and
//! 2^53 + 1 is not its neighbour. `serde_json` is its slow twin.

use std::ops::Range;

use crate::graph::Kind;
use crate::lift::{LiftError, Limits, Position};

/// Takes the values of a JSON text in order. Each value goes to a place that the sink named before.
pub(in crate::lift) trait Sink {
    type Place: Copy;

    fn literal(&mut self, place: Self::Place, kind: Kind, text: &str);
    fn null(&mut self, place: Self::Place);
    /// Returns what [`Sink::key`] and [`Sink::close`] will be given for this object.
    fn object(&mut self, place: Self::Place) -> Self::Place;
    /// Returns the place of the member's value.
    fn key(&mut self, object: Self::Place, key: &str) -> Self::Place;
    /// Returns the place of every element.
    fn array(&mut self, place: Self::Place) -> Self::Place;
    /// Tells of a column of a table that is empty in this row.
    fn empty_cell(&mut self, _object: Self::Place, _key: &str) {}
    /// Ends an object or array, which spans these bytes of the text.
    fn close(&mut self, _container: Self::Place, _span: Range<usize>) {}
}

/// Reads one value that fills `text`. Strings with escapes are put together in `scratch`.
#[inline]
pub(in crate::lift) fn read<S: Sink>(
    text: &str,
    limits: &Limits,
    scratch: &mut String,
    sink: &mut S,
    root: S::Place,
) -> Result<(), LiftError> {
    let mut reader = Reader { cursor: Cursor { text, at: 0 }, limits, scratch, sink };
    reader.value(root, 0)?;
    match reader.cursor.next_token() {
        None => Ok(()),
        Some(_) => Err(reader.cursor.expected("the end of the JSON text")),
    }
}

struct Reader<'a, S> {
    cursor: Cursor<'a>,
    limits: &'a Limits,
    scratch: &'a mut String,
    sink: &'a mut S,
}

impl<S: Sink> Reader<'_, S> {
    #[inline(always)]
    fn value(&mut self, place: S::Place, depth: usize) -> Result<(), LiftError> {
        let (kind, text) = match self.cursor.next_token() {
            Some(b'"') => (Kind::String, self.cursor.string(self.scratch)?),
            Some(b'-' | b'0'..=b'9') => self.cursor.number()?,
            Some(b'{') => return self.object(place, depth + 1),
            Some(b'[') => return self.array(place, depth + 1),
            _ if self.cursor.word("true") => (Kind::Boolean, "true"),
            _ if self.cursor.word("false") => (Kind::Boolean, "false"),
            _ if self.cursor.word("null") => {
                self.sink.null(place);
                return Ok(());
            }
            _ => return Err(self.cursor.expected("a JSON value")),
        };
        self.sink.literal(place, kind, text);
        Ok(())
    }

    fn open(&mut self, depth: usize) -> Result<usize, LiftError> {
        if depth > self.limits.nesting {
            return Err(self.limits.too_deep().at(self.cursor.position()));
        }
        self.cursor.at += 1;
        Ok(self.cursor.at - 1)
    }

    fn object(&mut self, place: S::Place, depth: usize) -> Result<(), LiftError> {
        let start = self.open(depth)?;
        let object = self.sink.object(place);
        let mut is_closed = self.cursor.eat(b'}');
        while !is_closed {
            if self.cursor.next_token() != Some(b'"') {
                return Err(self.cursor.expected("a key in double quotes"));
            }
            let member = self.sink.key(object, self.cursor.string(self.scratch)?);
            if !self.cursor.eat(b':') {
                return Err(self.cursor.expected("`:` after the key"));
            }
            self.value(member, depth)?;
            is_closed = self.cursor.comma_or(b'}', "`,` or `}`")?;
        }
        self.sink.close(object, start..self.cursor.at);
        Ok(())
    }

    fn array(&mut self, place: S::Place, depth: usize) -> Result<(), LiftError> {
        let start = self.open(depth)?;
        let array = self.sink.array(place);
        let mut is_closed = self.cursor.eat(b']');
        while !is_closed {
            self.value(array, depth)?;
            is_closed = self.cursor.comma_or(b']', "`,` or `]`")?;
        }
        self.sink.close(array, start..self.cursor.at);
        Ok(())
    }
}

struct Cursor<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    /// Skips white space, and returns the byte after it.
    #[inline(always)]
    fn next_token(&mut self) -> Option<u8> {
        loop {
            match self.peek() {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.at += 1,
                other => return other,
            }
        }
    }

    #[inline(always)]
    fn eat(&mut self, token: u8) -> bool {
        let is_there = self.next_token() == Some(token);
        self.at += usize::from(is_there);
        is_there
    }

    /// Whether the container ends here, as opposed to going on after a comma.
    #[inline(always)]
    fn comma_or(&mut self, close: u8, expected: &str) -> Result<bool, LiftError> {
        match self.next_token() {
            Some(token) if token == b',' || token == close => {
                self.at += 1;
                Ok(token == close)
            }
            _ => Err(self.expected(expected)),
        }
    }

    fn word(&mut self, word: &str) -> bool {
        let is_there = self.text.as_bytes()[self.at..].starts_with(word.as_bytes());
        self.at += if is_there { word.len() } else { 0 };
        is_there
    }

    #[inline(always)]
    fn digits(&mut self) -> Result<(), LiftError> {
        let start = self.at;
        while matches!(self.peek(), Some(b'0'..=b'9')) {
            self.at += 1;
        }
        if self.at == start { Err(self.expected("a digit")) } else { Ok(()) }
    }

    #[inline(always)]
    fn number(&mut self) -> Result<(Kind, &'a str), LiftError> {
        let start = self.at;
        self.at += usize::from(self.peek() == Some(b'-'));
        let first_digit = self.at;
        self.digits()?;
        if self.text.as_bytes()[first_digit] == b'0' && self.at > first_digit + 1 {
            self.at = first_digit;
            return Err(self.error("a JSON number cannot have a leading zero".into()));
        }
        let mut kind = Kind::Integer;
        if self.peek() == Some(b'.') {
            self.at += 1;
            self.digits()?;
            kind = Kind::Decimal;
        }
        if matches!(self.peek(), Some(b'e' | b'E')) {
            self.at += 1;
            self.at += usize::from(matches!(self.peek(), Some(b'+' | b'-')));
            self.digits()?;
            kind = Kind::Double;
        }
        Ok((kind, &self.text[start..self.at]))
    }

    /// Moves to the next quote, backslash or control character, eight bytes at a time.
    #[inline(always)]
    fn plain_run(&mut self) -> &'a str {
        const ONES: u64 = u64::MAX / 255;
        // Borrows only spread upwards, so the lowest high bit marks the first byte under `bound`.
        let under = |word: u64, bound: u8| word.wrapping_sub(ONES * u64::from(bound)) & !word & (ONES << 7);
        let (bytes, start) = (self.text.as_bytes(), self.at);
        while let Some(&chunk) = bytes[self.at..].first_chunk() {
            let word = u64::from_le_bytes(chunk);
            let equal = |byte: u8| under(word ^ (ONES * u64::from(byte)), 1);
            let stops = under(word, b' ') | equal(b'"') | equal(b'\\');
            if stops != 0 {
                self.at += stops.trailing_zeros() as usize / 8;
                return &self.text[start..self.at];
            }
            self.at += 8;
        }
        while !matches!(self.peek(), None | Some(b'"' | b'\\' | ..b' ')) {
            self.at += 1;
        }
        &self.text[start..self.at]
    }

    #[inline(always)]
    fn string<'s>(&mut self, scratch: &'s mut String) -> Result<&'s str, LiftError>
    where
        'a: 's,
    {
        self.at += 1;
        let run = self.plain_run();
        if self.peek() == Some(b'"') {
            self.at += 1;
            return Ok(run);
        }
        run.clone_into(scratch);
        self.rest_of_string(scratch)?;
        Ok(scratch)
    }

    fn rest_of_string(&mut self, string: &mut String) -> Result<(), LiftError> {
        loop {
            match self.peek() {
                Some(b'"') => {
                    self.at += 1;
                    return Ok(());
                }
                Some(b'\\') => string.push(self.escape()?),
                None | Some(b'\n' | b'\r') => return Err(self.expected("the string's closing `\"`")),
                Some(control) => {
                    return Err(self.error(format!("a JSON string must write U+{control:04X} as an escape")));
                }
            }
            string.push_str(self.plain_run());
        }
    }

    fn escape(&mut self) -> Result<char, LiftError> {
        self.at += 1;
        let c = match self.peek() {
            Some(byte @ (b'"' | b'\\' | b'/')) => char::from(byte),
            Some(b'b') => '\u{8}',
            Some(b'f') => '\u{c}',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            Some(b'u') => return self.unicode_escape(),
            _ => return Err(self.expected("one of `\"\\/bfnrtu` after a backslash")),
        };
        self.at += 1;
        Ok(c)
    }

    /// Half a surrogate pair, which is what cutting a string in JavaScript leaves, becomes U+FFFD.
    fn unicode_escape(&mut self) -> Result<char, LiftError> {
        self.at += 1;
        let first = hex4(self.text, self.at).ok_or_else(|| self.expected("four hexadecimal digits"))?;
        self.at += 4;
        if self.text[self.at..].starts_with("\\u")
            && (0xD800..0xDC00).contains(&first)
            && let Some(second @ 0xDC00..0xE000) = hex4(self.text, self.at + 2)
        {
            self.at += 6;
            let code = 0x10000 + ((first - 0xD800) << 10) + (second - 0xDC00);
            return Ok(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER));
        }
        Ok(char::from_u32(first).unwrap_or(char::REPLACEMENT_CHARACTER))
    }

    fn position(&self) -> Position {
        Position::of(self.text.as_bytes(), self.at)
    }

    #[cold]
    fn error(&self, cause: String) -> LiftError {
        LiftError::syntax(cause).at(self.position())
    }

    #[cold]
    fn expected(&self, what: &str) -> LiftError {
        if let Some(habit) = self.foreign_habit() {
            return self.error(format!("expected {what}; JSON allows no {habit}"));
        }
        self.error(match self.text[self.at..].chars().next() {
            None => format!("expected {what}, found the end of the text"),
            Some('\n' | '\r') => format!("expected {what}, found the end of the line"),
            Some(c) if c.is_control() || c.is_whitespace() || c == '\u{feff}' => {
                format!("expected {what}, found U+{:04X}", c as u32)
            }
            Some(c) => format!("expected {what}, found `{c}`"),
        })
    }

    /// What stands here, if it is something that other languages allow.
    fn foreign_habit(&self) -> Option<&'static str> {
        let (before, rest) = self.text.split_at(self.at);
        let starts = |words: &[&str]| words.iter().any(|word| rest.starts_with(word));
        Some(match rest {
            _ if before.ends_with('\\') => return None,
            _ if starts(&["//", "/*", "#"]) => "comments",
            _ if starts(&["NaN", "Infinity"]) => "NaN or Infinity: write null",
            _ if starts(&["```"]) => "Markdown code fence around it",
            _ if starts(&["}", "]"]) && before.trim_ascii_end().ends_with(',') => "comma after the last item",
            _ => return None,
        })
    }
}

pub(in crate::lift) fn hex4(text: &str, at: usize) -> Option<u32> {
    text.get(at..at + 4)?.chars().try_fold(0, |code, digit| Some(code * 16 + digit.to_digit(16)?))
}
