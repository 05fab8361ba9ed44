//! The first exchange with a worker: the host sends a [`Setup`], and reads a [`Started`].
//!
//! It is over before any command has run. What follows is in `toolpen_protocol`.

use std::{ffi::OsString, path::PathBuf};

use serde::{Deserialize, Serialize};
use toolpen_context::Known;
use toolpen_policy::{Grant, Policy};
use toolpen_protocol::Settings;
use toolpen_sandbox::{Findings, InjectedFiles, SetupError, Spec, broker::DirectRelay};

/// The terms of a session.
#[derive(Clone, Deserialize, Serialize)]
pub struct Setup {
    /// The policy, as it holds on this backend.
    pub policy: Policy,
    /// The profile's folder for this workspace.
    pub state: PathBuf,
    /// Whether the backend is `sandbox`.
    pub confined: bool,
    /// What is known of this host.
    pub findings: Findings,
    /// The proxy's port on the loopback, if there is a proxy.
    pub proxy_port: Option<u16>,
    /// For the broker: each port of `host_ports`, with the host's port of its relay.
    pub relays: Vec<(u16, u16)>,
    /// For the broker: where to lead programs that ignore the proxy.
    pub direct: Option<DirectRelay>,
    /// The ports of the credential routes on the loopback.
    pub route_ports: Vec<u16>,
    /// The limit on open files for commands, if the host has raised its own.
    pub open_files: Option<u64>,
    /// Where tools start.
    pub cwd: PathBuf,
    /// The environment of commands.
    pub env: Vec<(OsString, OsString)>,
    /// The host's mirror settings and certificates.
    pub injected: InjectedFiles,
    /// Timeouts and caps.
    pub settings: Settings,
    /// The rule files that the start-up context has covered.
    pub known_rules: Vec<Known>,
}

impl Setup {
    /// What the sandbox crate needs of it.
    pub fn spec(&self, foreground: bool) -> Spec<'_> {
        let &Self { ref policy, ref state, confined, ref findings, proxy_port, .. } = self;
        Spec {
            policy,
            state,
            confined,
            foreground,
            findings,
            proxy_port,
            relays: &self.relays,
            direct: self.direct.as_ref(),
            route_ports: &self.route_ports,
            injected: &self.injected,
        }
    }
}

/// The answer to a [`Setup`]. It is sent before any command has run.
pub type Started = Result<Findings, SetupError>;

/// What a grant changes for a worker that goes on.
#[derive(Deserialize, Serialize)]
pub struct Widening {
    /// With the real path, which the keeper has mounted.
    pub grant: Grant,
    /// The policy that has it.
    pub policy: Policy,
    /// Whether the sandbox has a root of its own.
    pub has_mounts: bool,
    /// Variables to set.
    pub env: Vec<(OsString, OsString)>,
    /// The mirror settings and certificates that a session without a network went without.
    pub injected: Option<InjectedFiles>,
    /// For the broker: each further port that leads out, with the host's port of its relay.
    pub relays: Vec<(u16, u16)>,
}
