//! `exec`: runs one program from a literal argument list, as the session began, with no shell.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    os::fd::AsFd,
    path::{Path, PathBuf},
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use rustix::io::Errno;
use toolpen_policy::{Access, Target, resolve};
use toolpen_protocol::programs::{EXEC, ExecArgs, ExecOutput};
use toolpen_sandbox::process::{Exit, Program, SpawnError, Tree};

use super::{
    failure::{errno_of, failure, invalid, of_access},
    input,
};
use crate::{
    blocked::{self, Attempt},
    call::Call,
    files::AccessError,
    outcome::{Failure, Outcome},
    shell::{
        CUT_SHORT, Context, Ending, Keep, Stream, Touches, Use, add_command_paths, as_command,
        empty_input, find_program, places_of, readable, watch,
    },
    tool::Tool,
    tools::SparePython,
};

/// What Linux usually allows for arguments and environment together.
const MAX_ARGV_BYTES: usize = 2 << 20;
const DEFAULT_OUTPUT_BYTES: usize = 10 << 20;
/// Both streams at this size still fit in one frame.
const MAX_OUTPUT_BYTES: usize = 32 << 20;
/// How much of the end of each stream is searched for what the policy stopped.
const EXPLAINED_BYTES: usize = 32_000;
const SIGKILL: i32 = 9;

pub(crate) struct Exec;

impl Tool for Exec {
    const NAME: &'static str = EXEC;
    const RUNS_PROGRAMS: bool = true;

    type Args = ExecArgs;
    type Output = ExecOutput;

    fn run(args: ExecArgs, call: &Call) -> Outcome<ExecOutput> {
        let mut touched = Touches::default();
        let result = run(&args, call, &mut touched);
        Outcome { result, touched: touched.into_paths() }
    }

    fn invalid(message: String) -> Failure {
        invalid(message)
    }
}

/// The start of a stream, byte for byte.
#[derive(Clone)]
struct Head {
    bytes: Vec<u8>,
    total: u64,
    limit: usize,
    ends_the_program: bool,
}

impl Head {
    fn is_truncated(&self) -> bool {
        self.total > self.limit as u64
    }

    fn last_text(&self) -> String {
        let start = self.bytes.len().saturating_sub(EXPLAINED_BYTES);
        String::from_utf8_lossy(&self.bytes[start..]).into_owned()
    }
}

impl Keep for Head {
    fn keep(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        self.bytes.extend(&bytes[..bytes.len().min(self.limit - self.bytes.len())]);
    }

    fn has_had_enough(&self) -> bool {
        self.ends_the_program && self.is_truncated()
    }
}

fn run(args: &ExecArgs, call: &Call, touched: &mut Touches) -> Result<ExecOutput, Failure> {
    let stdin = input::take(args.stdin_base64.as_deref(), args.upload, call)?;
    let (timeout, empty) = (timeout_of(args)?, empty_head(args)?);
    let context = context_of(args, call, touched)?;
    let program = program_of(args, &context)?;
    let not_run = |error: SpawnError| not_started(error, &program, &context.cwd);
    // `pgrep python` must not find it.
    call.session.spare_python.retire().into_iter().for_each(SparePython::end);
    let stdin = stdin.map_or_else(empty_input, |staged| Ok(staged.file));
    let (mut tree, [mut stdout, mut stderr]) = stdin
        .map_err(SpawnError::from)
        .and_then(|stdin| start(&program, args, &context, stdin, empty))
        .map_err(not_run)?;
    let command = as_command(&args.argv);
    add_command_paths(&command, &context, touched);
    let ending = watch(&mut tree, &mut [&mut stdout, &mut stderr], timeout, call.cancel)
        .map_err(|error| not_run(error.into()))?;
    if stdout.is_cut_short {
        call.warn(CUT_SHORT);
    }
    let refusals = tree.refusals();
    let (exit_code, stdout, stderr) =
        (exit_code(ending, tree), stdout.into_kept(), stderr.into_kept());
    let attempt = Attempt {
        source: &command,
        context: &context,
        touches: touched,
        output: &[stdout.last_text(), stderr.last_text()].concat(),
        failed: matches!(ending, Ending::Exited(Exit::Code(1..))),
        refusals,
    };
    Ok(ExecOutput {
        exit_code,
        timed_out: matches!(ending, Ending::TimedOut),
        truncated: stdout.is_truncated() || stderr.is_truncated(),
        stdout_bytes: stdout.total,
        stderr_bytes: stderr.total,
        stdout_base64: STANDARD.encode(stdout.bytes),
        stderr_base64: STANDARD.encode(stderr.bytes),
        blocked: blocked::explain(&attempt, call.session),
    })
}

