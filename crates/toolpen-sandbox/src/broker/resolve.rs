//! Follows a command's path as the kernel would in a new root, to a handle and the path to judge.
//!
//! The kernel follows no link here. Each is read and judged, since `/proc/self` must mean the caller,
//! and a path outside the grants must lead to the mirror.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{CWD, FileType, Mode, OFlags, openat},
    io::{Errno, Result},
};
use toolpen_policy::{Access, normalize};

use super::{
    Broker, Effect,
    calls::PathArgument,
    handle::{Handle, if_present},
    mirror::{Mirror, is_mirrored},
    serve::Request,
};
use crate::root::Node;

/// The kernel's own bound on the links in one path.
const MAX_LINKS: usize = 40;

/// Where a path leads.
#[derive(Default)]
pub(super) struct Entry {
    /// The path that the policy judges. It is not absolute for a pipe, a socket or a file in memory.
    pub path: PathBuf,
    /// The path as the command gave it.
    pub given: PathBuf,
    /// `None` if nothing is there.
    pub file: Option<Handle>,
    /// The folder that holds the name, unless the path ended in `.`, `..` or a descriptor.
    pub parent: Option<Handle>,
    /// What really stands in the mirror, while `file` is the host's.
    pub placeholder: Option<Handle>,
    pub is_mirrored: bool,
    /// Whether the kernel, left to itself, might end up elsewhere.
    pub is_detoured: bool,
    pub is_by_descriptor: bool,
    pub ends_in_slash: bool,
    /// Whether it is the root, reached by the mirror's real path.
    pub is_top_of_mirror: bool,
}

impl Entry {
    pub(super) fn existing(&self) -> Result<&Handle> {
        let file = self.file.as_ref().ok_or(Errno::NOENT)?;
        if self.ends_in_slash && !self.is(FileType::Directory) {
            Err(Errno::NOTDIR)
        } else {
            Ok(file)
        }
    }

    pub(super) fn is(&self, kind: FileType) -> bool {
        self.file.as_ref().is_some_and(|file| file.kind() == kind)
    }

    /// The folder and the name, or `otherwise` for a path that has no last name.
    pub(super) fn slot(&self, otherwise: Errno) -> Result<(&Handle, &OsStr)> {
        self.parent.as_ref().zip(self.path.file_name()).ok_or(otherwise)
    }

    fn at(path: PathBuf, file: Option<Handle>) -> Self {
        Self { path, file, ..Self::default() }
    }
}

/// A path in the middle of being followed.
struct Walk {
    /// `None` at the root, which most walks leap from without opening it.
    here: Option<Entry>,
    /// The names still to follow, last first.
    pending: Vec<OsString>,
    may_leap: bool,
    is_detoured: bool,
    links: usize,
}

impl Walk {
    fn insert(&mut self, path: &[u8]) {
        let names = path.rsplit(|byte| *byte == b'/').filter(|name| !name.is_empty());
        self.pending.extend(names.map(|name| OsString::from_vec(name.to_vec())));
        self.here.take_if(|_| path.starts_with(b"/"));
        self.may_leap = true;
    }

    fn restart_at(&mut self, path: &Path) {
        self.insert(path.as_os_str().as_bytes());
    }
}

