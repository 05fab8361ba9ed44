//! Runs git on a repository that is not trusted: nothing in its configuration starts a program.
//!
//! What is left to the caller is to use commands that write nothing, and to turn off external
//! diffs, textconv, signatures and submodules, which only a command's own options can do.

use std::{
    ffi::{OsStr, OsString},
    io::{self, PipeReader, Read},
    os::{fd::AsFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    time::Duration,
};

use toolpen_context::references::GitError;
use toolpen_policy::resolve;
use toolpen_sandbox::process::{Exit, Program, Tree};

use super::{folders::readable, request::Request};
use crate::{
    files::decode_line,
    shell::{self, empty_input, find_program},
};

const MAX_OUTPUT_BYTES: usize = 48 << 20;
const MAX_CAUSE_CHARS: usize = 300;

const OPTIONS: [&str; 8] = [
    "--no-pager",
    "--config-env=core.fsmonitor=EMPTY",
    "-c",
    "core.hooksPath=/dev/null",
    "-c",
    "core.quotePath=false",
    // A larger file is reported as binary, and so is never loaded to be compared.
    "-c",
    "core.bigFileThreshold=32m",
];

const ENVIRONMENT: [(&str, &str); 6] = [
    // For `--config-env`, which unlike `-c` can set a key that has `=` in it.
    ("EMPTY", ""),
    ("LC_ALL", "C"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_NO_LAZY_FETCH", "1"),
    // For a git that does not know the variable above.
    ("GIT_ALLOW_PROTOCOL", ""),
    // No outer repository stands in for a broken one. The real path might hold the list's `:`.
    ("GIT_CEILING_DIRECTORIES", "/proc/self/cwd/.."),
];

pub(super) struct Repository<'a> {
    request: &'a Request<'a>,
    git: PathBuf,
    /// The real path of the folder that holds `.git`. It is the work tree, whatever is configured.
    pub top: PathBuf,
    /// The options that switch off each configured filter.
    no_filters: Vec<OsString>,
}

struct Output {
    exit: Exit,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl<'a> Repository<'a> {
    pub(super) fn around_cwd(request: &'a Request<'a>) -> Result<Self, GitError> {
        let cwd = resolve(&request.call.cwd());
        let top = (cwd.ancestors().find(|folder| folder.join(".git").exists()))
            .ok_or_else(|| failed(format!("{cwd:?} is not in a git repository")))?;
        let git = find_program("git", request.call.session.shell.initial_path(), Path::new("/"))
            .ok_or_else(|| failed("git is not on the PATH; install it"))?;
        let mut repository = Self { request, git, top: top.to_owned(), no_filters: Vec::new() };
        // `.git` may only point to the history, and that may lie in a denied folder.
        let store = repository.run(&["rev-parse", "--git-common-dir"])?;
        let store = OsStr::from_bytes(store.strip_suffix(b"\n").unwrap_or(&store));
        readable(request.policy, &top.join(store)).map_err(failed)?;

        let keys = repository.run(&["config", "--list", "--name-only", "-z"])?;
        let filters = keys.split(|&byte| byte == 0).filter(|key| key.starts_with(b"filter."));
        let emptied =
            |key: &[u8]| OsStr::from_bytes(&[b"--config-env=", key, b"=EMPTY"].concat()).into();
        repository.no_filters = filters.map(emptied).collect();
        Ok(repository)
    }

    pub(super) fn has_commits(&self) -> Result<bool, GitError> {
        let output = self.output(&["rev-parse", "--quiet", "--verify", "HEAD"])?;
        if output.exit == Exit::Code(1) { Ok(false) } else { output.into_stdout().map(|_| true) }
    }

    /// What a command that must succeed prints.
    pub(super) fn run(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>, GitError> {
        self.output(args)?.into_stdout()
    }

    fn output(&self, args: &[impl AsRef<OsStr>]) -> Result<Output, GitError> {
        let (mut tree, pipes) =
            self.start(args).map_err(|cause| failed(format!("git did not start: {cause}")))?;
        let output = self.collect(&mut tree, pipes);
        if output.is_err() {
            tree.end(Duration::ZERO);
        }
        output
    }

    fn start(&self, args: &[impl AsRef<OsStr>]) -> io::Result<(Tree, [PipeReader; 2])> {
        let (input, (stdout, out), (stderr, err)) = (empty_input()?, io::pipe()?, io::pipe()?);
        let args = (["git"].iter().chain(&OPTIONS).map(OsString::from))
            .chain(self.no_filters.iter().cloned())
            .chain(args.iter().map(OsString::from));
        let mut env = Vec::from(ENVIRONMENT.map(|(name, value)| (name.into(), value.into())));
        env.push(("HOME".into(), self.request.policy.home().into()));
        env.push(("GIT_WORK_TREE".into(), self.top.clone().into()));
        let path = self.request.call.session.shell.initial_path();
        env.extend(path.map(|path| ("PATH".into(), path.into())));
        let tree = Tree::spawn(&Program {
            path: &self.git,
            args: args.collect(),
            env,
            cwd: &self.top,
            descriptors: vec![(0, input.as_fd()), (1, out.as_fd()), (2, err.as_fd())],
        });
        Ok((tree.map_err(io::Error::other)?, [stdout, stderr]))
    }

    /// Reads both pipes byte for byte to their ends, then waits for the exit.
    fn collect(&self, tree: &mut Tree, pipes: [PipeReader; 2]) -> Result<Output, GitError> {
        let mut open: Vec<_> = pipes.into_iter().enumerate().collect();
        let mut outputs = [Vec::new(), Vec::new()];
        let mut buffer = vec![0; 64 * 1024];
        loop {
            let left = self.request.time_left().map_err(failed)?;
            let fds = (open.iter().map(|(_, pipe)| pipe.as_fd()))
                .chain(open.is_empty().then(|| tree.as_fd()))
                .chain([self.request.call.cancel.as_fd()]);
            let is_ready = shell::readable(fds, Some(left)).map_err(failed)?;
            let Some(ready) = is_ready.iter().position(|it| *it) else { continue };
            if let Some((stream, pipe)) = open.get_mut(ready) {
                match pipe.read(&mut buffer).map_err(failed)? {
                    0 => drop(open.remove(ready)),
                    count => outputs[*stream].extend_from_slice(&buffer[..count]),
                }
            } else if open.is_empty() && ready == 0 {
                let [stdout, stderr] = outputs;
                return Ok(Output { exit: tree.wait(), stdout, stderr });
            }
            if outputs.iter().map(Vec::len).sum::<usize>() > MAX_OUTPUT_BYTES {
                return Err(GitError::TooLarge);
            }
        }
    }
}

impl Output {
    fn into_stdout(self) -> Result<Vec<u8>, GitError> {
        let status = match self.exit {
            Exit::Code(0) => return Ok(self.stdout),
            Exit::Code(129) => {
                return Err(failed("git refused an option; it must be 2.31 or newer"));
            }
            Exit::Code(code) => format!("it exited with status {code}"),
            Exit::Signal(signal) => format!("signal {signal} ended it"),
        };
        // Its other lines are warnings, which may quote whatever file a setting names.
        let stderr = decode_line(&self.stderr);
        let fatal = stderr.lines().rev().find_map(|line| line.strip_prefix("fatal: "));
        let cause = fatal.unwrap_or(&status).chars().filter(|char| !char.is_control());
        Err(failed(format!("git failed: {}", cause.take(MAX_CAUSE_CHARS).collect::<String>())))
    }
}

pub(super) fn failed(cause: impl ToString) -> GitError {
    GitError::Failed(cause.to_string())
}
