//! The mirror: a folder in the scratch that stands in for the parts of a new root that are not the host's.
//!
//! It holds the way to each grant, the private home, and a copy of each cache, all under their own
//! absolute paths. A cache is copied lazily. A folder gets a placeholder for each entry when it is
//! first looked into, and a file gets its content when it is first changed or run.

use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::Mutex,
};

use rustix::{
    fs::{FileType, Mode, OFlags, Timespec, Timestamps, futimens, mkdirat, mknodat, symlinkat},
    io::{Errno, Result},
};

use super::{
    handle::{Handle, Identity, errno_of, if_present},
    lock,
};
use crate::root::{Layout, Node, relative};

const FOLDER: &str = "root";
/// Tells a file's placeholder from an empty file, once the worker's list of them is gone.
pub(super) const PLACEHOLDER_MARK: Mode = Mode::SVTX;

pub(crate) struct Mirror {
    path: PathBuf,
    root: Handle,
    /// Each folder or file that is not filled yet, with the host's path that it stands for.
    placeholders: Mutex<HashMap<Identity, PathBuf>>,
}

/// Whether commands get the mirror's entry for `node`, and not the host's.
pub(super) fn is_mirrored(node: &Node) -> bool {
    match node {
        Node::Grant { cache, .. } => cache.is_some(),
        Node::Private { .. } => !node.is_temporary_folder(),
        Node::Scaffold | Node::Dev | Node::Link(_) => true,
        Node::Terminals | Node::Proc => false,
    }
}

/// Where the mirror in `scratch` keeps `path`.
pub(super) fn path_in(scratch: &Path, path: &Path) -> PathBuf {
    scratch.join(FOLDER).join(relative(path))
}

impl Mirror {
    pub(super) fn build(layout: &Layout, home: &Path, scratch: &Path) -> io::Result<Self> {
        let path = scratch.join(FOLDER);
        fs::create_dir_all(&path)?;
        let mirror = Self { root: Handle::at(&path)?, path, placeholders: Mutex::default() };
        // Deepest first, so that a grant with a cache inside it gets a folder, and not a link.
        for (place, node) in layout.nodes().collect::<Vec<_>>().into_iter().rev() {
            let copy = mirror.path_of(place);
            let link = |target: &Path| {
                copy.parent().map(fs::create_dir_all).transpose()?;
                if copy.exists() { Ok(()) } else { symlink(target, &copy) }
            };
            match node {
                Node::Link(target) => link(target)?,
                _ if is_mirrored(node) || node.is_temporary_folder() => fs::create_dir_all(&copy)?,
                _ if matches!(layout.enclosing(place).1, Node::Grant { cache: None, .. }) => {}
                // For listings, and for the kernel when it runs a program by its path in the mirror.
                _ => link(place)?,
            }
            match node {
                Node::Grant { cache: Some(_), .. } => {
                    lock(&mirror.placeholders).insert(mirror.open(place)?.identity(), place.into());
                }
                Node::Private { .. } if place == home => fs::create_dir_all(copy.join(".cache"))?,
                _ => {}
            }
        }
        Ok(mirror)
    }

    pub(super) fn root_path(&self) -> &Path {
        &self.path
    }

    /// Where the mirror really keeps `path`. Commands may use either.
    pub(crate) fn path_of(&self, path: &Path) -> PathBuf {
        self.path.join(relative(path))
    }

    /// The inverse of [`Self::path_of`].
    pub(super) fn place_of(&self, real_path: &Path) -> Option<PathBuf> {
        real_path.strip_prefix(&self.path).ok().map(|rest| Path::new("/").join(rest))
    }

    pub(super) fn open(&self, path: &Path) -> Result<Handle> {
        Handle::beneath(&self.root, Path::new(".").join(relative(path)))
    }

    /// The host's file, if `file` is only its placeholder.
    pub(super) fn original_of(&self, file: &Handle) -> Option<Handle> {
        let path = lock(&self.placeholders).get(&file.identity()).cloned()?;
        Handle::at(&path).ok().filter(|original| original.kind() == FileType::RegularFile)
    }

    pub(super) fn forget(&self, placeholder: &Handle) {
        lock(&self.placeholders).remove(&placeholder.identity());
    }

    /// Gives `folder` a placeholder for each entry of the host's folder, unless it has them.
    pub(super) fn fill_folder(&self, folder: &Handle) -> Result<()> {
        let mut placeholders = lock(&self.placeholders);
        let Some(path) = placeholders.get(&folder.identity()).cloned() else { return Ok(()) };
        if let Some(original) = if_present(Handle::at(&path))? {
            for (name, kind) in original.list()? {
                let made = match kind {
                    FileType::Directory => mkdirat(folder, &name, Mode::from_raw_mode(0o755)),
                    FileType::RegularFile => {
                        mknodat(folder, &name, kind, Mode::RUSR | Mode::WUSR | PLACEHOLDER_MARK, 0)
                    }
                    FileType::Symlink => Handle::beneath(&original, &name)
                        .and_then(|link| symlinkat(link.link_target()?, folder, &name)),
                    _ => continue,
                };
                match (made, kind) {
                    // A folder is there already if it leads to another grant.
                    (Ok(()), FileType::RegularFile)
                    | (Ok(()) | Err(Errno::EXIST), FileType::Directory) => {
                        let placeholder = Handle::beneath(folder, &name)?;
                        placeholders.insert(placeholder.identity(), path.join(name));
                    }
                    (Ok(()) | Err(Errno::EXIST | Errno::NOENT), _) => {}
                    (Err(error), _) => return Err(error),
                }
            }
        }
        placeholders.remove(&folder.identity());
        Ok(())
    }

    /// Gives `placeholder` the content, mode and times of its `original`.
    pub(super) fn fill_file(&self, placeholder: &Handle, original: &Handle) -> Result<()> {
        let mut placeholders = lock(&self.placeholders);
        if !placeholders.contains_key(&placeholder.identity()) {
            return Ok(());
        }
        let mut copy = File::from(placeholder.open(OFlags::WRONLY | OFlags::TRUNC)?);
        io::copy(&mut File::from(original.open(OFlags::RDONLY)?), &mut copy).map_err(errno_of)?;
        let [last_access, last_modification] =
            [original.status.stx_atime, original.status.stx_mtime]
                .map(|time| Timespec { tv_sec: time.tv_sec, tv_nsec: time.tv_nsec.into() });
        futimens(&copy, &Timestamps { last_access, last_modification })?;
        placeholder.set_mode(u32::from(original.status.stx_mode) & 0o777)?;
        placeholders.remove(&placeholder.identity());
        Ok(())
    }
}
