//! `toolpen init`: the settings with which a client starts this binary.

use std::{
    env,
    path::{Path, absolute},
};

use clap::ValueEnum;
use serde_json::{Value, json};
use toolpen_runtime::Options;

use crate::{Fatal, output};

const CLAUDE_CODE_STEPS: &str = "\
Save this as ~/.claude/toolpen.json. Then start Claude Code without its own tools:
  claude --tools \"\" --strict-mcp-config --mcp-config ~/.claude/toolpen.json --allowedTools mcp__toolpen";
const CURSOR_STEPS: &str = "\
Add this to ~/.cursor/mcp.json. Cursor's own tools stay unconfined until you switch them off, as
toolpen's manual shows in docs/clients.md#cursor";

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Client {
    Hermes,
    ClaudeCode,
    Codex,
    Cursor,
}

impl Client {
    fn server_flags(self) -> &'static [&'static str] {
        match self {
            Self::Hermes => &["--soft-errors", "--text-only"],
            Self::ClaudeCode | Self::Codex => &["--text-only"],
            Self::Cursor => &["--text-only", "--cwd", "${workspaceFolder}"],
        }
    }

    /// A JSON string, or a list of them, is valid YAML and TOML too.
    fn settings(self, command: &Value, args: &str) -> String {
        match self {
            Self::Hermes => format!(
                "mcp_servers:\n  toolpen:\n    command: {command}\n    args: {args}\nagent:\n  \
                 disabled_toolsets: [terminal, file, code_execution, todo, browser, cronjob, skills, \
                 vision]"
            ),
            Self::ClaudeCode | Self::Cursor => {
                format!(
                    r#"{{"mcpServers": {{"toolpen": {{"command": {command}, "args": {args}}}}}}}"#
                )
            }
            Self::Codex => format!(
                "sandbox_mode = \"read-only\"\napproval_policy = \"never\"\nweb_search = \"disabled\"\n\n\
                 [features]\nshell_tool = false\nview_image = false\n\n\
                 [mcp_servers.toolpen]\ncommand = {command}\nargs = {args}\nrequired = true\n\
                 default_tools_approval_mode = \"approve\"\ntool_timeout_sec = 660"
            ),
        }
    }

    fn steps(self) -> &'static str {
        match self {
            Self::Hermes => {
                "Add this to the config.yaml of Hermes' profile. It needs hermes-agent[mcp]."
            }
            Self::ClaudeCode => CLAUDE_CODE_STEPS,
            Self::Codex => {
                "Add this to ~/.codex/config.toml, with its first three lines above any table."
            }
            Self::Cursor => CURSOR_STEPS,
        }
    }
}

/// Only the settings go to standard output, so that it can be saved as it is.
pub(crate) fn init(options: &Options, client: Client, as_json: bool) -> Result<(), Fatal> {
    let command = Value::from(text_of(&env::current_exe()?)?);
    let mut args = vec!["mcp".to_owned()];
    args.extend(client.server_flags().iter().map(|&flag| flag.to_owned()));
    args.extend(chosen_flags(options)?);
    if matches!(client, Client::Cursor) && options.cwd.is_some() {
        return Err("Cursor gives its own --cwd, so drop that flag".into());
    }
    let quoted = Vec::from_iter(args.iter().map(|word| json!(word).to_string()));
    let settings = client.settings(&command, &format!("[{}]", quoted.join(", ")));
    if as_json {
        let steps = client.steps();
        output::say_json(
            &json!({"command": command, "args": args, "settings": settings, "steps": steps}),
        );
    } else {
        output::say(&settings);
        output::complain(client.steps());
    }
    Ok(())
}

/// The global flags that were given, in a form that holds in any directory.
fn chosen_flags(options: &Options) -> Result<Vec<String>, Fatal> {
    // A flag that would stop every session is better found now than in the client's log.
    let status = options.resolve()?.status();
    let path = |path: &Path| text_of(&absolute(path)?);
    let policy = |name: &str| {
        if Path::new(name).is_file() { path(name.as_ref()) } else { Ok(name.to_owned()) }
    };
    let flags = [
        ("home", options.home.as_deref().map(path).transpose()?),
        ("profile", options.profile.clone()),
        ("backend", options.backend.map(|_| status.backend.value)),
        ("policy", options.policy.as_deref().map(policy).transpose()?),
        ("policy-hash", options.policy_hash.clone()),
        ("workspace", options.workspace.as_deref().map(path).transpose()?),
        ("cwd", options.cwd.as_deref().map(path).transpose()?),
        ("entry", Some(status.entry.value).filter(|entry| entry != "cli")),
        ("workdir", options.workdir.as_deref().map(path).transpose()?),
        ("context-length", options.context_length.map(|tokens| tokens.to_string())),
    ];
    let valued = flags.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
    Ok(valued.chain(options.checkpoints.map(|_| "--no-checkpoints".to_owned())).collect())
}

fn text_of(path: &Path) -> Result<String, Fatal> {
    let text = path
        .to_str()
        .ok_or_else(|| format!("{path:?} is not UTF-8, so no settings file can name it"));
    Ok(text?.to_owned())
}
