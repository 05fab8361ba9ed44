//! `toolpen run`: one program in the foreground, logged as a session with one call.

use std::ffi::OsString;

use nix::sys::signal::{SigSet, Signal};
use serde_json::json;
use toolpen_checkpoint::Writer;
use toolpen_policy::text::tell;
use toolpen_protocol::Object;
use toolpen_sandbox::{Program, Running};
use toolpen_tools::{Setup, explain_program, paths_of_program};

use crate::{
    Config, Error,
    audit::{Opening, Outcome},
    network::{ConnectionFailure, Plan, Recorder, check_secret_variables},
    warn::warn_once,
};

const TOOL: &str = "run";

impl Config {
    /// Runs one program under the policy, on this process's terminal, and returns its exit status.
    ///
    /// If a signal ends the program, it ends this process too. No other thread may be running.
    pub fn run(&self, command: &[OsString]) -> Result<i32, Error> {
        let mut setup = self.setup()?;
        check_secret_variables(&setup)?;
        let folder = self.audit_folder()?;
        let (running, plan) = prepare(&mut setup, command)?;
        plan.warnings.iter().for_each(|warning| warn_once(warning));

        // Opened after the fork, so that no process of the sandbox ever holds it.
        let policy_hash = self.policy.hash();
        let opening = Opening { setup: &setup, policy_hash, foreground: true, context: None };
        let (recorder, network_thread) = Recorder::start(&folder, &opening, plan)?;
        let arguments =
            json!({ "argv": Vec::from_iter(command.iter().map(|it| it.to_string_lossy())) });
        let mut entry = recorder.log.begin(TOOL, &arguments, None).map_err(Error::Config)?;
        let mut tracker = self.tracker(recorder.log.path());
        if let Some(tracker) = &mut tracker {
            interruptibly(|| tracker.begin(entry.id, Writer::Program));
            tracker.take_warning().inspect(|warning| tell(warning));
        }
        let watched = recorder.failures.watch(entry.id);
        let mut ending = running.finish()?;
        network_thread.stop();
        if let Some(mut tracker) = tracker {
            let changes = tracker.end(entry.id);
            changes.warnings.iter().for_each(|warning| tell(warning));
            entry.changed = changes.paths;
        }
        for failure in watched.claim(&[]) {
            let said = match failure {
                ConnectionFailure::Refused(denial) => ending.blocked.push_mut(denial).to_string(),
                ConnectionFailure::Failed(why) => why,
            };
            tell(&said);
        }
        let result = Object::from_iter([
            ("exit_code".to_owned(), ending.status.into()),
            ("blocked".to_owned(), json!(ending.blocked)),
        ]);
        let (touched, reports) = (&ending.touched, &ending.reports);
        let outcome = Outcome { tool: Some(TOOL), result: &result, touched, rules: &[], reports };
        if let Err(warning) = entry.finish(&outcome) {
            tell(&warning);
        }
        recorder.log.close();
        Ok(ending.imitate())
    }
}

/// Signals are being held for the program. One that comes during a long checkpoint ends toolpen.
fn interruptibly(work: impl FnOnce()) {
    let signals = SigSet::from_iter([Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM]);
    let _ = signals.thread_unblock();
    work();
    let _ = signals.thread_block();
}

/// Leaves what was found out about this host in `setup`.
fn prepare(setup: &mut Setup, command: &[OsString]) -> Result<(Running, Plan), Error> {
    loop {
        let (plan, gate) = Plan::make(setup)?;
        let (cwd, env) = (&setup.cwd, setup.env.clone());
        let program =
            Program { command, cwd, env, paths: paths_of_program, explain: explain_program };
        match Running::prepare(setup.spec(true), gate, &program) {
            Ok((running, findings)) => {
                setup.findings = findings;
                return Ok((running, plan));
            }
            Err(failure) if setup.findings.learn_from(&failure) => {}
            Err(failure) => return Err(failure.into()),
        }
    }
}
