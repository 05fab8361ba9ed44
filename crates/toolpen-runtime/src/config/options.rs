//! What the user asked for, before any file is read.

use std::{fmt, path::PathBuf, str::FromStr};

use crate::Backend;

/// The global flags. Each overrides the profile. Relative paths start at the launch directory.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The folder that holds the profiles: see [`crate::Profiles::find`].
    pub home: Option<PathBuf>,
    /// A profile's name.
    pub profile: Option<String>,
    /// `sandbox` by default.
    pub backend: Option<Backend>,
    /// A shipped policy's name, or a file. `workspace` by default.
    pub policy: Option<String>,
    /// The hash that the policy must have, as `toolpen policy show` prints it.
    pub policy_hash: Option<String>,
    /// `$WORKSPACE`. By default the git root of where tools start, else that directory.
    pub workspace: Option<PathBuf>,
    /// Where tools start. By default the launch directory, or the workspace if that is elsewhere.
    pub cwd: Option<PathBuf>,
    /// How the agent was started, which decides where its project context comes from.
    pub entry: Entry,
    /// A cron job's directory, for both its tools and its context.
    pub workdir: Option<PathBuf>,
    /// The model's window in tokens, which sizes the context and the budget for references.
    pub context_length: Option<usize>,
    /// Whether changes to the workspace are saved, so that they can be undone. By default they are.
    pub checkpoints: Option<bool>,
}

/// How an agent was started.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub enum Entry {
    /// By a person in a terminal: the context is that of the launch directory.
    #[default]
    Cli,
    /// By a service: the context is that of where tools start.
    Gateway,
    /// By a schedule: the context is that of the job's `workdir`, and without one there is none.
    Cron,
}

impl FromStr for Entry {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = [Self::Cli, Self::Gateway, Self::Cron];
        (known.into_iter().find(|entry| name.eq_ignore_ascii_case(&entry.to_string())))
            .ok_or_else(|| format!("there is no entry {name:?}; use cli, gateway or cron"))
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Cli => "cli",
            Self::Gateway => "gateway",
            Self::Cron => "cron",
        })
    }
}
