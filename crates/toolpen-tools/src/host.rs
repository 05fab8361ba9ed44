//! The worker's way of speaking to the host unasked: notices, and the tool calls of scripts.

use std::{
    collections::HashMap,
    io::{self, Write},
    os::unix::net::UnixStream,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc,
    },
};

use parking_lot::Mutex;
use toolpen_protocol::{Message, Notice, Object, frame};

/// The sending half of the line to the host.
pub(crate) struct Host {
    stream: Mutex<UnixStream>,
    next_ticket: AtomicU64,
    /// Each subcall that waits for its answer, with the call that made it.
    subcalls: Mutex<HashMap<u64, (u64, mpsc::Sender<Object>)>>,
}

impl Host {
    pub(crate) fn new(stream: UnixStream) -> Self {
        Self {
            stream: Mutex::new(stream),
            next_ticket: AtomicU64::new(0),
            subcalls: Mutex::default(),
        }
    }

    /// Fails only if the message is too large. If the host is gone, the reading thread finds out.
    pub(crate) fn send(&self, message: &Message) -> io::Result<()> {
        let frame = frame::encode(message)?;
        let _ = self.stream.lock().write_all(&frame);
        Ok(())
    }

    /// A ticket for a subcall of `parent`, and where its answer will arrive.
    pub(crate) fn expect_answer(&self, parent: u64) -> (u64, mpsc::Receiver<Object>) {
        let (ticket, (sender, answer)) =
            (self.next_ticket.fetch_add(1, Ordering::Relaxed), mpsc::channel());
        self.subcalls.lock().insert(ticket, (parent, sender));
        (ticket, answer)
    }

    pub(crate) fn answer(&self, ticket: u64, result: Object) {
        let waiting = self.subcalls.lock().remove(&ticket);
        let _ = waiting.map(|(_, sender)| sender.send(result));
    }

    /// Wakes the subcalls of `parent` with no answer. The host cancels them when `parent` replies.
    pub(crate) fn abandon_subcalls(&self, parent: u64) {
        self.subcalls.lock().retain(|_, (of, _)| *of != parent);
    }
}

/// Tells the agent of something that happened outside any call.
#[derive(Clone)]
pub(crate) struct Notices(pub Arc<Host>);

impl Notices {
    pub(crate) fn post(&self, notice: Notice) {
        let _ = self.0.send(&Message::Notice(notice));
    }
}
