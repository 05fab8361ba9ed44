//! The server's standard error. Many clients never read it, so a write there must not be waited for.

use std::{collections::VecDeque, io, thread, time::Duration};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::fs::{FileType, fstat};
use toolpen_policy::text::tell;

/// Past this much unwritten text, further messages are only counted.
const MAX_WAITING_BYTES: usize = 1 << 20;
/// How long an exit waits for a reader that takes nothing.
const PATIENCE: Duration = Duration::from_secs(1);

static QUEUE: Mutex<Queue> =
    Mutex::new(Queue { texts: VecDeque::new(), bytes: 0, dropped: 0, has_writer: false });
static WRITTEN: Condvar = Condvar::new();

struct Queue {
    texts: VecDeque<String>,
    bytes: usize,
    dropped: usize,
    has_writer: bool,
}

/// Tells the operator something, and returns at once.
pub(super) fn say(text: &str) {
    // A file never fills, and whoever reads it after the handshake must find the start's warnings.
    if fstat(io::stderr()).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_file()) {
        return tell(text);
    }
    let mut queue = QUEUE.lock();
    if queue.bytes >= MAX_WAITING_BYTES {
        queue.dropped += 1;
        return;
    }
    queue.bytes += text.len();
    queue.texts.push_back(text.to_owned());
    queue.has_writer = queue.has_writer || thread::Builder::new().spawn(write_queue).is_ok();
}

/// Waits until all has been written, for as long as the reader keeps taking it.
pub(super) fn flush() {
    let mut queue = QUEUE.lock();
    while queue.has_writer && !WRITTEN.wait_for(&mut queue, PATIENCE).timed_out() {}
}

fn write_queue() {
    let mut queue = QUEUE.lock();
    while let Some(text) = queue.next() {
        MutexGuard::unlocked(&mut queue, || tell(&text));
        WRITTEN.notify_all();
    }
    queue.has_writer = false;
    WRITTEN.notify_all();
}

impl Queue {
    fn next(&mut self) -> Option<String> {
        if let Some(text) = self.texts.pop_front() {
            self.bytes -= text.len();
            return Some(text);
        }
        let dropped = std::mem::take(&mut self.dropped);
        (dropped > 0).then(|| format!("{dropped} messages were dropped while nobody read them"))
    }
}
