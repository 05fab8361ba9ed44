//! Standard input and output for an event loop, with their flags left as they were found.
//!
//! `O_NONBLOCK` belongs to the open file, which other programs share and go on using. So a socket
//! is told with each call not to wait, and a pipe is opened a second time. Anything else goes
//! through tokio's own stdio, which costs two thread switches a message.

use std::{
    io,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    pin::Pin,
    task::{Context, Poll, ready},
};

use rustix::{
    fs::{FileType, Mode, OFlags, fstat, open},
    net::{RecvFlags, SendFlags, recv, send},
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::unix::pipe::{Receiver, Sender},
};

pub(super) type Input = Box<dyn AsyncRead + Send + Unpin>;
pub(super) type Output = Box<dyn AsyncWrite + Send + Unpin>;

pub(super) fn input() -> io::Result<Input> {
    Ok(match Polled::of(io::stdin(), OFlags::RDONLY, Receiver::from_owned_fd_unchecked)? {
        Some(polled) => Box::new(polled),
        None => Box::new(tokio::io::stdin()),
    })
}

pub(super) fn output() -> io::Result<Output> {
    Ok(match Polled::of(io::stdout(), OFlags::WRONLY, Sender::from_owned_fd_unchecked)? {
        Some(polled) => Box::new(polled),
        None => Box::new(tokio::io::stdout()),
    })
}

struct Polled<T> {
    /// It tells when the stream is ready. Its own reads and writes would block.
    inherited: T,
    /// `None` for a socket.
    own_pipe: Option<OwnedFd>,
}

impl<T> Polled<T> {
    fn of(
        stream: impl AsFd,
        access: OFlags,
        watch: fn(OwnedFd) -> io::Result<T>,
    ) -> io::Result<Option<Self>> {
        let stream = stream.as_fd();
        let own_pipe = match FileType::from_raw_mode(fstat(stream)?.st_mode) {
            FileType::Socket => None,
            FileType::Fifo => {
                let path = format!("/proc/self/fd/{}", stream.as_raw_fd());
                let flags = access | OFlags::NONBLOCK | OFlags::CLOEXEC;
                // It fails without /proc, or on another user's pipe.
                let Ok(pipe) = open(path, flags, Mode::empty()) else { return Ok(None) };
                Some(pipe)
            }
            _ => return Ok(None),
        };
        Ok(Some(Self { inherited: watch(stream.try_clone_to_owned()?)?, own_pipe }))
    }
}

impl AsyncRead for Polled<Receiver> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            ready!(self.inherited.poll_read_ready(context))?;
            let room = buffer.initialize_unfilled();
            let read = self.inherited.try_io(|| match &self.own_pipe {
                Some(pipe) => Ok(rustix::io::read(pipe, room)?),
                None => Ok(recv(&self.inherited, room, RecvFlags::DONTWAIT)?.0),
            });
            if !must_wait(&read) {
                return Poll::Ready(read.map(|count| buffer.advance(count)));
            }
        }
    }
}

impl AsyncWrite for Polled<Sender> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.inherited.poll_write_ready(context))?;
            let written = self.inherited.try_io(|| match &self.own_pipe {
                Some(pipe) => Ok(rustix::io::write(pipe, bytes)?),
                None => Ok(send(&self.inherited, bytes, SendFlags::DONTWAIT)?),
            });
            if !must_wait(&written) {
                return Poll::Ready(written);
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

fn must_wait(outcome: &io::Result<usize>) -> bool {
    outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}
