//! Adds a grant to a root that is in use.
//!
//! Landlock's rules cannot grow, so the rights must be there from the start, on a folder above. The
//! right to read is on the root itself, which holds only what may be read. The right to write is on
//! the private folders, on the top folders that hold no read-only grant, and on a few spare folders
//! that are later renamed into place.

use std::{
    collections::BTreeSet,
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use rustix::{
    fs::{FileType, Mode, fstat, mknodat, renameat, symlinkat},
    io::Errno,
    mount::{UnmountFlags, unmount},
    process::{chdir, chroot, fchdir},
};
use toolpen_policy::Link;

use super::{Layout, Node, Root, create, make_folder, mount, relative};
use crate::sys::mount_setattr;

const SPARE_FOLDERS: usize = 4;
/// In the keeper's folder in `/dev`. Commands see a copy of that mount, without what is put here.
const STAGE: [&str; 2] = [".toolpen", "stage"];

/// The folders that [`Root::make_way`] may use. They lie under the mount at `/dev`, out of sight.
pub(super) fn make_spares(top: &OwnedFd) -> io::Result<Vec<OwnedFd>> {
    let dev = mount::folder_in(top, "dev", 0o755)?;
    (0..SPARE_FOLDERS).map(|number| mount::folder_in(&dev, &number.to_string(), 0o755)).collect()
}

impl Layout {
    /// The top folders on which the right to write reaches nothing that lacks it otherwise.
    pub(crate) fn folders_for_later_writes(&self) -> BTreeSet<PathBuf> {
        if !self.takes_grants {
            return BTreeSet::new();
        }
        let (mut tops, mut closed) = (BTreeSet::new(), BTreeSet::new());
        for (path, node) in self.nodes().skip(1) {
            let top: PathBuf = path.components().take(2).collect();
            let is_read_only = matches!(node, Node::Grant { writable: false, cache: None, .. });
            if top == path || (is_read_only && !self.lies_in_private_folder(path)) {
                closed.insert(top.clone());
            }
            tops.insert(top);
        }
        &tops - &closed
    }

    fn lies_in_private_folder(&self, path: &Path) -> bool {
        path.ancestors().skip(1).any(|it| matches!(self.node_at(it), Some(Node::Private { .. })))
    }

    /// The outermost mounts strictly inside `path`.
    pub(crate) fn mounts_inside(&self, path: &Path) -> Vec<PathBuf> {
        let inside =
            self.nodes().map(|(it, _)| it).filter(|it| it.starts_with(path) && *it != path);
        inside.filter(|it| self.enclosing(it).0 == path).map(Path::to_owned).collect()
    }
}

/// A new grant's mount, in a root that only the keeper can see.
pub(crate) struct Stage<'r> {
    root: &'r Root,
    top: OwnedFd,
}

impl Root {
    /// Whether `path` can be mounted now, with Landlock's rights for it.
    pub(crate) fn can_add(&self, layout: &Layout, path: &Path, writable: bool) -> bool {
        let covers_own_folder = layout.nodes().any(|(inner, node)| {
            inner.starts_with(path) && matches!(node, Node::Private { .. } | Node::Dev | Node::Proc)
        });
        let is_in_cache = matches!(layout.mount_of(path).1, Node::Grant { cache: Some(_), .. });
        let gets_a_spare = || {
            let mut above = path.ancestors().skip(1);
            self.spares_left > 0
                && layout.mount_of(path) == (Path::new("/"), &Node::Scaffold)
                && above.next().is_some_and(|parent| !parent.exists())
        };
        let has_right = !writable
            || layout.lies_in_private_folder(path)
            || path.ancestors().skip(1).any(|folder| self.open_for_writes.contains(folder))
            || gets_a_spare();
        layout.takes_grants && !covers_own_folder && !is_in_cache && has_right
    }

    /// Makes the mount point for `tree`, and the `links` that lead there. `layout` is the old one.
    pub(crate) fn make_way(
        &mut self,
        layout: &Layout,
        path: &Path,
        tree: &OwnedFd,
        links: &[Link],
    ) -> io::Result<()> {
        let is_folder = FileType::from_raw_mode(fstat(tree)?.st_mode).is_dir();
        if let Some((parent, name)) = self.own_parent_of(layout, path)? {
            match is_folder {
                true => make_folder(&parent, Path::new(name))?,
                false => {
                    unless_there(mknodat(parent, name, FileType::RegularFile, Mode::empty(), 0))?
                }
            }
        }
        for link in links {
            if let Some((parent, name)) = self.own_parent_of(layout, &link.path)? {
                unless_there(symlinkat(&link.target, parent, name))?;
            }
        }
        Ok(())
    }

