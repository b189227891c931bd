//! A small file that says how far the store has been synced.
//!
//! SQLite takes a damaged frame for the torn end of its log, and a missing log for an empty one. The mark
//! tells them apart. It is written after a sync, with none of its own, so it may lag but never leads.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use super::files::write_at;
use super::guard::LogEnd;
use crate::store::Position;

const LOG_HEADER: usize = 32;
const FRAME_HEADER: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Mark {
    pub(super) identity: u64,
    pub(super) head: Position,
    pub(super) log: LogEnd,
    /// Whether the database holds all of that log, which may therefore be gone.
    pub(super) is_folded: bool,
}

impl Mark {
    /// None if the bytes are damaged.
    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let (words, []) = bytes.as_chunks() else { return None };
        let [identity, head, salt, end, is_folded, _] = <[_; 6]>::try_from(words).ok()?;
        let [identity, head, end, is_folded] = [identity, head, end, is_folded].map(u64::from_le_bytes);
        let mark = Self { identity, head, log: LogEnd { salt, end }, is_folded: is_folded != 0 };
        (mark.encode() == words).then_some(mark)
    }

    fn encode(&self) -> [[u8; 8]; 6] {
        let Self { identity, head, log: LogEnd { salt, end }, is_folded } = *self;
        let word = u64::to_le_bytes;
        let mut words = [word(identity), word(head), salt, word(end), word(is_folded.into()), [0; 8]];
        words[5] = word(crc32fast::hash(words[..5].as_flattened()).into());
        words
    }

    /// One write within one sector, which a crash does not tear.
    pub(super) fn write(&self, file: &File) -> io::Result<()> {
        write_at(file, self.encode().as_flattened(), 0)
    }

    /// What is wrong with the write-ahead log, if SQLite would recover less from it than was synced.
    pub(super) fn fault_in_log(&self, path: &Path) -> io::Result<Option<String>> {
        let length = match path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok((!self.is_folded).then(|| "it is missing".into()));
            }
            metadata => metadata?.len(),
        };
        // A header is synced before any frame follows it.
        if self.is_folded && length <= LOG_HEADER as u64 {
            return Ok(None);
        }
        let cut =
            || Ok(Some(format!("it ends at byte {length}, and was synced up to byte {}", self.log.end)));
        if length < LOG_HEADER as u64 {
            return cut();
        }
        let (mut log, mut header) = (BufReader::with_capacity(1 << 20, File::open(path)?), [0; LOG_HEADER]);
        log.read_exact(&mut header)?;
        let (mut sum, page_size) = (FrameSum::new(&header), big_endian(&header[8..]) as usize);
        sum.add(&header[..24]);
        if !header.starts_with(&[0x37, 0x7f, 0x06]) || !sum.is(&header[24..]) || page_size > 1 << 16 {
            return Ok(Some("its header fails its checksum".into()));
        }
        // The log starts over only once the database holds all of it, synced.
        if header[16..24] != self.log.salt {
            return Ok(None);
        }
        if length < self.log.end {
            return cut();
        }
        let mut frame = vec![0; FRAME_HEADER + page_size];
        for offset in (LOG_HEADER as u64..self.log.end).step_by(frame.len()) {
            log.read_exact(&mut frame)?;
            sum.add(&frame[..8]);
            sum.add(&frame[FRAME_HEADER..]);
            if frame[8..16] != header[16..24] || !sum.is(&frame[16..]) {
                return Ok(Some(format!(
                    "the frame at byte {offset} fails its checksum, and it was synced up to byte {}",
                    self.log.end
                )));
            }
        }
        Ok(None)
    }
}

/// The running checksum of SQLite's log format.
struct FrameSum {
    sums: [u32; 2],
    is_big_endian: bool,
}

impl FrameSum {
    fn new(header: &[u8; LOG_HEADER]) -> Self {
        Self { sums: [0; 2], is_big_endian: header[3] & 1 == 1 }
    }

    fn add(&mut self, bytes: &[u8]) {
        let word =
            |bytes| if self.is_big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) };
        let [mut first, mut second] = self.sums;
        for &[x, y] in bytes.as_chunks().0.as_chunks().0 {
            first = first.wrapping_add(word(x)).wrapping_add(second);
            second = second.wrapping_add(word(y)).wrapping_add(first);
        }
        self.sums = [first, second];
    }

    fn is(&self, stored: &[u8]) -> bool {
        self.sums == [big_endian(stored), big_endian(&stored[4..])]
    }
}

pub(super) fn big_endian(bytes: &[u8]) -> u32 {
    u32::from_be_bytes([bytes[0], bytes[1], bytes[2], bytes[3]])
}
