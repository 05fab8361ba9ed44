//! Says which paths may have changed, so that a call's cost does not grow with the tree.

use std::{
    collections::{BTreeSet, HashMap},
    mem::MaybeUninit,
    os::fd::OwnedFd,
    sync::atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use rustix::{
    fs::{
        fstatfs,
        inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags},
    },
    io::{Errno, ioctl_fionread},
};

use crate::{
    entry::{RelPath, join},
    root::by_descriptor,
};

/// The file systems on which this kernel sees every change. Over a network or FUSE it does not.
const LOCAL_FILE_SYSTEMS: [u32; 9] = [
    0xef53,      // ext2, ext3 and ext4
    0x5846_5342, // XFS
    0x9123_683e, // Btrfs
    0x0102_1994, // tmpfs
    0x8584_58f6, // ramfs
    0x794c_7630, // overlayfs
    0xf2f5_2010, // F2FS
    0x2fc1_2fc1, // ZFS
    0xca45_1a4e, // bcachefs
];

pub(crate) struct Watcher {
    inotify: OwnedFd,
    folders: Mutex<HashMap<i32, RelPath>>,
    has_gap: AtomicBool,
}

impl Watcher {
    /// `None` if the user has no inotify instance left.
    pub(crate) fn new() -> Option<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        Some(Self { inotify, folders: Mutex::default(), has_gap: AtomicBool::new(false) })
    }

    /// Call it before the folder is listed, so that no change falls between the two.
    pub(crate) fn watch(&self, folder: &OwnedFd, path: &[u8]) {
        let events = WatchFlags::CREATE
            | WatchFlags::DELETE
            | WatchFlags::MOVE
            | WatchFlags::MODIFY
            | WatchFlags::ATTRIB
            // A write through `mmap` shows only as this.
            | WatchFlags::CLOSE_WRITE
            | WatchFlags::EXCL_UNLINK;
        let is_local = |it: rustix::fs::StatFs| {
            LOCAL_FILE_SYSTEMS.iter().any(|kind| i128::from(*kind) == i128::from(it.f_type))
        };
        let watch = fstatfs(folder)
            .is_ok_and(is_local)
            .then(|| inotify::add_watch(&self.inotify, by_descriptor(folder), events).ok());
        match watch.flatten() {
            Some(watch) => drop(self.folders.lock().insert(watch, path.to_vec())),
            None => self.has_gap.store(true, Ordering::Relaxed),
        }
    }

    /// Whether some folder could not be watched.
    pub(crate) fn has_gap(&self) -> bool {
        self.has_gap.load(Ordering::Relaxed)
    }

    pub(crate) fn is_quiet(&self) -> bool {
        ioctl_fionread(&self.inotify) == Ok(0)
    }

    /// The paths that events have named since last time. The empty one stands for everything.
    pub(crate) fn take_paths(&mut self) -> BTreeSet<RelPath> {
        let (mut paths, mut buffer) = (BTreeSet::new(), [MaybeUninit::uninit(); 16 << 10]);
        let (mut reader, folders) =
            (Reader::new(&self.inotify, &mut buffer), self.folders.get_mut());
        // A program that never stops writing must not hold a call up.
        for _ in 0..100_000 {
            let event = match reader.next() {
                Ok(event) => event,
                Err(Errno::AGAIN) => return paths,
                Err(_) => break,
            };
            if event.events().contains(ReadFlags::IGNORED) {
                folders.remove(&event.wd());
                continue;
            }
            match (folders.get(&event.wd()), event.file_name()) {
                (Some(folder), Some(name)) => paths.insert(join(folder, name.to_bytes())),
                (Some(folder), None) => paths.insert(folder.clone()),
                (None, _) => {
                    event.events().contains(ReadFlags::QUEUE_OVERFLOW) && paths.insert(Vec::new())
                }
            };
        }
        BTreeSet::from([Vec::new()])
    }
}
