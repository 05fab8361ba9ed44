//! `process`: looks at, feeds and ends the jobs that `terminal` started in the background.

mod log;

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Tool;
use crate::{
    call::Call,
    outcome::{Failure, Outcome},
    shell::{Job, Progress},
};

const MAX_DATA_BYTES: usize = 1024 * 1024;
const DEFAULT_LINES: usize = 200;
const PREVIEW_CHARS: usize = 200;
/// The end of a job is shown with at least this much output, new or not.
const TAIL_CHARS: usize = 2000;

pub(crate) struct Process;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    List,
    Poll,
    Log,
    Wait,
    Kill,
    Write,
    Submit,
    Close,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    action: Action,
    /// From terminal. Not needed for list.
    session_id: Option<String>,
    /// For write and submit.
    data: Option<String>,
    /// Seconds to wait.
    timeout: Option<u64>,
    /// Lines that log skips; 0 is the start. Omit for the last lines.
    offset: Option<usize>,
    /// Lines for log (200).
    limit: Option<usize>,
}

impl Tool for Process {
    const NAME: &'static str = "process";
    const DESCRIPTION: &'static str = "Manage background jobs. poll gives status and new output; \
        log pages all output; wait blocks until exit; write sends to stdin, submit adds a newline, \
        close sends EOF.";
    const RUNS_PROGRAMS: bool = true;

    type Args = Args;
    type Output = Value;

    fn run(args: Args, call: &Call) -> Outcome<Value> {
        let result = run(&args, call);
        call.session.shell.leftovers.warn(call);
        Outcome { result, touched: Vec::new() }
    }
}

fn run(args: &Args, call: &Call) -> Result<Value, Failure> {
    let jobs = &call.session.shell.jobs;
    let job = || {
        let missing = || Failure::new("`session_id` is missing; the action `list` shows the ids");
        let id = args.session_id.as_deref().filter(|id| !id.is_empty()).ok_or_else(missing)?;
        let shown = &id[..id.floor_char_boundary(60)];
        jobs.find(id.trim()).ok_or_else(|| {
            Failure::new(format!("no job has the id {shown:?}; the action `list` shows the ids"))
                .with("status", "not_found")
        })
    };
    match args.action {
        Action::List => {
            Ok(json!({"processes": jobs.all().iter().map(|job| entry(job)).collect::<Vec<_>>()}))
        }
        Action::Poll => Ok(poll(&*job()?)),
        Action::Log => log(&*job()?, args, call),
        Action::Wait => wait(&*job()?, args.timeout, call),
        Action::Kill => Ok(kill(&*job()?)),
        Action::Write => write(&*job()?, args, "", call),
        Action::Submit => write(&*job()?, args, "\n", call),
        Action::Close => close(&*job()?, call),
    }
}

fn entry(job: &Job) -> Value {
    let progress = job.progress();
    let mut entry = heading(job, &progress);
    let details = json!({
        "cwd": job.cwd.to_string_lossy(),
        "pid": job.pid,
        "started_at": job.started_at,
        "uptime_seconds": job.uptime_seconds(&progress),
        "output_preview": progress.transcript.last_chars(PREVIEW_CHARS),
    });
    add(&mut entry, details);
    add(&mut entry, progress.end.map(|end| json!({"exit_code": end.exit_code})));
    if job.notify_on_complete {
        entry["notify_on_complete"] = true.into();
    }
    if !job.watch_patterns.is_empty() {
        entry["watch_patterns"] = json!(job.watch_patterns);
        entry["watch_hit"] = progress.watch_hit().into();
    }
    entry
}

fn poll(job: &Job) -> Value {
    let mut progress = job.progress();
    let (output, full_output) = progress.take_unread();
    let mut result = heading(job, &progress);
    let uptime = job.uptime_seconds(&progress);
    add(&mut result, json!({"pid": job.pid, "uptime_seconds": uptime, "output_preview": output}));
    add(&mut result, progress.end);
    add(&mut result, full_output);
    add_blocked(&mut result, job, &progress);
    result
}

