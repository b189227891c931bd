//! A head of fixed size, a length, and that many bytes.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use libp2p::futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// Memory is taken a piece at a time, as the bytes arrive.
const PIECE: usize = 64 << 10;
/// A frame may take any time, so long as each piece moves in this one.
const PIECE_TIME: Duration = Duration::from_secs(60);

async fn in_time(step: impl Future<Output = io::Result<()>>) -> io::Result<()> {
    tokio::time::timeout(PIECE_TIME, step).await?
}

pub(super) async fn write(io: &mut (impl AsyncWrite + Unpin), head: &[u8], body: &[u8]) -> io::Result<()> {
    let (first, rest) = body.split_at(body.len().min(PIECE));
    let start = [head, &(body.len() as u64).to_be_bytes(), first].concat();
    in_time(io.write_all(&start)).await?;
    for piece in rest.chunks(PIECE) {
        in_time(io.write_all(piece)).await?;
    }
    in_time(io.flush()).await
}

/// Waits for the frame's start as long as it takes.
pub(super) async fn read<const HEAD: usize>(
    io: &mut (impl AsyncRead + Unpin),
    most_bytes: usize,
) -> io::Result<([u8; HEAD], Bytes)> {
    let (mut head, mut length) = ([0; HEAD], [0; 8]);
    io.read_exact(&mut head).await?;
    in_time(io.read_exact(&mut length)).await?;
    let length = u64::from_be_bytes(length);
    if length > most_bytes as u64 {
        return Err(io::Error::other(format!(
            "the message has {length} bytes, and the limit is {most_bytes}"
        )));
    }
    let (length, mut body) = (length as usize, Vec::new());
    while body.len() < length {
        let start = body.len();
        body.resize(length.min(start + PIECE), 0);
        in_time(io.read_exact(&mut body[start..])).await?;
    }
    Ok((head, body.into()))
}
