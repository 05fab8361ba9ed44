//! `terminal`: runs a bash command in the session's directory, with the session's exports.

mod background;
mod meaning;
mod start;

use std::{
    ffi::OsStr,
    os::fd::{AsFd, OwnedFd},
    time::Duration,
};

use toolpen_policy::{Access, Target};
use toolpen_protocol::tools::terminal::{self, Args, Output};
use toolpen_sandbox::broker::Refusals;
use toolpen_sandbox::process::{Exit, SpawnError};

use self::start::{failed, find_bash, not_run};
use super::SparePython;
use crate::{
    blocked::{self, Attempt},
    call::Call,
    outcome::{Failure, Outcome},
    session_state::SessionState,
    shell::{
        Bash, CUT_SHORT, Cap, Context, Ending, SpareBash, StartConditions, Stream, Touches, Use,
        adapt_to_pty, add_command_paths, empty_input, watch,
    },
    tool::Tool,
};

const MAX_COMMAND_BYTES: usize = 4 * 1024 * 1024;

// The exit codes of timeout(1), and of a shell that is interrupted.
const TIMED_OUT: i32 = 124;
const INTERRUPTED: i32 = 130;

pub(crate) struct Terminal;

impl Tool for Terminal {
    const NAME: &'static str = terminal::NAME;
    const RUNS_PROGRAMS: bool = true;

    type Args = Args;
    type Output = Output;

    fn run(args: Args, call: &Call) -> Outcome<Output> {
        let mut touched = Touches::default();
        let result = run(&args, call, &mut touched);
        call.session.spare_bash.pace.note_end();
        Outcome { result, touched: touched.into_paths() }
    }
}

fn run(args: &Args, call: &Call, touched: &mut Touches) -> Result<Output, Failure> {
    let seconds = timeout_seconds(args, call)?;
    check_request(args).map_err(|message| not_run(Failure::new(message), "error"))?;
    let workdir = args.workdir.as_deref();
    let cwd = match workdir {
        Some(workdir) => {
            let folder = toolpen_policy::resolve(&call.absolute(workdir));
            touched.add(&folder, Use::Named);
            let verdict = call.session.policy.check(Access::Read, Target::folder(&folder));
            verdict.map_err(|denial| not_run(denial.into(), "blocked"))?;
            folder
        }
        None => call.cwd(),
    };
    let shell = &call.session.shell;
    let mut before = shell.context(cwd);
    if args.pty {
        adapt_to_pty(&mut before);
    }
    // `pgrep python` must not find it.
    call.session.spare_python.retire().into_iter().for_each(SparePython::end);
    if args.background {
        return background::start(args, before, call, touched);
    }
    if args.notify_on_complete || !args.patterns().is_empty() {
        call.warn("`notify_on_complete` and `watch_patterns` do nothing without `background`.");
    }
    let (ending, stream, after, refusals) =
        execute(args, &before, seconds, call, touched).map_err(|error| failed(&error, &before))?;
    if stream.is_cut_short {
        call.warn(CUT_SHORT);
    }
    let (output, full_output) = stream.finish_with_whole();

    let (exit_code, notice) = match ending {
        Ending::Exited(Exit::Code(code)) => (code, String::new()),
        Ending::Exited(Exit::Signal(signal)) => (128 + signal, String::new()),
        Ending::TimedOut => (TIMED_OUT, format!("\n[Command timed out after {seconds}s]")),
        Ending::Cancelled => (INTERRUPTED, "\n[Command interrupted]".to_owned()),
    };
    let exit_code_meaning = meaning::of_exit_code(&args.command, exit_code);
    let attempt = Attempt {
        source: &args.command,
        context: after.as_ref().unwrap_or(&before),
        touches: touched,
        output: &output.text,
        failed: matches!(ending, Ending::Exited(Exit::Code(1..))),
        refusals,
    };
    let blocked = blocked::explain(&attempt, call.session);
    touched.add(&after.as_ref().unwrap_or(&before).cwd, Use::Named);
    if let Some(mut after) = after {
        if workdir.is_some() {
            forget_moves(&before, &mut after);
        }
        shell.carry_over(&before, after, |warning| call.warn(warning));
    }
    Ok(Output {
        output: [output.text.trim_end_matches('\n'), &notice]
            .concat()
            .trim_start_matches('\n')
            .into(),
        exit_code,
        error: (),
        exit_code_meaning,
        blocked,
        full_output,
        job: None,
    })
}

