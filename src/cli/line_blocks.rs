//! A text file as blocks of whole lines, so that a large one is never in memory at once.

use std::borrow::Cow;
use std::io::{self, Read};

use encoding_rs::{Decoder, Encoding, UTF_8, WINDOWS_1252};

pub(super) struct LineBlocks<R> {
    source: R,
    block_size: usize,
    /// Absent until the first bytes have shown whether the file is UTF-16.
    decoder: Option<Option<Decoder>>,
    /// What has been read and not given out.
    rest: Vec<u8>,
    lines_given: usize,
}

pub(super) struct Block {
    /// The lines that are not blank, with their numbers from 1.
    pub(super) lines: Vec<(usize, String)>,
    pub(super) bytes_read: usize,
}

impl<R: Read> LineBlocks<R> {
    /// `block_size` is at least 3, the length of the longest byte-order mark.
    pub(super) fn new(source: R, block_size: usize) -> Self {
        Self { source, block_size, decoder: None, rest: Vec::new(), lines_given: 0 }
    }

    /// None at the end of the file.
    pub(super) fn next(&mut self) -> io::Result<Option<Block>> {
        let bytes_read = self.read()?;
        if bytes_read == 0 && self.rest.is_empty() {
            return Ok(None);
        }
        let (mut lines, mut start) = (Vec::new(), 0);
        let at_the_end = (bytes_read == 0).then_some(self.rest.len());
        for end in memchr::memchr2_iter(b'\n', b'\r', &self.rest).chain(at_the_end) {
            // A CR ends a line only if no LF follows, which the next block may have to show.
            let is_followed = self.rest.get(end + 1).map_or(bytes_read > 0, |&next| next == b'\n');
            if self.rest.get(end) == Some(&b'\r') && is_followed {
                continue;
            }
            self.lines_given += 1;
            let line = text(&self.rest[start..end]);
            if !line.trim().is_empty() {
                lines.push((self.lines_given, line.into_owned()));
            }
            start = self.rest.len().min(end + 1);
        }
        self.rest.drain(..start);
        Ok(Some(Block { lines, bytes_read }))
    }

    fn read(&mut self) -> io::Result<usize> {
        let mut bytes = Vec::with_capacity(self.block_size);
        self.source.by_ref().take(self.block_size as u64).read_to_end(&mut bytes)?;
        let decoder = self.decoder.get_or_insert_with(|| {
            let encoding = Encoding::for_bom(&bytes).map(|(encoding, _)| encoding);
            encoding.filter(|&encoding| encoding != UTF_8).map(Encoding::new_decoder)
        });
        match decoder {
            Some(decoder) => {
                let mut text = String::with_capacity(2 * bytes.len() + 16);
                let _ = decoder.decode_to_string(&bytes, &mut text, false);
                self.rest.extend_from_slice(text.as_bytes());
            }
            None => self.rest.extend_from_slice(&bytes),
        }
        Ok(bytes.len())
    }
}

fn text(line: &[u8]) -> Cow<'_, str> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    str::from_utf8(line).map_or_else(|_| WINDOWS_1252.decode_without_bom_handling(line).0, Cow::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_save_a_file_gives_the_same_lines_at_every_block_size() {
        let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        for bytes in [
            "one\n\ndéjà\n \nlast".as_bytes().to_vec(),
            "\u{feff}one\r\n\r\ndéjà\r\n \r\nlast\r\n".as_bytes().to_vec(),
            "one\r\rdéjà\r \rlast\r".as_bytes().to_vec(),
            b"one\n\nd\xE9j\xE0\n \nlast\n\n".to_vec(),
            utf16("\u{feff}one\r\n\r\ndéjà\r\n \r\nlast"),
        ] {
            for size in 3..50 {
                let (mut blocks, mut lines) = (LineBlocks::new(&bytes[..], size), Vec::new());
                while let Some(block) = blocks.next().unwrap() {
                    lines.extend(
                        block.lines.into_iter().map(|(number, line)| format!("{number} {}", line.trim())),
                    );
                }
                assert_eq!(lines, ["1 one", "3 déjà", "5 last"], "{bytes:?} by {size}");
            }
        }
    }
}
