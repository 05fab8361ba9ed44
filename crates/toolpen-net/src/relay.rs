//! Carries bytes both ways between two sockets, without reading them.

use std::{cell::RefCell, io, os::fd::OwnedFd, sync::atomic::AtomicU64};

use rustix::{
    net::{Shutdown, shutdown},
    pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice},
};
use tokio::{io::Interest, net::TcpStream};

use crate::observer::{MeteredStream, count};

const PIPE_BYTES: usize = 256 << 10;
const SPARE_PIPES: usize = 2;
const FALLBACK_BYTES: usize = 16 << 10;

thread_local! {
    /// Empty ones. A connection holds a pipe only while bytes are in it, so an idle one costs nothing.
    static PIPES: RefCell<Vec<(OwnedFd, OwnedFd)>> = RefCell::default();
}

/// Ends when both sides have, or one fails.
pub(crate) async fn relay(inside: &TcpStream, MeteredStream { stream, meter }: &MeteredStream) {
    let _ = tokio::try_join!(
        copy_one_way(inside, stream, &meter.sent),
        copy_one_way(stream, inside, &meter.received)
    );
}

async fn copy_one_way(from: &TcpStream, to: &TcpStream, total: &AtomicU64) -> io::Result<()> {
    loop {
        from.readable().await?;
        let moved = match PIPES.with_borrow_mut(Vec::pop).or_else(new_pipe) {
            Some(pipe) => through_pipe(from, to, pipe, total).await,
            None => through_memory(from, to, total).await,
        };
        match moved {
            Ok(0) => return Ok(shutdown(to, Shutdown::Write)?),
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            // One fast download must not hold up the other connections.
            _ => tokio::task::consume_budget().await,
        }
    }
}

fn new_pipe() -> Option<(OwnedFd, OwnedFd)> {
    let (reader, writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).ok()?;
    // A smaller one is only slower.
    let _ = fcntl_setpipe_size(&writer, PIPE_BYTES);
    Some((reader, writer))
}

async fn through_pipe(
    from: &TcpStream,
    to: &TcpStream,
    (reader, writer): (OwnedFd, OwnedFd),
    total: &AtomicU64,
) -> io::Result<usize> {
    let flags = SpliceFlags::NONBLOCK | SpliceFlags::MOVE;
    let filled = from
        .try_io(Interest::READABLE, || Ok(splice(from, None, &writer, None, PIPE_BYTES, flags)?));
    let mut left = *filled.as_ref().unwrap_or(&0);
    while left > 0 {
        let drain = || Ok(splice(&reader, None, to, None, left, flags)?);
        left -= count(total, to.async_io(Interest::WRITABLE, drain).await?);
    }
    PIPES.with_borrow_mut(|pipes| {
        pipes.extend((pipes.len() < SPARE_PIPES).then_some((reader, writer)));
    });
    filled
}

/// For when there is no descriptor left to make a pipe of.
async fn through_memory(from: &TcpStream, to: &TcpStream, total: &AtomicU64) -> io::Result<usize> {
    let mut buffer = vec![0; FALLBACK_BYTES];
    let filled = from.try_read(&mut buffer)?;
    let mut left = &buffer[..filled];
    while !left.is_empty() {
        let write = || Ok(rustix::io::write(to, left)?);
        left = &left[count(total, to.async_io(Interest::WRITABLE, write).await?)..];
    }
    Ok(filled)
}
