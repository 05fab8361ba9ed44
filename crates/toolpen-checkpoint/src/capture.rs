//! Saves the content of the files that a walk did not recognise.

use std::{
    cell::OnceCell,
    collections::HashSet,
    io::{self, Read, Seek},
    sync::{
        OnceLock,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
};

use rustix::{fs::fstatvfs, io::Errno};

use crate::{
    Progress,
    coverage::MAX_NEW_BYTES,
    entry::{Content, Entry, NO_STAMP, Node, Reason, RelPath},
    git::{self, Index, Objects},
    parallel,
    root::{Root, Stat, is_gone},
    store::Store,
    walk::pooled_stamp,
};

/// Fewer files than this are read sooner than git's index is.
const WORTH_THE_INDEX: usize = 64;
/// Where there is no room for everything, files up to this size are still saved.
const SMALL_FILE_BYTES: u64 = 256 << 10;
/// Never taken, since no call runs once the audit log cannot be written.
const RESERVED_BYTES: u64 = 64 << 20;

pub(crate) struct Capture<'a> {
    pub root: &'a Root,
    pub store: &'a Store,
    pub secrets: &'a HashSet<u64>,
    /// Not while a call runs, since git's index may then be the agent's own work.
    pub trusts_index: bool,
    pub progress: Option<&'a Progress>,
    /// When the walk began.
    pub began: i64,
    /// Why some file was not saved.
    pub shortage: OnceLock<String>,
}

type Unread = (RelPath, Stat);

impl Capture<'_> {
    /// A file that has gone meanwhile is left out.
    pub(crate) fn run(&self, unread: Vec<Unread>) -> io::Result<Vec<(RelPath, Node)>> {
        if unread.is_empty() {
            return Ok(Vec::new());
        }
        let disk = fstatvfs(&self.store.lock)?;
        let [size, free] =
            [disk.f_blocks, disk.f_bavail].map(|it| it.saturating_mul(disk.f_frsize));
        let room = AtomicU64::new(room_on_disk(size, free));
        let (done, total) = (AtomicUsize::new(0), unread.len());
        let save_all = |files: &[Unread], largest| {
            let save = |(): &mut (), (path, stat): &Unread| {
                self.progress.inspect(|show| show(done.fetch_add(1, Ordering::Relaxed), total));
                let take = |size| {
                    let less = |left: u64| left.checked_sub(size).filter(|_| size <= largest);
                    room.try_update(Ordering::Relaxed, Ordering::Relaxed, less).is_ok()
                };
                Ok(self.save(path, stat, take)?.map(|node| (path.clone(), node)))
            };
            let saved = parallel::map(files, 16, || (), save).into_iter();
            saved.filter_map(Result::transpose).collect::<io::Result<Vec<_>>>()
        };

        // Git's object files come first, since the blobs of the others must be in the store.
        let (objects, mut files): (Vec<_>, _) =
            unread.into_iter().partition(|(path, _)| git::pool_name(path).is_some());
        let mut nodes = save_all(&objects, u64::MAX)?;
        let known = self.take_blobs(&mut files);
        done.fetch_add(known.len(), Ordering::Relaxed);
        nodes.extend(known);
        let wanted: u64 = files.iter().map(|(_, stat)| stat.size).sum();
        let fits = wanted <= room.load(Ordering::Relaxed);
        nodes.extend(save_all(&files, if fits { u64::MAX } else { SMALL_FILE_BYTES })?);
        Ok(nodes)
    }

    /// Takes the files that equal a blob out of `files`.
    fn take_blobs(&self, files: &mut Vec<Unread>) -> Vec<(RelPath, Node)> {
        let reads_index = self.trusts_index && files.len() >= WORTH_THE_INDEX;
        let Some(index) = reads_index.then(|| Index::read(self.root)).flatten() else {
            return Vec::new();
        };
        let sort = |objects: &mut OnceCell<Objects>, (path, stat): &Unread| {
            let objects = objects.get_or_init(|| Objects::of(self.store));
            let id = index.blob_of(path, stat).filter(|id| {
                !self.secrets.contains(&stat.identity()) && objects.has_blob_of_size(*id, stat.size)
            });
            (path.clone(), *stat, id)
        };
        let (sorted, mut nodes) = (parallel::map(files, 256, OnceCell::new, sort), Vec::new());
        files.clear();
        for (path, stat, id) in sorted {
            match id.map(Content::GitBlob) {
                Some(content) => {
                    let entry = Entry::File { mode: stat.mode, size: stat.size, content };
                    nodes.push((path, Node { entry, stamp: stat.stamp_if_settled(self.began) }));
                }
                None => files.push((path, stat)),
            }
        }
        nodes
    }

    fn save(
        &self,
        path: &[u8],
        seen: &Stat,
        take_room: impl Fn(u64) -> bool,
    ) -> io::Result<Option<Node>> {
        let skipped = |reason, identity| {
            Ok(Some(Node { entry: Entry::Skipped { reason, identity }, stamp: seen.stamp() }))
        };
        let (mut file, stat) = match self.root.file(path) {
            Ok(opened) => opened,
            Err(error) if is_gone(error) => return Ok(None),
            Err(Errno::ACCESS | Errno::PERM) => return skipped(Reason::Unreadable, seen.version()),
            Err(error) => return Err(error.into()),
        };
        // The open file is judged, so a rename since the walk gains nothing.
        if self.secrets.contains(&stat.identity()) {
            return skipped(Reason::SecretAlias, stat.identity());
        }
        let is_pooled = git::pool_name(path).is_some();
        let mut save = || {
            if is_pooled {
                if git::keep_file(self.store, path, (&file, &stat), || take_room(stat.size))? {
                    return Ok((Content::GitFile, stat.size));
                }
                file.rewind()?;
            }
            if !take_room(stat.size) {
                return Err(io::Error::from(io::ErrorKind::StorageFull));
            }
            let (digest, size) = self.store.put((&file).take(stat.size))?;
            Ok((Content::Object(digest), size))
        };
        match save() {
            Ok((content, size)) => Ok(Some(Node {
                entry: Entry::File { mode: stat.mode, size, content },
                stamp: match is_pooled {
                    _ if size != stat.size => NO_STAMP,
                    true => pooled_stamp(&stat),
                    false => stat.stamp_if_settled(self.began),
                },
            })),
            Err(error) => {
                self.shortage.get_or_init(|| match error.kind() {
                    io::ErrorKind::StorageFull if error.raw_os_error().is_none() => {
                        "they would take more than 2 GiB, or too much of the disk's free space"
                            .into()
                    }
                    _ => error.to_string(),
                });
                skipped(Reason::NoRoom, stat.version())
            }
        }
    }
}

/// Half of what can be spared. The rest is left for the work itself. A disk may not tell its size.
fn room_on_disk(size: u64, free: u64) -> u64 {
    let spare = free.saturating_sub(RESERVED_BYTES.min(size / 4));
    if size == 0 { MAX_NEW_BYTES } else { MAX_NEW_BYTES.min(spare / 2) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checkpoint_after_checkpoint_never_fills_the_disk() {
        for (size, reserved) in [(8 << 20, 2 << 20), (100 << 30, 64 << 20)] {
            let left = (0..1000).fold(size, |free, _| free - room_on_disk(size, free));
            assert!((reserved..reserved + 2).contains(&left), "{left}");
        }
        assert_eq!(room_on_disk(0, 0), MAX_NEW_BYTES);
    }
}
