//! Tells the keeper at once when an entry comes or goes in a scanned folder, or an open secret is saved.

use std::{
    collections::HashMap,
    os::fd::{AsFd, BorrowedFd},
    path::{Path, PathBuf},
};

use nix::{
    errno::Errno,
    sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, WatchDescriptor},
};

pub(super) struct Watcher {
    inotify: Inotify,
    paths: HashMap<WatchDescriptor, PathBuf>,
}

pub(super) enum Change {
    Arrived {
        path: PathBuf,
        is_folder: bool,
    },
    FolderLeft(PathBuf),
    FileLeft(PathBuf),
    /// The kernel's queue overflowed, or could not be read.
    Unknown,
}

impl Watcher {
    pub(super) fn new() -> nix::Result<Self> {
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)?;
        Ok(Self { inotify, paths: HashMap::new() })
    }

    /// Fails only when the user is out of watches. What cannot be watched is gone, or not listed.
    pub(super) fn watch(
        &mut self,
        path: &Path,
        is_folder: bool,
    ) -> nix::Result<Option<WatchDescriptor>> {
        let entries = Flags::IN_CREATE | Flags::IN_DELETE | Flags::IN_MOVE | Flags::IN_ONLYDIR;
        let events = if is_folder { entries } else { Flags::IN_CLOSE_WRITE };
        match self.inotify.add_watch(path, events | Flags::IN_DONT_FOLLOW) {
            Ok(watch) => {
                self.paths.insert(watch, path.to_owned());
                Ok(Some(watch))
            }
            Err(error @ (Errno::ENOSPC | Errno::ENOMEM)) => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// Unless the same folder has since been watched under a new name.
    pub(super) fn unwatch(&mut self, watch: WatchDescriptor, path: &Path) {
        if self.paths.get(&watch).is_some_and(|watched| watched == path) {
            self.paths.remove(&watch);
            let _ = self.inotify.rm_watch(watch);
        }
    }

    /// The next few changes, or `None` if the queue is empty.
    pub(super) fn changes(&mut self) -> Option<Vec<Change>> {
        let events = match self.inotify.read_events() {
            Err(Errno::EAGAIN) => return None,
            Err(_) => return Some(vec![Change::Unknown]),
            Ok(events) => events,
        };
        let changes = events.into_iter().filter_map(|event| {
            if event.mask.contains(Flags::IN_Q_OVERFLOW) {
                return Some(Change::Unknown);
            }
            if event.mask.contains(Flags::IN_IGNORED) {
                return self
                    .paths
                    .remove(&event.wd)
                    .filter(|path| !path.exists())
                    .map(Change::FolderLeft);
            }
            let watched = self.paths.get(&event.wd)?;
            let path = event.name.map_or_else(|| watched.clone(), |name| watched.join(name));
            let is_folder = event.mask.contains(Flags::IN_ISDIR);
            if event.mask.intersects(Flags::IN_MOVED_FROM | Flags::IN_DELETE) {
                return Some(if is_folder {
                    Change::FolderLeft(path)
                } else {
                    Change::FileLeft(path)
                });
            }
            Some(Change::Arrived { path, is_folder })
        });
        Some(changes.collect())
    }
}

impl AsFd for Watcher {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }
}
