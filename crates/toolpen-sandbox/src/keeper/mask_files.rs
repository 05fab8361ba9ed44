//! The keeper's own files, which are mounted over secrets.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsString,
    fs::File,
    io::{self, Read, Write},
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStringExt, fs::MetadataExt},
    },
    path::{Path, PathBuf},
};

use rustix::fs::{AtFlags, Mode, OFlags, fchmod, fstat, lstat, mkdirat, openat, unlinkat};

use super::{HostSockets, listing::is_gone, mask_record::MaskRecord};
use crate::{root::mount::locate_in, secret_view::view_mode};

/// A folder that commands can read, and only the keeper can write.
pub(crate) struct MaskFiles {
    pub(super) folder: OwnedFd,
    device: u64,
    /// The files that each serve one mask, by inode.
    views: HashMap<u64, View>,
    views_made: usize,
    /// The keeper's own folder in the host's `/proc`: it has none in the sandbox's.
    own_proc: OwnedFd,
    pub(super) record: MaskRecord,
    pub(super) host_sockets: Option<HostSockets>,
}

struct View {
    name: String,
    /// `None` if it is unreadable.
    content: Option<Vec<u8>>,
    readable_mode: u32,
}

impl MaskFiles {
    /// Must be called while the host's files are still in sight.
    pub(crate) fn create(dev: &OwnedFd, state: &Path, sockets: HostSockets) -> io::Result<Self> {
        mkdirat(dev, ".toolpen", Mode::from_raw_mode(0o755))?;
        let files = Self {
            folder: locate_in(dev, Path::new(".toolpen"))?,
            device: fstat(dev)?.st_dev,
            views: HashMap::new(),
            views_made: 0,
            own_proc: File::open("/proc/self")?.into(),
            record: MaskRecord::open(state)?,
            host_sockets: Some(sockets),
        };
        mkdirat(&files.folder, "folder", Mode::empty())?;
        write(&files.folder, &View { name: "file".to_owned(), content: None, readable_mode: 0 })?;
        Ok(files)
    }

    /// Whether one of these files is mounted at `path`.
    pub(super) fn is_mask(&self, path: &Path) -> bool {
        lstat(path).is_ok_and(|status| status.st_dev == self.device)
    }

    /// Where these files are mounted now outside `/etc`, whatever folders have been moved. Those that
    /// are mounted nowhere are deleted.
    pub(super) fn mounted(&mut self) -> io::Result<BTreeSet<PathBuf>> {
        let mut table = Vec::new();
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        File::from(openat(&self.own_proc, "mountinfo", flags, Mode::empty())?)
            .read_to_end(&mut table)?;
        let mounts = table.split(|byte| *byte == b'\n').filter_map(|line| {
            let mut fields = line.split(|byte| *byte == b' ').skip(3);
            Some((fields.next()?.strip_prefix(b"/.toolpen/")?, unescape(fields.next()?)))
        });
        let (names, mut places): (BTreeSet<_>, BTreeSet<_>) = mounts.unzip();
        for (_, view) in self.views.extract_if(|_, view| !names.contains(view.name.as_bytes())) {
            unlinkat(&self.folder, view.name, AtFlags::empty())?;
        }
        // A path that is too long to look at still has its mask.
        places.retain(|path| {
            let is_there = |status: std::fs::Metadata| status.dev() == self.device;
            !path.starts_with("/etc")
                && path.symlink_metadata().map_or_else(|error| !is_gone(&error), is_there)
        });
        Ok(places)
    }

    /// A file or folder that nobody in the sandbox can open, root included.
    pub(super) fn unreadable(&self, is_folder: bool) -> io::Result<OwnedFd> {
        locate_in(&self.folder, Path::new(if is_folder { "folder" } else { "file" }))
    }

    /// A new file for one mask.
    pub(super) fn create_view(
        &mut self,
        content: Option<&[u8]>,
        real_mode: u32,
    ) -> io::Result<OwnedFd> {
        self.views_made += 1;
        let view = View {
            name: format!("view-{}", self.views_made),
            content: content.map(<[u8]>::to_vec),
            readable_mode: view_mode(real_mode),
        };
        write(&self.folder, &view)?;
        let file = locate_in(&self.folder, Path::new(&view.name))?;
        self.views.insert(fstat(&file)?.st_ino, view);
        Ok(file)
    }

    /// Changes what the mask at `path` shows.
    pub(super) fn rewrite(&mut self, path: &Path, content: Option<&[u8]>) -> io::Result<()> {
        let mask = lstat(path).ok().filter(|status| status.st_dev == self.device);
        match mask.and_then(|status| self.views.get_mut(&status.st_ino)) {
            Some(view) if view.content.as_deref() != content => {
                view.content = content.map(<[u8]>::to_vec);
                write(&self.folder, view)
            }
            _ => Ok(()),
        }
    }
}

/// The file is unreadable while it is written, so that git never stages a part of it. It is never
/// emptied, since git may have it open already, and would stage that in the secret's place.
fn write(folder: &OwnedFd, view: &View) -> io::Result<()> {
    let flags = OFlags::CREATE | OFlags::WRONLY | OFlags::CLOEXEC;
    let mut file = File::from(openat(folder, &view.name, flags, Mode::empty())?);
    fchmod(&file, Mode::empty())?;
    let Some(content) = &view.content else { return Ok(()) };
    file.write_all(content)?;
    file.set_len(content.len() as u64)?;
    Ok(fchmod(&file, Mode::from_raw_mode(view.readable_mode))?)
}

/// The mount table writes a space, tab, line feed or backslash as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut path = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        path.push(digits.iter().fold(0u8, |byte, digit| byte << 3 | digit & 7));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}
