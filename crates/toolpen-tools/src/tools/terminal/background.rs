//! Starts a command as a background job.

use serde::Serialize;

use super::{Args, Output, failed, find_bash, not_run};
use crate::{
    call::Call,
    outcome::Failure,
    shell::{Context, Launch, StartError, Touches, Use, add_command_paths, check_patterns},
};

const SILENT: &str = "No notice will come. Use process (wait or poll) to learn how it ends.";

#[derive(Serialize)]
pub(super) struct Started {
    session_id: String,
    pid: i32,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    notify_on_complete: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    watch_patterns: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<&'static str>,
}

pub(super) fn start(
    args: &Args,
    mut context: Context,
    call: &Call,
    touched: &mut Touches,
) -> Result<Output, Failure> {
    let refused = |message: &str| not_run(Failure::new(message), "error");
    check_patterns(args.patterns()).map_err(refused)?;
    // Python would hold back what it prints to a pipe until the job ends.
    context.env.entry("PYTHONUNBUFFERED".into()).or_insert_with(|| "1".into());
    let launch = Launch {
        bash: find_bash(call).map_err(|error| failed(&error, &context))?,
        command: &args.command,
        context: &context,
        pty: args.pty,
        notify_on_complete: args.notify_on_complete,
        watch_patterns: args.patterns(),
    };
    let job = call.session.shell.jobs.start(launch, call.session).map_err(|error| match error {
        StartError::Spawn(error) => failed(&error, &context),
        StartError::TooMany => refused(&error.to_string()),
    })?;
    touched.add(&context.cwd, Use::Named);
    add_command_paths(&args.command, &context, touched);
    let started = Started {
        session_id: job.id.clone(),
        pid: job.pid,
        notify_on_complete: job.notify_on_complete,
        watch_patterns: job.watch_patterns.clone(),
        hint: (!job.notify_on_complete && job.watch_patterns.is_empty()).then_some(SILENT),
    };
    Ok(Output {
        output: "Background process started".to_owned(),
        job: Some(started),
        ..Output::default()
    })
}
