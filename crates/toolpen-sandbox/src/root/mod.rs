//! Builds the new root from its [`Layout`], and moves into it.

mod cache;
mod later;
mod layout;
pub(crate) mod mount;
mod own_copies;
mod proc;
mod resolver;
mod storage;

use std::{
    cell::LazyCell,
    collections::{BTreeSet, HashMap},
    io,
    os::fd::{AsFd, OwnedFd},
    path::{Path, PathBuf},
};

use nix::{
    mount::{MntFlags, MsFlags, umount2},
    unistd::{chdir, fchdir, pivot_root},
};
use rustix::{
    fs::{FileType, Mode, mkdirat, mknodat, symlinkat},
    io::Errno,
};

pub(crate) use self::cache::Saved;
pub(crate) use self::layout::{Layout, Node, gives_devices};
pub use self::resolver::resolver_files;
pub(crate) use self::resolver::resolver_texts;
use self::storage::Storage;
use crate::{
    SetupError, Step,
    error::{During, at},
    sys::mount_setattr,
};

/// A root that is built. The keeper keeps it, in order to add to it.
pub(crate) struct Root {
    pub top: OwnedFd,
    /// The only writable handle on `/dev`, where the keeper stores its stand-ins.
    pub dev: OwnedFd,
    /// For Landlock's rules.
    pub spares: Vec<OwnedFd>,
    spares_left: usize,
    /// The folders, other than private ones, inside which Landlock would allow writes.
    open_for_writes: BTreeSet<PathBuf>,
}

impl Root {
    pub(crate) fn build(layout: &Layout, home: &Path) -> io::Result<Self> {
        let private = MsFlags::MS_REC | MsFlags::MS_PRIVATE;
        nix::mount::mount(None::<&str>, "/", None::<&str>, private, None::<&str>)?;
        // Every copy is taken before anything is attached, so none holds a part of the new root.
        let mut mounts = HashMap::new();
        for (path, node) in layout.nodes() {
            mounts.extend(prepare(node).map_err(at(path))?.map(|mount| (path, mount)));
        }
        let mut storage = Storage::attach(layout.storage_bytes)?;
        prepare_storage(layout, &mut storage, &mut mounts)?;
        let copies = own_copies::prepare(layout, &mut storage)?;
        storage.detach()?;
        let top = &mounts[Path::new("/")];
        mount::attach(top, mount::locate(Path::new("/"))?)?;
        let has_spares =
            layout.takes_grants && layout.mount_of(Path::new("/")).1 == &Node::Scaffold;
        let spares = if has_spares { later::make_spares(top)? } else { Vec::new() };
        for (path, node) in layout.nodes().skip(1) {
            let place = || {
                let (above, enclosing) = layout.enclosing(path);
                // Inside a grant the path is the user's, and nothing is ever created there.
                if !matches!(enclosing, Node::Grant { .. }) {
                    create(&mounts[above], path.strip_prefix(above).unwrap_or(path), node)?;
                }
                let Some(tree) = mounts.get(path) else { return Ok(()) };
                mount::attach(tree, mount::locate_in(top, relative(path))?)?;
                if *node == Node::Dev { mount::cover(tree, tree) } else { Ok(()) }
            };
            place().map_err(at(path))?;
        }
        for (path, copy) in copies {
            let inside = mount::locate_in(top, relative(&path));
            inside.and_then(|file| mount::attach(copy, file)).map_err(at(&path))?;
        }
        for (path, node) in layout.nodes() {
            match node {
                Node::Scaffold => mount_setattr(&mounts[path], libc::MOUNT_ATTR_RDONLY, 0, false)?,
                Node::Private { .. } if path == home => {
                    make_folder(&mounts[path], Path::new(".cache"))?
                }
                _ => {}
            }
        }
        Ok(Self {
            top: top.try_clone()?,
            dev: mounts[Path::new("/dev")].try_clone()?,
            spares_left: spares.len(),
            spares,
            open_for_writes: layout.folders_for_later_writes(),
        })
    }

    /// Run by pid 1, since `/proc` shows the namespace of whoever mounts it. The keeper moves too.
    /// Returns why `/proc` is the host's, if it is.
    pub(crate) fn enter(self) -> Result<Option<SetupError>, SetupError> {
        let refusal = proc::mount(&self.top).during(Step::Proc)?;
        let pivot = || {
            fchdir(&self.top)?;
            pivot_root(".", ".")?;
            umount2(".", MntFlags::MNT_DETACH)?;
            chdir("/")
        };
        pivot().during(Step::Root)?;
        Ok(refusal.map(|cause| Step::Proc.failed(cause)))
    }
}

fn prepare(node: &Node) -> io::Result<Option<OwnedFd>> {
    Ok(Some(match node {
        Node::Grant { source, kind, writable, cache: None } => {
            let has_devices = layout::gives_devices(source, *kind);
            let mut set = if has_devices { libc::MOUNT_ATTR_NOSUID } else { mount::INERT };
            // A read-only mount stops `chmod` on a device or socket, and does not stop its use.
            if !*writable || has_devices || *kind == FileType::Socket {
                set |= libc::MOUNT_ATTR_RDONLY;
            }
            mount::copy(mount::locate(source)?, set)?
        }
        Node::Scaffold | Node::Dev => mount::create("tmpfs", &[("mode", "755")])?,
        Node::Terminals => mount::create("devpts", &[("ptmxmode", "666"), ("mode", "620")])?,
        Node::Grant { .. } | Node::Private { .. } | Node::Link(_) | Node::Proc => return Ok(None),
    }))
}

/// Adds the mounts that keep writes away from the host: the private folders and the caches.
fn prepare_storage<'l>(
    layout: &'l Layout,
    storage: &mut Storage,
    mounts: &mut HashMap<&'l Path, OwnedFd>,
) -> io::Result<()> {
    let saved = LazyCell::new(|| Saved::claim_for(layout).ok());
    for (path, node) in layout.nodes() {
        let tree = match node {
            Node::Private { mode } => storage.folder(*mode).and_then(|it| mount::copy(it, 0)),
            Node::Grant { cache: Some(cache), .. } => cache.prepare(path, saved.as_ref(), storage),
            _ => continue,
        };
        mounts.insert(path, tree.map_err(at(path))?);
    }
    Ok(())
}

/// Makes `node`'s link or mount point in one of the sandbox's own filesystems.
fn create(filesystem: &OwnedFd, path: &Path, node: &Node) -> io::Result<()> {
    let mut folder = PathBuf::new();
    for name in path.parent().into_iter().flatten() {
        folder.push(name);
        make_folder(filesystem, &folder)?;
    }
    match node {
        Node::Link(target) => Ok(symlinkat(target, filesystem, path)?),
        Node::Grant { kind, .. } if *kind != FileType::Directory => {
            Ok(mknodat(filesystem, path, FileType::RegularFile, Mode::empty(), 0)?)
        }
        _ => make_folder(filesystem, path),
    }
}

fn make_folder(filesystem: impl AsFd, path: &Path) -> io::Result<()> {
    match mkdirat(filesystem, path, Mode::from_raw_mode(0o755)) {
        Ok(()) | Err(Errno::EXIST) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// An absolute `path` as seen from a handle on some root.
pub(crate) fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}
