//! `toolpen sessions` and `toolpen allow`.

mod save;

use std::{
    env,
    io::{self, IsTerminal},
    path::{self, Path},
    process::ExitCode,
};

use clap::Args;
use serde_json::json;
use toolpen_policy::resolve;
use toolpen_runtime::{Grant, GrantError, GrantOutcome, Granted, Options, RunningSession};

use crate::{
    Fatal,
    output::{complain, one_line, report_failure, say, say_json},
};

#[derive(Args)]
pub(crate) struct AllowArgs {
    /// What to allow
    #[arg(value_parser = ["host", "port", "read", "write"])]
    access: String,
    /// A host such as example.com:443, a port on this machine's loopback, or a path
    target: String,
    /// An id from `toolpen sessions`, or a part of one [default: the session in this workspace]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Also add it to the session's policy file, for later sessions
    #[arg(long)]
    save: bool,
}

pub(crate) fn sessions(options: &Options, json: bool) -> Result<ExitCode, Fatal> {
    let sessions = RunningSession::list(options)?;
    if json {
        say_json(&json!({ "sessions": sessions }));
    } else if sessions.is_empty() {
        say("No session is running in this profile");
    } else {
        sessions.iter().for_each(|session| say(&describe(session)));
    }
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn allow(options: &Options, args: AllowArgs, json: bool) -> Result<ExitCode, Fatal> {
    let is_path = matches!(&*args.access, "read" | "write");
    let target = if is_path { from_here(&args.target)? } else { args.target };
    let grant = Grant::parse(&args.access, &target)?;
    let session = choose(options, args.session.as_deref())?;
    let granted = match give(&session, &grant) {
        Err(GrantError::Forbidden(why)) => {
            report_failure(&why);
            return Ok(ExitCode::FAILURE);
        }
        outcome => outcome?,
    };
    if !json {
        say(&match granted.is_new {
            true => format!("Granted {} to the session {}", granted.grant, session.id),
            false => format!("The session {} has {} already", session.id, granted.grant),
        });
    }
    let saved = args.save.then(|| save::save(options, &session, &grant)).transpose();
    let saved =
        saved.map_err(|why| format!("the session has the grant, but it is not saved: {why}"))?;
    if json {
        let mut report = json!(granted);
        (report["session"], report["saved_in"]) = (json!(session.id), json!(saved));
        say_json(&report);
    } else if let Some(file) = saved {
        say(&format!("Saved in {file:?}"));
    }
    Ok(ExitCode::SUCCESS)
}

/// Says first if the grant needs a new sandbox. A person at a terminal can then keep the jobs.
fn give(session: &RunningSession, grant: &Grant) -> Result<Granted, GrantError> {
    let mut may_restart = false;
    loop {
        let jobs = match session.allow(grant.clone(), may_restart)? {
            GrantOutcome::Granted(granted) => return Ok(granted),
            GrantOutcome::NeedsNewSandbox(jobs) => jobs,
        };
        let ended = if jobs.is_empty() { "none is running".to_owned() } else { jobs.join(", ") };
        complain(&format!(
            "this grant needs a new sandbox, once the running calls are done. The directory, \
             exports and tasks stay. Temporary files go, and background jobs end ({ended})"
        ));
        may_restart = jobs.is_empty() || !io::stdin().is_terminal() || is_confirmed();
        if !may_restart {
            return Err(GrantError::Failed("nothing was granted".to_owned()));
        }
    }
}

fn is_confirmed() -> bool {
    complain("end those jobs? [y/N]");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).is_ok() && answer.trim_start().starts_with(['y', 'Y'])
}

/// A relative path starts here, as in any command. In a policy it would start at the workspace.
fn from_here(target: &str) -> Result<String, Fatal> {
    if target.is_empty() || target.starts_with(['/', '~', '$']) {
        return Ok(target.to_owned());
    }
    let path = path::absolute(target)?;
    let path = if target.contains("..") { resolve(&path) } else { path };
    Ok(path.to_str().ok_or("the path is not UTF-8; rename it")?.to_owned())
}

fn choose(options: &Options, id: Option<&str>) -> Result<RunningSession, Fatal> {
    let all = RunningSession::list(options)?;
    let named = options.workspace.as_ref().or(options.cwd.as_ref());
    let here = resolve(&named.map_or_else(env::current_dir, path::absolute)?);
    let around = all.iter().map(|session| &*session.workspace).filter(|it| here.starts_with(it));
    let workspace = around.max().map(Path::to_owned);
    let (mut matching, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|session| match id {
        Some(id) => !id.trim().is_empty() && session.id.contains(id.trim()),
        None => Some(&session.workspace) == workspace.as_ref(),
    });
    let which = id.map_or(format!("in {here:?}"), |id| format!("with the id {id:?}"));
    let (problem, choice) = match matching.len() {
        1 => return Ok(matching.remove(0)),
        0 if others.is_empty() => {
            return Err("no session is running in this profile; `toolpen run` and `toolpen call` \
                        take no grants, so give them a --policy file"
                .into());
        }
        0 => (format!("no session is running {which}"), others),
        count => (format!("{count} sessions are running {which}"), matching),
    };
    let lines: Vec<_> = choice.iter().map(describe).collect();
    Err(format!("{problem}; name one of these with --session:\n{}", lines.join("\n")).into())
}

fn describe(session: &RunningSession) -> String {
    let RunningSession { id, workspace, policy, grants, .. } = session;
    let more = match grants {
        0 => String::new(),
        1 => " and 1 grant".to_owned(),
        _ => format!(" and {grants} grants"),
    };
    one_line(&format!("{id}  {}  ({policy}{more})", workspace.display()))
}
