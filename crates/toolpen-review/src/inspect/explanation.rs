//! The answer of `explain`, and how it is printed.

use std::fmt;

use serde::Serialize;

use super::{Enforcement, ForCommands, ShownRule};

/// The verdict on one access, as the sandbox backend gives it.
#[derive(Debug, Serialize)]
pub struct Explanation {
    /// `read`, `write`, `connect` or `request`.
    pub access: String,
    /// The absolute path, or the host.
    pub target: String,
    /// Where the path leads, if that is elsewhere.
    pub real_path: Option<String>,
    /// The verdict.
    pub allowed: bool,
    /// What decides, in the words of a refusal.
    pub rule: String,
    /// The other rules that match, and lose.
    pub overrode: Vec<ShownRule>,
    /// The `except` and `unprotect` rules that lifted one of those.
    pub lifts: Vec<ShownRule>,
    /// For a connection, the credential routes that lead there whatever the verdict.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<String>,
    /// The change that would allow it.
    pub remedy: Option<String>,
    /// How it holds for commands. For the file tools, every rule is enforced.
    pub commands: ForCommands,
    /// How it holds on the `local` backend.
    pub local: &'static str,
    /// For a connection, how it holds on a host with neither namespaces nor the broker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub without_namespaces: Option<&'static str>,
}

impl fmt::Display for Explanation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = if self.allowed { "allowed" } else { "denied" };
        write!(out, "{verdict}: {} {:?}", self.access, self.target)?;
        let mut row = |label: &str, text: &dyn fmt::Display| write!(out, "\n  {label:<10}{text}");
        self.real_path.iter().try_for_each(|path| row("leads to", &format!("{path:?}")))?;
        row("rule", &self.rule)?;
        self.overrode.iter().try_for_each(|rule| row("overrode", rule))?;
        self.lifts.iter().try_for_each(|rule| row("lifted by", rule))?;
        self.routes.iter().try_for_each(|route| row("route", route))?;
        let strength = match self.commands.enforcement {
            Enforcement::Allowed => "allowed",
            Enforcement::Enforced => "enforced",
            Enforcement::Watched => "only watched",
        };
        row("commands", &format!("{strength}: {}", self.commands.detail))?;
        row("on local", &self.local)?;
        self.without_namespaces.iter().try_for_each(|it| {
            row("hosts", &format!("with neither namespaces nor the broker, {it}"))
        })?;
        self.remedy.iter().try_for_each(|remedy| row("remedy", remedy))
    }
}
