//! The files and settings that keep git inside the sandbox from staging what is hidden.
//!
//! An excludes file lists each secret. A `.gitignore` or `git add -f` can outrank it, so an attributes
//! file also puts every blocklisted name through a filter that refuses a stand-in. Each file replaces
//! one of the user's, and so carries the user's own lines too.

use std::{
    collections::BTreeSet,
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Write},
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

use rustix::fs::{AtFlags, Mode, OFlags, openat, renameat, unlinkat};
use toolpen_git::work_trees;
use toolpen_policy::{
    Access, Author, Policy, Reason, Target,
    git::{config::counted_variables, read_small},
    resolve,
    text::bytes_without_bom,
};

use crate::secret_view::STAND_IN_MARK;

const EXCLUDES: &str = "git-excludes";
const ATTRIBUTES: &str = "git-attributes";
const GLOBAL_SETTINGS: &str = "git-config";

/// The variables that point git to the files that the keeper writes in `folder`. The settings in
/// them are numbered after those of others, of which there are `taken`.
pub(crate) fn git_variables(
    policy: &Policy,
    folder: &Path,
    taken: usize,
) -> Vec<(OsString, OsString)> {
    let global = policy.git_user_settings().global.as_ref();
    let global = global.map(|_| ("GIT_CONFIG_GLOBAL".into(), folder.join(GLOBAL_SETTINGS).into()));
    counted_variables(taken, settings(folder)).into_iter().chain(global).collect()
}

fn settings(folder: &Path) -> Vec<(&'static str, OsString)> {
    // Git runs this with `sh`, after it has put the quoted path in place of `%f`. A stand-in can
    // turn unreadable between git's open and this one.
    let refuse_stand_in = format!(
        "line=; [ -e %f ] && line='{STAND_IN_MARK}'; {{ read -r line <%f; }} 2>/dev/null; \
         case $line in '{STAND_IN_MARK}'*) \
         echo toolpen: %f is a hidden secret, and only its stand-in could be staged. \
         Leave it out, as git add -A and git stash -u do >&2; exit 1;; \
         esac; command -p cat"
    );
    vec![
        ("core.excludesFile", folder.join(EXCLUDES).into()),
        ("core.attributesFile", folder.join(ATTRIBUTES).into()),
        ("filter.toolpen.clean", refuse_stand_in.into()),
        ("filter.toolpen.smudge", "command -p cat".into()),
        ("filter.toolpen.required", "true".into()),
        // So that `git add -A` stages the rest when it meets an unreadable secret.
        ("add.ignoreErrors", "true".into()),
    ]
}

pub(super) struct GitFiles<'p> {
    policy: &'p Policy,
    folder: OwnedFd,
    /// The secrets that the excludes file lists, once it has been written.
    listed: Option<BTreeSet<PathBuf>>,
}

impl<'p> GitFiles<'p> {
    pub(super) fn create(policy: &'p Policy, folder: OwnedFd) -> io::Result<Self> {
        let files = Self { policy, folder, listed: None };
        let mut attributes = filtered_names(policy);
        let users = policy.git_user_settings();
        attributes.extend(users_own(policy, &users.attributes_file).unwrap_or_default());
        files.replace(ATTRIBUTES, &attributes)?;
        users.global.iter().try_for_each(|text| files.replace(GLOBAL_SETTINGS, text))?;
        Ok(files)
    }

    /// Says so if git has to go without the user's own patterns.
    pub(super) fn warning(&self) -> Option<String> {
        let file = &self.policy.git_user_settings().excludes_file;
        file.as_ref().filter(|_| users_own(self.policy, file).is_none()).map(|file| {
            format!(
                "git's core.excludesFile is {file:?}, which commands cannot read, so `git add -A` \
                 stages what it lists; the user can grant `read` on it"
            )
        })
    }

    /// Makes git ignore `secrets`.
    pub(super) fn exclude(&mut self, secrets: BTreeSet<PathBuf>) -> io::Result<()> {
        if self.listed.as_ref() != Some(&secrets) {
            let users = &self.policy.git_user_settings().excludes_file;
            let mut patterns = users_own(self.policy, users).unwrap_or_default();
            // Git tries every line on every file, so each stands once.
            let lines = secrets.iter().flat_map(|path| patterns_for(self.policy, path));
            patterns.extend(lines.collect::<BTreeSet<_>>().into_iter().flatten());
            patterns.push(b'\n');
            self.replace(EXCLUDES, &patterns)?;
            self.listed = Some(secrets);
        }
        Ok(())
    }

    /// Without mounts, commands can write the folder, so no name in it is followed.
    fn replace(&self, name: &str, content: &[u8]) -> io::Result<()> {
        let draft = format!("{name}.new");
        let _ = unlinkat(&self.folder, &draft, AtFlags::empty());
        let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
        File::from(openat(&self.folder, &draft, flags, Mode::RUSR)?).write_all(content)?;
        Ok(renameat(&self.folder, &draft, &self.folder, name)?)
    }
}

/// By the rules and not by what the scan found, so that no new secret is ahead of this file.
fn filtered_names(policy: &Policy) -> Vec<u8> {
    let rules = policy.restrictions().filter(|rule| rule.author == Author::Blocklist);
    let either_case = |letter: char| match letter {
        'a'..='z' => format!("[{letter}{}]", letter.to_ascii_uppercase()),
        '#' | ' ' => "?".to_owned(),
        _ => letter.to_string(),
    };
    let line = |name: &str| name.chars().map(either_case).collect::<String>() + " filter=toolpen\n";
    let names = rules.filter(|rule| rule.goes_by_name());
    names.flat_map(|rule| line(rule.text.trim_start_matches("**/")).into_bytes()).collect()
}

fn patterns_for(policy: &Policy, path: &Path) -> Vec<Vec<u8>> {
    let reason = policy.decide(Access::Read, Target::file(path)).reason;
    if let Some(name) = path.file_name()
        && matches!(reason, Reason::Restricted(rule) if rule.goes_by_name())
    {
        // By name alone, since `mv app lib && git add -A` is quicker than this file is rewritten.
        return vec![literal(b"\n", name)];
    }
    // A repository that is made later in the session is most likely made at the workspace.
    let tops = work_trees(path).chain([policy.workspace()]);
    let inside = tops.filter_map(|top| path.strip_prefix(top).ok());
    inside.map(|name| literal(b"\n/", name.as_os_str())).collect()
}

fn literal(start: &[u8], name: &OsStr) -> Vec<u8> {
    let mut text = start.to_vec();
    for byte in name.as_bytes() {
        match byte {
            b'*' | b'?' | b'[' | b'\\' | b' ' | b'#' | b'!' => text.extend([b'\\', *byte]),
            b'\n' | b'\r' => text.push(b'?'),
            _ => text.push(*byte),
        }
    }
    text
}

/// Only if the policy lets commands read it, so that no setting can lead to a secret.
fn users_own(policy: &Policy, file: &Option<String>) -> Option<Vec<u8>> {
    let real = resolve(Path::new(file.as_ref()?));
    let is_readable = policy.decide(Access::Read, Target::file(&real)).is_allowed();
    let text = is_readable.then(|| read_small(&real).ok())??;
    Some(bytes_without_bom(&text).to_vec())
}
