//! Starts a command as a background job.

use toolpen_protocol::tools::terminal::{Args, Output, Started};

use super::start::{failed, find_bash, not_run};
use crate::{
    blocked::JobExplainer,
    call::Call,
    outcome::Failure,
    shell::{
        Cap, Context, Explainer, Launch, StartError, Touches, Use, add_command_paths,
        check_patterns,
    },
};

const SILENT: &str = "No notice will come. Use process (wait or poll) to learn how it ends.";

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
        transcript: call.session.transcript(),
        cap: Cap::Chars(call.session.settings.max_output_chars),
        notices: call.session.notices.clone(),
        explainer: JobExplainer::new(&args.command, &context, call.session).map(|it| {
            Box::new(move |output: &str, failed, refusals| it.explain(output, failed, refusals))
                as Explainer
        }),
    };
    let job = call.session.jobs.start(launch).map_err(|error| match error {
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
