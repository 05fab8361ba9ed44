//! Gets diffs and commits from git, less the files that the policy denies.
//!
//! The changed paths are listed first, and the denied ones are excluded, so git never opens them.
//! The patch then comes with a list of its own paths, and is thrown away if one of them is denied.
//! Diffs come from git's plumbing, which ignores display settings and never refreshes the index.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use toolpen_context::references::{GitError, GitQuery, Patch};
use toolpen_policy::{Access, Denial, Policy, Target, normalize};

use super::git::{Repository, failed};
use crate::files::decode_line;

const ATTEMPTS: usize = 5;

const EVERY_DIFF: [&str; 8] = [
    "--raw",
    "-z",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--submodule=short",
    // Looking into a submodule's files would run git there, under that one's configuration.
    "--ignore-submodules=dirty",
    "--ita-invisible-in-index",
];
/// Finds where each new file came from. Past 400² pairs, git compares fewer and still finds equals.
const LISTING: [&str; 3] = ["-C", "--find-copies-harder", "-l400"];
const PATCH: [&str; 2] = ["--patch", "-M"];
const LOG: [&str; 11] = [
    "log",
    "-z",
    "--no-patch",
    "--format=medium",
    "--encoding=UTF-8",
    "--no-abbrev-commit",
    "--no-color",
    "--no-decorate",
    "--no-mailmap",
    "--no-notes",
    "--no-show-signature",
];

/// A pair of trees to compare.
struct Comparison {
    heading: String,
    command: Vec<String>,
}

pub(super) fn patch(
    repository: &Repository,
    policy: &Policy,
    query: GitQuery,
    max_bytes: usize,
) -> Result<Patch, GitError> {
    let comparisons = comparisons(repository, query)?;
    let mut screen = DiffFilter { repository, policy, left_out: BTreeMap::new() };
    // All come first: a file that a later commit renames to `.env` is that secret already.
    for comparison in &comparisons {
        let listing = screen.diff(comparison, &LISTING, false)?;
        screen.admits(&split(&listing)?.0);
    }
    if matches!(query, GitQuery::Unstaged) {
        // A diff passes in silence over the files in a masked folder. This lists them as missing.
        let missing = repository.run(&["ls-files", "--deleted", "-z"])?;
        let names = missing.split(|&byte| byte == 0).filter(|name| !name.is_empty());
        let changes: Vec<_> = names.map(|name| vec![Path::new(OsStr::from_bytes(name))]).collect();
        screen.admits(&changes);
    }
    let mut text = String::new();
    for comparison in &comparisons {
        let patch = screen.patch(comparison)?;
        let heading = &comparison.heading;
        let before = if text.is_empty() { "" } else { "\n" };
        let between = if heading.is_empty() || patch.is_empty() { "" } else { "\n" };
        text.extend([before, heading, between, &patch]);
        if text.len() > max_bytes {
            return Err(GitError::TooLarge);
        }
    }
    Ok(Patch { text, left_out: screen.left_out.into_iter().collect() })
}

fn comparisons(repository: &Repository, query: GitQuery) -> Result<Vec<Comparison>, GitError> {
    let compare = |heading: &str, command: &[&str]| Comparison {
        heading: heading.to_owned(),
        command: command.iter().map(|&word| word.to_owned()).collect(),
    };
    match query {
        // A conflict is shown against our side: a combined diff would come without its paths.
        GitQuery::Unstaged => Ok(vec![compare("", &["diff-files", "--ours"])]),
        GitQuery::Staged => {
            let base = if repository.has_commits()? {
                "HEAD".to_owned()
            } else {
                decode_line(&repository.run(&["hash-object", "-t", "tree", "--stdin"])?)
            };
            Ok(vec![compare("", &["diff-index", "--cached", base.trim()])])
        }
        GitQuery::Log(_) if !repository.has_commits()? => {
            Err(failed("the repository has no commits yet"))
        }
        GitQuery::Log(count) => {
            let count = format!("-{count}");
            let log = decode_line(&repository.run(&[&LOG[..], &[&count, "HEAD", "--"]].concat())?);
            let commit = |heading: &str| {
                let id = heading.strip_prefix("commit ")?.split_whitespace().next()?;
                let command = ["diff-tree", "-r", "--root", "--no-commit-id", id];
                id.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| compare(heading, &command))
            };
            log.split_terminator('\0').map(|text| commit(text).ok_or_else(unexpected)).collect()
        }
    }
}