impl Request<'_> {
    /// `access` only names the refusal, if the path runs outside the grants.
    pub(super) fn resolve(&self, argument: PathArgument, access: Access) -> Result<Entry> {
        let given = argument.address.map(|address| self.caller.read_text(address)).transpose()?;
        match given {
            Some(given) if given.is_empty() && !argument.may_be_empty => Err(Errno::NOENT),
            None if argument.folder < 0 => Err(Errno::BADF),
            given => {
                self.follow(argument.folder, given.unwrap_or_default(), argument.follows, access)
            }
        }
    }

    pub(super) fn follow(
        &self,
        folder: i32,
        given: Vec<u8>,
        follows: bool,
        access: Access,
    ) -> Result<Entry> {
        let mut walk =
            Walk { here: None, pending: Vec::new(), may_leap: true, is_detoured: false, links: 0 };
        walk.insert(&given);
        if !given.starts_with(b"/") {
            self.start_from(Handle::new(self.caller.descriptor(folder)?)?, &mut walk)?;
        }
        let mut ends_in_slash = given.ends_with(b"/");
        // A final slash asks for the folder behind a link, but not of a call that changes names.
        let follows = (follows && !given.is_empty()) || (ends_in_slash && access == Access::Read);
        let given = PathBuf::from(OsString::from_vec(given));
        let mut has_entered_mirror = false;
        loop {
            if std::mem::take(&mut walk.may_leap) {
                self.leap(&mut walk)?;
            }
            let mut here = walk.here.take().map_or_else(|| self.broker.root(), Ok)?;
            let Some(name) = walk.pending.pop() else {
                let is_detoured = walk.is_detoured || here.is_mirrored;
                let is_top_of_mirror = has_entered_mirror && here.path == Path::new("/");
                return Ok(Entry { given, ends_in_slash, is_detoured, is_top_of_mirror, ..here });
            };
            if !here.is(FileType::Directory) {
                return Err(Errno::NOTDIR);
            } else if name == "." {
                here.parent = None;
                walk.here = Some(here);
                continue;
            } else if name == ".." {
                // By name, since the folder may be the mirror's, or have been moved meanwhile.
                walk.pending.push(".".into());
                walk.restart_at(here.path.parent().unwrap_or(&here.path));
                continue;
            }
            let mut next = self.broker.child(&here, &name)?;
            walk.is_detoured |= next.is_mirrored && !self.broker.pinned.contains(&next.path);
            let is_last = walk.pending.is_empty();
            if self.broker.mirror().is_some_and(|mirror| next.path == mirror.root_path()) {
                (has_entered_mirror, walk.is_detoured, walk.may_leap) = (true, true, true);
            } else if next.file.is_none() && !is_last {
                next.path.extend(walk.pending.iter().rev());
                (next.path, next.given) = (normalize(&next.path), given);
                return Err(self.missing(&next, access));
            } else if next.is(FileType::Symlink)
                && (follows || !is_last)
                && !self.is_hidden(&next)?
            {
                ends_in_slash |= self.follow_link(here, &next, &mut walk)? && is_last;
            } else if next.is(FileType::Symlink) && !is_last {
                return Err(self.refuse(&Entry { given, ..next }, Access::Read, Errno::ACCESS));
            } else {
                next.parent = next.parent.or(here.file);
                walk.here = Some(next);
            }
        }
    }

    /// Has the kernel take all the names before the last in one step, if they lead through no link.
    fn leap(&self, walk: &mut Walk) -> Result<()> {
        let names = walk.pending.iter().skip(1).rev().take_while(|name| *name != "..");
        let (count, rest) = (names.clone().count(), PathBuf::from_iter(names));
        let start = walk.here.as_ref().map_or(Path::new("/"), |here| &here.path);
        let path = PathBuf::from_iter(start.join(&rest).components());
        if count == 0 || !self.broker.is_plain(&path) {
            return Ok(());
        }
        let folder = walk.here.as_ref().filter(|here| !here.is_mirrored).map(Entry::existing);
        let found = match folder.transpose()? {
            Some(folder) => Handle::beneath(folder, &rest),
            None => Handle::beneath(CWD, &path),
        };
        match found {
            Ok(folder) if folder.kind() != FileType::Symlink => {
                walk.pending.truncate(walk.pending.len() - count);
                walk.here = Some(Entry::at(path, Some(folder)));
                Ok(())
            }
            Ok(_) | Err(Errno::LOOP | Errno::NAMETOOLONG) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Returns whether the link's target ends in a slash.
    fn follow_link(&self, folder: Entry, link: &Entry, walk: &mut Walk) -> Result<bool> {
        walk.links += 1;
        if walk.links > MAX_LINKS {
            return Err(Errno::LOOP);
        }
        let target = match link.path.to_str() {
            Some("/proc/self") => self.caller.status()?.process()?.to_string().into_bytes(),
            Some("/proc/thread-self") => {
                format!("{}/task/{}", self.caller.status()?.process()?, self.caller.entry)
                    .into_bytes()
            }
            // A process's links name no path: they lead straight to a file.
            _ if is_in_a_process(&link.path) => {
                let (name, flags) = (link.path.file_name(), OFlags::PATH | OFlags::CLOEXEC);
                let file =
                    openat(folder.existing()?, name.unwrap_or_default(), flags, Mode::empty())?;
                return self.start_from(Handle::new(file)?, walk).map(|()| false);
            }
            _ => link.existing()?.link_target()?,
        };
        walk.here = Some(Entry { parent: None, ..folder });
        walk.insert(&target);
        Ok(target.ends_with(b"/"))
    }

    /// Goes on from a file that a command holds. It may have come by that in a race, so holding it
    /// proves nothing.
    fn start_from(&self, file: Handle, walk: &mut Walk) -> Result<()> {
        let (broker, path) = (self.broker, file.real_path()?);
        let place = broker.mirror().and_then(|mirror| Some((mirror, mirror.place_of(&path)?)));
        let entry = if !path.is_absolute() || file.device() == broker.memory_device {
            Entry::at(PathBuf::new(), Some(file))
        } else if let Some((mirror, place)) = place {
            walk.is_detoured = true;
            mirrored(mirror, place, Some(file))
        } else if broker.is_plain(&path)
            || broker.is_own_temporary(&path, &file)
            // A stream opens only itself. Were it a folder, it would open all that lies below.
            || (file.kind() != FileType::Directory
                && broker.streams.iter().any(|(stream, _)| *stream == file.identity()))
        {
            Entry::at(path, Some(file))
        } else {
            walk.restart_at(&path);
            return Ok(());
        };
        (walk.here, walk.may_leap) = (Some(Entry { is_by_descriptor: true, ..entry }), true);
        Ok(())
    }

    /// The error for a path at which nothing is, or nothing is shown.
    pub(super) fn missing(&self, entry: &Entry, access: Access) -> Errno {
        let node = self.broker.layout.mount_of(&entry.path).1;
        let is_ungranted = is_mirrored(node) && !matches!(node, Node::Grant { .. });
        // A write in the private home lacks only its folder.
        let could_be_made = access == Access::Write && matches!(node, Node::Private { .. });
        if self.broker.mirror().is_some() && is_ungranted && !could_be_made {
            self.record(entry, access, Effect::Missing);
        }
        Errno::NOENT
    }
}

impl Broker {
    fn root(&self) -> Result<Entry> {
        self.top(Path::new("/"), self.layout.mount_of(Path::new("/")).1)
    }

    /// What stands at a node of the layout.
    fn top(&self, path: &Path, node: &Node) -> Result<Entry> {
        let source = match (self.mirror(), node) {
            (Some(mirror), _) if is_mirrored(node) => {
                return Ok(mirrored(mirror, path.to_owned(), Some(mirror.open(path)?)));
            }
            (Some(_), Node::Grant { source, .. }) => source,
            _ => path,
        };
        Ok(Entry::at(path.to_owned(), if_present(Handle::at(source))?))
    }

    /// The entry called `name` in `folder`. A link is not followed.
    pub(super) fn child(&self, folder: &Entry, name: &OsStr) -> Result<Entry> {
        let (path, handle) = (folder.path.join(name), folder.existing()?);
        let look_up = || if_present(Handle::beneath(handle, name));
        if folder.path == Path::new("/proc") && is_number(name) {
            return Ok(Entry::at(path, look_up()?.filter(|it| self.processes.is_command(it))));
        }
        let Some(storage) = &self.storage else { return Ok(Entry::at(path, look_up()?)) };
        let mirror = &storage.mirror;
        if let Some(node) = self.layout.node_at(&path) {
            self.top(&path, node)
        } else if storage.temporary.top_of(&path) == Some(&path) {
            self.temporary_child(path)
        } else if folder.is_mirrored {
            mirror.fill_folder(handle)?;
            Ok(mirrored(mirror, path, look_up()?))
        } else if self.layout.node_at(&folder.path) == Some(&Node::Terminals) && name != "ptmx" {
            Ok(Entry::at(path, look_up()?.filter(|it| storage.terminals.owns(it))))
        } else {
            Ok(Entry::at(path, look_up()?))
        }
    }

    /// A name that the host has taken in a temporary folder is the session's in the mirror.
    fn temporary_child(&self, path: PathBuf) -> Result<Entry> {
        let (storage, folder) = self.storage.as_ref().zip(path.parent()).ok_or(Errno::NOENT)?;
        let real = if_present(Handle::at(&path))?;
        let is_own = real.as_ref().is_some_and(|file| storage.temporary.owns(&path, file));
        let copy = if is_own { None } else { if_present(storage.mirror.open(&path))? };
        Ok(if is_own || (real.is_none() && copy.is_none()) {
            Entry { parent: Some(Handle::at(folder)?), ..Entry::at(path, real) }
        } else {
            let parent = Some(storage.mirror.open(folder)?);
            Entry { parent, ..mirrored(&storage.mirror, path, copy) }
        })
    }

    /// Whether commands see the host's own file at `path`.
    fn is_plain(&self, path: &Path) -> bool {
        match (self.mirror(), self.layout.mount_of(path)) {
            (_, (_, Node::Proc)) => false,
            (None, _) => true,
            (Some(mirror), (_, Node::Grant { cache: None, .. })) => {
                !path.starts_with(mirror.root_path()) && !path.starts_with("/proc")
            }
            _ => false,
        }
    }

    fn is_own_temporary(&self, path: &Path, file: &Handle) -> bool {
        let Some(temporary) = self.storage.as_ref().map(|storage| &storage.temporary) else {
            return false;
        };
        let owns = |top| Handle::at(top).is_ok_and(|it| temporary.owns(top, &it));
        temporary.top_of(path).is_some_and(|top| owns(top) || temporary.owns_unnamed(file))
    }
}

fn mirrored(mirror: &Mirror, path: PathBuf, file: Option<Handle>) -> Entry {
    let is_empty_file =
        |it: &&Handle| it.kind() == FileType::RegularFile && it.status.stx_size == 0;
    let original = file.as_ref().filter(is_empty_file).and_then(|file| mirror.original_of(file));
    let (file, placeholder) = if original.is_some() { (original, file) } else { (file, None) };
    Entry { placeholder, is_mirrored: true, ..Entry::at(path, file) }
}

pub(super) fn is_in_a_process(path: &Path) -> bool {
    path.strip_prefix("/proc").is_ok_and(|rest| rest.iter().next().is_some_and(is_number))
}

fn is_number(name: &OsStr) -> bool {
    name.as_bytes().iter().all(u8::is_ascii_digit)
}
