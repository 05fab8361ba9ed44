//! Uses what git has saved already: its object files are linked into the store, so that they
//! outlive `rm -rf .git`, and a file that equals its blob is never read.
//!
//! Blobs are read only from the store's own links, never through the workspace.

use std::{
    fs::{self, File},
    io::{self, BufReader, Read, Write},
    panic::catch_unwind,
    path::{Path, PathBuf},
    sync::atomic::Ordering,
    time::SystemTime,
};

use flate2::read::ZlibDecoder;
use gix_hash::{Kind, ObjectId};
use gix_index::State;
use gix_object::{Exists, Find, FindHeader};
use rustix::fs::{AtFlags, CWD, ioctl_ficlone, linkat};

use crate::{
    coverage::MAX_FILE_BYTES,
    entry::{Entry, as_path, is_within, join, split},
    root::{Root, Stat, by_descriptor},
    store::{Store, copy, damaged, make_folder},
};

pub(crate) const POOL: &str = "git";
pub(crate) const PACKS: &str = "git/pack";
const SHA1_BYTES: u64 = 20;
const MAX_INDEX_BYTES: usize = 256 << 20;

/// The `.git` folder that `path` is, or lies in.
pub(crate) fn repository_of(path: &[u8]) -> Option<&[u8]> {
    let mut end = 0;
    path.split(|byte| *byte == b'/').find_map(|name| {
        end += name.len() + 1;
        (name == b".git").then(|| &path[..end - 1])
    })
}

/// Whether `path` is part of a repository's object store.
pub(crate) fn is_in_objects(path: &[u8]) -> bool {
    let Some(repository) = repository_of(path) else { return false };
    let mut folders = crate::entry::ancestors(path).chain([path]);
    is_within(path, &join(repository, b"objects"))
        || is_within(path, &join(repository, b"lfs/objects"))
        || (is_within(path, &join(repository, b"modules"))
            && folders.any(|it| it.len() > repository.len() && it.ends_with(b"/objects")))
}

/// The name in the pool of a loose object or a part of a pack, in a repository that uses SHA-1.
pub(crate) fn pool_name(path: &[u8]) -> Option<&Path> {
    let (folder, name) = split(path);
    let (objects, shard) = split(folder);
    let is_hex =
        |text: &[u8], length| text.len() == length && text.iter().all(u8::is_ascii_hexdigit);
    let is_object_file = match name.strip_prefix(b"pack-").and_then(|it| it.split_at_checked(40)) {
        Some((id, b".pack" | b".idx" | b".rev")) => shard == b"pack" && is_hex(id, 40),
        _ => is_hex(shard, 2) && is_hex(name, 38),
    };
    (is_object_file && objects.ends_with(b"/objects") && repository_of(objects).is_some())
        .then(|| as_path(&path[objects.len() + 1..]))
}

pub(crate) fn pooled(store: &Store, path: &[u8]) -> io::Result<PathBuf> {
    Ok(store.folder.join(POOL).join(pool_name(path).ok_or_else(damaged)?))
}

/// Puts the object file `file` in the pool. `false` if other bytes are there under its name.
/// If it cannot be linked, it is copied provided that `may_copy` agrees.
pub(crate) fn keep_file(
    store: &Store,
    path: &[u8],
    (file, stat): (&File, &Stat),
    may_copy: impl FnOnce() -> bool,
) -> io::Result<bool> {
    let kept = pooled(store, path)?;
    // A clone shares the disk's blocks but not the inode, which a command could write through.
    let clone = || -> io::Result<_> {
        let draft = store.draft()?;
        ioctl_ficlone(&draft, file)?;
        Ok(draft.persist_noclobber(&kept).map(drop)?)
    };
    if stat.size > 1 << 20 && !kept.exists() && clone().is_ok() {
        return Ok(true);
    }
    let link = || linkat(CWD, by_descriptor(file), CWD, &kept, AtFlags::SYMLINK_FOLLOW);
    let linked = link().map_err(io::Error::from).or_else(|error| match error.kind() {
        io::ErrorKind::NotFound => {
            make_folder(kept.parent().unwrap_or(&kept))?;
            Ok(link()?)
        }
        _ => Err(error),
    });
    match linked {
        Ok(()) => return Ok(true),
        Err(_) if kept.exists() => return is_equal(&File::open(&kept)?, file, stat),
        Err(_) if !may_copy() => return Err(io::ErrorKind::StorageFull.into()),
        Err(_) => {}
    }
    let mut draft = store.draft()?;
    let size = io::copy(&mut file.take(stat.size), draft.as_file_mut())?;
    store.written.fetch_add(size, Ordering::Relaxed);
    draft.persist(&kept)?;
    Ok(true)
}