/// One path, or the two of a rename or a copy.
type Change<'a> = Vec<&'a Path>;

/// Keeps denied paths out of diffs, and remembers them.
struct DiffFilter<'a> {
    repository: &'a Repository<'a>,
    policy: &'a Policy,
    left_out: BTreeMap<PathBuf, Denial>,
}

impl DiffFilter<'_> {
    fn patch(&mut self, comparison: &Comparison) -> Result<String, GitError> {
        for _ in 0..ATTEMPTS {
            let output = self.diff(comparison, &PATCH, true)?;
            let (changes, patch) = split(&output)?;
            if self.admits(&changes) {
                return Ok(decode_line(patch));
            }
        }
        Err(failed("denied files kept changing while git ran; try again"))
    }

    fn diff(
        &self,
        comparison: &Comparison,
        options: &[&str],
        is_screened: bool,
    ) -> Result<Vec<u8>, GitError> {
        let mut args: Vec<_> = comparison.command.iter().map(OsString::from).collect();
        args.extend(EVERY_DIFF.iter().chain(options).chain(&["--"]).map(OsString::from));
        for path in self.left_out.keys().filter(|_| is_screened) {
            args.push([":(exclude,literal)".as_ref(), path.as_os_str()].join(OsStr::new("")));
        }
        self.repository.run(&args)
    }

    /// Whether no path is denied. Where one is, the other side of its change is left out with it.
    fn admits(&mut self, changes: &[Change]) -> bool {
        let mut is_clean = true;
        for change in changes {
            let Some(denial) = change.iter().find_map(|path| self.denial(path)) else { continue };
            is_clean = false;
            for path in change {
                let path = self.denied_folder(path).unwrap_or(path).to_owned();
                self.left_out.entry(path).or_insert_with(|| denial.clone());
            }
        }
        is_clean
    }

    /// Git shows a link's own text and follows none, so the name is all there is to judge.
    fn denial(&self, path: &Path) -> Option<Denial> {
        self.policy.check(Access::Read, Target::file(&self.absolute(path))).err()
    }

    /// The outermost folder above `path` that is denied whole. One exclusion then covers all in it.
    fn denied_folder<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let folders = path.ancestors().skip(1).filter(|folder| folder.file_name().is_some());
        folders.filter(|folder| !self.policy.may_allow_beneath(&self.absolute(folder))).last()
    }

    fn absolute(&self, path: &Path) -> PathBuf {
        normalize(&self.repository.top.join(path))
    }
}

/// Parts the records of `--raw -z` from the patch that follows them.
fn split(mut output: &[u8]) -> Result<(Vec<Change<'_>>, &[u8]), GitError> {
    let mut changes = Vec::new();
    while output.starts_with(b":") {
        let status = field(&mut output)?.rsplit(|&byte| byte == b' ').next();
        let sides = if matches!(status, Some([b'R' | b'C', ..])) { 2 } else { 1 };
        let paths = (0..sides).map(|_| Ok(Path::new(OsStr::from_bytes(field(&mut output)?))));
        changes.push(paths.collect::<Result<_, _>>()?);
    }
    match output {
        [] => Ok((changes, output)),
        [0, patch @ ..] => Ok((changes, patch)),
        _ => Err(unexpected()),
    }
}

fn field<'a>(output: &mut &'a [u8]) -> Result<&'a [u8], GitError> {
    let (field, rest) = output.split_at(memchr::memchr(0, output).ok_or_else(unexpected)?);
    *output = &rest[1..];
    Ok(field)
}

fn unexpected() -> GitError {
    failed("git's output is not in the form that was asked for, so it cannot be checked")
}
