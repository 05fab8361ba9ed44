//! Gives a session a new sandbox, for a grant that the running one cannot take.
//!
//! The log and the task list stay on the host side. The shell's state is carried over, and jobs end.

use serde_json::Value;
use toolpen_policy::{Guarantee, Policy};
use toolpen_protocol::{Job, Object};
use toolpen_tools::Setup;

use super::{Grants, Sandbox};
use crate::{Error, channel::Channel};

impl Grants {
    /// Waits for the calls that are running, and holds back later ones. Returns the jobs that ended.
    pub(super) async fn restart(
        &self,
        sandbox: &mut Sandbox,
        policy: &Policy,
    ) -> Result<Vec<String>, String> {
        let _no_call_runs = self.pipeline.pause().await;
        let mut handed_over = self.ask_worker(Job::HandOver).await?;
        let jobs = jobs_in(&mut handed_over);
        // Only one sandbox at a time can have the published ports, and the saved caches.
        self.pipeline.channel.close().await;
        sandbox.network.stop();
        let mut started = Ok(jobs.clone());
        if let Err(error) = self.start(sandbox, policy).await {
            started = Err(error.to_string());
            let as_before = self.start(sandbox, &self.pipeline.policy).await;
            as_before.map_err(|again| format!("{error}; the session is over too: {again}"))?;
        }
        let ended = match jobs.is_empty() {
            true => String::new(),
            false => format!(" These background jobs have ended: {}.", jobs.join(", ")),
        };
        self.pipeline.channel.notify(format!(
            "The sandbox was started anew for a grant. The directory and exports are as they were, \
             and temporary files are gone.{ended}"
        ));
        let shell = handed_over.remove("shell").unwrap_or_default();
        if let Err(why) = self.ask_worker(Job::TakeOver(shell)).await {
            self.pipeline.channel.notify(format!("The directory and exports are lost: {why}"));
        }
        started
    }

    async fn start(&self, sandbox: &mut Sandbox, policy: &Policy) -> Result<(), Error> {
        let mut config = self.config.clone();
        config.policy = policy.clone();
        // What this host lacks is known, and a sandbox must never come back weaker.
        let findings = sandbox.setup.findings.clone();
        let known_rules = sandbox.setup.known_rules.clone();
        let mut setup = Setup { findings, known_rules, ..config.setup()? };
        let (channel, plan) = Channel::open(&mut setup).await?;
        if setup.findings.mechanism() != sandbox.setup.findings.mechanism() {
            return Err(Error::Worker("this host no longer gives namespaces".to_owned()));
        }
        let network = self.pipeline.recorder.serve(&setup, plan)?.into();
        channel.follow(&self.pipeline.channel);
        self.pipeline.channel.set(channel);
        *sandbox = Sandbox { setup, network };
        Ok(())
    }

    pub(super) async fn running_jobs(&self) -> Result<Vec<String>, String> {
        Ok(jobs_in(&mut self.ask_worker(Job::HandOver).await?))
    }

    pub(super) async fn ask_worker(&self, job: Job) -> Result<Object, String> {
        let result = self.pipeline.channel.ask(job).await?.result;
        match result.get("error").and_then(Value::as_str) {
            Some(error) => Err(error.to_owned()),
            None => Ok(result),
        }
    }
}

impl Sandbox {
    /// Fails if a sandbox for `policy` would not start on this host, before any job is lost to that.
    pub(super) fn check_guarantees(&self, policy: &Policy) -> Result<(), String> {
        let is_lost = |guarantee: &Guarantee| {
            !policy.is_optional(*guarantee)
                && self.setup.findings.assess(*guarantee, policy, false).is_err()
        };
        Guarantee::ALL.into_iter().find(is_lost).map_or(Ok(()), |guarantee| {
            Err(format!(
                "on this host the sandbox would then lack {guarantee}, which the policy requires; \
                 see `toolpen doctor`"
            ))
        })
    }
}

fn jobs_in(handed_over: &mut Object) -> Vec<String> {
    serde_json::from_value(handed_over.remove("jobs").unwrap_or_default()).unwrap_or_default()
}
