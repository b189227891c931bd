//! The server's frames on their way to lapin, which would buffer any amount, and would end the connection over one
//! message that it cannot parse, each time that it came.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

use lapin::protocol::basic::parse_properties;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

/// The only header of a message whose properties were taken out.
pub(super) const UNREADABLE: &str = "triplewire-unreadable";
/// lapin's own limit. A message's properties cannot be split, so a server may pass the size that was agreed.
const MOST_FRAME_BYTES: usize = 16 << 20;

/// A frame starts with its type, its channel and its size, and ends with one more byte.
const HEAD_BYTES: usize = 7;
const METHOD: u8 = 1;
const CONTENT_HEADER: u8 = 2;
const HEARTBEAT: u8 = 8;
const END: u8 = 0xCE;
const BASIC_DELIVER: [u8; 4] = [0, 60, 0, 60];
/// After a content header's class, weight and size of body.
const PROPERTIES_AT: usize = HEAD_BYTES + 12;
const ONLY_HEADERS: [u8; 2] = [0x20, 0];

/// Copies frames, and takes their sizes from the allowance.
pub(super) async fn relay(
    from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    allowance: &AtomicUsize,
) -> io::Result<u64> {
    let (mut from, mut frame) = (BufReader::new(from), Vec::new());
    loop {
        let mut head = [0; HEAD_BYTES];
        from.read_exact(&mut head).await?;
        let [kind, _, _, size @ ..] = head;
        let size = u32::from_be_bytes(size) as usize;
        if !(METHOD..=HEARTBEAT).contains(&kind) || size > MOST_FRAME_BYTES {
            return Err(io::Error::other("it does not speak AMQP 0-9-1, or it expects amqps://"));
        }
        let size = HEAD_BYTES + size + 1;
        if allowance.fetch_sub(size, Ordering::Relaxed) < size {
            return Err(io::Error::other("it has sent more than a reply may have (`limits.event_bytes`)"));
        }
        frame.resize(size, 0);
        frame[..HEAD_BYTES].copy_from_slice(&head);
        from.read_exact(&mut frame[HEAD_BYTES..]).await?;
        mend(&mut frame);
        to.write_all(&frame).await?;
    }
}

fn mend(frame: &mut Vec<u8>) {
    match frame.first() {
        Some(&METHOD) => {
            if let Some(key) = routing_key(frame).filter(|key| str::from_utf8(key).is_err()) {
                key.iter_mut().filter(|byte| !byte.is_ascii()).for_each(|byte| *byte = b'?');
            }
        }
        Some(&CONTENT_HEADER) if frame.len() > PROPERTIES_AT && !has_readable_properties(frame) => {
            let field = [&[UNREADABLE.len() as u8][..], UNREADABLE.as_bytes(), b"V"].concat();
            frame.truncate(PROPERTIES_AT);
            frame.extend([&ONLY_HEADERS[..], &(field.len() as u32).to_be_bytes(), &field, &[END]].concat());
            let size = (frame.len() - HEAD_BYTES - 1) as u32;
            frame[3..HEAD_BYTES].copy_from_slice(&size.to_be_bytes());
        }
        _ => {}
    }
}

fn has_readable_properties(frame: &[u8]) -> bool {
    parse_properties(&frame[PROPERTIES_AT..frame.len() - 1]).is_ok_and(|(rest, _)| rest.is_empty())
}

/// A delivery has its consumer's tag, nine bytes, its exchange and its key.
fn routing_key(frame: &mut [u8]) -> Option<&mut [u8]> {
    let fields = frame.get(HEAD_BYTES..)?.strip_prefix(&BASIC_DELIVER)?;
    let after_string = |at: usize| Some(at + 1 + usize::from(*fields.get(at)?));
    let key = after_string(after_string(0)? + 9)?;
    let (end, start) = (after_string(key)?, HEAD_BYTES + BASIC_DELIVER.len());
    frame.get_mut(start + key + 1..start + end)
}

/// Says whether the frame needed no mending.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(input: &[u8]) -> bool {
    let mut frame = input.to_vec();
    mend(&mut frame);
    let is_header = frame.first() == Some(&CONTENT_HEADER) && frame.len() > PROPERTIES_AT;
    assert!(!is_header || has_readable_properties(&frame));
    frame == input
}
