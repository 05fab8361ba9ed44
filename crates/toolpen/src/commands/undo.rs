//! `toolpen changes`, `undo` and `redo`.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::Args;
use serde_json::{Value, json};
use toolpen_checkpoint::{Change, Changes, History, Omission, Restored, Selection, SessionChanges};
use toolpen_policy::{normalize, resolve};
use toolpen_runtime::{Config, Options, audit};

use super::items;
use crate::{
    Fatal,
    output::{one_line, say, say_bytes, say_json},
};

/// Of one list, in the readable form.
const MAX_LINES: usize = 50;
const MAX_LEFT_OUT: usize = 8;
const MAX_COMMAND_CHARS: usize = 200;

#[derive(Args)]
pub(crate) struct ChangesArgs {
    /// The session [default: the last one that changed anything in this workspace]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only this call's changes. N is its number in the audit log
    #[arg(long, value_name = "N")]
    call: Option<u64>,
    /// Print a patch that `git apply` takes
    #[arg(long)]
    diff: bool,
}

#[derive(Args)]
pub(crate) struct UndoArgs {
    /// The session [default: the last one that changed anything in this workspace]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only the changes of call N and the later calls
    #[arg(long, value_name = "N")]
    to: Option<u64>,
    /// Show what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also overwrite what has changed since. It is saved first, and `toolpen redo` brings it back
    #[arg(long)]
    force: bool,
    /// Only these files and folders
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

#[derive(Args)]
pub(crate) struct RedoArgs {
    /// The session [default: the one that was last undone in this workspace]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Also overwrite what has changed since. It is saved first, and the next redo brings it back
    #[arg(long)]
    force: bool,
}

pub(crate) fn changes(options: &Options, args: ChangesArgs, json: bool) -> Result<ExitCode, Fatal> {
    let (config, mut history) = open(options, args.session.as_deref())?;
    let redo = redo_command(args.session.as_deref());
    let (Some(session), Some(history)) = (choose(&mut history, args.session)?, &history) else {
        match (json, args.diff) {
            (true, _) => say_json(&json!({ "session": null, "changes": [], "not_covered": [] })),
            (_, true) => {}
            _ => say(&nothing_on_record(&config)),
        }
        return Ok(ExitCode::SUCCESS);
    };
    let selection = Selection { from_call: args.call, to_call: args.call, paths: Vec::new() };
    let patch = args.diff.then(|| history.patch(&session, &selection)).transpose()?;
    if let (Some(patch), false) = (&patch, json) {
        say_bytes(patch);
        return Ok(ExitCode::SUCCESS);
    }
    let (Changes { changes, not_covered, .. }, left_out) =
        (session.list(&selection), history.left_out(&session));
    let mut commands = commands_of(&config, &session.id);
    let calls: BTreeSet<_> = changes.iter().filter_map(|change| change.call).collect();
    if json {
        let calls =
            calls.iter().map(|call| json!({ "call": call, "command": commands.remove(call) }));
        let mut all = json!({
            "session": session.id, "changes": changes, "calls": Vec::from_iter(calls),
            "unfinished": session.unfinished, "not_covered": not_covered, "left_out": left_out,
        });
        if let Some(patch) = patch {
            all["diff"] = String::from_utf8_lossy(&patch).into();
        }
        say_json(&all);
        return Ok(ExitCode::SUCCESS);
    }
    say(&format!("Session {}", session.id));
    for call in calls {
        let note = if session.unfinished == Some(call) { " (not finished)" } else { "" };
        say(&format!("\n#{call}{note} {}", one_line(&commands.remove(&call).unwrap_or_default())));
        list(changes.iter().filter(|it| it.call == Some(call)).map(change_line));
    }
    match (changes.is_empty(), session.has_undone()) {
        (true, true) => say(&format!("Its changes have been undone. `{redo}` brings them back.")),
        (true, false) => say("There is no change here that can be undone."),
        _ => {}
    }
    list_omissions("Changed, but not covered, so this cannot be undone:", &not_covered);
    if !left_out.is_empty() {
        let named = left_out.iter().take(MAX_LEFT_OUT).map(|it| one_line(&it.path));
        let more = (left_out.len() > MAX_LEFT_OUT).then(|| more(left_out.len() - MAX_LEFT_OUT));
        let paths = Vec::from_iter(named.chain(more)).join(", ");
        say(&format!("\nNot covered by checkpoints: {paths}"));
    }
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn undo(options: &Options, args: UndoArgs, json: bool) -> Result<ExitCode, Fatal> {
    let (config, mut history) = open(options, args.session.as_deref())?;
    let redo = redo_command(args.session.as_deref());
    let paths = args.paths.iter().map(|path| inside(config.policy().workspace(), path));
    let selection =
        Selection { from_call: args.to, to_call: None, paths: paths.collect::<Result<_, _>>()? };
    let _lock = history.as_ref().map(History::lock).transpose()?;
    let (Some(mut session), Some(history)) = (choose(&mut history, args.session)?, &mut history)
    else {
        return Ok(report(None, &Restored::default(), &nothing_on_record(&config), json));
    };
    // What has been undone is no longer listed, and an undo must be able to run again.
    for path in selection.paths.iter().filter(|_| !session.has_undone()) {
        let only = Selection { paths: vec![path.clone()], ..selection };
        let Changes { changes, not_covered, .. } = session.list(&only);
        if changes.is_empty() && not_covered.is_empty() {
            let id = &session.id;
            return Err(format!(
                "session {id} has no change to undo at {path:?}; see `toolpen changes`"
            )
            .into());
        }
    }
    let done = history.undo(&mut session, &selection, args.force, args.dry_run)?;
    let id = &session.id;
    let heading = match (done.restored.is_empty(), args.dry_run) {
        (false, true) => format!("An undo of session {id} would change these:"),
        (false, false) => format!("Undid changes of session {id}. `{redo}` takes this back."),
        (true, _) => {
            let earlier = history.sessions()?.into_iter().rfind(|other| other < id);
            let hint = earlier.map(|id| format!(" For the session before, add --session {id}."));
            let hint = hint.filter(|_| done.conflicts.is_empty()).unwrap_or_default();
            let calls = args.to.map(|call| format!(" from call {call} on")).unwrap_or_default();
            format!("Nothing was undone in session {id}{calls}.{hint}")
        }
    };
    Ok(report(Some(id), &done, &heading, json))
}

pub(crate) fn redo(options: &Options, args: RedoArgs, json: bool) -> Result<ExitCode, Fatal> {
    let (_, mut history) = open(options, args.session.as_deref())?;
    let _lock = history.as_ref().map(History::lock).transpose()?;
    let named = args.session.map(|id| choose(&mut history, Some(id))).transpose()?.flatten();
    let redo = |history: &mut History| history.redo(named.map(|it| it.id), args.force);
    Ok(match history.as_mut().map(redo).transpose()?.flatten() {
        Some((id, done)) => {
            let verb =
                if done.restored.is_empty() { "Nothing was redone in" } else { "Redid changes of" };
            report(Some(&id), &done, &format!("{verb} session {id}."), json)
        }
        None => report(None, &Restored::default(), "There is no undo to take back.", json),
    })
}

/// A session that was named may be another workspace's, and its undo may not be the latest.
fn redo_command(named: Option<&str>) -> String {
    named.map_or("toolpen redo".to_owned(), |id| format!("toolpen redo --session {id}"))
}

fn open(options: &Options, session: Option<&str>) -> Result<(Config, Option<History>), Fatal> {
    let mut config = options.resolve()?;
    if let Some(found) = other_workspace(&config, session).filter(|_| options.workspace.is_none()) {
        let mut options = options.clone();
        options.workspace = Some(found);
        config = options.resolve()?;
    }
    let location = config.checkpoint_location(config.policy().workspace());
    let history = History::open(&location, config.policy().clone())
        .map_err(|error| format!("the checkpoints cannot be opened: {error}"))?;
    Ok((config, history))
}

/// A session's id says which workspace is meant. And after `rm -rf .git`, a workspace is no longer
/// found from a folder inside it, so the folders above are tried.
fn other_workspace(config: &Config, session: Option<&str>) -> Option<PathBuf> {
    let workspace = config.policy().workspace();
    let has_store = |folder: &&Path| config.checkpoint_location(folder).exists();
    let found = match session {
        Some(id) => config.checkpoint_location(workspace).workspace_of(id)?,
        None if !config.workspace_is_implied() || workspace.join(".git").exists() => return None,
        None => workspace.ancestors().find(has_store)?.to_owned(),
    };
    (found != workspace).then_some(found)
}

fn choose(
    history: &mut Option<History>,
    id: Option<String>,
) -> Result<Option<SessionChanges>, Fatal> {
    let known = history.as_ref().map(History::sessions).transpose()?.unwrap_or_default();
    match (history, id) {
        (Some(history), None) => Ok(history.last_session()?),
        (None, None) => Ok(None),
        (Some(history), Some(id)) if known.contains(&id) => Ok(Some(history.session(&id)?)),
        (_, Some(id)) => {
            let latest = known[known.len().saturating_sub(5)..].join(", ");
            let remedy = match &*latest {
                "" => "check --workspace and --profile".to_owned(),
                _ => format!("the latest that did are {latest}"),
            };
            Err(format!("no session {id:?} has changed this workspace; {remedy}").into())
        }
    }
}

fn nothing_on_record(config: &Config) -> String {
    format!("No session on record has changed anything in {:?}.", config.policy().workspace())
}

/// A path from the command line, relative to the workspace. It need not exist, and may be a link.
fn inside(workspace: &Path, path: &Path) -> Result<PathBuf, Fatal> {
    let here = env::current_dir()?;
    let base = if here.starts_with(workspace) { &here } else { workspace };
    let relative = |absolute: &Path| absolute.strip_prefix(workspace).ok().map(Path::to_owned);
    let by_real_folder = |absolute: PathBuf| {
        relative(&resolve(absolute.parent()?).join(absolute.file_name()?))
            .or_else(|| relative(&resolve(&absolute)))
    };
    let found = [&here, base]
        .into_iter()
        .map(|base| normalize(&base.join(path)))
        .find_map(|it| relative(&it).or_else(|| by_real_folder(it)));
    found.ok_or_else(|| format!("{path:?} is outside the workspace {workspace:?}").into())
}

/// What each call ran, as the audit log has it, with secrets masked. A pruned log gives none.
fn commands_of(config: &Config, session: &str) -> BTreeMap<u64, String> {
    let mut commands = BTreeMap::new();
    let _ = audit::read(&config.audit_log_of(session), None, |record| {
        let record = Value::from(record);
        let (Some(call), Some(tool)) = (record["seq"].as_u64(), record["tool"].as_str()) else {
            return;
        };
        let arguments = &record["arguments"];
        let text =
            ["command", "code", "path", "action"].iter().filter_map(|key| arguments[key].as_str());
        let words = items(&arguments["argv"]).filter_map(Value::as_str);
        let command = Vec::from_iter([tool].into_iter().chain(text).chain(words)).join(" ");
        commands.insert(call, command.chars().take(MAX_COMMAND_CHARS).collect());
    });
    commands
}

fn report(session: Option<&str>, done: &Restored, heading: &str, json: bool) -> ExitCode {
    if json {
        let mut all = json!(done);
        all["session"] = session.into();
        say_json(&all);
    } else {
        say(heading);
        list(done.restored.iter().map(change_line));
        list_omissions("Conflicts, which were left alone:", &done.conflicts);
        if !done.conflicts.is_empty() {
            say("--force saves what has changed since, and then overwrites it.");
        }
        list_omissions("Not covered, and left as it is:", &done.not_covered);
    }
    ExitCode::from(u8::from(!done.conflicts.is_empty()))
}

fn change_line(change: &Change) -> String {
    format!("{:<9}{}", change.kind.name(), one_line(&change.path))
}

/// Each is named, however many there are.
fn list_omissions(heading: &str, omissions: &[Omission]) {
    if !omissions.is_empty() {
        say(&format!("\n{heading}"));
        omissions.iter().for_each(|it| say(&format!("  {}: {}", one_line(&it.path), it.reason)));
    }
}

fn list(mut lines: impl Iterator<Item = String>) {
    lines.by_ref().take(MAX_LINES).for_each(|line| say(&format!("  {line}")));
    if let rest @ 1.. = lines.count() {
        say(&format!("  {}, which --json lists", more(rest)));
    }
}

fn more(count: usize) -> String {
    format!("and {count} more")
}
