//! `toolpen policy`: the commands of a security review.

mod check;
mod diff;
mod inspect;
mod report;
mod suggest;
mod verify;
mod written;

use std::{path::PathBuf, process::ExitCode};

use clap::{Args, Subcommand};
use toolpen_runtime::{Config, Error, Options};

use crate::{Fatal, executor::block_on};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum PolicyCommand {
    /// List the shipped policies, and those in the profile
    #[command(after_help = "Example: toolpen policy list")]
    List,
    /// Show the effective policy, each rule with its file and line
    #[command(after_help = "Example: toolpen policy show online")]
    Show {
        #[command(flatten)]
        named: Named,
        /// Only what your own files add to the shipped rules
        #[arg(long)]
        own: bool,
    },
    /// Give the verdict on one access, the rule that decides, and those that it overrode
    #[command(after_help = "Example: toolpen policy explain read .env")]
    Explain {
        /// What the agent would do
        #[arg(value_parser = ["read", "write", "connect", "request"])]
        access: String,
        /// A path, a host and port, or for a credential route a method and a URL
        target: String,
        #[command(flatten)]
        named: Named,
    },
    /// Look for risky and mistaken rules
    #[command(after_help = "Example: toolpen policy check team.toml --sarif > findings.sarif")]
    Check {
        #[command(flatten)]
        named: Named,
        /// Print SARIF
        #[arg(long)]
        sarif: bool,
        /// Excuse paths that are missing outside the repository, as in CI
        #[arg(long)]
        fresh_clone: bool,
    },
    /// Run the policy's [[test]] cases
    #[command(after_help = "Example: toolpen policy test team.toml")]
    Test(Named),
    /// Show what NEW permits that OLD did not, and the reverse
    #[command(after_help = "Example: toolpen policy diff workspace team.toml")]
    Diff {
        /// A shipped policy, a file, or a file in a git revision, such as main:team.toml
        old: String,
        /// A shipped policy or a file, after the change
        new: String,
    },
    /// Start the real sandbox, and probe both sides of every rule
    #[command(after_help = "Example: toolpen policy verify team.toml")]
    Verify(Named),
    /// Print the smallest additions that would have let a logged session pass
    #[command(after_help = "Example: toolpen policy suggest > proposal.toml")]
    Suggest {
        /// An audit log [default: the profile's newest]
        log: Option<PathBuf>,
    },
    /// Print one HTML page for sign-off
    #[command(after_help = "Example: toolpen policy report team.toml > report.html")]
    Report {
        #[command(flatten)]
        named: Named,
        /// Add the difference from the approved policy, which is named as for `diff`
        #[arg(long, value_name = "OLD")]
        against: Option<String>,
        /// As for `check`
        #[arg(long)]
        fresh_clone: bool,
    },
    /// Print the JSON Schema of policy files, for editors
    #[command(after_help = "Example: toolpen policy schema > policy.schema.json")]
    Schema,
}

#[derive(Args)]
pub(crate) struct Named {
    /// A shipped policy or a file [default: --policy, or the profile's]
    #[arg(value_name = "POLICY")]
    name: Option<String>,
}

/// Each command says whether it found all in order: status 0, or else 1.
pub(crate) fn policy(
    options: &Options,
    command: PolicyCommand,
    json: bool,
) -> Result<ExitCode, Fatal> {
    let load = |name: Option<String>| load(options, name);
    let is_clean = match command {
        PolicyCommand::List => inspect::list(options, json),
        PolicyCommand::Show { named, own } => inspect::show(&load(named.name)?, own, json),
        PolicyCommand::Explain { access, target, named } => {
            inspect::explain(&load(named.name)?, &access, &target, json)
        }
        PolicyCommand::Test(named) => inspect::test(&load(named.name)?, json),
        PolicyCommand::Schema => inspect::schema(),
        PolicyCommand::Check { named, sarif, fresh_clone } => {
            check::check(&load(named.name)?, fresh_clone, json, sarif)
        }
        PolicyCommand::Diff { old, new } => diff::diff(&old, &load(Some(new))?, json),
        PolicyCommand::Verify(named) => block_on(verify::verify(&load(named.name)?, json)),
        PolicyCommand::Suggest { log } => suggest::suggest(options, log, json),
        PolicyCommand::Report { named, against, fresh_clone } => {
            block_on(report::report(&load(named.name)?, against.as_deref(), fresh_clone, json))
        }
    }?;
    Ok(ExitCode::from(u8::from(!is_clean)))
}

/// The policy in a command's own argument, or else the one that the flags and the profile choose.
fn load(options: &Options, name: Option<String>) -> Result<Config, Error> {
    let Some(name) = name else { return options.resolve() };
    if let Some(flag) = options.policy.as_ref().filter(|flag| **flag != name) {
        return Err(Error::Config(format!(
            "both {name:?} and --policy {flag:?} name the policy; leave --policy out"
        )));
    }
    let mut options = options.clone();
    options.policy = Some(name);
    options.resolve().map_err(|error| match error {
        Error::Config(why) => Error::Config(why.trim_start_matches("--policy: ").to_owned()),
        other => other,
    })
}
