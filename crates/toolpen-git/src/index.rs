//! Which files git tracks, and with what content.

use std::{
    collections::HashMap,
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use gix_hash::{Kind, ObjectId};
use gix_index::entry::Flags;
use toolpen_policy::{
    Policy,
    git::{common_directory, git_directory},
};

use crate::{Stamp, objects};

/// The indexes read so far, by work tree. One that has changed on disk is read again.
#[derive(Default)]
pub struct Indexes(HashMap<PathBuf, CachedIndex>);

struct CachedIndex {
    stamp: Option<Stamp>,
    index: Option<gix_index::File>,
}

/// A tracked file, as the index has it.
pub struct IndexEntry {
    git_directory: PathBuf,
    blob: ObjectId,
    size_in_work_tree: u32,
}

impl Indexes {
    /// What the nearest repository's index holds for `path`. It is an error if the index cannot be
    /// read, or names the file without any content, as after `git add -N`.
    pub fn entry(&mut self, path: &Path) -> io::Result<Option<IndexEntry>> {
        let Some((top, name)) = split_at_work_tree(path) else { return Ok(None) };
        let Some(index) = self.current(top)? else { return Ok(None) };
        match index.entry_by_path(name.into()) {
            Some(entry) if !entry.flags.contains(Flags::INTENT_TO_ADD) => Ok(Some(IndexEntry {
                git_directory: git_directory(top),
                blob: entry.id,
                size_in_work_tree: entry.stat.size,
            })),
            None if index.entry_range(name.into()).is_none() => Ok(None),
            _ => Err(io::Error::other("git's index has no content for it")),
        }
    }

    /// Whether git tracks `path`, or something inside it.
    pub fn tracks_any_of(&mut self, path: &Path) -> bool {
        let Some((top, name)) = split_at_work_tree(path) else { return false };
        if name == b".git" || name.starts_with(b".git/") {
            return false;
        }
        let Ok(Some(index)) = self.current(top) else { return false };
        has_any_of(index, name)
    }

    /// Those of `paths` that the index of the work tree at `top` names. All, if it cannot be read.
    pub fn named_among<'a>(
        &mut self,
        top: &Path,
        paths: impl Iterator<Item = &'a PathBuf>,
    ) -> Vec<&'a PathBuf> {
        let index = self.current(top);
        let is_named = |path: &&PathBuf| match (&index, path.strip_prefix(top)) {
            (Ok(Some(index)), Ok(name)) => {
                let name = name.as_os_str().as_bytes().into();
                index.entry_by_path(name).is_some() || index.entry_range(name).is_some()
            }
            (index, _) => index.is_err(),
        };
        paths.filter(is_named).collect()
    }

    fn current(&mut self, top: &Path) -> io::Result<Option<&gix_index::File>> {
        // Taken before the read, so that a change during the read shows next time.
        let stamp = Stamp::at(&git_directory(top).join("index")).and_then(Stamp::if_settled);
        if stamp.is_none() || self.0.get(top).is_none_or(|cached| cached.stamp != stamp) {
            self.0.insert(top.to_owned(), CachedIndex { stamp, index: read_index(top)? });
        }
        Ok(self.0[top].index.as_ref())
    }
}

/// The names in one index, for many look-ups in a row.
pub struct TrackedPaths(gix_index::File);

impl TrackedPaths {
    /// Those of the work tree at `top`, if it has an index yet.
    pub fn read(top: &Path) -> io::Result<Option<Self>> {
        Ok(read_index(top)?.map(Self))
    }

    /// Whether git tracks `name`, which is relative to the top, or something inside it.
    pub fn has_any_of(&self, name: &Path) -> bool {
        has_any_of(&self.0, name.as_os_str().as_bytes())
    }
}

fn has_any_of(index: &gix_index::File, name: &[u8]) -> bool {
    index.entry_by_path(name.into()).is_some()
        || index.prefixed_entries([name, b"/"].concat().as_slice().into()).is_some()
}

impl IndexEntry {
    /// Whether `content` is just what git holds, line ends aside.
    pub fn equals(&self, content: &[u8]) -> bool {
        objects::is_blob(self.blob, content)
            || objects::is_blob(self.blob, &with_line_ends(content, b"\n"))
    }

    /// Git's copy, with the line ends that a checkout gave it. Only objects that `policy` lets
    /// commands read are used.
    pub fn content(&self, policy: &Policy) -> io::Result<Vec<u8>> {
        let folder = common_directory(&self.git_directory).join("objects");
        let blob = objects::read_blob(policy, &folder, self.blob)?;
        // Git takes a file of another size for changed, whatever it holds.
        let converted = with_line_ends(&blob, b"\r\n");
        Ok(if converted.len() == self.size_in_work_tree as usize { converted } else { blob })
    }
}

fn with_line_ends(text: &[u8], end: &[u8]) -> Vec<u8> {
    let lines = text.split_inclusive(|byte| *byte == b'\n').flat_map(|line| {
        let bare = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n"));
        bare.map_or([line, b""], |bare| [bare, end])
    });
    lines.flatten().copied().collect()
}

/// The tops of the work trees that hold `path`, nearest first.
pub fn work_trees(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter(|folder| folder.join(".git").exists())
}

fn split_at_work_tree(path: &Path) -> Option<(&Path, &[u8])> {
    let top = work_trees(path).next()?;
    Some((top, path.strip_prefix(top).ok()?.as_os_str().as_bytes()))
}

/// The index of the work tree at `top`, if it has one yet.
pub fn read_index(top: &Path) -> io::Result<Option<gix_index::File>> {
    let path = git_directory(top).join("index");
    match fs::metadata(&path) {
        Ok(metadata) if metadata.is_file() => {}
        Ok(_) => return Err(io::Error::other(format!("{path:?} is not a regular file"))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => return Ok(None),
        Err(error) => return Err(error),
    }
    // A process that has a new pid namespace for its children cannot start threads.
    let options = gix_index::decode::Options { thread_limit: Some(1), ..Default::default() };
    let read = |kind| gix_index::File::at(&path, kind, true, options);
    read(Kind::Sha1).or_else(|_| read(Kind::Sha256)).map(Some).map_err(io::Error::other)
}
