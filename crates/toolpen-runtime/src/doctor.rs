//! Finds out what this host can enforce, by really setting up a sandbox.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;
use toolpen_policy::Guarantee;
use toolpen_protocol::{Job, Object};
use toolpen_sandbox::{ForeignFolder, Gap, Mechanism, Step, has_process_ceiling};
use toolpen_tools::Setup;

use crate::{Error, Options, channel::Channel};

/// What this host can do.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The kernel's release.
    pub kernel: String,
    /// The Landlock ABI in use, if the kernel has Landlock.
    pub landlock_abi: Option<u32>,
    /// Each guarantee, as `toolpen run` has it. Empty if set-up broke off before they were known.
    pub guarantees: Vec<GuaranteeReport>,
    /// Whether each key of `[limits]` is `hard`, `best effort` or `not enforced` here.
    pub limits: BTreeMap<&'static str, &'static str>,
    /// The host's own proxy, through which allowed connections go. It resolves names itself, so
    /// their addresses are not checked.
    pub upstream_proxy: Option<String>,
    /// What would get in the way of work in the current directory.
    pub warnings: Vec<String>,
    /// Whether a command ran in a sandbox.
    pub sandbox: bool,
    /// Why none did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

/// Whether this host gives one guarantee.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct GuaranteeReport {
    /// The guarantee.
    pub name: Guarantee,
    /// Whether the default policy starts without it.
    pub optional: bool,
    /// The mechanism that meets it.
    pub met_by: Option<&'static str>,
    /// Why none does.
    pub missing: Option<Gap>,
}

/// Runs a command under the default policy, in a scratch workspace.
pub async fn diagnose() -> Result<Diagnosis, Error> {
    let scratch = tempfile::tempdir().map_err(|error| {
        Error::Config(format!("cannot make a scratch workspace: {error}; set TMPDIR"))
    })?;
    let workspace = Some(scratch.path().to_owned());
    // A scratch home as well, so that no profile has a say.
    let home = Some(scratch.path().join("home"));
    let mut setup = Options { home, workspace, ..Options::default() }.resolve()?.setup()?;
    let (failure, is_known) = match run_a_command(&mut setup).await {
        Ok(()) => (None, true),
        Err(Error::Setup(failure)) => (Some(failure.to_string()), failure.step == Step::Guarantees),
        Err(other) => (Some(other.to_string()), false),
    };
    let Setup { policy, findings, .. } = &setup;
    let report = |name| {
        let verdict = findings.assess(name, policy, true);
        let met_by = verdict.as_ref().ok().copied();
        GuaranteeReport { name, optional: policy.is_optional(name), met_by, missing: verdict.err() }
    };
    let here = std::env::current_dir().ok().and_then(|folder| ForeignFolder::at(&folder));
    let system = nix::sys::utsname::uname().ok();
    Ok(Diagnosis {
        kernel: system.map(|it| it.release().to_string_lossy().into_owned()).unwrap_or_default(),
        landlock_abi: findings.landlock_abi(),
        guarantees: if is_known { Guarantee::ALL.map(report).into() } else { Vec::new() },
        limits: BTreeMap::from([
            ("memory", "best effort"),
            (
                "processes",
                if findings.mechanism() == Mechanism::Mounts && has_process_ceiling() {
                    "hard"
                } else {
                    "best effort"
                },
            ),
            (
                "storage",
                if findings.mechanism() == Mechanism::Mounts { "hard" } else { "not enforced" },
            ),
        ]),
        upstream_proxy: toolpen_net::Upstream::of_host().url(),
        warnings: here.iter().map(ForeignFolder::warning).collect(),
        sandbox: failure.is_none(),
        failure,
    })
}

async fn run_a_command(setup: &mut Setup) -> Result<(), Error> {
    let (channel, _) = Channel::open_quietly(setup).await?;
    let arguments = Object::from_iter([("command".to_owned(), "true".into())]);
    let reply = channel.ask(Job::Tool { name: "terminal".to_owned(), arguments }).await;
    channel.close().await;
    match reply.map_err(Error::Worker)?.result.get("error").and_then(Value::as_str) {
        Some(error) => {
            Err(Error::Worker(format!("a sandbox starts, but runs no command: {error}")))
        }
        None => Ok(()),
    }
}
