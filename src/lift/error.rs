//! Why a document, or one event of it, could not be read.

use std::fmt;

/// A place in a text. Lines and columns count from 1, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Position {
    /// The line.
    pub line: usize,
    /// The column, where it is known.
    pub column: Option<usize>,
}

impl Position {
    pub(crate) fn new(line: usize, column: usize) -> Self {
        Self { line, column: Some(column) }
    }

    pub(crate) fn line(line: usize) -> Self {
        Self { line, column: None }
    }

    /// The place of a byte. LF, CRLF and a lone CR each end a line.
    pub(crate) fn of(text: &[u8], offset: usize) -> Self {
        let before = &text[..offset.min(text.len())];
        let ends = memchr::memchr2_iter(b'\n', b'\r', before)
            .filter(|&at| text[at] == b'\n' || text.get(at + 1) != Some(&b'\n'));
        let (line, start) = ends.fold((1, 0), |(line, _), at| (line + 1, at + 1));
        let is_character_start = |byte: &&u8| **byte & 0xC0 != 0x80;
        Self::new(line, before[start..].iter().filter(is_character_start).count() + 1)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}", self.line)?;
        self.column.map_or(Ok(()), |column| write!(f, ", column {column}"))
    }
}

/// The kinds of [`LiftError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LiftErrorKind {
    /// The bytes break the rules of their format or encoding.
    Syntax,
    /// The format or encoding is unknown, or needs something that lifting never fetches.
    Unsupported,
    /// No one mapping could be chosen, or the chosen one refused the document.
    Mapping,
    /// The body is larger than [`Limits`](super::Limits) allow.
    TooLarge,
    /// Another limit was passed.
    Limit,
    /// A stored graph cannot be decoded.
    Damaged,
    /// A server had no worker process free, or could start none. The same document may pass later.
    Unavailable,
}

/// Why a document, or one event of it, could not be read. Its text holds the position and the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LiftError(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    kind: LiftErrorKind,
    position: Option<Position>,
    cause: String,
}

impl LiftError {
    #[cold]
    pub(crate) fn new(kind: LiftErrorKind, cause: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, position: None, cause: cause.into() }))
    }

    pub(crate) fn syntax(cause: impl Into<String>) -> Self {
        Self::new(LiftErrorKind::Syntax, cause)
    }

    pub(crate) fn mapping(cause: impl Into<String>) -> Self {
        Self::new(LiftErrorKind::Mapping, cause)
    }

    pub(crate) fn at(mut self, position: Position) -> Self {
        self.0.position = Some(position);
        self
    }

    /// Turns a position in a fragment into one in the document, where the fragment starts on `line`.
    pub(crate) fn starting_on(mut self, line: usize) -> Self {
        match &mut self.0.position {
            Some(position) => position.line += line - 1,
            None => self.0.position = Some(Position::line(line)),
        }
        self
    }

    /// Says in which mapping the error arose.
    pub(crate) fn in_mapping(mut self, name: &str) -> Self {
        self.0.cause = format!("mapping `{name}`: {}", self.0.cause);
        self
    }

    pub(super) fn cause(&self) -> &str {
        &self.0.cause
    }

    /// What went wrong, broadly.
    pub fn kind(&self) -> LiftErrorKind {
        self.0.kind
    }

    /// Where in the document it went wrong.
    pub fn position(&self) -> Option<Position> {
        self.0.position
    }
}

impl fmt::Display for LiftError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(position) = self.0.position {
            write!(f, "{position}: ")?;
        }
        f.write_str(&self.0.cause)
    }
}

impl std::error::Error for LiftError {}

/// Why mappings could not be loaded. Its text holds the file, the position and the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MappingError {
    file: String,
    position: Option<Position>,
    cause: String,
}

impl MappingError {
    pub(crate) fn new(file: impl fmt::Display, position: Option<Position>, cause: impl fmt::Display) -> Self {
        Self { file: file.to_string(), position, cause: cause.to_string() }
    }

    pub(super) fn file(&self) -> &str {
        &self.file
    }

    pub(super) fn cause(&self) -> &str {
        &self.cause
    }

    /// Where in the file the fault is.
    pub fn position(&self) -> Option<Position> {
        self.position
    }
}

impl fmt::Display for MappingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position {
            Some(position) => write!(f, "{}, {position}: {}", self.file, self.cause),
            None => write!(f, "{}: {}", self.file, self.cause),
        }
    }
}

impl std::error::Error for MappingError {}

/// The start of a value, quoted, for a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
