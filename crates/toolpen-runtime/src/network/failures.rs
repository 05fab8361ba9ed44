//! Finds the call that a refused or failed connection belongs to.
//!
//! The proxy cannot see which process asked. So a failure goes to the call that was running. Among
//! several it goes to the one that names the host, and a background job's goes to the next result.

use std::{collections::BTreeSet, net::IpAddr};

use parking_lot::Mutex;
use serde_json::Value;
use toolpen_policy::Denial;

type Object = serde_json::Map<String, Value>;

/// The audit log has them all.
const MAX_WAITING: usize = 20;

#[derive(Clone, PartialEq)]
pub(crate) enum ConnectionFailure {
    Refused(Denial),
    /// Allowed, and out of reach. Most programs show only a bare 502 of that.
    Failed(String),
}

impl ConnectionFailure {
    fn is_named_in(&self, text: &str) -> bool {
        let Self::Refused(denial) = self else { return false };
        let target = denial.target.as_str();
        text.contains(target.rsplit_once(':').map_or(target, |(host, _)| host))
    }
}

/// Removes from a result's `blocked` what the worker guessed about these same failures.
///
/// It has only a program's error lines to go by, so its entries name no port, and often no host.
pub(crate) fn drop_guesses(result: &mut Object, known: &[ConnectionFailure]) {
    let Some(Value::Array(blocked)) = result.get_mut("blocked") else { return };
    let is_known = |target: &str| match target.parse::<IpAddr>() {
        // One that has no route never came to the host side.
        Ok(_) => known.iter().any(|failure| match failure {
            ConnectionFailure::Refused(denial) => denial.target.starts_with(&format!("{target}:")),
            ConnectionFailure::Failed(_) => true,
        }),
        Err(_) => !known.is_empty() && !target.contains(':'),
    };
    blocked.retain(|it| it["access"] != "connect" || !it["target"].as_str().is_some_and(is_known));
    if blocked.is_empty() {
        result.shift_remove("blocked");
    }
}

#[derive(Default)]
pub(crate) struct PendingFailures(Mutex<State>);

#[derive(Default)]
struct State {
    running: BTreeSet<u64>,
    /// Each with the calls that were running then, and still are.
    waiting: Vec<(ConnectionFailure, BTreeSet<u64>)>,
}

/// A call that runs programs. Dropping it leaves its failures to a later one.
pub(crate) struct RunningCall<'a> {
    failures: &'a PendingFailures,
    call: u64,
}

impl PendingFailures {
    pub(super) fn add(&self, failure: ConnectionFailure) {
        let State { running, waiting } = &mut *self.0.lock();
        let is_full = waiting.len() == MAX_WAITING;
        match waiting.iter_mut().find(|(known, _)| *known == failure) {
            Some((_, calls)) => calls.extend(&*running),
            None if is_full => {}
            None => waiting.push((failure, running.clone())),
        }
    }

    pub(crate) fn watch(&self, call: u64) -> RunningCall<'_> {
        self.0.lock().running.insert(call);
        RunningCall { failures: self, call }
    }
}

impl RunningCall<'_> {
    /// The failures that are this call's. `texts` are its command and its output.
    pub(crate) fn claim(self, texts: &[&str]) -> Vec<ConnectionFailure> {
        let mut state = self.failures.0.lock();
        let claimed = state.waiting.extract_if(.., |(failure, calls)| {
            let was_running = calls.remove(&self.call);
            calls.is_empty() || (was_running && texts.iter().any(|text| failure.is_named_in(text)))
        });
        claimed.map(|(failure, _)| failure).collect()
    }

    /// As [`RunningCall::claim`], for a call of the script `parent`, which gets the failures too.
    pub(crate) fn share(self, parent: Option<u64>, texts: &[&str]) -> Vec<ConnectionFailure> {
        let state = self.failures.0.lock();
        let shared = state.waiting.iter().filter(|(failure, calls)| {
            let was_alone = calls.iter().all(|&it| it == self.call || Some(it) == parent);
            calls.contains(&self.call)
                && (was_alone || texts.iter().any(|text| failure.is_named_in(text)))
        });
        shared.map(|(failure, _)| failure.clone()).collect()
    }
}

impl Drop for RunningCall<'_> {
    fn drop(&mut self) {
        let mut state = self.failures.0.lock();
        state.running.remove(&self.call);
        state.waiting.iter_mut().for_each(|(_, calls)| _ = calls.remove(&self.call));
    }
}
