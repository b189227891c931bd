//! Calls and answers on libp2p's request-response.
//!
//! That has one timeout for all calls, and no way to give one up. So a call carries a [`Ticket`] into its
//! stream, and the callee, who would not see the stream dropped, is sent a [`Request::Forget`].

use std::io;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use libp2p::futures::{AsyncRead, AsyncWrite};
use libp2p::{StreamProtocol, request_response};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::frames;

const CALL: u8 = 0;
const FORGET: u8 = 1;

const ANSWER: u8 = 0;
const BUSY: u8 = 1;
const NOTHING: u8 = 2;

/// What a caller and its stream both know.
#[derive(Debug, Default)]
pub(super) struct Ticket {
    /// Whichever asks first decides it: the stream before its first byte, or the caller as it gives up.
    is_sent: OnceLock<bool>,
    pub(super) given_up: CancellationToken,
}

impl Ticket {
    /// After `false`, no byte of the call will ever be written.
    pub(super) fn was_sent(&self) -> bool {
        *self.is_sent.get_or_init(|| false)
    }

    fn may_send(&self) -> bool {
        !self.given_up.is_cancelled() && *self.is_sent.get_or_init(|| true)
    }
}

#[derive(Debug)]
pub(super) enum Request {
    /// Only the caller's side has the ticket.
    Call { number: u64, body: Bytes, ticket: Option<Arc<Ticket>> },
    /// Nobody waits for the answer to this call any more.
    Forget(u64),
}

#[derive(Debug)]
pub(super) enum Response {
    Answer(Bytes),
    /// The call was not taken.
    Busy,
    Nothing,
    /// On the callee's side: the stream itself waits for the answer, until the call is forgotten.
    Coming(oneshot::Receiver<Bytes>, CancellationToken),
}

/// Each stream has a copy of its own.
#[derive(Clone)]
pub(super) struct Codec {
    most_bytes: usize,
    given_up: Option<CancellationToken>,
}

impl Codec {
    pub(super) fn new(most_bytes: usize) -> Self {
        Self { most_bytes, given_up: None }
    }

    async fn unless_given_up<T>(&self, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        match &self.given_up {
            Some(token) => token.run_until_cancelled(work).await.unwrap_or_else(|| Err(given_up())),
            None => work.await,
        }
    }
}

fn given_up() -> io::Error {
    io::Error::other("the call was given up")
}

fn unknown(kind: u8) -> io::Error {
    io::Error::other(format!("the message is of the unknown kind {kind}"))
}

impl request_response::Codec for Codec {
    type Protocol = StreamProtocol;
    type Request = Request;
    type Response = Response;

    async fn write_request<T>(&mut self, _: &StreamProtocol, io: &mut T, request: Request) -> io::Result<()>
    where
        T: AsyncWrite + Unpin + Send,
    {
        let (kind, number, body) = match request {
            Request::Call { ticket: Some(ticket), .. } if !ticket.may_send() => return Err(given_up()),
            Request::Call { number, body, ticket } => {
                self.given_up = ticket.map(|ticket| ticket.given_up.clone());
                (CALL, number, body)
            }
            Request::Forget(number) => (FORGET, number, Bytes::new()),
        };
        let mut head = [kind; 9];
        head[1..].copy_from_slice(&number.to_be_bytes());
        self.unless_given_up(frames::write(io, &head, &body)).await
    }

    async fn read_request<T>(&mut self, _: &StreamProtocol, io: &mut T) -> io::Result<Request>
    where
        T: AsyncRead + Unpin + Send,
    {
        let ([kind, number @ ..], body) = frames::read::<9>(io, self.most_bytes).await?;
        match kind {
            CALL => Ok(Request::Call { number: u64::from_be_bytes(number), body, ticket: None }),
            FORGET => Ok(Request::Forget(u64::from_be_bytes(number))),
            _ => Err(unknown(kind)),
        }
    }

    async fn write_response<T>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
        response: Response,
    ) -> io::Result<()>
    where
        T: AsyncWrite + Unpin + Send,
    {
        let (kind, body) = match response {
            Response::Answer(body) => (ANSWER, body),
            Response::Busy => (BUSY, Bytes::new()),
            Response::Nothing => (NOTHING, Bytes::new()),
            Response::Coming(answer, forgotten) => {
                self.given_up = Some(forgotten);
                let answer = self.unless_given_up(async { Ok(answer.await) }).await?;
                answer.map_or((NOTHING, Bytes::new()), |body| (ANSWER, body))
            }
        };
        self.unless_given_up(frames::write(io, &[kind], &body)).await
    }

    async fn read_response<T>(&mut self, _: &StreamProtocol, io: &mut T) -> io::Result<Response>
    where
        T: AsyncRead + Unpin + Send,
    {
        match self.unless_given_up(frames::read(io, self.most_bytes)).await? {
            ([ANSWER], body) => Ok(Response::Answer(body)),
            ([BUSY], _) => Ok(Response::Busy),
            ([NOTHING], _) => Ok(Response::Nothing),
            ([kind], _) => Err(unknown(kind)),
        }
    }
}