fn is_equal(kept: &File, mut file: &File, stat: &Stat) -> io::Result<bool> {
    let ours = Stat::at(kept, b"")?;
    if (ours.device, ours.inode) == (stat.device, stat.inode) || ours.size != stat.size {
        return Ok(ours.size == stat.size);
    }
    let (mut is_equal, mut theirs) = (true, Vec::new());
    copy(kept, &mut io::sink(), |piece| {
        theirs.resize(piece.len(), 0);
        is_equal &= file.read_exact(&mut theirs).is_ok() && theirs == piece;
    })?;
    Ok(is_equal)
}

/// Checks the file by git's own hash: a loose object's is its name, and a pack's is its end.
pub(crate) fn copy_file_out(store: &Store, path: &[u8], out: &mut impl Write) -> io::Result<()> {
    let kept = pooled(store, path)?;
    let (mut file, mut hasher) = (File::open(&kept)?, gix_hash::hasher(Kind::Sha1));
    let expected = if kept.extension().is_some() {
        let (body, mut end) = (file.metadata()?.len().saturating_sub(SHA1_BYTES), [0; 20]);
        copy((&file).take(body), out, |it| hasher.update(it))?;
        file.read_exact(&mut end)?;
        out.write_all(&end)?;
        ObjectId::Sha1(end)
    } else {
        let mut source = BufReader::new(Tee(file, out));
        copy(ZlibDecoder::new(&mut source), &mut io::sink(), |it| hasher.update(it))
            .map_err(|error| if error.raw_os_error().is_some() { error } else { damaged() })?;
        io::copy(&mut source, &mut io::sink())?;
        loose_id(path).ok_or_else(damaged)?
    };
    if hasher.try_finalize().is_ok_and(|id| id == expected) { Ok(()) } else { Err(damaged()) }
}

/// A reader that also writes what it reads.
struct Tee<R, W>(R, W);

impl<R: Read, W: Write> Read for Tee<R, W> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.write_all(&buffer[..length]).map(|()| length)
    }
}

/// The object that the loose file at `path` holds.
pub(crate) fn loose_id(path: &[u8]) -> Option<ObjectId> {
    let (folder, name) = split(path);
    ObjectId::from_hex(&[split(folder).1, name].concat()).ok()
}

pub(crate) fn blob_id(bytes: &[u8]) -> Option<ObjectId> {
    gix_object::compute_hash(Kind::Sha1, gix_object::Kind::Blob, bytes).ok()
}

/// The objects in a folder that is laid out as git's. If it cannot be opened, it has none.
pub(crate) struct Objects(Option<gix_odb::Handle>);

impl Objects {
    pub(crate) fn of(store: &Store) -> Self {
        Self::at(store.folder.join(POOL))
    }

    pub(crate) fn at(folder: PathBuf) -> Self {
        let options = gix_odb::store::init::Options {
            alloc_limit_bytes: usize::try_from(4 * MAX_FILE_BYTES).ok(),
            current_dir: Some("/".into()),
            use_multi_pack_index: false,
            ..Default::default()
        };
        Self(gix_odb::at_opts(folder, Kind::Sha1, None, options).ok())
    }

    pub(crate) fn has(&self, id: ObjectId) -> bool {
        self.0.as_ref().is_some_and(|objects| objects.exists(&id))
    }

    /// A checkout that changes line ends or runs a filter gives a file of another size.
    pub(crate) fn has_blob_of_size(&self, id: ObjectId, size: u64) -> bool {
        let header = self.0.as_ref().and_then(|objects| objects.try_header(&id).ok()?);
        header.is_some_and(|it| it.kind == gix_object::Kind::Blob && it.size == size)
    }

    pub(crate) fn blob(&self, id: ObjectId) -> Option<Vec<u8>> {
        let mut buffer = Vec::new();
        let bytes = self.0.as_ref()?.try_find(&id, &mut buffer).ok()??.data;
        (blob_id(bytes) == Some(id)).then(|| bytes.to_vec())
    }
}

