//! Grants to a running session: judging one, logging it, and putting it into effect.
//!
//! Most are added to the sandbox as it runs. Where Landlock's rules would have to grow, the session
//! gets a new sandbox instead: see [`restart`].

mod asking;
mod control;
mod restart;

use std::{io, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{sync::Mutex, task::spawn_blocking};
use toolpen_policy::{Grant, GrantError, Policy, Widened};
use toolpen_protocol::Job;
use toolpen_sandbox::Mechanism;
use toolpen_tools::{Setup, Widening};

pub use self::{asking::AccessRequest, control::RunningSession};
pub(crate) use self::{asking::Approver, control::Control};
use crate::{
    Config,
    network::{SessionNetwork, settings},
    pipeline::Pipeline,
};

/// A grant that is in effect.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Granted {
    /// With the real path, or with the host in its usual form.
    #[serde(flatten)]
    pub grant: Grant,
    /// `false` if the policy allowed it already.
    pub is_new: bool,
    /// The hash of the session's policy, with all its grants.
    pub policy_hash: String,
    /// If it took a new sandbox, the ids of the background jobs that ended with the old one.
    pub ended_jobs: Option<Vec<String>>,
}

/// What has come of asking for a grant.
#[doc(hidden)]
#[derive(Deserialize, Serialize)]
pub enum GrantOutcome {
    Granted(Granted),
    /// Nothing was changed. A new sandbox would end these jobs.
    NeedsNewSandbox(Vec<String>),
}

/// Who gives a grant, as the log has it.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Giver {
    /// `toolpen allow`.
    Command,
    /// The program that holds the session.
    Program,
    /// Whoever answered the agent's request.
    Prompt,
}

pub(crate) struct Grants {
    config: Config,
    pipeline: Arc<Pipeline>,
    /// Held while a grant is added. `None` once the session is closed.
    sandbox: Arc<Mutex<Option<Sandbox>>>,
    requests: parking_lot::Mutex<asking::Requests>,
}

/// The session's present sandbox.
struct Sandbox {
    setup: Setup,
    network: SessionNetwork,
}

impl Grants {
    pub(crate) fn new(
        config: Config,
        pipeline: Arc<Pipeline>,
        setup: Setup,
        network: SessionNetwork,
    ) -> Arc<Self> {
        let sandbox = Arc::new(Mutex::new(Some(Sandbox { setup, network })));
        Arc::new(Self { config, pipeline, sandbox, requests: Default::default() })
    }

    /// It runs to its end even if the caller stops waiting, so that no grant is left half added.
    pub(crate) async fn add(
        self: &Arc<Self>,
        grant: Grant,
        giver: Giver,
        may_restart: bool,
    ) -> Result<GrantOutcome, GrantError> {
        let grants = Arc::clone(self);
        let adding = tokio::spawn(async move { grants.add_now(grant, giver, may_restart).await });
        adding.await.map_err(|error| GrantError::Failed(error.to_string()))?
    }

    /// Ends the sandbox, and waits until its processes and connections are gone.
    pub(crate) async fn close(&self) {
        // A grant may be waiting for the calls that this ends, and may yet start another worker.
        self.pipeline.channel.close().await;
        let sandbox = self.sandbox.lock().await.take();
        self.pipeline.channel.close().await;
        sandbox.inspect(|sandbox| sandbox.network.stop());
    }

