//! `execute_code`: runs a Python script that may call the other tools.

mod interpreter;
mod mailbox;
mod opened;
mod process;
mod script_folder;
mod subcalls;

use std::time::{Duration, Instant};

use toolpen_protocol::{
    CodeMode,
    tools::execute_code::{self, Args, Failed, Output},
};
use toolpen_sandbox::process::{Exit, SpawnError};

pub(crate) use self::process::SparePython;
use self::{process::Python, script_folder::ScriptFolder};
use crate::{
    blocked::{self, Attempt},
    call::Call,
    outcome::{Failure, Outcome},
    session_state::SessionState,
    shell::{CUT_SHORT, Ending, Excerpt, StartConditions, Touches, Use, watch},
    tool::Tool,
};

const MAX_CODE_BYTES: usize = 4 * 1024 * 1024;
/// As Python reports a child that `SIGTERM` ended.
const TERMINATED: i32 = -15;

pub(crate) struct ExecuteCode;

impl Tool for ExecuteCode {
    const NAME: &'static str = execute_code::NAME;
    const RUNS_PROGRAMS: bool = true;

    type Args = Args;
    type Output = Output;

    fn run(args: Args, call: &Call) -> Outcome<Output> {
        let mut touched = Touches::default();
        let result = run(&args.code, call, &mut touched);
        call.session.spare_python.pace.note_end();
        Outcome { result, touched: touched.into_paths() }
    }
}

fn run(code: &str, call: &Call, touched: &mut Touches) -> Result<Output, Failure> {
    if code.trim().is_empty() {
        return Err(Failure::new("`code` is empty; send the Python source to run"));
    }
    if code.len() > MAX_CODE_BYTES {
        return Err(Failure::new("`code` is over the limit of 4 MiB; put large data in a file"));
    }
    let not_run = |message: String| Failure::new(message).with(Failed { status: "error" });
    let mut context = call.session.shell.context(call.cwd());
    let python = match call.session.settings.code_mode {
        CodeMode::Project => {
            touched.add(&context.cwd, Use::Named);
            interpreter::of_project(&mut context, call)
                .ok_or("no python3 is on PATH; export a PATH or VIRTUAL_ENV that has one")
        }
        CodeMode::Strict => interpreter::of_system(&mut context, call)
            .ok_or("the system has no python3; install it, or use the terminal"),
    };
    let python = python.map_err(|message| not_run(message.to_owned()))?;
    let (conditions, started) = (StartConditions::new(&python, &context), Instant::now());
    let spare = call.session.spare_python.take(&conditions);
    if call.session.spare_python.pace.is_hurried() {
        refill(call.session, &conditions);
    }
    let spare = spare.and_then(|spare| spare.run(&python, code));
    let (running, folder) =
        spare.map_or_else(|| start(&conditions, code, call), Ok).map_err(not_run)?;
    let (context, refusals) = (running.context.clone(), running.tree.refusals());

    let script = || execute(running, started, call);
    let served = subcalls::serve_during(&folder.mailbox, call, script);
    folder.report.add_to(touched);
    call.after_reply(move |session| refill(session, &conditions));
    let output = served
        .map_err(SpawnError::from)
        .and_then(|(output, tool_calls_made)| Ok(Output { tool_calls_made, ..output? }))
        .map_err(|error| not_run(format!("{python:?} did not run: {error}")))?;
    let attempt = Attempt {
        source: code,
        context: &context,
        touches: touched,
        output: &output.output,
        failed: output.exit_code > 0,
        refusals,
    };
    Ok(Output { blocked: blocked::explain(&attempt, call.session), ..output })
}

fn refill(session: &SessionState, like: &StartConditions) {
    let conditions = StartConditions::new(&like.program, &like.context);
    session.spare_python.refill(conditions, session.policy.limits(), |conditions| {
        SparePython::start(conditions, &session.scratch, &session.settings)
    });
}

fn start(
    conditions: &StartConditions,
    code: &str,
    call: &Call,
) -> Result<(Python, ScriptFolder), String> {
    let scratch = &call.session.scratch;
    let folder = ScriptFolder::new(scratch).and_then(|folder| folder.put(code).map(|()| folder));
    let folder =
        folder.map_err(|error| format!("cannot save the script in {scratch:?}: {error}"))?;
    let python = Python::start(conditions, &folder, &call.session.settings, None);
    Ok((python.map_err(|error| format!("{:?} did not run: {error}", conditions.program))?, folder))
}

fn execute(python: Python, started: Instant, call: &Call) -> Result<Output, SpawnError> {
    let Python { mut tree, mut stdout, mut stderr, .. } = python;
    let timeout = Duration::from_secs(call.session.settings.code_timeout);
    let ending = watch(&mut tree, &mut [&mut stdout, &mut stderr], timeout, call.cancel)?;
    // The script may have met the kernel's ceiling and left between two of the watchdog's looks.
    call.session.watchdog.iter().for_each(toolpen_sandbox::Watchdog::inspect);
    if stdout.is_cut_short {
        call.warn(CUT_SHORT);
    }
    Ok(describe(ending, stdout.finish(), &stderr.finish().text, started.elapsed(), timeout))
}

fn describe(
    ending: Ending,
    stdout: Excerpt,
    stderr: &str,
    duration: Duration,
    timeout: Duration,
) -> Output {
    let (status, exit_code, cause) = match ending {
        Ending::Exited(Exit::Code(0)) => ("success", 0, None),
        Ending::Exited(Exit::Code(code)) => ("error", code, Some(format!("exited with {code}"))),
        Ending::Exited(Exit::Signal(signal)) => {
            ("error", -signal, Some(format!("was killed by signal {signal}")))
        }
        Ending::TimedOut => {
            ("timeout", TERMINATED, Some(format!("timed out after {}s", timeout.as_secs())))
        }
        Ending::Cancelled => ("interrupted", TERMINATED, Some("was interrupted".to_owned())),
    };
    let mut error = cause.map(|cause| format!("Script {cause}"));
    let mut output = stdout.text;
    if !stderr.is_empty() {
        output.extend(["\n--- stderr ---\n", stderr]);
    }
    match (ending, &mut error) {
        (Ending::TimedOut | Ending::Cancelled, Some(notice)) => output.extend(["\n[", notice, "]"]),
        (Ending::Exited(Exit::Code(_)), Some(error)) if !stderr.trim().is_empty() => {
            stderr.clone_into(error);
        }
        _ => {}
    }
    let truncated = stdout.omitted > 0;
    Output {
        status,
        output,
        exit_code,
        tool_calls_made: 0,
        duration_seconds: (duration.as_secs_f64() * 100.0).round() / 100.0,
        stdout_truncated: truncated,
        stdout_bytes_captured: stdout.total - stdout.omitted,
        stdout_bytes_total: stdout.total,
        stdout_bytes_omitted: stdout.omitted,
        warning: truncated
            .then_some("The middle of stdout was left out; print less, or write a file."),
        error,
        blocked: Vec::new(),
    }
}
