//! What a worker and its parent say to each other.
//!
//! A message is a tag, its fields, and perhaps a tail of bytes that is not copied. Both ends are one
//! build, so a new kind of work needs only a new tag here and an arm in `serve`.

use crate::lift::frozen::{self, Decoder};
use crate::lift::{Document, LiftError, LiftErrorKind, MappingError, Position};

/// What a worker says first, so that no other program is taken for one.
pub(super) const GREETING: &[u8] = concat!("triplewire worker ", env!("CARGO_PKG_VERSION")).as_bytes();

#[derive(Debug)]
pub(in crate::lift) enum Request<'a> {
    /// Compile these mappings, as `MappingsBuilder::pack` wrote them. Gets `Done` or `Refused`.
    Load(&'a [u8]),
    /// Lift the events from `first` on, until one fails or they have taken `budget` bytes. Gets `Failed`,
    /// or else `Cut`, an `Event` for each, and `Done` or `Failed`.
    Lift { document: Document<'a>, first: usize, budget: usize },
    /// Parse XML that was accepted before. Gets `Graph` or `Failed`.
    Structure(&'a str),
}

#[derive(Debug)]
pub(in crate::lift) enum Reply<'a> {
    Done,
    Refused(MappingError),
    Failed(LiftError),
    Cut {
        len: usize,
        is_split: bool,
        mapping: Option<&'a str>,
    },
    /// As `Event::pack` wrote it.
    Event(&'a [u8]),
    Graph(&'a [u8]),
}

const KINDS: [LiftErrorKind; 7] = [
    LiftErrorKind::Syntax,
    LiftErrorKind::Unsupported,
    LiftErrorKind::Mapping,
    LiftErrorKind::TooLarge,
    LiftErrorKind::Limit,
    LiftErrorKind::Damaged,
    LiftErrorKind::Unavailable,
];

impl<'a> Request<'a> {
    /// The head and the tail.
    pub(in crate::lift) fn write(&self) -> (Vec<u8>, &'a [u8]) {
        match *self {
            Self::Load(mappings) => (vec![0], mappings),
            Self::Lift { document, first, budget } => {
                let mut head = vec![1];
                frozen::write_number(&mut head, first);
                frozen::write_number(&mut head, budget);
                // The rest of the envelope has no bearing on a graph.
                let Document { content_type, file_name, topic, id, mapping, .. } = document;
                for label in [content_type, file_name, topic, id, mapping] {
                    frozen::write_optional(&mut head, label);
                }
                (head, document.bytes)
            }
            Self::Structure(text) => (vec![2], text.as_bytes()),
        }
    }

    pub(in crate::lift) fn read(frame: &'a [u8]) -> Result<Self, LiftError> {
        let mut decoder = Decoder(frame);
        Ok(match decoder.byte()? {
            0 => Self::Load(decoder.0),
            1 => {
                let (first, budget) = (decoder.number()?, decoder.number()?);
                let labelled = Document::new(b"")
                    .content_type(decoder.optional()?)
                    .file_name(decoder.optional()?)
                    .topic(decoder.optional()?)
                    .id(decoder.optional()?)
                    .mapping(decoder.optional()?);
                Self::Lift { document: Document { bytes: decoder.0, ..labelled }, first, budget }
            }
            2 => Self::Structure(str::from_utf8(decoder.0).map_err(|_| frozen::damaged())?),
            _ => return Err(frozen::damaged()),
        })
    }
}

impl<'a> Reply<'a> {
    /// The head and the tail.
    pub(in crate::lift) fn write(&self) -> (Vec<u8>, &'a [u8]) {
        let mut head = Vec::new();
        match *self {
            Self::Done => head.push(0),
            Self::Refused(ref error) => {
                head.push(1);
                frozen::write_text(&mut head, error.file());
                write_position(&mut head, error.position());
                frozen::write_text(&mut head, error.cause());
            }
            Self::Failed(ref error) => {
                let kind = KINDS.iter().position(|&kind| kind == error.kind());
                head.extend([2, kind.expect("every kind has a code") as u8]);
                write_position(&mut head, error.position());
                frozen::write_text(&mut head, error.cause());
            }
            Self::Cut { len, is_split, mapping } => {
                head.extend([3, is_split.into()]);
                frozen::write_number(&mut head, len);
                frozen::write_optional(&mut head, mapping);
            }
            Self::Event(event) => return (vec![4], event),
            Self::Graph(graph) => return (vec![5], graph),
        }
        (head, &[])
    }

    pub(in crate::lift) fn read(frame: &'a [u8]) -> Result<Self, LiftError> {
        let mut decoder = Decoder(frame);
        Ok(match decoder.byte()? {
            0 => Self::Done,
            1 => Self::Refused(MappingError::new(decoder.text()?, position(&mut decoder)?, decoder.text()?)),
            2 => {
                let kind = *KINDS.get(usize::from(decoder.byte()?)).ok_or_else(frozen::damaged)?;
                let position = position(&mut decoder)?;
                Self::Failed(position.into_iter().fold(LiftError::new(kind, decoder.text()?), LiftError::at))
            }
            3 => Self::Cut {
                is_split: decoder.byte()? != 0,
                len: decoder.number()?,
                mapping: decoder.optional()?,
            },
            4 => Self::Event(decoder.0),
            5 => Self::Graph(decoder.0),
            _ => return Err(frozen::damaged()),
        })
    }
}

/// Lines and columns count from 1, so 0 stands for none.
fn write_position(out: &mut Vec<u8>, position: Option<Position>) {
    frozen::write_number(out, position.map_or(0, |position| position.line));
    frozen::write_number(out, position.and_then(|position| position.column).unwrap_or(0));
}

fn position(decoder: &mut Decoder<'_>) -> Result<Option<Position>, LiftError> {
    let (line, column) = (decoder.number()?, decoder.number()?);
    Ok((line > 0).then_some(Position { line, column: (column > 0).then_some(column) }))
}
