//! What carries over from one command to the next: the directory, the exports and the functions.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use parking_lot::Mutex;
use toolpen_sandbox::Latest;

use super::{context::Context, definitions, lookup::find_program};

/// Set unless the session's environment has them, so that no program waits for a person.
const UNATTENDED: [(&str, &str); 10] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("EDITOR", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("PIP_NO_INPUT", "1"),
    ("DEBIAN_FRONTEND", "noninteractive"),
];

/// Variables that describe one shell. The last two would carry its options over.
const PER_SHELL: [&str; 7] = ["_", "__", "__tp_saved", "PWD", "SHLVL", "SHELLOPTS", "BASHOPTS"];

/// Linux starts no program with a longer `NAME=value`, so keeping one would end the session.
const MAX_VARIABLE_BYTES: usize = 128 * 1024;
/// Half of what Linux usually allows for arguments and environment together.
const MAX_ENVIRONMENT_BYTES: usize = 1024 * 1024;

/// The shell state of one session, shared by its concurrent calls.
pub(crate) struct ShellState {
    workspace: PathBuf,
    initial: Latest<Context>,
    bash: OnceLock<PathBuf>,
    current: Mutex<Context>,
}

impl ShellState {
    pub(crate) fn new(cwd: PathBuf, workspace: PathBuf, env: Vec<(OsString, OsString)>) -> Self {
        let defaults = UNATTENDED.into_iter().map(|(name, value)| (name.into(), value.into()));
        let mut context = Context::new(cwd, defaults.chain(env).collect());
        if context.var("LANG").is_none_or(OsStr::is_empty) {
            // Results are UTF-8, and many clients pass no locale. Any `LC_*` still outranks this.
            context.env.insert("LANG".into(), "C.UTF-8".into());
        }
        Self {
            workspace,
            initial: context.clone().into(),
            bash: OnceLock::new(),
            current: Mutex::new(context),
        }
    }

    /// The session's directory. If it is gone, the nearest ancestor takes its place, with a warning.
    pub(crate) fn cwd(&self, warn: impl FnOnce(String)) -> PathBuf {
        let cwd = &mut self.current.lock().cwd;
        // Looking up "." inside a folder also proves the right to enter it.
        let usable = cwd.ancestors().find(|folder| folder.join(".").is_dir());
        if let Some(usable) = usable.filter(|usable| usable != cwd).map(Path::to_owned) {
            warn(format!(
                "The working directory {cwd:?} is gone or cannot be entered; it is now {usable:?}."
            ));
            *cwd = usable;
        }
        cwd.clone()
    }

    /// Where the next command will most likely start.
    pub(crate) fn current(&self) -> Context {
        self.current.lock().clone()
    }

    /// `PATH` as the session began with it, whatever commands have exported since.
    pub(crate) fn initial_path(&self) -> Option<&OsStr> {
        self.initial.var("PATH")
    }

    /// The directory and the variables with which the session began.
    pub(crate) fn initial(&self) -> &Context {
        &self.initial
    }

    /// Sets variables as if the session had begun with them.
    pub(crate) fn set_variables(&self, variables: &[(OsString, OsString)]) {
        let mut initial = self.initial().clone();
        initial.env.extend(variables.iter().cloned());
        self.initial.set(initial);
        self.current.lock().env.extend(variables.iter().cloned());
    }

    pub(crate) fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// The session's present variables and functions, for a program that starts in `cwd`.
    pub(crate) fn context(&self, cwd: PathBuf) -> Context {
        Context { cwd, ..self.current() }
    }

    pub(crate) fn bash(&self) -> Option<&Path> {
        if self.bash.get().is_none() {
            let root = Path::new("/");
            // A command may break `PATH`, and the next one needs a bash to mend it.
            let found = find_program("bash", self.initial_path(), root)
                .or_else(|| find_program("bash", None, root))?;
            return Some(self.bash.get_or_init(|| found));
        }
        self.bash.get().map(PathBuf::as_path)
    }

    /// Takes over only what a command changed, so that concurrent commands do not undo each other.
    pub(crate) fn carry_over(&self, before: &Context, after: Context, warn: impl Fn(String)) {
        let mut current = self.current.lock();
        if after.cwd != before.cwd {
            current.cwd = after.cwd;
        }
        if current.definitions.apply(&before.definitions, &after.definitions).is_none() {
            warn(format!(
                "The command's functions did not carry over: the limit is {} MiB for all, with the \
                 variables that they name.",
                definitions::MAX_BYTES >> 20
            ));
        }
        for name in before.env.keys() {
            if carries_over(name) && !after.env.contains_key(name) {
                current.env.remove(name);
            }
        }
        let mut total: usize = current.env.iter().map(|(name, value)| size(name, value)).sum();
        let mut too_large = Vec::new();
        for (name, value) in after.env {
            if !carries_over(&name) || before.env.get(&name) == Some(&value) {
                continue;
            }
            let others = total - current.env.get(&name).map_or(0, |old| size(&name, old));
            let own = size(&name, &value);
            if own > MAX_VARIABLE_BYTES || others + own > MAX_ENVIRONMENT_BYTES {
                too_large.push(name);
            } else {
                total = others + own;
                current.env.insert(name, value);
            }
        }
        if let Some(first) = too_large.first() {
            warn(format!(
                "{} export(s), starting with {first:?}, did not carry over: the limits are 128 KiB \
                 for one and 1 MiB for all. Keep large values in a file.",
                too_large.len()
            ));
        }
    }
}

/// Bash passes on names such as `my-var` without listing them, so their absence means nothing.
fn carries_over(name: &OsStr) -> bool {
    let bytes = name.as_bytes();
    let is_identifier = bytes.first().is_some_and(|first| !first.is_ascii_digit())
        && bytes.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_identifier && !PER_SHELL.iter().any(|own| name == *own)
}

/// The bytes of `NAME=value` and its terminator.
fn size(name: &OsStr, value: &OsStr) -> usize {
    name.len() + value.len() + 2
}
