//! Messages on a stream: eight bytes of length, little-endian, and then that many bytes.

use std::io::{self, Read, Write};

/// Writes one frame that holds `head` and then `tail`.
pub(in crate::lift) fn write(out: &mut impl Write, head: &[u8], tail: &[u8]) -> io::Result<()> {
    out.write_all(&((head.len() + tail.len()) as u64).to_le_bytes())?;
    out.write_all(head)?;
    out.write_all(tail)?;
    out.flush()
}

/// Reads one frame of at most `most` bytes.
pub(in crate::lift) fn read(input: &mut impl Read, most: usize) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    input.read_exact(&mut length)?;
    let length = usize::try_from(u64::from_le_bytes(length)).ok().filter(|&length| length <= most);
    let mut frame = vec![0; length.ok_or(io::ErrorKind::InvalidData)?];
    input.read_exact(&mut frame)?;
    Ok(frame)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_read_whole_or_not_at_all() {
        let mut bytes = Vec::new();
        write(&mut bytes, b"ab", b"c").unwrap();
        assert_eq!(read(&mut &bytes[..], 3).unwrap(), b"abc");
        assert_eq!(read(&mut &bytes[..], 2).unwrap_err().kind(), io::ErrorKind::InvalidData);
        for cut in 0..bytes.len() {
            assert_eq!(read(&mut &bytes[..cut], 3).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
        }
    }
}
