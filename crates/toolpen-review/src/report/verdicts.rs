//! What each rule, network setting and tool comes to for an agent.

use serde::Serialize;
use toolpen_policy::{Access, Author, NetworkMode, Policy, Rule, RuleKind, Target};

use super::html::{Label, Tone};
use crate::inspect::{Setting, ShownRule};

/// Each tool that touches files, and whether it runs the agent's own programs.
const TOOLS: [(&str, bool); 7] = [
    ("terminal", true),
    ("process", true),
    ("execute_code", true),
    ("read_file", false),
    ("write_file", false),
    ("patch", false),
    ("search_files", false),
];

/// The tables of the access map.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Section {
    /// The user's own rules, and those about the workspace.
    Chosen,
    System,
    RunByTheHost,
    Blocklist,
}

/// What an agent may really do at a rule's path, once all the other rules have had their say.
#[derive(Serialize)]
pub(super) struct AccessRow {
    #[serde(flatten)]
    pub rule: ShownRule,
    pub verdict: Label,
    /// `None` for a read of the workspace, which says nothing that a write of it does not.
    #[serde(skip)]
    pub section: Option<Section>,
}

impl AccessRow {
    pub(super) fn new(policy: &Policy, rule: &Rule) -> Self {
        let target = Target::new(rule.path(), rule.path().is_dir());
        let allows = |access| policy.decide(access, target).is_allowed();
        let verdict = match rule.kind {
            RuleKind::Deny => Tone::Good.label("no access"),
            RuleKind::Protect => Tone::Good.label("never written"),
            RuleKind::Except | RuleKind::Unprotect if rule.is_glob() => Tone::Fair.label("lifted"),
            RuleKind::Cache if allows(Access::Write) => Tone::Fair.label("read, and write a copy"),
            _ if allows(Access::Write) => Tone::Fair.label("read and write"),
            _ if allows(Access::Read) => Tone::Plain.label("read"),
            _ => Tone::Good.label("no access"),
        };
        let is_workspace = |rule: &Rule, kind| rule.text == "$WORKSPACE" && rule.kind == kind;
        let is_idle = is_workspace(rule, RuleKind::Read)
            && policy.grants().iter().any(|grant| is_workspace(grant, RuleKind::Write));
        let section = match (rule.author, rule.kind) {
            (Author::Blocklist, _) => Section::Blocklist,
            (Author::User, _) => Section::Chosen,
            _ if rule.text.starts_with("$WORKSPACE") => Section::Chosen,
            (_, RuleKind::Read | RuleKind::Cache) => Section::System,
            _ => Section::RunByTheHost,
        };
        Self { rule: rule.into(), verdict, section: (!is_idle).then_some(section) }
    }
}

/// What a setting under `[network]` or `[[credential]]` gives an agent.
#[derive(Serialize)]
pub(super) struct NetworkRow {
    #[serde(flatten)]
    pub setting: Setting,
    pub meaning: &'static str,
}

impl NetworkRow {
    /// `None` for any other setting.
    pub(super) fn new(policy: &Policy, setting: &Setting) -> Option<Self> {
        let is_any_host = setting.value == "*" || setting.value.starts_with("*:");
        let key = setting.name.strip_prefix("network.");
        let meaning = match key
            .or(setting.name.starts_with("credential.").then_some(setting.name))?
        {
            "credential.secret" => "the use of this secret through its route, and never the secret",
            "credential.allow" => "these requests with that secret, under any mode",
            "mode" => match policy.network().mode() {
                NetworkMode::None => "a loopback of its own, and no other host",
                NetworkMode::Host => "the host's whole network, its loopback included",
                _ => "a loopback of its own, and the allowed hosts through a logging proxy",
            },
            "allow" if is_any_host => "every public host",
            "allow" => "connections there; a name covers only its public addresses",
            "host_ports" => "the service on this port of the host's loopback",
            _ => "a server that the host's programs reach on their loopback",
        };
        Some(Self { setting: setting.clone(), meaning })
    }
}

/// What holds a tool on each backend.
#[derive(Serialize)]
pub(super) struct ToolRow {
    pub name: &'static str,
    pub sandbox: Label,
    pub local: Label,
}

impl ToolRow {
    pub(super) fn all(policy: &Policy) -> Vec<Self> {
        let held = TOOLS.map(|(name, runs_programs)| match runs_programs {
            true => (name, Tone::Good.label("held by the kernel"), Tone::Bad.label("not confined")),
            false => (
                name,
                Tone::Good.label("checked, and held by the kernel"),
                Tone::Fair.label("only denies and protects are checked"),
            ),
        });
        let (denied, harmless) = (Tone::Good.label("denied"), Tone::Plain.label("touches no file"));
        let row = |(name, sandbox, local)| match policy.check_tool(name) {
            Ok(()) => Self { name, sandbox, local },
            Err(_) => Self { name, sandbox: denied, local: denied },
        };
        held.into_iter().chain([("todo", harmless, harmless)]).map(row).collect()
    }
}
