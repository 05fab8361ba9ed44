//! Changes on disk that can be taken back, last first. Every path is real, and already judged.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use rustix::{
    fs::{CWD, RenameFlags, renameat_with},
    io::Errno,
};
use tempfile::Builder;
use toolpen_policy::Policy;
use toolpen_sandbox::broker::note_made;

use super::{
    AccessError, Content,
    access::{handle_path, open_folder},
    edit::{make_folder, split},
    open_walked, replace,
};

pub(super) struct Journal<'a> {
    policy: &'a Policy,
    steps: Vec<(PathBuf, Step<'a>)>,
}

enum Step<'a> {
    MadeFolder,
    Created,
    Renamed { to: PathBuf },
    SetAside { to: PathBuf },
    Overwrote { old: &'a [u8], new: &'a [u8] },
}

impl<'a> Journal<'a> {
    pub(super) fn new(policy: &'a Policy) -> Self {
        Self { policy, steps: Vec::new() }
    }

    pub(super) fn create(&mut self, path: &Path, bytes: &[u8]) -> Result<(), AccessError> {
        replace::create(&self.folder_for(path)?, split(path)?.1, Content::Bytes(bytes))?;
        note_made(path);
        self.steps.push((path.into(), Step::Created));
        Ok(())
    }

    pub(super) fn overwrite(
        &mut self,
        path: &Path,
        old: &'a [u8],
        new: &'a [u8],
    ) -> Result<(), AccessError> {
        overwrite(path, new)?;
        self.steps.push((path.into(), Step::Overwrote { old, new }));
        Ok(())
    }

    /// Until [`Journal::finish`], the file only has another name.
    pub(super) fn remove(&mut self, path: &Path) -> Result<(), AccessError> {
        let aside = within(path, |name| {
            let mut hidden = Builder::new();
            hidden.prefix(replace::DRAFT_PREFIX).disable_cleanup(true);
            let aside = hidden.make_in(name.with_file_name(""), |to| fs::rename(name, to))?;
            Ok(path.with_file_name(aside.path().file_name().unwrap_or_default()))
        })?;
        self.steps.push((path.into(), Step::SetAside { to: aside }));
        Ok(())
    }

    pub(super) fn rename(&mut self, from: &Path, to: &Path) -> Result<(), AccessError> {
        let (folder, name) = (self.folder_for(to)?, split(to)?.1);
        let renamed = within(from, |source| {
            Ok(renameat_with(CWD, source, &folder, name, RenameFlags::NOREPLACE))
        })?;
        match renamed {
            Ok(()) => self.steps.push((from.into(), Step::Renamed { to: to.into() })),
            // Another mount, or a file system that cannot promise not to replace.
            Err(Errno::XDEV | Errno::INVAL) => {
                match within(from, |link| fs::read_link(link)) {
                    Ok(target) => symlink(target, handle_path(&folder).join(name))?,
                    Err(_) => replace::copy(&open_walked(from)?, &folder, name)?,
                }
                self.steps.push((to.into(), Step::Created));
                self.remove(from)?;
            }
            Err(other) => return Err(io::Error::from(other).into()),
        }
        note_made(to);
        Ok(())
    }

    /// Makes the changes final. Gives the hidden files that could not be removed.
    pub(super) fn finish(self) -> Vec<PathBuf> {
        let hidden = self.steps.into_iter().filter_map(|(_, step)| match step {
            Step::SetAside { to } => Some(to),
            _ => None,
        });
        hidden.filter(|path| within(path, |name| fs::remove_file(name)).is_err()).collect()
    }

    /// Takes every change back. Gives the paths where that failed.
    pub(super) fn roll_back(self) -> Vec<PathBuf> {
        let steps = self.steps.into_iter().rev();
        steps.filter(|(path, step)| step.undo(path).is_err()).map(|(path, _)| path).collect()
    }

    fn folder_for(&mut self, path: &Path) -> Result<File, AccessError> {
        let mut made = Vec::new();
        let folder = make_folder(self.policy, split(path)?.0, &mut made);
        self.steps.extend(made.into_iter().map(|path| (path, Step::MadeFolder)));
        folder
    }
}

impl Step<'_> {
    fn undo(&self, path: &Path) -> Result<(), AccessError> {
        match self {
            Self::MadeFolder => within(path, |name| fs::remove_dir(name)),
            Self::Created => within(path, |name| fs::remove_file(name)),
            Self::Renamed { to } | Self::SetAside { to } => {
                within(to, |now| Ok(within(path, |before| fs::rename(now, before))))?
            }
            Self::Overwrote { old, new } => {
                let mut present = Vec::new();
                open_walked(path)?.take(new.len() as u64 + 1).read_to_end(&mut present)?;
                if present != *new {
                    return Err(io::Error::other("it has been edited since").into());
                }
                overwrite(path, old)
            }
        }
    }
}

fn overwrite(path: &Path, bytes: &[u8]) -> Result<(), AccessError> {
    let (parent, name) = split(path)?;
    replace::overwrite(&open_folder(parent)?, name, &open_walked(path)?, Content::Bytes(bytes))?;
    note_made(path);
    Ok(())
}

/// Runs `act` on a name for `path` in which no folder can be swapped for a link.
fn within<T>(path: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> Result<T, AccessError> {
    let (parent, name) = split(path)?;
    let folder = open_folder(parent)?;
    Ok(act(&handle_path(&folder).join(name))?)
}
