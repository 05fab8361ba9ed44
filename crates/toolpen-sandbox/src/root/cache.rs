//! Mounts a cache: the host's folder below, and the agent's writes in a layer above it.

use std::{
    fs::{DirBuilder, File},
    io::{self, Write},
    mem,
    os::{fd::OwnedFd, unix::fs::DirBuilderExt},
    path::{Path, PathBuf},
};

use rustix::fs::{AtFlags, Mode, OFlags, StatVfsMountFlags, fstatvfs, open, openat, unlinkat};

use super::{Layout, mount, storage::Storage};
use crate::{
    cache_folder::{self, CacheFolder},
    error::{errno_of, is_shortage},
};

/// What makes a grant a cache.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cache {
    pub(super) is_on_the_host: bool,
    /// The rule, if the user wrote it. A shipped cache may stay read-only instead.
    pub(super) required_by: Option<String>,
}

/// The workspace's saved layers, which this session alone may use.
pub(crate) struct Saved {
    folder: OwnedFd,
    real_path: PathBuf,
}

impl Saved {
    /// Fails if another session has them, or the profile cannot be written.
    pub(crate) fn claim_for(Layout { state, workspace, .. }: &Layout) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(state)?;
        let lock = CacheFolder(state).lock()?.ok_or(io::ErrorKind::ResourceBusy)?;
        let mut folder = open(state, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        for name in [cache_folder::TOP, cache_folder::VERSION] {
            folder = mount::folder_in(&folder, name, 0o700)?;
        }
        let new = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        if let Ok(label) = openat(&folder, cache_folder::LABEL, new, Mode::RUSR | Mode::WUSR) {
            File::from(label).write_all(workspace.as_os_str().as_encoded_bytes())?;
        }
        let real_path = state.canonicalize()?;
        // Two overlays on one layer corrupt it, and the mounts last until the keeper and the
        // worker have both exited. So must the lock.
        mem::forget(lock);
        Ok(Self { folder, real_path })
    }

    pub(crate) fn existing_layer_of(&self, cache: &Path) -> io::Result<OwnedFd> {
        mount::locate_in(&self.folder, cache_folder::folder_name_for(cache).as_ref())
    }

    pub(crate) fn layer_of(&self, cache: &Path) -> io::Result<OwnedFd> {
        if self.real_path.starts_with(cache) || cache.starts_with(&self.real_path) {
            return Err(io::Error::other("the layers of an overlay cannot hold each other"));
        }
        mount::folder_in(&self.folder, &cache_folder::folder_name_for(cache), 0o700)
    }
}

impl Cache {
    /// The mount for the cache at `path`: on a saved layer if that works, else on a private one.
    pub(super) fn prepare(
        &self,
        path: &Path,
        saved: Option<&Saved>,
        storage: &mut Storage,
    ) -> io::Result<OwnedFd> {
        if let Some(saved) = saved
            && let Ok(tree) = saved.layer_of(path).and_then(|it| self.stack(path, &it, storage))
        {
            return Ok(tree);
        }
        let private = storage.folder(0o700)?;
        self.stack(path, &private, storage).or_else(|error| match &self.required_by {
            _ if is_shortage(errno_of(&error)) => Err(error),
            Some(rule) => Err(io::Error::other(format!(
                "{rule} needs an overlay, which cannot be mounted there: {error}; list the path \
                 under `read` or `write` instead"
            ))),
            None if !self.is_on_the_host => Err(error),
            None => mount::copy(mount::locate(path)?, mount::INERT | libc::MOUNT_ATTR_RDONLY),
        })
    }

    fn stack(&self, path: &Path, layer: &OwnedFd, storage: &mut Storage) -> io::Result<OwnedFd> {
        let upper = mount::folder_in(layer, "upper", 0o755)?;
        let lower = if self.is_on_the_host {
            mount::locate(path)?
        } else if mount::locate_in(layer, Path::new("work")).is_ok() {
            // The host once had this cache, and only an overlay hides the marks of deleted files.
            storage.folder(0o755)?
        } else {
            return mount::copy(upper, mount::INERT);
        };
        let work = mount::folder_in(layer, "work", 0o700)?;
        remove_volatile_marker(&work);
        let [lower, upper, work] = [&lower, &upper, &work].map(mount::path_of);
        let options = [
            ("lowerdir", lower.as_str()),
            ("upperdir", upper.as_str()),
            ("workdir", work.as_str()),
            ("index", "off"),
            ("userxattr", ""),
            // Otherwise each unmount waits until the profile's whole filesystem is flushed.
            ("volatile", ""),
        ];
        let tree = mount::create("overlay", &options)?;
        // The kernel settles for read-only when it cannot use the work folder.
        if fstatvfs(&tree)?.f_flag.contains(StatVfsMountFlags::RDONLY) {
            return Err(io::ErrorKind::ReadOnlyFilesystem.into());
        }
        Ok(tree)
    }
}

/// A volatile overlay leaves a marker that refuses the next mount, which says so if this fails.
fn remove_volatile_marker(work: &OwnedFd) {
    let Ok(markers) = mount::locate_in(work, Path::new("work/incompat")) else { return };
    if let Ok(marker) = mount::locate_in(&markers, Path::new("volatile")) {
        let _ = unlinkat(marker, "dirty", AtFlags::empty());
        let _ = unlinkat(markers, "volatile", AtFlags::REMOVEDIR);
    }
}