fn timeout_of(args: &ExecArgs) -> Result<Duration, Failure> {
    match args.timeout {
        Some(seconds) if seconds < 0.0 => Err(invalid("`timeout` must not be negative")),
        seconds => {
            Ok(seconds.and_then(|it| Duration::try_from_secs_f64(it).ok()).unwrap_or(Duration::MAX))
        }
    }
}

fn empty_head(args: &ExecArgs) -> Result<Head, Failure> {
    let limit = args.max_output.unwrap_or(DEFAULT_OUTPUT_BYTES);
    if limit > MAX_OUTPUT_BYTES {
        return Err(invalid("`max_output` is over the limit of 32 MiB; send more to a file"));
    }
    Ok(Head { bytes: Vec::new(), total: 0, limit, ends_the_program: args.end_on_overflow })
}

fn context_of(args: &ExecArgs, call: &Call, touched: &mut Touches) -> Result<Context, Failure> {
    let mut context = call.session.shell.initial().clone();
    if let Some(cwd) = &args.cwd {
        context.cwd = resolve(&call.absolute_from_start(cwd));
    }
    touched.add(&context.cwd, Use::Named);
    if args.cwd.is_some() {
        let verdict = call.session.policy.check(Access::Read, Target::folder(&context.cwd));
        verdict.map_err(|it| of_access(AccessError::Denied(it), "enter", &context.cwd))?;
    }
    for (name, value) in &args.env {
        if name.is_empty() || name.contains('=') {
            return Err(invalid("a name in `env` is empty, or holds `=`"));
        }
        match value {
            Some(value) => context.env.insert(name.into(), value.into()),
            None => context.env.remove(OsStr::new(name)),
        };
    }
    Ok(context)
}

/// As `execvp` finds it. One that cannot be run is still chosen, so that the kernel says why.
fn program_of(args: &ExecArgs, Context { cwd, env, .. }: &Context) -> Result<PathBuf, Failure> {
    let name = args.argv.first().ok_or_else(|| invalid("`argv` is empty; name a program"))?;
    if args.argv.iter().map(String::len).sum::<usize>() > MAX_ARGV_BYTES {
        let message = "`argv` is over the limit of 2 MiB; send large data as standard input";
        return Err(failure(Errno::TOOBIG, message.to_owned(), None));
    }
    if name.contains('/') {
        return Ok(cwd.join(name));
    }
    let path = env.get(OsStr::new("PATH")).map(|it| it.as_os_str());
    let found = find_program(name, path, cwd)
        .or_else(|| places_of(name, path, cwd).find(|place| place.is_file()));
    found.ok_or_else(|| {
        let name = &name[..name.floor_char_boundary(255)];
        failure(
            Errno::NOENT,
            format!("cannot run {name:?}: it is not on PATH"),
            Some(name.as_ref()),
        )
    })
}

fn start(
    program: &Path,
    args: &ExecArgs,
    context: &Context,
    stdin: File,
    empty: Head,
) -> Result<(Tree, [Stream<Head>; 2]), SpawnError> {
    let ((stdout, to_stdout), (stderr, to_stderr)) =
        (Stream::keeping(empty.clone())?, Stream::keeping(empty)?);
    let errors = if args.merge_stderr { &to_stdout } else { &to_stderr };
    let tree = Tree::spawn(&Program {
        path: program,
        args: args.argv.iter().map(Into::into).collect(),
        env: context.program_env(),
        cwd: &context.cwd,
        descriptors: vec![(0, stdin.as_fd()), (1, to_stdout.as_fd()), (2, errors.as_fd())],
    })?;
    Ok((tree, [stdout, stderr]))
}

fn not_started(error: SpawnError, program: &Path, cwd: &Path) -> Failure {
    let (verb, path, cause): (_, _, io::Error) = match error {
        SpawnError::Directory(cause) => ("enter", cwd, cause),
        SpawnError::Execute(cause) | SpawnError::Supervisor(cause) => ("run", program, cause),
    };
    failure(errno_of(&cause), format!("cannot {verb} {path:?}: {cause}"), Some(path))
}

/// As Python gives it: -N after signal N.
fn exit_code(ending: Ending, mut tree: Tree) -> i32 {
    let exit = match ending {
        Ending::Exited(exit) => exit,
        _ if readable([tree.as_fd()], Some(Duration::ZERO)).is_ok_and(|it| it[0]) => tree.wait(),
        // It is stuck in the kernel, with the signal waiting for it.
        _ => Exit::Signal(SIGKILL),
    };
    match exit {
        Exit::Code(code) => code,
        Exit::Signal(signal) => -signal,
    }
}
