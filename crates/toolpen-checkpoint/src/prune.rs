//! Removes old sessions, and then the content that nothing needs any more.
//!
//! A store is pruned only while no one else has it open.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsStr,
    fs::{self, File},
    io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    sync::atomic::Ordering,
    time::Duration,
};

use gix_hash::ObjectId;
use toolpen_policy::text::hex;

use crate::{
    entry::{Content, Digest, Entry},
    git::{self, Objects, PACKS, POOL},
    journal::Journal,
    store::{LABEL, OBJECTS, SESSIONS, Store, make_folder, names_in},
    undo_log::{SUFFIX, UndoLog},
};

const HOUR: Duration = Duration::from_secs(60 * 60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const KEEP: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// Its time is that of the last pruning, in a store or in the folder of all stores.
const STAMP: &str = ".pruned";
/// Holds the number of bytes added since then.
const ADDED: &str = ".added";

/// Prunes once an hour, and whenever a tenth of `keep_bytes` has been added.
pub(crate) fn when_due(store: &Store, keep_bytes: Option<u64>) {
    let mut added = store.written.load(Ordering::Relaxed);
    if added > 0 {
        let earlier = fs::read_to_string(store.folder.join(ADDED)).unwrap_or_default();
        added = added.saturating_add(earlier.parse().unwrap_or(0));
        let _ = store.replace(ADDED, added.to_string().as_bytes());
    }
    let last = age(&store.folder.join(STAMP)).or_else(|| age(&store.folder.join(LABEL)));
    let is_due = last.is_some_and(|it| it > HOUR) || keep_bytes.is_some_and(|it| added > it / 10);
    if is_due && store.lock.try_lock().is_ok() && prune(store, keep_bytes).is_ok() {
        let _ = store.replace(STAMP, b"");
        let _ = fs::remove_file(store.folder.join(ADDED));
    }
    if let Some(all) = store.folder.parent()
        && age(&all.join(STAMP)).is_none_or(|age| age > HOUR)
        && fs::write(all.join(STAMP), "\n").is_ok()
    {
        let others = names_in(all).unwrap_or_default().into_iter().filter(|name| name != STAMP);
        others.for_each(|name| drop(remove_if_abandoned(&all.join(name))));
    }
}

fn age(path: &Path) -> Option<Duration> {
    fs::metadata(path).ok()?.modified().ok()?.elapsed().ok()
}

/// A store that no session has used for a month, or for a day if its workspace is gone.
fn remove_if_abandoned(folder: &Path) -> io::Result<()> {
    let label = fs::read(folder.join(LABEL)).unwrap_or_default();
    let keep = if Path::new(OsStr::from_bytes(&label)).exists() { KEEP } else { DAY };
    let unused = age(&folder.join(SESSIONS)).or_else(|| age(folder));
    let lock = File::open(folder)?;
    if unused.is_some_and(|age| age > keep) && lock.try_lock().is_ok() {
        // Under another name, so that no session finds half a store after a kill.
        let doomed = folder.with_extension("removed");
        fs::rename(folder, &doomed)?;
        fs::remove_dir_all(doomed)?;
    }
    Ok(())
}

/// What some trees and journals need.
#[derive(Default)]
struct Needs {
    /// By path in the store, with the space that each takes.
    files: HashMap<PathBuf, u64>,
    blobs: HashSet<ObjectId>,
}

impl Needs {
    fn add_file(&mut self, file: PathBuf) {
        self.files.entry(file).or_insert_with_key(|file| {
            // A file that git still has costs nothing.
            fs::metadata(file).ok().filter(|it| it.nlink() == 1).map_or(0, |it| it.len())
        });
    }

    fn add_entry(&mut self, store: &Store, path: &[u8], entry: &Entry) {
        let Entry::File { content, .. } = entry else { return };
        match content {
            Content::Object(digest) => self.add_file(store.object(digest)),
            Content::GitBlob(id) => _ = self.blobs.insert(*id),
            Content::GitFile => {
                git::pooled(store, path).into_iter().for_each(|it| self.add_file(it))
            }
        }
    }

    fn add_tree(&mut self, store: &Store, digest: Digest, kept: &Self) -> io::Result<()> {
        let file = store.object(&digest);
        if !kept.files.contains_key(&file) && !self.files.contains_key(&file) {
            self.add_file(file);
            let tree = unless_damaged(store.tree(digest))?.unwrap_or_default();
            tree.iter().for_each(|(path, node)| self.add_entry(store, path, &node.entry));
        }
        Ok(())
    }

    fn of_session(store: &Store, id: &str, kept: &Self) -> io::Result<Self> {
        let mut needs = Self::default();
        needs.add_file(store.journal(id));
        let journal = unless_damaged(Journal::read(store, id))?.unwrap_or_default();
        for tree in journal.base.into_iter().chain(journal.marks.iter().map(|(tree, _)| *tree)) {
            needs.add_tree(store, tree, kept)?;
        }
        let undos =
            unless_damaged(UndoLog::read(store, id))?.map(|log| log.stack).unwrap_or_default();
        let undone = undos.iter().flat_map(|undo| undo.deltas.values());
        for delta in journal.steps.iter().flat_map(|step| &step.deltas).chain(undone) {
            let entries = [&delta.before, &delta.after].into_iter().flatten();
            entries.for_each(|entry| needs.add_entry(store, &delta.path, entry));
        }
        needs.files.retain(|file, _| !kept.files.contains_key(file));
        Ok(needs)
    }
}

/// Any other error stops the pruning, since what could not be read may still be needed.
fn unless_damaged<T>(read: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{InvalidData, NotFound};
    match read {
        Err(error) if matches!(error.kind(), InvalidData | NotFound) => Ok(None),
        read => read.map(Some),
    }
}

fn prune(store: &Store, keep_bytes: Option<u64>) -> io::Result<()> {
    let mut kept = Needs::default();
    if let Some(latest) = store.latest() {
        kept.add_tree(store, latest, &Needs::default())?;
    }
    let sessions = store.sessions()?.into_iter().rev();
    let mut sessions: Vec<_> = sessions.map(|id| (age(&store.journal(&id)), id)).collect();
    sessions.sort_by_key(|(age, _)| *age);
    // The workspace's present state is not held against its history.
    let (mut total, mut is_full) = (0, false);
    for (place, (age, id)) in sessions.iter().enumerate() {
        is_full |= age.is_some_and(|age| age > KEEP);
        if !is_full {
            let needs = Needs::of_session(store, id, &kept)?;
            total += needs.files.values().sum::<u64>();
            is_full = place > 0 && keep_bytes.is_some_and(|keep| total > keep);
            if !is_full {
                kept.files.extend(needs.files);
                kept.blobs.extend(needs.blobs);
                continue;
            }
        }
        let _ = fs::remove_file(store.journal(&format!("{id}{SUFFIX}")));
        fs::remove_file(store.journal(id))?;
    }
    sweep_pool(store, &kept)?;
    let rescued: HashSet<_> = kept.blobs.iter().map(|id| hex(id.as_slice())).collect();
    for name in names_in(&store.folder.join(OBJECTS))? {
        let file = store.folder.join(OBJECTS).join(&name);
        if !kept.files.contains_key(&file) && !rescued.contains(&name) {
            fs::remove_file(&file).or_else(|_| fs::remove_dir_all(&file))?;
        }
    }
    Ok(())
}

/// Removes the git files that are not needed. A needed blob that only they hold is copied out first.
fn sweep_pool(store: &Store, kept: &Needs) -> io::Result<()> {
    let (pool, packs) = (store.folder.join(POOL), store.folder.join(PACKS));
    let mut doomed = Vec::new();
    for shard in names_in(&pool)? {
        for name in names_in(&pool.join(&shard))? {
            let file = pool.join(&shard).join(name);
            let id = git::loose_id(file.as_os_str().as_bytes());
            if !kept.files.contains_key(&file) && !id.is_some_and(|id| kept.blobs.contains(&id)) {
                doomed.push(file);
            }
        }
    }
    if doomed.iter().any(|file| file.starts_with(&packs)) {
        let survivors = tempfile::tempdir_in(store.folder.join(OBJECTS))?;
        make_folder(&survivors.path().join("pack"))?;
        for name in names_in(&packs)?.iter().filter(|it| kept.files.contains_key(&packs.join(it))) {
            std::os::unix::fs::symlink(packs.join(name), survivors.path().join("pack").join(name))?;
        }
        let (before, after) = (Objects::of(store), Objects::at(survivors.path().to_owned()));
        for id in kept.blobs.iter().filter(|id| !after.has(**id)) {
            if let Some(bytes) = before.blob(*id) {
                store.replace(&format!("{OBJECTS}/{id}"), &bytes)?;
            }
        }
    }
    doomed.iter().try_for_each(fs::remove_file)
}
