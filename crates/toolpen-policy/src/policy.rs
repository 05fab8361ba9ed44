//! A loaded policy: every file of its `extends` chain, merged and anchored on this host.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use serde::{Deserialize, Serialize};

use crate::{
    Guarantee, Limits, Origin, Rule, RuleKind, environment::Environment, floor::Floor,
    names::NameFilter, network::Network, pattern::Segment, provenance::Provenance,
    toolchains::Toolchains,
};

/// What may be read, written and reached.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Policy {
    /// The shipped name or the file that was asked for.
    pub(crate) name: String,
    pub(crate) is_shipped: bool,
    pub(crate) workspace: PathBuf,
    pub(crate) home: PathBuf,
    pub(crate) grants: Vec<Rule>,
    pub(crate) denies: Vec<Rule>,
    pub(crate) protects: Vec<Rule>,
    pub(crate) lifts: Vec<Rule>,
    /// Names that the blocklist's `names` leave alone.
    pub(crate) templates: Vec<Segment>,
    #[serde(skip)]
    pub(crate) restricted_names: OnceLock<NameFilter>,
    /// The folders on file systems that fold letter case.
    #[serde(default)]
    pub(crate) case_folding: Vec<PathBuf>,
    /// The keys of masked dotenv files that commands may see.
    pub(crate) reveal: Vec<Segment>,
    pub(crate) toolchains: Toolchains,
    pub(crate) network: Network,
    pub(crate) environment: Environment,
    pub(crate) denied_tools: Vec<(String, Origin)>,
    pub(crate) limits: Limits,
    pub(crate) git: crate::git::GitSetup,
    pub(crate) optional: Vec<Guarantee>,
    /// Where `fixed` was set to true.
    pub(crate) fixed: Option<Origin>,
    #[serde(skip)]
    pub(crate) provenance: Provenance,
    #[serde(default)]
    pub(crate) floor: Floor,
    pub(crate) unconfined: bool,
    /// What stands in for the private `/tmp` where there are no namespaces.
    pub(crate) tmp_on_the_host: Option<PathBuf>,
    /// Tells which other temporary files there are the session's own.
    #[serde(skip)]
    pub(crate) is_own_temporary: Option<fn(&Path) -> bool>,
}

impl Policy {
    /// The shipped name, or the path of the file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The real path of `$WORKSPACE`.
    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// The real path of `~`.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The `read`, `write` and `cache` rules.
    pub fn grants(&self) -> &[Rule] {
        &self.grants
    }

    /// Whether any grant holds programs. Without one, no sandbox starts.
    pub fn grants_programs(&self) -> bool {
        self.grants.iter().any(|grant| grant.is_system_grant() || grant.path().join("bin").exists())
    }

    /// The `deny` and `protect` rules, the built-in ones too.
    pub fn restrictions(&self) -> impl Iterator<Item = &Rule> {
        self.denies.iter().chain(&self.protects)
    }

    /// The environment for commands, out of the host's `variables`.
    pub fn environment(
        &self,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Vec<(OsString, OsString)> {
        self.environment.filter(&self.home, variables)
    }

    /// The SHA-256, in hex, of the text of every file in the chain, the built-in ones too.
    /// It does not depend on the workspace, the host, or how the files were encoded.
    pub fn hash(&self) -> String {
        self.provenance.hash()
    }

    /// `[network]`.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// `[limits]`.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Whether a sandbox may start without `guarantee`.
    pub fn is_optional(&self, guarantee: Guarantee) -> bool {
        self.optional.contains(&guarantee)
    }

    /// Where `[sandbox] fixed` forbids adding a grant to a running session, if it does.
    pub fn fixed(&self) -> Option<&Origin> {
        self.fixed.as_ref()
    }

    /// The policy as it holds without mounts: `tmp` stands in for `/tmp`, and caches are only read.
    pub fn without_namespaces(mut self, tmp: PathBuf) -> Self {
        for cache in self.grants.iter_mut().filter(|grant| grant.kind == RuleKind::Cache) {
            cache.kind = RuleKind::Read;
        }
        Self { tmp_on_the_host: Some(tmp), ..self }
    }

    #[doc(hidden)]
    pub fn with_own_temporaries(self, is_own: fn(&Path) -> bool) -> Self {
        Self { is_own_temporary: Some(is_own), ..self }
    }

    /// The policy less `[network] publish`.
    pub fn without_published_ports(mut self) -> Self {
        self.network.publish.clear();
        self
    }

    /// The policy as it holds on the `local` backend, where only denies and protects refuse.
    pub fn without_grants(self) -> Self {
        Self { unconfined: true, ..self }
    }
}