fn timeout_seconds(args: &Args, call: &Call) -> Result<u64, Failure> {
    let longest = call.session.settings.max_foreground_timeout;
    match args.timeout.filter(|_| !args.background) {
        None => Ok(call.session.settings.terminal_timeout),
        Some(seconds) if (1..=longest).contains(&seconds) => Ok(seconds),
        Some(seconds) => Err(Failure::new(format!(
            "`timeout` is {seconds}, but must be from 1 to {longest} seconds; \
             start longer work with `background: true`"
        ))),
    }
}

fn check_request(args: &Args) -> Result<(), &'static str> {
    if args.command.trim().is_empty() {
        Err("`command` is empty; send the bash command to run")
    } else if args.command.len() > MAX_COMMAND_BYTES {
        Err("`command` is over the limit of 4 MiB; put large data in a file with write_file")
    } else if args.command.contains('\0') {
        Err("`command` holds a NUL character, which bash cannot read; make one with printf '\\0'")
    } else {
        Ok(())
    }
}

/// Returns the ending, the output stream, the shell's last state if it got to its end, and
/// what the broker refused.
fn execute(
    args: &Args,
    context: &Context,
    seconds: u64,
    call: &Call,
    touched: &mut Touches,
) -> Result<(Ending, Stream, Option<Context>, Option<Refusals>), SpawnError> {
    let (program, command) = (find_bash(call)?, &args.command);
    let cap = Cap::Chars(call.session.settings.max_output_chars);
    let is_hurried = call.session.spare_bash.pace.is_hurried();
    let spare =
        (!args.pty).then(|| call.session.spare_bash.take(&StartConditions::new(program, context)));
    // Our copy of a terminal stays open: closing its last one would hang up on the command.
    let (mut bash, mut stream, _input) = match spare.flatten().and_then(|it| it.run(command)) {
        Some((bash, stream)) => (bash, stream, None),
        None => {
            let (stream, input, output): (_, OwnedFd, OwnedFd) = if args.pty {
                let (stream, terminal) = Stream::on_pty(cap)?;
                (stream, terminal.try_clone()?, terminal)
            } else {
                let (stream, writer) = Stream::new(cap)?;
                (stream, empty_input()?.into(), writer.into())
            };
            let bash = Bash::start(program, command, context, input.as_fd(), output.as_fd())?;
            (bash, stream, Some(input))
        }
    };
    let program = program.to_owned();
    let refill = move |session: &SessionState| {
        let conditions = StartConditions::new(&program, &session.shell.current());
        session.spare_bash.refill(conditions, session.policy.limits(), |conditions| {
            SpareBash::start(conditions, cap).ok()
        });
    };
    if is_hurried {
        refill(call.session);
    }
    call.after_reply(refill);
    stream.keep_whole(call.session.transcript());
    // While bash is at work.
    add_command_paths(command, context, touched);
    let timeout = Duration::from_secs(seconds);
    let ending = watch(&mut bash.tree, &mut [&mut stream], timeout, call.cancel)?;
    let refusals = bash.tree.refusals();
    let after = matches!(ending, Ending::Exited(_)).then(|| bash.final_context()).flatten();
    Ok((ending, stream, after, refusals))
}

/// A call with its own `workdir` moves neither the session's directory nor the target of `cd -`.
fn forget_moves(before: &Context, after: &mut Context) {
    after.cwd.clone_from(&before.cwd);
    match before.var("OLDPWD") {
        Some(previous) => after.env.insert("OLDPWD".into(), previous.to_owned()),
        None => after.env.remove(OsStr::new("OLDPWD")),
    };
}
