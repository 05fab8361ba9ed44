//! Records a harmless change in a repository's protected settings, which no command may write.
//!
//! The file is rewritten where it is, since a rename would take every session's mount off it. A
//! lease makes that one step for readers: no git has it open meanwhile, so none reads half of each.

use std::{
    ffi::OsString,
    fs::File,
    io,
    os::unix::{fs::FileExt, net::UnixStream},
    path::Path,
    sync::{Arc, Mutex},
    thread::sleep,
    time::Duration,
};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use serde::{Deserialize, Serialize};
use toolpen_git::{RefusedChange, judge_settings};
use toolpen_policy::{Access, Author, RuleKind, Target, git::read_small_from};

use super::{classifier::Classifier, messages::Request, read_only};
use crate::{error::errno_of, frame, lock, sys::take_write_lease};

/// How often, and how long, to wait for other readers to close the file.
const LEASE_ATTEMPTS: usize = 200;
const LEASE_PAUSE: Duration = Duration::from_millis(5);

/// What became of new settings.
#[derive(Deserialize, Serialize)]
pub(crate) enum Recording {
    Done,
    /// The change to this key is not known to be harmless.
    RefusedKey(String),
    /// The file is none of git's, git could not read the text, or a rule of the user's keeps the file.
    Declined,
    /// With this errno.
    Failed(i32),
}

/// The broker's way to ask the keeper.
pub(crate) struct SettingsRecorder(pub(super) Arc<Mutex<UnixStream>>);

impl SettingsRecorder {
    pub(crate) fn record(&self, path: &Path, text: Vec<u8>) -> Recording {
        let stream = lock(&self.0);
        let request = Request::RecordSettings(OsString::from(path), text);
        let answer = frame::write(&*stream, &request).and_then(|()| frame::read(&*stream));
        answer.unwrap_or(Recording::Failed(libc::EIO))
    }
}

/// Gives the file at `path` the content `new`, if that changes only harmless settings.
pub(super) fn record(
    classifier: Classifier,
    has_mounts: bool,
    path: &Path,
    new: &[u8],
) -> Recording {
    if !is_git_settings(path) || !is_only_kept_by_default(classifier, path) {
        return Recording::Declined;
    }
    let recorded = open_alone(path, has_mounts).and_then(|file| {
        let old = read_small_from(file.try_clone()?)?;
        Ok(match judge_settings(&old, new) {
            Ok(()) => replace_content(&file, &old, new).map(|()| Recording::Done)?,
            Err(RefusedChange::Key(key)) => Recording::RefusedKey(key),
            Err(RefusedChange::Syntax) => Recording::Declined,
        })
    });
    recorded.unwrap_or_else(|error| Recording::Failed(errno_of(&error).unwrap_or(libc::EIO)))
}

/// Whether `path` is one of the two files that hold a repository's settings.
pub(super) fn is_git_settings(path: &Path) -> bool {
    (path.ends_with("config") || path.ends_with("config.worktree"))
        && path.with_file_name("HEAD").exists()
}

/// Whether commands could write `path`, but for the shipped protects.
pub(super) fn is_only_kept_by_default(classifier: Classifier, path: &Path) -> bool {
    let mut rules = classifier.policy.restrictions_on(Access::Write, Target::file(path));
    classifier.layout.is_writable_grant(path)
        && rules.all(|rule| {
            rule.kind == RuleKind::Protect
                && rule.author == Author::Shipped
                && !rule.is_from_floor()
        })
}

/// Until the result is closed, whoever else opens the file waits.
fn open_alone(path: &Path, has_mounts: bool) -> io::Result<File> {
    let file = if has_mounts {
        read_only::open_covered(path, OFlags::RDWR)?
    } else {
        let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?.into()
    };
    for _ in 0..LEASE_ATTEMPTS {
        match take_write_lease(&file) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => sleep(LEASE_PAUSE),
            taken => return taken.map(|()| file),
        }
    }
    Err(io::Error::from_raw_os_error(libc::EBUSY))
}

/// Each step leaves a file that git reads, in case the disk is full or the keeper is killed.
fn replace_content(file: &File, old: &[u8], new: &[u8]) -> io::Result<()> {
    if old != new {
        let mut padded = new.to_vec();
        padded.resize(new.len().max(old.len()), b'\n');
        file.write_all_at(&vec![b'\n'; padded.len() - old.len()], old.len() as u64)?;
        file.write_all_at(&padded, 0)?;
        file.set_len(new.len() as u64)?;
    }
    Ok(())
}
