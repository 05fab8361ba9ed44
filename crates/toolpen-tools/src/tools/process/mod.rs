//! `process`: looks at, feeds and ends the jobs that `terminal` started in the background.

mod log;

use std::time::Duration;

use toolpen_protocol::tools::process::{
    self, Action, Args, Failed, Heading, Listed, Output, Polled, Waited,
};

use crate::{
    call::Call,
    outcome::{Failure, Outcome},
    shell::{Job, Progress},
    tool::Tool,
};

const MAX_DATA_BYTES: usize = 1024 * 1024;
const DEFAULT_LINES: usize = 200;
const PREVIEW_CHARS: usize = 200;
/// The end of a job is shown with at least this much output, new or not.
const TAIL_CHARS: usize = 2000;

pub(crate) struct Process;

impl Tool for Process {
    const NAME: &'static str = process::NAME;
    const RUNS_PROGRAMS: bool = true;

    type Args = Args;
    type Output = Output;

    fn run(args: Args, call: &Call) -> Outcome<Output> {
        Outcome { result: run(&args, call), touched: Vec::new() }
    }
}

fn run(args: &Args, call: &Call) -> Result<Output, Failure> {
    let jobs = &call.session.jobs;
    let job = || {
        let missing = || Failure::new("`session_id` is missing; the action `list` shows the ids");
        let id = args.session_id.as_deref().ok_or_else(missing)?;
        let shown = &id[..id.floor_char_boundary(60)];
        jobs.find(id.trim()).ok_or_else(|| {
            failed(
                format!("no job has the id {shown:?}; the action `list` shows the ids"),
                "not_found",
            )
        })
    };
    match args.action {
        Action::List => {
            Ok(Output::List { processes: jobs.all().iter().map(|job| listed(job)).collect() })
        }
        Action::Poll => Ok(Output::Poll(poll(&*job()?))),
        Action::Log => log(&*job()?, args, call),
        Action::Wait => wait(&*job()?, args.timeout, call).map(Output::Waited),
        Action::Kill => Ok(Output::Waited(kill(&*job()?))),
        Action::Write => write(&*job()?, args, "", call),
        Action::Submit => write(&*job()?, args, "\n", call),
        Action::Close => close(&*job()?, call),
    }
}

fn listed(job: &Job) -> Listed {
    let progress = job.progress();
    Listed {
        heading: heading(job, &progress),
        cwd: job.cwd.to_string_lossy().into_owned(),
        pid: job.pid,
        started_at: job.started_at.clone(),
        uptime_seconds: job.uptime_seconds(&progress),
        output_preview: progress.transcript.last_chars(PREVIEW_CHARS).to_owned(),
        exit_code: progress.end.map(|end| end.exit_code),
        notify_on_complete: job.notify_on_complete,
        watch_patterns: job.watch_patterns.clone(),
        watch_hit: (!job.watch_patterns.is_empty()).then(|| progress.watch_hit()),
    }
}

fn poll(job: &Job) -> Polled {
    let mut progress = job.progress();
    let (output_preview, full_output) = progress.take_unread();
    Polled {
        heading: heading(job, &progress),
        pid: job.pid,
        uptime_seconds: job.uptime_seconds(&progress),
        output_preview,
        end: progress.end,
        full_output,
        blocked: job.blocked(&progress),
    }
}

fn log(job: &Job, args: &Args, call: &Call) -> Result<Output, Failure> {
    let limit = args.limit.unwrap_or(DEFAULT_LINES);
    let mut progress = job.progress();
    let max_chars = call.session.settings.max_output_chars;
    let page = log::page(&mut progress.transcript, args.offset, limit, max_chars);
    Ok(Output::Log { heading: heading(job, &progress), page })
}

fn wait(job: &Job, timeout: Option<u64>, call: &Call) -> Result<Waited, Failure> {
    let settings = &call.session.settings;
    let asked = timeout.unwrap_or(settings.terminal_timeout);
    let seconds = asked.min(settings.max_foreground_timeout.max(settings.terminal_timeout));
    let mut progress = job.wait(Duration::from_secs(seconds), call.cancel);
    let command = Some(job.command.clone());
    if call.cancel.is_requested() {
        // The new output stays unread, for a call whose result is wanted.
        let output = progress.transcript.last_chars(TAIL_CHARS).to_owned();
        return Ok(Waited { status: "interrupted", command, output, ..Waited::default() });
    }
    let (status, timeout_note) = if progress.end.is_none() {
        ("timeout", Some(format!("Waited {seconds}s; the job still runs.")))
    } else {
        (
            "exited",
            (seconds < asked).then(|| format!("`timeout` was lowered to the limit, {seconds}s.")),
        )
    };
    Ok(Waited { status, command, timeout_note, ..news(job, &mut progress) })
}

fn kill(job: &Job) -> Waited {
    let was_running = job.kill();
    let news = news(job, &mut job.progress());
    if was_running {
        Waited { status: "killed", session_id: Some(job.id.clone()), ..news }
    } else {
        Waited { status: "already_exited", command: Some(job.command.clone()), ..news }
    }
}

fn write(job: &Job, args: &Args, ending: &str, call: &Call) -> Result<Output, Failure> {
    let data = args.data.as_deref().unwrap_or_default();
    if data.len() > MAX_DATA_BYTES {
        return Err(failed("`data` is over the limit of 1 MiB; send it in parts", "error"));
    }
    check_running(job)?;
    let data = [data, ending].concat();
    job.write(data.as_bytes(), call.cancel).map_err(|stop| {
        Failure::new(stop.why).with(Failed { status: "error", bytes_written: Some(stop.written) })
    })?;
    Ok(Output::Written { status: "ok", bytes_written: data.len() })
}

fn close(job: &Job, call: &Call) -> Result<Output, Failure> {
    check_running(job)?;
    job.close_input(call.cancel).map_err(|stop| failed(stop.why, "error"))?;
    Ok(Output::Closed { status: "ok", message: "EOF sent" })
}

fn check_running(job: &Job) -> Result<(), Failure> {
    if job.is_running() {
        return Ok(());
    }
    Err(failed("the job has ended; `log` shows its output", "already_exited"))
}

fn failed(message: impl Into<String>, status: &'static str) -> Failure {
    Failure::new(message).with(Failed { status, bytes_written: None })
}

fn heading(job: &Job, progress: &Progress) -> Heading {
    let status = if progress.end.is_some() { "exited" } else { "running" };
    Heading { session_id: job.id.clone(), command: job.command.clone(), status }
}

/// What the job has printed and met since it was last asked, and its end if it has one.
fn news(job: &Job, progress: &mut Progress) -> Waited {
    let (unread, full_output) = progress.take_unread();
    let tail = progress.transcript.last_chars(TAIL_CHARS);
    let is_enough = full_output.is_some() || unread.len() >= tail.len();
    Waited {
        output: if is_enough { unread } else { tail.to_owned() },
        end: progress.end,
        full_output,
        blocked: job.blocked(progress),
        ..Waited::default()
    }
}