fn log(job: &Job, args: &Args, call: &Call) -> Result<Value, Failure> {
    let limit = args.limit.unwrap_or(DEFAULT_LINES);
    if limit == 0 {
        return Err(Failure::new("`limit` is 0; ask for at least 1 line"));
    }
    let mut progress = job.progress();
    let mut result = heading(job, &progress);
    let max_chars = call.session.settings.max_output_chars;
    add(&mut result, log::page(&mut progress.transcript, args.offset, limit, max_chars));
    Ok(result)
}

fn wait(job: &Job, timeout: Option<u64>, call: &Call) -> Result<Value, Failure> {
    let settings = &call.session.settings;
    let asked = timeout.unwrap_or(settings.terminal_timeout);
    if asked == 0 {
        return Err(Failure::new("`timeout` is 0; wait at least 1 second, or use `poll`"));
    }
    let seconds = asked.min(settings.max_foreground_timeout.max(settings.terminal_timeout));
    let mut progress = job.wait(Duration::from_secs(seconds), call.cancel);
    if call.cancel.is_requested() {
        // The new output stays unread, for a call whose result is wanted.
        let output = progress.transcript.last_chars(TAIL_CHARS);
        return Ok(json!({"status": "interrupted", "command": job.command, "output": output}));
    }
    let mut result = json!({"status": "exited", "command": job.command});
    add_outcome(&mut result, job, &mut progress);
    if progress.end.is_none() {
        result["status"] = "timeout".into();
        result["timeout_note"] = format!("Waited {seconds}s; the job still runs.").into();
    } else if seconds < asked {
        result["timeout_note"] = format!("`timeout` was lowered to the limit, {seconds}s.").into();
    }
    Ok(result)
}

fn kill(job: &Job) -> Value {
    let mut result = if job.kill() {
        json!({"status": "killed", "session_id": job.id})
    } else {
        json!({"status": "already_exited", "command": job.command})
    };
    add_outcome(&mut result, job, &mut job.progress());
    result
}

fn write(job: &Job, args: &Args, ending: &str, call: &Call) -> Result<Value, Failure> {
    let data = args.data.as_deref().unwrap_or_default();
    if data.len() > MAX_DATA_BYTES {
        return Err(failed("`data` is over the limit of 1 MiB; send it in parts"));
    }
    check_running(job)?;
    let data = [data, ending].concat();
    job.write(data.as_bytes(), call.cancel)
        .map_err(|stop| failed(stop.why).with("bytes_written", stop.written))?;
    Ok(json!({"status": "ok", "bytes_written": data.len()}))
}

fn close(job: &Job, call: &Call) -> Result<Value, Failure> {
    check_running(job)?;
    job.close_input(call.cancel).map_err(|stop| failed(stop.why))?;
    Ok(json!({"status": "ok", "message": "EOF sent"}))
}

fn check_running(job: &Job) -> Result<(), Failure> {
    if job.is_running() {
        return Ok(());
    }
    Err(Failure::new("the job has ended; `log` shows its output").with("status", "already_exited"))
}

fn failed(message: &str) -> Failure {
    Failure::new(message).with("status", "error")
}

fn heading(job: &Job, progress: &Progress) -> Value {
    let status = if progress.end.is_some() { "exited" } else { "running" };
    json!({"session_id": job.id, "command": job.command, "status": status})
}

fn add_outcome(result: &mut Value, job: &Job, progress: &mut Progress) {
    let (unread, full_output) = progress.take_unread();
    let tail = progress.transcript.last_chars(TAIL_CHARS);
    let is_enough = full_output.is_some() || unread.len() >= tail.len();
    result["output"] = if is_enough { &unread } else { tail }.into();
    add(result, progress.end);
    add(result, full_output);
    add_blocked(result, job, progress);
}

fn add_blocked(result: &mut Value, job: &Job, progress: &Progress) {
    let blocked = job.blocked(progress);
    if !blocked.is_empty() {
        result["blocked"] = json!(blocked);
    }
}

/// Adds the keys of `more`, if it has any.
fn add(result: &mut Value, more: impl Serialize) {
    if let (Value::Object(result), Ok(Value::Object(more))) = (result, serde_json::to_value(more)) {
        result.extend(more);
    }
}