    async fn add_now(
        &self,
        asked: Grant,
        giver: Giver,
        may_restart: bool,
    ) -> Result<GrantOutcome, GrantError> {
        let mut held = self.sandbox.lock().await;
        let failed = |why: String| GrantError::Failed(format!("cannot grant {asked}: {why}"));
        let sandbox = held.as_mut().ok_or_else(|| failed("the session is closed".to_owned()))?;
        let before = &*self.pipeline.policy;
        let widened = before.with_grant(&asked, self.config.places()).inspect_err(|error| {
            if let GrantError::Forbidden(why) = error {
                let _ = self.log(&asked, giver, "refused", before, Some(why));
            }
        });
        let Some(Widened { policy, grant }) = widened? else {
            let (grant, policy_hash) = (asked, before.hash());
            let granted = Granted { grant, is_new: false, policy_hash, ended_jobs: None };
            return Ok(GrantOutcome::Granted(granted));
        };
        let is_live = sandbox.can_take(&grant).await.map_err(|error| failed(error.to_string()))?;
        if !is_live {
            sandbox.check_guarantees(&policy).map_err(failed)?;
            if !may_restart {
                return self
                    .running_jobs()
                    .await
                    .map(GrantOutcome::NeedsNewSandbox)
                    .map_err(failed);
            }
        }
        self.log(&grant, giver, "granted", &policy, None).map_err(failed)?;
        let applied = async {
            if is_live && self.widen(sandbox, &policy, &grant).await? {
                return Ok(Ok(None));
            } else if !may_restart {
                return Ok(Err(self.running_jobs().await?));
            }
            self.restart(sandbox, &policy).await.map(|jobs| Ok(Some(jobs)))
        };
        let ended_jobs = match applied.await {
            Ok(Ok(ended_jobs)) => ended_jobs,
            Ok(Err(jobs)) => {
                let _ = self.log(&grant, giver, "failed", before, Some("it needs a new sandbox"));
                return Ok(GrantOutcome::NeedsNewSandbox(jobs));
            }
            Err::<_, String>(why) => {
                let _ = self.log(&grant, giver, "failed", before, Some(&why));
                return Err(failed(why));
            }
        };
        if giver == Giver::Command {
            self.pipeline.channel.notify(format!("The user has granted {grant}."));
        }
        let policy_hash = policy.hash();
        self.pipeline.policy.set(policy);
        Ok(GrantOutcome::Granted(Granted { grant, is_new: true, policy_hash, ended_jobs }))
    }

    /// Adds `grant` to the running sandbox. Returns `false` if that cannot be done after all.
    async fn widen(
        &self,
        sandbox: &mut Sandbox,
        policy: &Policy,
        grant: &Grant,
    ) -> Result<bool, String> {
        if !sandbox.setup.confined {
            return Ok(true);
        }
        let mut setup = Setup { policy: policy.clone(), ..sandbox.setup.clone() };
        let mut injected = None;
        if let Some((path, writable)) = grant.path() {
            let (policy, path) = (policy.clone(), path.to_owned());
            if !sandbox
                .at_the_gate(move |gate| gate.mount(&policy, &path, writable))
                .await
                .map_err(|it| it.to_string())?
            {
                return Ok(false);
            }
        } else {
            if matches!(grant, Grant::Host(_)) && setup.proxy_port.is_none() {
                injected = Some(settings::carry_later(&mut setup));
            }
            let widened = sandbox.network.widen(&mut setup, grant, &self.pipeline.recorder);
            widened.map_err(|error| error.to_string())?;
        }
        let before = std::mem::replace(&mut sandbox.setup, setup);
        let setup = &sandbox.setup;
        let widening = Widening {
            grant: grant.clone(),
            policy: policy.clone(),
            has_mounts: setup.findings.mechanism() == Mechanism::Mounts,
            env: setup.env.iter().filter(|it| !before.env.contains(it)).cloned().collect(),
            injected,
            relays: setup.relays.clone(),
        };
        // The sandbox has the grant by now, whatever the worker makes of it.
        let widening = serde_json::to_value(widening).unwrap_or_default();
        if let Err(why) = self.ask_worker(Job::Widen(widening)).await {
            self.pipeline.channel.notify(format!("The tools have not taken on {grant}: {why}"));
        }
        Ok(true)
    }

    fn log(
        &self,
        grant: &Grant,
        giver: Giver,
        status: &str,
        policy: &Policy,
        error: Option<&str>,
    ) -> Result<(), String> {
        let mut record = json!({
            "access": grant.access(), "target": grant.target(), "status": status,
            "by": giver, "policy_hash": policy.hash(),
        });
        if let Some(error) = error {
            record["error"] = error.into();
        }
        self.pipeline.recorder.log.grant(record)
    }
}

impl Sandbox {
    /// Whether `grant` can be added without a new sandbox.
    async fn can_take(&self, grant: &Grant) -> io::Result<bool> {
        match (self.setup.findings.mechanism(), grant.path()) {
            _ if !self.setup.confined => Ok(true),
            (Mechanism::Mounts, Some((path, writable))) => {
                let path = path.to_owned();
                self.at_the_gate(move |gate| gate.can_mount(&path, writable)).await
            }
            (mechanism, path) => Ok(path.is_none() && mechanism != Mechanism::Landlock),
        }
    }

    /// On another thread, since the keeper may have a large folder to search.
    async fn at_the_gate(
        &self,
        order: impl FnOnce(&toolpen_sandbox::Gate) -> io::Result<bool> + Send + 'static,
    ) -> io::Result<bool> {
        let gate = Arc::clone(&self.network.gate);
        spawn_blocking(move || gate.lock().as_ref().map_or(Ok(false), order)).await?
    }
}
