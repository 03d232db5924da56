//! The connection to a mail server, with two guards that lettre 0.11.23 lacks.
//!
//! It ends once the server has said too much, since lettre reads a line of any length. And it gives
//! one byte at a time, so that nothing sent before STARTTLS waits in lettre's buffer to pass for an
//! encrypted reply.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use lettre::transport::smtp::client::AsyncTokioStream;
use tokio::io::{AsyncRead, AsyncWrite, BufReader, ReadBuf};

const MOST_BYTES: usize = 128 << 10;

pub trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin + std::fmt::Debug {}
impl<S: AsyncRead + AsyncWrite + Send + Sync + Unpin + std::fmt::Debug> Stream for S {}

#[derive(Debug)]
pub struct Wire {
    stream: BufReader<Box<dyn Stream>>,
    peer: SocketAddr,
    bytes_left: usize,
}

impl Wire {
    pub fn new(stream: Box<dyn Stream>, peer: SocketAddr) -> Self {
        Self {
            stream: BufReader::new(stream),
            peer,
            bytes_left: MOST_BYTES,
        }
    }
}

impl AsyncTokioStream for Wire {
    fn peer_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.peer)
    }
}

impl AsyncRead for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.bytes_left == 0 {
            return Poll::Ready(Err(io::Error::other(format!(
                "the server sent over {} KiB",
                MOST_BYTES >> 10
            ))));
        }
        let mut byte = [0];
        let mut one = ReadBuf::new(&mut byte[..into.remaining().min(1)]);
        ready!(Pin::new(&mut self.stream).poll_read(context, &mut one))?;
        self.bytes_left -= one.filled().len();
        into.put_slice(one.filled());
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Wire {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
