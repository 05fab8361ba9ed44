//! The command line's words.

use std::{ffi::OsString, num::NonZeroUsize, path::PathBuf};

use clap::{Args, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use toolpen_runtime::{Backend, Entry, Options};

use crate::{
    commands::{AllowArgs, AuditCommand, ChangesArgs, Client, PolicyCommand, RedoArgs, UndoArgs},
    mcp::McpArgs,
};

const EXAMPLES: &str = "\
Examples:
  toolpen doctor                                   # what this host can enforce
  toolpen run -- make test                         # one program, in the sandbox
  toolpen call search_files '{\"pattern\": \"TODO\"}'  # one tool call
  toolpen mcp                                      # the tools, for an agent
  toolpen policy explain read .env                 # a verdict, and its rule";

/// Runs an AI agent's tool calls, confined by the Linux kernel.
#[derive(Parser)]
#[command(name = "toolpen", version, after_help = EXAMPLES)]
pub(crate) struct Cli {
    #[command(flatten)]
    pub flags: Flags,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Flags {
    /// The folder that holds the profiles [default: $TOOLPEN_HOME, $HERMES_HOME or ~/.toolpen]
    #[arg(long, global = true, value_name = "DIR")]
    home: Option<PathBuf>,
    /// The profile whose config.yaml and SOUL.md are used
    #[arg(short, long, global = true, value_name = "NAME")]
    profile: Option<String>,
    /// Where tools run: sandbox (the default) or local, which confines nothing
    #[arg(long, global = true, value_name = "local|sandbox")]
    backend: Option<Backend>,
    /// A shipped policy (read-only, workspace, online, codex or claude-code) or a policy file [default: workspace]
    #[arg(long, global = true, value_name = "NAME|FILE")]
    policy: Option<String>,
    /// Refuse to start unless the policy has this hash, which `policy show` prints
    #[arg(long, global = true, value_name = "HASH")]
    policy_hash: Option<String>,
    /// The policy's $WORKSPACE [default: the git root of where tools start, else that directory]
    #[arg(long, global = true, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Where tools start. It is not a boundary
    #[arg(long, global = true, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// How the agent was started, which decides where its context comes from [default: cli]
    #[arg(long, global = true, value_name = "cli|gateway|cron")]
    entry: Option<Entry>,
    /// A cron job's directory, for its tools and its context
    #[arg(long, global = true, value_name = "DIR")]
    workdir: Option<PathBuf>,
    /// The model's window, which sizes the context and the budget for references [default: 128000]
    #[arg(long, global = true, value_name = "TOKENS")]
    context_length: Option<NonZeroUsize>,
    /// Save no checkpoints, so that this session's changes cannot be undone
    #[arg(long, global = true)]
    no_checkpoints: bool,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Run one program under the policy, on this terminal
    #[command(after_help = "Example: toolpen run -- cargo test")]
    Run {
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
        command: Vec<OsString>,
    },
    /// Make one tool call in a fresh session, and print its result
    #[command(after_help = "Example: toolpen call read_file '{\"path\": \"README.md\"}'")]
    Call {
        /// The tool's name, such as terminal or read_file
        tool: String,
        /// Its arguments as a JSON object [default: read from standard input]
        #[arg(value_name = "JSON")]
        arguments: Option<String>,
    },
    /// Serve the tools to MCP clients, on standard input and output or over HTTP
    #[command(after_help = "Example: toolpen mcp --http 8750 --root /srv/projects")]
    Mcp(McpArgs),
    /// Print the settings that give an agent these tools, with the global options that you add
    #[command(after_help = "Example: toolpen init claude-code > ~/.claude/toolpen.json")]
    Init {
        /// The agent that will start toolpen
        client: Client,
    },
    /// List what the agent changed in the workspace, call by call
    #[command(after_help = "Example: toolpen changes --diff")]
    Changes(ChangesArgs),
    /// Take the agent's changes back, and leave yours
    #[command(after_help = "Example: toolpen undo --to 12 src")]
    Undo(UndoArgs),
    /// Take the last undo back
    #[command(after_help = "Example: toolpen redo")]
    Redo(RedoArgs),
    /// List the profile's running sessions
    #[command(after_help = "Example: toolpen sessions")]
    Sessions,
    /// Add a host, a host port or a path to the session that is running in this workspace
    #[command(after_help = "Example: toolpen allow host example.com:443 --save")]
    Allow(AllowArgs),
    /// Show what this host can enforce, and how to get the rest
    #[command(after_help = "Example: toolpen doctor")]
    Doctor,
    /// Print the start-up context: the project's rule files and the profile's SOUL.md
    #[command(after_help = "Example: toolpen context --entry gateway --cwd ~/shop")]
    Context,
    /// Attach what a message names with @file:, @folder:, @url:, @diff, @staged or @git:N
    #[command(after_help = "Example: toolpen expand 'why does @file:src/main.rs:10-30 fail?'")]
    Expand {
        /// The message [default: read from standard input]
        text: Option<String>,
    },
    /// Show each setting, and where it came from
    #[command(after_help = "Example: toolpen status --profile work")]
    Status,
    /// Review a policy
    #[command(subcommand, after_help = "Example: toolpen policy explain read .env")]
    Policy(PolicyCommand),
    /// Read or verify a session's audit log
    #[command(subcommand, after_help = "Example: toolpen audit show --refused")]
    Audit(AuditCommand),
    /// List, create or choose profiles
    #[command(subcommand, after_help = "Example: toolpen profile create work")]
    Profile(ProfileCommand),
    /// List or clear what agents have added to package caches
    #[command(subcommand, after_help = "Example: toolpen cache list")]
    Cache(CacheCommand),
    /// Print a script that completes toolpen's commands and flags in a shell
    #[command(after_help = "Example: toolpen completions bash > toolpen.bash")]
    Completions {
        /// The shell that will load the script
        shell: Shell,
    },
}

#[derive(Clone, Copy, Subcommand)]
#[command(defer = true)]
pub(crate) enum CacheCommand {
    /// Show the space that each workspace's additions take
    #[command(after_help = "Example: toolpen cache list --json")]
    List,
    /// Remove this workspace's additions. Your own caches stay as they are
    #[command(after_help = "Example: toolpen cache clear --all")]
    Clear {
        /// Those of every workspace of the profile
        #[arg(long)]
        all: bool,
    },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum ProfileCommand {
    /// List the profiles, and mark the one in use
    #[command(after_help = "Example: toolpen profile list")]
    List,
    /// Make a profile, with a config.yaml to edit
    #[command(after_help = "Example: toolpen profile create work")]
    Create {
        /// The new profile's name
        name: String,
    },
    /// Use this profile whenever none is named
    #[command(after_help = "Example: toolpen profile use work")]
    Use {
        /// A name from `profile list`
        name: String,
    },
}

impl Cli {
    pub(crate) fn completions(shell: Shell) -> String {
        // Into memory, since the generator panics if a write fails.
        let mut script = Vec::new();
        let mut cli = Self::command()
            .mut_arg("backend", |flag| flag.value_parser(["local", "sandbox"]))
            .mut_arg("entry", |flag| flag.value_parser(["cli", "gateway", "cron"]));
        clap_complete::generate(shell, &mut cli, "toolpen", &mut script);
        String::from_utf8_lossy(&script).trim_end().to_owned()
    }

    /// Whether a command line that does not parse was meant as `run`.
    pub(crate) fn asks_to_run() -> bool {
        let cli = Self::command();
        let first = std::env::args_os().skip(1).find_map(|word| cli.find_subcommand(word));
        first.is_some_and(|command| command.get_name() == "run")
    }
}

impl Flags {
    pub(crate) fn options(&self) -> Options {
        let mut options = Options::default();
        options.home = self.home.clone();
        options.profile = self.profile.clone();
        options.entry = self.entry.unwrap_or_default();
        options.workdir = self.workdir.clone();
        options.context_length = self.context_length.map(NonZeroUsize::get);
        options.backend = self.backend;
        options.checkpoints = self.no_checkpoints.then_some(false);
        options.policy = self.policy.clone();
        options.policy_hash = self.policy_hash.clone();
        options.workspace = self.workspace.clone();
        options.cwd = self.cwd.clone();
        options
    }
}
