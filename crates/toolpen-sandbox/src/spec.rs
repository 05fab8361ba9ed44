//! What a launch is given.

use std::path::Path;

use toolpen_policy::Policy;

use crate::{Findings, InjectedFiles, Mechanism, broker::DirectRelay};

/// What to launch.
#[derive(Clone, Copy)]
pub struct Spec<'a> {
    /// The policy to enforce.
    pub policy: &'a Policy,
    /// Where the profile keeps what outlasts a session in this workspace. It may not exist yet.
    pub state: &'a Path,
    /// `false` is the `local` backend: the same two processes, and no confinement.
    pub confined: bool,
    /// Whether the child stays in the caller's terminal session and uses its standard streams.
    pub foreground: bool,
    /// What is known of this host.
    pub findings: &'a Findings,
    /// The proxy's port on the loopback, if there is a proxy.
    pub proxy_port: Option<u16>,
    /// For the broker: each port of `host_ports`, with the host's port of its relay.
    pub relays: &'a [(u16, u16)],
    /// For the broker: where to lead programs that ignore the proxy.
    pub direct: Option<&'a DirectRelay>,
    /// The ports of the credential routes on the loopback.
    pub route_ports: &'a [u16],
    /// The files that the sandbox starts with.
    pub injected: &'a InjectedFiles,
}

impl Spec<'_> {
    /// `None` on the `local` backend.
    pub(crate) fn mechanism(&self) -> Option<Mechanism> {
        self.confined.then(|| self.findings.mechanism())
    }
}
