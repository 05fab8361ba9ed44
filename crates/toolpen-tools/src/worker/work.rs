//! One job, from the request to the reply: the tool, the keeper around it, and the rules it met.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    process::exit,
    sync::Arc,
};

use parking_lot::RwLock;
use serde_json::json;
use toolpen_context::NestedRules;
use toolpen_protocol::{Job, Object, Reply, add_blocked};
use toolpen_sandbox::{Keeper, broker::as_a_command};

use super::grants;
use crate::{
    PolicyFiles,
    blocked::offer_reveal,
    call::{Call, DeferredTask},
    cancel::Cancel,
    catalog,
    host::Host,
    leftovers::Leftovers,
    outcome::Failure,
    probe, references,
    session_state::SessionState,
};

pub(super) struct Worker {
    pub session: SessionState,
    pub keeper: Keeper,
    pub rules: NestedRules,
    pub leftovers: Leftovers,
    pub host: Arc<Host>,
    /// Held for reading by each file tool, so that the worker never exits in mid-write.
    pub file_work: RwLock<()>,
}

impl Worker {
    /// The reply, and what is to be done once it is sent.
    pub(super) fn work(&self, id: u64, job: Job, cancel: &Cancel) -> (Reply, Vec<DeferredTask>) {
        let call = Call::new(id, &self.host, &self.session, cancel);
        let mut reports = Vec::new();
        let (result, touched) = match job {
            Job::Tool { name, arguments } => match catalog::find(&name) {
                Some(tool) if tool.runs_programs => {
                    let run = || self.limited(|| (tool.run)(arguments, &call));
                    let mut outcome = self.guarded(&mut reports, run);
                    offer_reveal(&mut outcome.0, &self.keeper.hidden_keys(), &self.session.policy);
                    self.leftovers.warn(&call);
                    outcome
                }
                Some(tool) => {
                    let _file_work = self.file_work.read();
                    (tool.run)(arguments, &call)
                }
                None => return failed("the worker has no such tool"),
            },
            Job::Expand { text, window, pages } => self.guarded(&mut reports, || {
                references::expand(&text, window, pages, &call).into_parts()
            }),
            Job::Complete(text) => {
                let completions = references::complete(&text, &call).into();
                ([("completions".to_owned(), completions)].into_iter().collect(), Vec::new())
            }
            Job::Probe(question) => {
                let answer = self.guarded(&mut reports, || {
                    json!(as_a_command(|| probe::answer(&question)).ok())
                });
                ([("answer".to_owned(), answer)].into_iter().collect(), Vec::new())
            }
            Job::FindRules(folders) => {
                (Object::new(), folders.into_iter().map(Into::into).collect())
            }
            Job::Widen(widening) => return grants::reply(grants::widen(&self.session, widening)),
            Job::HandOver => return grants::reply(Ok(grants::hand_over(&self.session))),
            Job::TakeOver(shell) => return grants::reply(grants::take_over(&self.session, shell)),
            Job::ForgetRules => {
                self.rules.forget();
                return Default::default();
            }
        };
        let found = self.rules.discover(&touched, &PolicyFiles(&self.session.policy));
        let (warnings, deferred) = call.finish();
        let reply = Reply {
            id: 0,
            result,
            touched: touched.iter().map(|path| path.display().to_string()).collect(),
            rules: found.rules,
            warnings,
            reports: [reports, found.warnings].concat(),
        };
        (reply, deferred)
    }

    /// Runs programs with every mask in place, and adds what the keeper has to say to `reports`.
    fn guarded<T>(&self, reports: &mut Vec<String>, work: impl FnOnce() -> T) -> T {
        if !self.session.confined {
            return work();
        }
        // Without its keeper the sandbox is not whole. The host reports the keeper's reason.
        reports.extend(self.keeper.begin().unwrap_or_else(|_| exit(1)));
        // A call that never ended would make every later secret the agent's own.
        let outcome = catch_unwind(AssertUnwindSafe(work));
        reports.extend(self.keeper.end().unwrap_or_else(|_| exit(1)));
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Adds each limit that was reached meanwhile to the result's `blocked`.
    fn limited<T>(&self, work: impl FnOnce() -> (Object, T)) -> (Object, T) {
        let Some(watchdog) = &self.session.watchdog else { return work() };
        let ((mut result, rest), reached) = watchdog.during(work);
        reached.iter().for_each(|denial| add_blocked(&mut result, denial));
        (result, rest)
    }
}

pub(super) fn failed(message: &str) -> (Reply, Vec<DeferredTask>) {
    (Reply { result: Failure::new(message).into_keys(), ..Reply::default() }, Vec::new())
}
