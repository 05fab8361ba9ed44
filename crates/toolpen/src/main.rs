//! The `toolpen` command: a thin command line and MCP server over `toolpen-runtime`.
#![forbid(unsafe_code)]

mod cli;
mod commands;
mod error;
mod executor;
mod limits;
mod mcp;
mod output;

use std::process::ExitCode;

use clap::Parser;

use crate::{
    cli::{Cli, Command},
    error::{BAD_USAGE, Fatal, RUN_FAILED},
    executor::block_on,
};

/// musl's own allocator maps and unmaps so often that a start takes a fifth longer.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

fn main() -> ExitCode {
    toolpen_runtime::serve_if_worker();
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            let failure = if Cli::asks_to_run() { RUN_FAILED } else { BAD_USAGE };
            return ExitCode::from(if error.use_stderr() { failure } else { 0 });
        }
    };
    let failure = if matches!(cli.command, Command::Run { .. }) { RUN_FAILED } else { BAD_USAGE };
    let status = dispatch(cli).and_then(|status| output::check_written().map(|()| status));
    status.unwrap_or_else(|error| {
        output::report_failure(&error.to_string());
        ExitCode::from(failure)
    })
}

fn dispatch(Cli { flags, command }: Cli) -> Result<ExitCode, Fatal> {
    let options = flags.options();
    let succeeded = |()| ExitCode::SUCCESS;
    match command {
        Command::Run { command } => {
            let status = options.resolve()?.run(&command)?;
            Ok(ExitCode::from(u8::try_from(status).unwrap_or(RUN_FAILED)))
        }
        Command::Call { tool, arguments } => block_on(commands::call(&options, &tool, arguments)),
        Command::Mcp(args) => block_on(mcp::serve(&options, args)),
        Command::Init { client } => commands::init(&options, client, flags.json).map(succeeded),
        Command::Changes(args) => commands::changes(&options, args, flags.json),
        Command::Undo(args) => commands::undo(&options, args, flags.json),
        Command::Redo(args) => commands::redo(&options, args, flags.json),
        Command::Sessions => commands::sessions(&options, flags.json),
        Command::Allow(args) => commands::allow(&options, args, flags.json),
        Command::Doctor => block_on(commands::doctor(flags.json)),
        Command::Expand { text } => block_on(commands::expand(&options, text, flags.json)),
        Command::Context => commands::context(&options, flags.json).map(succeeded),
        Command::Status => commands::status(&options, flags.json).map(succeeded),
        Command::Policy(command) => commands::policy(&options, command, flags.json),
        Command::Audit(command) => commands::audit(&options, command, flags.json),
        Command::Cache(command) => commands::cache(&options, command, flags.json),
        Command::Completions { shell } => {
            output::say(&Cli::completions(shell));
            Ok(ExitCode::SUCCESS)
        }
        Command::Profile(command) => {
            commands::profile(&options, command, flags.json).map(succeeded)
        }
    }
}
