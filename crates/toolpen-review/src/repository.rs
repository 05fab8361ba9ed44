//! Reads files as a git revision has them, through the user's own git.
//!
//! Only `rev-parse` and `cat-file` are run, with every transport off, so a repository's settings
//! get no program started.

use std::{
    ffi::OsStr,
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use toolpen_policy::{normalize, resolve, text};

/// As for a policy on disk.
const MAX_FILE_BYTES: usize = 1 << 20;

/// One commit of one repository.
pub(crate) struct Revision {
    /// The top of the work tree.
    pub top: PathBuf,
    pub commit: String,
}

impl Revision {
    /// The commit that `name` means in the repository around `folder`.
    pub(crate) fn find(folder: &Path, name: &str) -> io::Result<Self> {
        let top = git(folder, &["rev-parse", "--show-toplevel"], b"")?;
        let top = resolve(Path::new(OsStr::from_bytes(top.strip_suffix(b"\n").unwrap_or(&top))));
        let commit = format!("{name}^{{commit}}");
        let commit = git(&top, &["rev-parse", "--verify", "--end-of-options", &commit], b"")
            .map_err(|_| io::Error::other(format!("git knows no commit {name:?} in {top:?}")))?;
        Ok(Self { top, commit: String::from_utf8_lossy(&commit).trim().to_owned() })
    }

    /// The name in the revision of an absolute path, unless that lies outside the work tree.
    pub(crate) fn name_of(&self, path: &Path) -> Option<PathBuf> {
        let below_top = |path: &Path| {
            let top = path.ancestors().filter(|folder| resolve(folder) == self.top).last()?;
            Some(path.strip_prefix(top).ok()?.components().collect::<PathBuf>())
        };
        // Git follows the revision's own links before each `..`, so those are left in.
        match below_top(&normalize(path)) {
            Some(name) => below_top(path).filter(|it| !it.starts_with("..")).or(Some(name)),
            // A link from outside may lead into the work tree.
            None => below_top(&resolve(path)),
        }
    }

    /// The text of the file with that name.
    pub(crate) fn read(&self, name: &Path) -> io::Result<String> {
        let absent = || {
            io::Error::new(
                io::ErrorKind::NotFound,
                format!("commit {:.12} has no such file", self.commit),
            )
        };
        let name = name.as_os_str().as_bytes();
        if name.contains(&b'\n') {
            return Err(absent());
        }
        let request = [self.commit.as_bytes(), b":", name, b"\n"].concat();
        let header = git(&self.top, &["cat-file", "--batch-check", "--follow-symlinks"], &request)?;
        let header = String::from_utf8_lossy(&header);
        let [id, "blob", size] = header.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(absent());
        };
        match size.parse::<usize>() {
            Ok(0..=MAX_FILE_BYTES) => {
                Ok(text::decode(&git(&self.top, &["cat-file", "blob", id], b"")?))
            }
            Ok(_) => Err(io::Error::other("it is larger than 1 MiB")),
            Err(_) => Err(absent()),
        }
    }
}

fn git(folder: &Path, arguments: &[&str], input: &[u8]) -> io::Result<Vec<u8>> {
    let mut child = Command::new("git")
        .args(["--no-replace-objects", "-c", "core.fsmonitor=false"])
        .args(arguments)
        .env("GIT_ALLOW_PROTOCOL", "")
        .env("GIT_NO_LAZY_FETCH", "1")
        .current_dir(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| io::Error::other(format!("cannot run git: {error}")))?;
    // A git that has failed already says why below.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input));
    let output = child.wait_with_output()?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(format!("git says: {}", said.lines().next().unwrap_or(""))));
    }
    Ok(output.stdout)
}
