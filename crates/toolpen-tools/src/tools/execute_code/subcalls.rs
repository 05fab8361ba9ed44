//! Serves a script's tool calls while it runs: several at once, counted, and up to the limit.

use std::{
    io,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread::{self, Scope},
};

use parking_lot::{Condvar, Mutex};
use serde::Deserialize;
use serde_json::Value;
use toolpen_protocol::Object;

use super::mailbox::Mailbox;
use crate::{call::Call, outcome::Failure};

/// Further calls wait their turn.
const MAX_AT_ONCE: usize = 32;
/// Far below the depth at which the host cannot read a frame, and ends the session.
const MAX_DEPTH: usize = 64;

#[derive(Deserialize)]
struct Request {
    tool: String,
    arguments: Object,
}

/// Serves `mailbox` until `script` returns. Gives its value, and the number of calls made.
pub(super) fn serve_during<T>(
    mailbox: &Mailbox,
    call: &Call,
    script: impl FnOnce() -> T,
) -> io::Result<(T, usize)> {
    let server = Server {
        mailbox,
        call,
        made: AtomicUsize::new(0),
        running: Mutex::new(0),
        finished: Condvar::new(),
    };
    let value = thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || server.listen(scope))?;
        let _stop = StopOnDrop(&server);
        io::Result::Ok(script())
    })?;
    Ok((value, server.made.into_inner()))
}

struct Server<'a> {
    mailbox: &'a Mailbox,
    call: &'a Call<'a>,
    made: AtomicUsize,
    running: Mutex<usize>,
    finished: Condvar,
}

impl Server<'_> {
    fn listen<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) {
        for name in self.mailbox.arrivals() {
            self.take_turn();
            let own_name = name.clone();
            let serve = move || self.finish(&own_name, self.run(&own_name));
            if let Err(error) = thread::Builder::new().spawn_scoped(scope, serve) {
                let message = format!("the call did not start: {error}; make fewer at once");
                self.finish(&name, Err(Failure::new(message)));
            }
        }
    }

    fn take_turn(&self) {
        let mut running = self.running.lock();
        self.finished.wait_while(&mut running, |running| *running >= MAX_AT_ONCE);
        *running += 1;
    }

    fn finish(&self, name: &str, result: Result<Object, Failure>) {
        self.mailbox.answer(name, &result.unwrap_or_else(Failure::into_keys));
        *self.running.lock() -= 1;
        self.finished.notify_one();
    }

    fn run(&self, name: &str) -> Result<Object, Failure> {
        let Request { tool, mut arguments } = self
            .mailbox
            .request(name)
            .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?))
            .map_err(|error| Failure::new(format!("the call cannot be read: {error}")))?;
        if arguments
            .shift_remove("background")
            .is_some_and(|it| it != false && !it.is_null() && it != "")
        {
            return Err(Failure::new(
                "a script's commands run in the foreground; start a job with the terminal tool",
            ));
        }
        if arguments.values().any(|value| depth(value) > MAX_DEPTH) {
            return Err(Failure::new(format!(
                "an argument is nested more than {MAX_DEPTH} deep; pass such data as text"
            )));
        }
        let limit = self.call.session.settings.max_tool_calls;
        let count = |made| (made < limit).then(|| made + 1);
        self.made.try_update(Relaxed, Relaxed, count).map_err(|_| {
            Failure::new(format!(
                "the script has reached its limit of {limit} tool calls; do the rest in plain \
                 Python, or in another script"
            ))
        })?;
        Ok(self.call.subcall(&tool, Value::Object(arguments)))
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(keys) => 1 + keys.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Lets every thread end, also if the script's own thread panics.
struct StopOnDrop<'a>(&'a Server<'a>);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.mailbox.close();
        self.0.call.cancel_subcalls();
    }
}
