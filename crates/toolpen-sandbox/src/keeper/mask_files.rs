//! The keeper's own files: what is mounted over a secret, and git's list of masks.

use std::{
    collections::HashMap,
    ffi::OsString,
    fs::File,
    io::{self, Read, Write},
    os::{fd::OwnedFd, unix::ffi::OsStringExt},
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags, fchmod, fstat, lstat, mkdirat, openat, renameat};

use super::mask_record::MaskRecord;
use crate::root::mount::locate_in;

/// Where commands see the keeper's excludes file.
pub(crate) const GIT_EXCLUDES: &str = "/dev/.toolpen/git-excludes";

/// A folder that commands can read, and only the keeper can write.
pub(crate) struct MaskFiles {
    folder: OwnedFd,
    device: u64,
    stand_ins: HashMap<String, String>,
    /// The keeper's own folder in the host's `/proc`: it has none in the sandbox's.
    own_proc: OwnedFd,
    pub(super) record: MaskRecord,
}

impl MaskFiles {
    /// Must be called while the host's files are still in sight.
    pub(crate) fn create(dev: &OwnedFd, state: &Path) -> io::Result<Self> {
        mkdirat(dev, ".toolpen", Mode::from_raw_mode(0o755))?;
        let files = Self {
            folder: locate_in(dev, Path::new(".toolpen"))?,
            device: fstat(dev)?.st_dev,
            stand_ins: HashMap::new(),
            own_proc: File::open("/proc/self")?.into(),
            record: MaskRecord::open(state)?,
        };
        mkdirat(&files.folder, "folder", Mode::empty())?;
        files.write("file", b"", 0)?;
        Ok(files)
    }

    /// Whether one of these files is mounted at `path`.
    pub(super) fn is_mask(&self, path: &Path) -> bool {
        lstat(path).is_ok_and(|status| status.st_dev == self.device)
    }

    /// Where these files are mounted now, whatever folders have been moved.
    pub(super) fn mounted(&self) -> io::Result<Vec<PathBuf>> {
        let mut table = Vec::new();
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        File::from(openat(&self.own_proc, "mountinfo", flags, Mode::empty())?)
            .read_to_end(&mut table)?;
        let mount_point = |line: &[u8]| {
            let mut fields = line.split(|byte| *byte == b' ').skip(3);
            fields.next()?.starts_with(b"/.toolpen/").then(|| fields.next().map(unescape))?
        };
        Ok(table
            .split(|byte| *byte == b'\n')
            .filter_map(mount_point)
            .filter(|path| self.is_mask(path))
            .collect())
    }

    /// A file or folder that nobody in the sandbox can open, root included.
    pub(super) fn unreadable(&self, is_folder: bool) -> io::Result<OwnedFd> {
        locate_in(&self.folder, Path::new(if is_folder { "folder" } else { "file" }))
    }

    /// A file of one comment line, which loaders of `.env` and the like read as empty.
    pub(super) fn stand_in(&mut self, rule: String) -> io::Result<OwnedFd> {
        if !self.stand_ins.contains_key(&rule) {
            let name = format!("stand-in-{}", self.stand_ins.len());
            let line =
                format!("# Hidden by toolpen: {rule}. A policy can lift this with `except`.\n");
            self.write(&name, line.as_bytes(), 0o444)?;
            self.stand_ins.insert(rule.clone(), name);
        }
        locate_in(&self.folder, Path::new(&self.stand_ins[&rule]))
    }

    pub(super) fn set_git_excludes(&self, patterns: &[u8]) -> io::Result<()> {
        self.write("git-excludes.new", patterns, 0o444)?;
        Ok(renameat(&self.folder, "git-excludes.new", &self.folder, "git-excludes")?)
    }

    fn write(&self, name: &str, content: &[u8], mode: u32) -> io::Result<()> {
        let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = openat(&self.folder, name, flags, Mode::empty())?;
        fchmod(&file, Mode::from_raw_mode(mode))?;
        File::from(file).write_all(content)
    }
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