pub(crate) fn read_blob(store: &Store, id: ObjectId) -> io::Result<Vec<u8>> {
    thread_local! {
        /// Opening the packs anew for each of a thousand files would take longer than reading them.
        static OPEN: std::cell::RefCell<Option<(PathBuf, Objects)>> = const { std::cell::RefCell::new(None) };
    }
    // Pruning leaves a blob here when it removes the pack that held it.
    let rescued =
        || fs::read(store.object(id.as_slice())).ok().filter(|it| blob_id(it) == Some(id));
    OPEN.with_borrow_mut(|open| {
        let known = open.as_ref().filter(|(folder, _)| *folder == store.folder);
        known
            .and_then(|(_, objects)| objects.blob(id))
            .or_else(rescued)
            .or_else(|| open.insert((store.folder.clone(), Objects::of(store))).1.blob(id))
    })
    .ok_or_else(damaged)
}

/// The index of the repository at the top of the workspace.
pub(crate) struct Index {
    state: State,
    written: i64,
    /// A filter of the repository's own could change a file and keep its size.
    has_filters: bool,
}

impl Index {
    pub(crate) fn read(root: &Root) -> Option<Self> {
        let (bytes, stat) = read_capped(root, b".git/index")?;
        let config = read_capped(root, b".git/config")?.0.to_ascii_lowercase();
        let has_filters = (config.split(|byte| *byte == b'[').skip(1))
            .any(|it| it.starts_with(b"filter") && !it.starts_with(b"filter \"lfs\""));
        Some(Self { state: parse_index(&bytes, Kind::Sha1)?, written: stat.modified, has_filters })
    }

    /// The blob that git took the file for, if the file has not been touched since.
    pub(crate) fn blob_of(&self, path: &[u8], stat: &Stat) -> Option<ObjectId> {
        let entry = self.state.entry_by_path(path.into())?;
        let known = entry.stat;
        let time = |it: gix_index::entry::stat::Time| {
            i64::from(it.secs) * 1_000_000_000 + i64::from(it.nsecs)
        };
        let is_untouched = (time(known.mtime), time(known.ctime)) == (stat.modified, stat.changed)
            && (known.size.into(), known.ino.into()) == (stat.size, stat.inode & 0xffff_ffff)
            && stat.changed < self.written;
        (is_untouched && !self.has_filters).then_some(entry.id)
    }
}

/// One of git's files, up to the size of the largest index.
pub(crate) fn read_capped(root: &Root, path: &[u8]) -> Option<(Vec<u8>, Stat)> {
    let ((file, stat), mut bytes) = (root.file(path).ok()?, Vec::new());
    file.take(MAX_INDEX_BYTES as u64).read_to_end(&mut bytes).ok()?;
    Some((bytes, stat))
}

pub(crate) fn parse_index(bytes: &[u8], kind: Kind) -> Option<State> {
    let options = gix_index::decode::Options {
        thread_limit: Some(1),
        alloc_limit_bytes: Some(MAX_INDEX_BYTES),
        ..Default::default()
    };
    let parse = || State::from_bytes(bytes, SystemTime::UNIX_EPOCH.into(), kind, options).ok();
    Some(catch_unwind(parse).ok()??.0)
}

/// Whether both are versions of an index that stage the same, as before and after `git status`.
pub(crate) fn is_refresh(
    store: &Store,
    path: &[u8],
    one: Option<&Entry>,
    other: Option<&Entry>,
) -> bool {
    let parse = |entry: Option<&Entry>| match entry? {
        Entry::File { content, .. } => parse_index(&store.read(path, *content).ok()?, Kind::Sha1),
        _ => None,
    };
    fn staged(index: &State) -> impl Iterator<Item = impl PartialEq> {
        index.entries().iter().map(move |it| (it.path(index), it.id, it.mode, it.flags))
    }
    let shared = |index: &State| index.link().map(|link| link.shared_index_checksum);
    path.ends_with(b"/index")
        && repository_of(path).is_some()
        && parse(one).zip(parse(other)).is_some_and(|(one, other)| {
            staged(&one).eq(staged(&other)) && shared(&one) == shared(&other)
        })
}
