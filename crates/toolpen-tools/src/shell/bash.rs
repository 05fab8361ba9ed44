//! Runs one command in a new bash, and learns the state in which it ended.
//!
//! The command arrives on a descriptor, not in the arguments: there it would have a size limit,
//! `pkill -f` would match the very shell that runs it, and no shell could be started ahead of it.

use std::{
    fs::File,
    io::{self, PipeWriter, Read, Seek, Write},
    os::{
        fd::{AsFd, BorrowedFd, RawFd},
        unix::fs::FileExt,
    },
    path::Path,
};

use nix::sys::memfd::{MFdFlags, memfd_create};
use toolpen_sandbox::process::{Program, SpawnError, Tree};

use super::{
    context::Context,
    excerpt::Cap,
    foreground::{Stream, empty_input},
    snapshot,
    spare::{LIFETIME, StartConditions},
};

/// High enough to be out of a script's way. The shell text below names them by number.
const SCRIPT_FD: RawFd = 240;
const STATE_FD: RawFd = 241;
const GO_FD: RawFd = 242;

/// Far above any environment that could carry over.
const MAX_STATE_BYTES: u64 = 16 * 1024 * 1024;

/// Runs the prelude, which leaves the command in `$__`, then the command, then saves the state.
/// It is one line, so that bash's messages count the command's own lines. The lone `:` clears the
/// prelude out of `$_`. Throughout, `2>&-` hides our steps from `set -x`, and `&&:` keeps a status
/// without setting off `set -e`.
const DRIVER: &str = r#"IFS= read -rd '' -u240 __;eval "$__";:;eval -- "$__";{ __tp&&:;} 2>&-"#;

/// `__tp` writes the state, once and only in the main shell, and leaves `$?` as it was. A command
/// may replace the EXIT trap, so `exit` saves the state as well, except where POSIX mode forbids it.
/// `compgen` spares most commands the listing of functions, but not every bash has it.
const PRELUDE: &str = r#"
__tp() {
    builtin set +v -- "$?"
    if [[ $BASHPID == "$$" && ! -v __tp_saved ]]; then
        builtin export -n __tp_saved=1
        {
            builtin pwd -L && builtin printf '\0' && builtin declare -px && builtin printf '\0' &&
            { builtin shopt -p extglob || builtin shopt -s extglob; } &&
            { ! builtin enable compgen || builtin compgen -A function -X '@(__tp|exit)'; } &&
            builtin printf '\0' && builtin declare -F && builtin printf '\0' &&
            builtin declare -f && builtin printf '\0' && builtin declare -p
        } >&241 || :
    fi
    builtin return "$1"
}
[[ -o posix ]] || exit() { { __tp && :; } 2>&-; builtin exit "$@"; }
trap '{ __tp && :; } 2>&-' EXIT
"#;

/// Comes once the command is there, after a spare shell's wait.
const TAKE_COMMAND: &str = "\nIFS= read -rd '' -u240 __;exec 240<&- 242<&-\n";

/// Saves the state when `set -e` ends a command that has replaced the EXIT trap.
const ERREXIT_TRAP: &str = "trap '{ [[ $- != *e* ]] || __tp || :; } 2>&-' ERR";

/// A running command.
pub(crate) struct Bash {
    pub tree: Tree,
    state: File,
}

impl Bash {
    /// `command` must hold no NUL. `output` becomes both stdout and stderr.
    pub(crate) fn start(
        bash: &Path,
        command: &str,
        context: &Context,
        input: BorrowedFd,
        output: BorrowedFd,
    ) -> Result<Self, SpawnError> {
        let errexit_trap = if traps_errors(command) { "" } else { ERREXIT_TRAP };
        let script =
            script(&[&prelude(context, errexit_trap), command.as_bytes(), b"\0"].concat())?;
        Self::spawn(bash, context, vec![(0, input), (1, output), (2, output)], &script)
    }

    fn spawn(
        bash: &Path,
        context: &Context,
        streams: Vec<(RawFd, BorrowedFd)>,
        script: &File,
    ) -> Result<Self, SpawnError> {
        let state = memory_file()?;
        let ours = [(SCRIPT_FD, script.as_fd()), (STATE_FD, state.as_fd())];
        let tree = Tree::spawn(&Program {
            path: bash,
            args: ["bash", "--norc", "-c", DRIVER].map(Into::into).into(),
            env: context.program_env(),
            cwd: &context.cwd,
            descriptors: streams.into_iter().chain(ours).collect(),
        })?;
        Ok(Self { tree, state })
    }

    /// How the shell stood at its end. There is nothing if it was killed, or replaced by `exec`.
    pub(crate) fn final_context(mut self) -> Option<Context> {
        let mut record = Vec::with_capacity(8 * 1024);
        self.state.rewind().ok()?;
        self.state.take(MAX_STATE_BYTES).read_to_end(&mut record).ok()?;
        snapshot::parse(&record)
    }
}

/// A shell that has run its prelude, and waits for a command with no input and no terminal.
pub(crate) struct SpareBash {
    bash: Bash,
    output: Stream,
    /// With its length so far. The shell moves its position.
    script: (File, u64),
    go: PipeWriter,
}

impl SpareBash {
    pub(crate) fn start(conditions: &StartConditions, cap: Cap) -> Result<Self, SpawnError> {
        let wait = format!("\nread -rn1 -t{} -u242 __ || exit;SECONDS=0", LIFETIME.as_secs());
        let prelude = prelude(&conditions.context, &[ERREXIT_TRAP, &wait].concat());
        let (script, input) = (script(&prelude)?, empty_input()?);
        let ((output, writer), (waiting, go)) = (Stream::new(cap)?, io::pipe()?);
        let (writer, waiting) = (writer.as_fd(), waiting.as_fd());
        let streams = vec![(0, input.as_fd()), (1, writer), (2, writer), (GO_FD, waiting)];
        let bash = Bash::spawn(&conditions.program, &conditions.context, streams, &script)?;
        Ok(Self { bash, output, script: (script, prelude.len() as u64), go })
    }

    /// `None` if the command has not run, and needs a fresh shell.
    pub(crate) fn run(mut self, command: &str) -> Option<(Bash, Stream)> {
        if traps_errors(command) || !self.bash.tree.resume() {
            return None;
        }
        let (script, length) = self.script;
        script.write_all_at([command, "\0"].concat().as_bytes(), length).ok()?;
        self.go.write_all(b".").ok()?;
        Some((self.bash, self.output))
    }
}

/// With ours set beforehand, a command's own ERR trap would fire once more, for the `eval`.
fn traps_errors(command: &str) -> bool {
    command.split(|c: char| !c.is_alphanumeric()).any(|word| word == "ERR")
}

/// All that comes before the command, with `more` as its last step.
fn prelude(context: &Context, more: &str) -> Vec<u8> {
    let definitions = context.definitions.script();
    [PRELUDE.as_bytes(), &definitions, more.as_bytes(), TAKE_COMMAND.as_bytes(), b"\0"].concat()
}

fn script(text: &[u8]) -> io::Result<File> {
    let file = memory_file()?;
    file.write_all_at(text, 0)?;
    Ok(file)
}

fn memory_file() -> io::Result<File> {
    Ok(memfd_create(c"shell", MFdFlags::MFD_CLOEXEC)?.into())
}