    /// A writable handle on the folder above `path`, which is made if need be, and the last name.
    /// `None` if that place is the host's, or has a node already.
    fn own_parent_of<'p>(
        &mut self,
        layout: &Layout,
        path: &'p Path,
    ) -> io::Result<Option<(OwnedFd, &'p str)>> {
        let (top, node) = layout.mount_of(path);
        if top == path || !matches!(node, Node::Scaffold | Node::Private { .. }) {
            return Ok(None);
        }
        let filesystem = mount::bare_copy(mount::locate(top)?)?;
        mount_setattr(&filesystem, 0, libc::MOUNT_ATTR_RDONLY, false)?;
        let rest = path.strip_prefix(top).unwrap_or(path);
        let mut names: Vec<_> = rest.iter().filter_map(|name| name.to_str()).collect();
        let Some(last) = names.pop() else { return Ok(None) };
        let (mut folder, mut reached) = (filesystem.try_clone()?, top.to_owned());
        for name in names {
            reached.push(name);
            let is_open = reached.ancestors().any(|it| self.open_for_writes.contains(it));
            if top == Path::new("/") && self.spares_left > 0 && !is_open && !reached.exists() {
                self.spares_left -= 1;
                renameat(&filesystem, format!("dev/{}", self.spares_left), &folder, name)?;
                self.open_for_writes.insert(reached.clone());
            }
            folder = mount::folder_in(&folder, name, 0o755)?;
        }
        Ok(Some((folder, last)))
    }

    /// Builds a second root with `tree` at `path`, and the grants around it and inside it. It shares
    /// no private folder with the first, so no command can move the way to `path` meanwhile.
    pub(crate) fn stage(
        &self,
        widened: &Layout,
        path: &Path,
        tree: OwnedFd,
    ) -> io::Result<Stage<'_>> {
        let place =
            mount::folder_in(&mount::locate_in(&self.dev, STAGE[0].as_ref())?, STAGE[1], 0)?;
        let top = mount::create("tmpfs", &[("mode", "755")])?;
        mount::attach(&top, place)?;
        let stage = Stage { root: self, top };
        let put =
            |tree, at: &Path| mount::attach(tree, mount::locate_in(&stage.top, relative(at))?);
        let copy = |of: &Path| mount::copy(mount::locate(of)?, 0);
        match widened.enclosing(path) {
            // Git's index for the new folder may lie there.
            (around, node @ Node::Grant { .. }) if around != Path::new("/") => {
                create(&stage.top, relative(around), node)?;
                put(copy(around)?, around)?;
            }
            _ => create(&stage.top, relative(path), widened.mount_of(path).1)?,
        }
        put(tree, path)?;
        widened.mounts_inside(path).iter().try_for_each(|inner| put(copy(inner)?, inner))?;
        Ok(stage)
    }
}

impl Stage<'_> {
    /// Does `work` with the stage as this process's root. The outer error means that it still is.
    pub(crate) fn within<T>(
        &self,
        work: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<io::Result<T>> {
        let enter = |root| fchdir(root).and_then(|()| chroot(".")).and_then(|()| chdir("/"));
        let done = enter(&self.top).map_err(io::Error::from).and_then(|()| work());
        enter(&self.root.top)?;
        Ok(done)
    }

    /// Shows `path` to commands, in one step with every mount that has been put inside it.
    pub(crate) fn open(self, path: &Path) -> io::Result<()> {
        mount::attach(mount::locate_in(&self.top, relative(path))?, mount::locate(path)?)
    }
}

impl Drop for Stage<'_> {
    fn drop(&mut self) {
        if fchdir(&self.root.dev).is_ok() {
            let _ = unmount(STAGE.join("/"), UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
        }
        let _ = chdir("/");
    }
}

fn unless_there(made: rustix::io::Result<()>) -> io::Result<()> {
    Ok(made.or_else(|error| if error == Errno::EXIST { Ok(()) } else { Err(error) })?)
}
