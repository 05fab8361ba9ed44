//! One running call: its session, its cancellation, and its warnings.

use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use serde_json::Value;
use toolpen_protocol::{Message, Object, Subcall};

use crate::{cancel::Cancel, host::Host, outcome::Failure, session_state::SessionState};

/// Work that can wait until a call has been answered.
pub(crate) type DeferredTask = Box<dyn FnOnce(&SessionState) + Send>;

/// What a tool is given beside its arguments. It may be shared between threads.
pub(crate) struct Call<'a> {
    pub session: &'a SessionState,
    pub cancel: &'a Cancel,
    id: u64,
    host: &'a Host,
    subcalls_cancelled: AtomicBool,
    warnings: Mutex<Vec<String>>,
    deferred: Mutex<Vec<DeferredTask>>,
}

impl<'a> Call<'a> {
    pub(crate) fn new(
        id: u64,
        host: &'a Host,
        session: &'a SessionState,
        cancel: &'a Cancel,
    ) -> Self {
        let subcalls_cancelled = AtomicBool::new(false);
        Self {
            session,
            cancel,
            id,
            host,
            subcalls_cancelled,
            warnings: Mutex::default(),
            deferred: Mutex::default(),
        }
    }

    /// Has the host put a script's tool call through its pipeline, and waits for the result.
    pub(crate) fn subcall(&self, tool: &str, arguments: Value) -> Object {
        let (ticket, answer) = self.host.expect_answer(self.id);
        let subcall = Subcall { parent: self.id, ticket, tool: tool.to_owned(), arguments };
        if self.subcalls_cancelled.load(Ordering::SeqCst) {
            self.host.abandon_subcalls(self.id);
        } else if let Err(error) = self.host.send(&Message::Subcall(subcall)) {
            self.host.answer(ticket, Failure::new(error.to_string()).into_keys());
        }
        answer
            .recv()
            .unwrap_or_else(|_| Failure::new("the script's calls were cancelled").into_keys())
    }

    /// Cancels the subcalls in flight, and refuses later ones.
    pub(crate) fn cancel_subcalls(&self) {
        self.subcalls_cancelled.store(true, Ordering::SeqCst);
        self.host.abandon_subcalls(self.id);
    }

    /// Adds a sentence to the result's `_warning`.
    pub(crate) fn warn(&self, text: impl Into<String>) {
        self.warnings.lock().push(text.into());
    }

    pub(crate) fn after_reply(&self, task: impl FnOnce(&SessionState) + Send + 'static) {
        self.deferred.lock().push(Box::new(task));
    }

    /// Its warnings, and what is to be done after the reply.
    pub(crate) fn finish(self) -> (Vec<String>, Vec<DeferredTask>) {
        (self.warnings.into_inner(), self.deferred.into_inner())
    }

    /// The session's directory, which follows `cd`. If it is gone, this moves on and warns.
    pub(crate) fn cwd(&self) -> PathBuf {
        self.session.shell.cwd(|warning| self.warn(warning))
    }

    /// A path argument made absolute. Links and `..` are left for the kernel to resolve.
    pub(crate) fn absolute(&self, path: &str) -> PathBuf {
        self.absolute_from(path, || self.cwd())
    }

    /// As [`Call::absolute`], for a program's call, which no `cd` of the terminal moves.
    pub(crate) fn absolute_from_start(&self, path: &str) -> PathBuf {
        self.absolute_from(path, || self.session.shell.initial().cwd.clone())
    }

    fn absolute_from(&self, path: &str, base: impl FnOnce() -> PathBuf) -> PathBuf {
        match Path::new(path).strip_prefix("~") {
            Ok(rest) => self.session.policy.home().join(rest),
            Err(_) if path.starts_with('/') => path.into(),
            Err(_) => base().join(path),
        }
    }
}
