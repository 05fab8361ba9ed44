//! One workspace's folder in the profile, and the content in it.
//!
//! ```text
//! undo/v1/<workspace's digest>/
//!   workspace           its path
//!   latest              the digest of the newest tree, from which the next scan starts
//!   objects/<digest>    a file's bytes, or a tree, under their SHA-256
//!   git/                git's object files, linked or copied, and laid out as git does
//!   sessions/<id>       a session's journal
//!   sessions/<id>.undo  what has been undone and redone of it
//! ```
//!
//! Everything but a journal appears by a rename, so a kill leaves nothing half written.

use std::{
    ffi::OsString,
    fs::{self, DirBuilder, File},
    io::{self, Read, Write},
    os::unix::{
        ffi::OsStringExt,
        fs::{DirBuilderExt, MetadataExt},
    },
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use sha2::{Digest as _, Sha256};
use tempfile::NamedTempFile;
use toolpen_policy::text::hex;

use crate::{
    codec::{Decoder, Encoder},
    entry::{Content, Digest, Entry, Tree, parse_digest},
    git,
};

/// Not `checkpoints`: a home may be shared with Hermes, which has its own by that name.
pub(crate) const TOP: &str = "undo";
const VERSION: &str = "v1";
pub(crate) const LABEL: &str = "workspace";
pub(crate) const OBJECTS: &str = "objects";
pub(crate) const SESSIONS: &str = "sessions";
const LATEST: &str = "latest";
/// A file up to this size is hashed before it is written, since the store may have it already.
const IN_MEMORY_BYTES: u64 = 1 << 20;

/// Where a profile keeps the checkpoints of one workspace.
#[derive(Clone, Debug)]
pub struct Location {
    pub(crate) profile: PathBuf,
    pub(crate) folder: PathBuf,
}

impl Location {
    /// `name` stands for the workspace in the profile.
    pub fn new(profile: &Path, name: &str) -> Self {
        Self { profile: profile.to_owned(), folder: profile.join(TOP).join(VERSION).join(name) }
    }

    /// Makes the profile's folder for checkpoints. A sandbox can only mask what exists.
    pub fn prepare(&self) -> io::Result<()> {
        make_folder(&self.profile.join(TOP))
    }

    /// The workspace that `session` has changed, if this profile has its journal.
    pub fn workspace_of(&self, session: &str) -> Option<PathBuf> {
        let mut stores = fs::read_dir(self.folder.parent()?).ok()?.flatten().map(|it| it.path());
        let store = stores.find(|it| it.join(SESSIONS).join(session).is_file())?;
        Some(OsString::from_vec(fs::read(store.join(LABEL)).ok()?).into())
    }

    /// Whether a session has saved anything here.
    pub fn exists(&self) -> bool {
        self.folder.join(LABEL).exists()
    }
}

pub(crate) struct Store {
    pub folder: PathBuf,
    /// Shared by all who use the store. Pruning needs it alone.
    pub lock: File,
    /// Bytes added since it was opened.
    pub written: AtomicU64,
}

impl Store {
    pub(crate) fn open(location: &Location, workspace: &Path) -> io::Result<Self> {
        let folder = location.folder.clone();
        let lock = loop {
            make_folder(&folder)?;
            let lock = File::open(&folder)?;
            // Some network file systems have no locks. Nothing is then pruned.
            let _ = lock.lock_shared();
            let inode = lock.metadata()?.ino();
            // Pruning may have removed it meanwhile.
            if fs::metadata(&folder).is_ok_and(|it| it.ino() == inode) {
                break lock;
            }
        };
        let store = Self { folder, lock, written: AtomicU64::new(0) };
        if !location.exists() {
            for part in [OBJECTS, SESSIONS, git::PACKS] {
                make_folder(&store.folder.join(part))?;
            }
            store.replace(LABEL, workspace.as_os_str().as_encoded_bytes())?;
        }
        Ok(store)
    }

    /// Pruning removes the drafts that a kill has left.
    pub(crate) fn draft(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::new_in(self.folder.join(OBJECTS))
    }

    pub(crate) fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut draft = self.draft()?;
        draft.as_file_mut().write_all(bytes)?;
        Ok(draft.persist(self.folder.join(name)).map(drop)?)
    }

    pub(crate) fn object(&self, id: &[u8]) -> PathBuf {
        self.folder.join(OBJECTS).join(hex(id))
    }

    /// Saves all that `source` gives, and returns its digest and size. An object that is there
    /// already is not trusted, since it may be damaged.
    pub(crate) fn put(&self, mut source: impl Read) -> io::Result<(Digest, u64)> {
        let mut head = Vec::with_capacity(16 << 10);
        let length = source.by_ref().take(IN_MEMORY_BYTES).read_to_end(&mut head)? as u64;
        let mut hasher = Sha256::new_with_prefix(&head);
        let is_whole = length < IN_MEMORY_BYTES;
        let digest: Digest = hasher.clone().finalize().into();
        if is_whole && fs::read(self.object(&digest)).is_ok_and(|saved| saved == head) {
            return Ok((digest, length));
        }
        let mut draft = self.draft()?;
        let file = draft.as_file_mut();
        file.write_all(&head)?;
        let rest = if is_whole { 0 } else { copy(source, file, |it| hasher.update(it))? };
        let (digest, size): (Digest, _) = (hasher.finalize().into(), length + rest);
        let is_new = is_whole || !self.object(&digest).exists();
        draft.persist(self.object(&digest))?;
        self.written.fetch_add(if is_new { size } else { 0 }, Ordering::Relaxed);
        Ok((digest, size))
    }

    /// Writes out the content of the file at `path`. After an error, `out` must be thrown away.
    pub(crate) fn copy_out(
        &self,
        path: &[u8],
        content: Content,
        out: &mut impl Write,
    ) -> io::Result<()> {
        match content {
            Content::Object(digest) => {
                let mut hasher = Sha256::new();
                copy(File::open(self.object(&digest))?, out, |it| hasher.update(it))?;
                if hasher.finalize()[..] == digest { Ok(()) } else { Err(damaged()) }
            }
            Content::GitBlob(id) => out.write_all(&git::read_blob(self, id)?),
            Content::GitFile => git::copy_file_out(self, path, out),
        }
    }

    pub(crate) fn read(&self, path: &[u8], content: Content) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy_out(path, content, &mut bytes).map(|()| bytes)
    }

    /// Whether two entries of one path are equal, wherever the store has their bytes.
    pub(crate) fn same(&self, path: &[u8], one: Option<&Entry>, other: Option<&Entry>) -> bool {
        use Content::{GitBlob, GitFile, Object};
        let (
            Some(&Entry::File { mode, size, content: one }),
            Some(&Entry::File { mode: other_mode, size: other_size, content: other }),
        ) = (one, other)
        else {
            return one == other;
        };
        let read = |content| self.read(path, content).ok();
        (mode, size) == (other_mode, other_size)
            && match (one, other) {
                (GitBlob(id), own @ Object(_)) | (own @ Object(_), GitBlob(id)) => {
                    read(own).is_some_and(|bytes| git::blob_id(&bytes) == Some(id))
                }
                (GitFile, own @ Object(_)) | (own @ Object(_), GitFile) => {
                    read(own).is_some_and(|bytes| read(GitFile) == Some(bytes))
                }
                _ => one == other,
            }
    }

    /// As [`Self::same`], but git's index may have had its times refreshed.
    pub(crate) fn alike(&self, path: &[u8], one: Option<&Entry>, other: Option<&Entry>) -> bool {
        self.same(path, one, other) || git::is_refresh(self, path, one, other)
    }

    pub(crate) fn put_tree(&self, tree: &Tree) -> io::Result<Digest> {
        let (digest, _) = self.put(&Encoder::default().tree(tree).0[..])?;
        self.replace(LATEST, hex(&digest).as_bytes())?;
        Ok(digest)
    }

    pub(crate) fn tree(&self, digest: Digest) -> io::Result<Tree> {
        Decoder(&self.read(b"", Content::Object(digest))?).tree().ok_or_else(damaged)
    }

    pub(crate) fn latest(&self) -> Option<Digest> {
        parse_digest(&fs::read_to_string(self.folder.join(LATEST)).ok()?)
    }

    pub(crate) fn journal(&self, session: &str) -> PathBuf {
        self.folder.join(SESSIONS).join(session)
    }

    /// Oldest first, since an id starts with its time.
    pub(crate) fn sessions(&self) -> io::Result<Vec<String>> {
        let mut ids = names_in(&self.folder.join(SESSIONS))?;
        ids.retain(|name| !name.ends_with(crate::undo_log::SUFFIX));
        ids.sort_unstable();
        Ok(ids)
    }
}

pub(crate) fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?.map(|it| Ok(it?.file_name().to_string_lossy().into_owned())).collect()
}

pub(crate) fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub(crate) fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "its saved copy is damaged")
}

/// Copies, and shows each piece to `see`.
pub(crate) fn copy(
    mut source: impl Read,
    out: &mut impl Write,
    mut see: impl FnMut(&[u8]),
) -> io::Result<u64> {
    let (mut buffer, mut size) = (vec![0; 64 << 10], 0);
    loop {
        let length = match source.read(&mut buffer) {
            Ok(0) => return Ok(size),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            read => read?,
        };
        see(&buffer[..length]);
        out.write_all(&buffer[..length])?;
        size += length as u64;
    }
}
