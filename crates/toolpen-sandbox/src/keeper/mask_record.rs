//! Remembers in the profile where each masked file is.
//!
//! A mask follows its folder into `node_modules`, or stays behind a planted `CACHEDIR.TAG`, and the
//! next session's scan would not look there. A session with masks keeps a marker file beside the
//! record, and removes it once the record is final. A marker that is left behind means that the
//! record may lack a move, so the next scan skips no folder.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs::{self, File},
    io::{self, BufReader, Write},
    os::{fd::OwnedFd, unix::ffi::OsStringExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use rustix::{
    fs::{AtFlags, Mode, OFlags, mkdirat, open, openat, renameat, unlinkat},
    io::Errno,
};
use serde::{Deserialize, Serialize};

use super::listing::is_gone;
use crate::error::at;

/// In a workspace's state folder: where its last session had masks.
pub const SECRETS_FILE: &str = "secrets.json";
const MARKER_PREFIX: &str = "secrets.in-use-";
/// Version 1 had only paths that are UTF-8.
const VERSION: u32 = 2;

#[derive(Deserialize, Serialize)]
struct RecordFile {
    version: u32,
    masked: Vec<StoredPath>,
}

#[derive(Deserialize, Serialize)]
#[serde(untagged)]
enum StoredPath {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<&PathBuf> for StoredPath {
    fn from(path: &PathBuf) -> Self {
        let text = path.clone().into_os_string().into_string();
        text.map_or_else(|bytes| Self::Bytes(bytes.into_vec()), Self::Text)
    }
}

impl From<StoredPath> for PathBuf {
    fn from(path: StoredPath) -> Self {
        match path {
            StoredPath::Text(text) => text.into(),
            StoredPath::Bytes(bytes) => OsString::from_vec(bytes).into(),
        }
    }
}

pub(super) struct MaskRecord {
    state: PathBuf,
    /// The deepest folder that exists on the way to the state folder, and the rest of that way.
    /// The keeper is about to lose sight of both.
    base: OwnedFd,
    rest: PathBuf,
    /// As it is on disk.
    pub masked: BTreeSet<PathBuf>,
    /// This session's marker, which it holds locked.
    marker: Option<(OsString, File)>,
    abandoned_markers: Vec<OsString>,
}

impl MaskRecord {
    /// A record that cannot be read is an error: the secrets in it would be left open.
    pub(super) fn open(state: &Path) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let deepest = state.ancestors().find_map(|folder| {
            Some((open(folder, flags, Mode::empty()).ok()?, state.strip_prefix(folder).ok()?))
        });
        let (base, rest) = deepest.ok_or(io::ErrorKind::NotFound).map_err(io::Error::from)?;
        // Before the record is read, so that a session that ends meanwhile has saved it.
        let abandoned_markers = abandoned_markers(state).map_err(at(state))?;
        let masked = read(&state.join(SECRETS_FILE))?;
        let (state, rest) = (state.to_owned(), rest.to_owned());
        Ok(Self { state, base, rest, masked, marker: None, abandoned_markers })
    }

    /// Whether an earlier session ended without saving where its masks were.
    pub(super) fn may_be_stale(&self) -> bool {
        !self.abandoned_markers.is_empty()
    }

    /// Must succeed before any command can move a mask.
    pub(super) fn mark_in_use(&mut self) -> io::Result<()> {
        if self.marker.is_some() {
            return Ok(());
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let name = format!("{MARKER_PREFIX}{}-{now}", std::process::id());
        let file = self.create(&name).map_err(|error| {
            io::Error::other(format!(
                "{:?} cannot be written ({error}), so the next session could miss a secret that is \
                 moved; make room there, or choose another profile with --home",
                self.state
            ))
        })?;
        // On a filesystem without locks, a concurrent session only scans more.
        let _ = file.try_lock();
        self.marker = Some((name.into(), file));
        Ok(())
    }

    pub(super) fn save(&mut self, masked: BTreeSet<PathBuf>) -> io::Result<()> {
        if masked == self.masked {
            return Ok(());
        }
        let record =
            RecordFile { version: VERSION, masked: masked.iter().map(Into::into).collect() };
        let draft = format!("{SECRETS_FILE}.{}", std::process::id());
        let mut file = self.create(&draft)?;
        let draft = self.rest.join(draft);
        file.write_all(&serde_json::to_vec(&record)?)
            .inspect_err(|_| _ = unlinkat(&self.base, &draft, AtFlags::empty()))?;
        renameat(&self.base, &draft, &self.base, self.rest.join(SECRETS_FILE))?;
        self.masked = masked;
        Ok(())
    }

    /// Says that the saved record is final. It makes up for earlier sessions if `is_complete`.
    pub(super) fn mark_final(&mut self, is_complete: bool) {
        let earlier = self.abandoned_markers.iter().filter(|_| is_complete);
        for name in earlier.chain(self.marker.as_ref().map(|(name, _)| name)) {
            let _ = unlinkat(&self.base, self.rest.join(name), AtFlags::empty());
        }
    }

    fn create(&self, name: &str) -> io::Result<File> {
        let mut folder = PathBuf::new();
        for part in &self.rest {
            folder.push(part);
            match mkdirat(&self.base, &folder, Mode::RWXU) {
                Ok(()) | Err(Errno::EXIST) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let flags =
            OFlags::CREATE | OFlags::TRUNC | OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(openat(&self.base, folder.join(name), flags, Mode::RUSR | Mode::WUSR)?.into())
    }
}

fn read(path: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let file = match open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
    {
        Ok(file) => File::from(file),
        Err(error) if is_gone(&error.into()) => return Ok(BTreeSet::new()),
        Err(error) => return Err(at(path)(error.into())),
    };
    match serde_json::from_reader(BufReader::new(file)) {
        Ok(RecordFile { version: 1 | VERSION, masked }) => {
            Ok(masked.into_iter().map(Into::into).collect())
        }
        _ => Err(io::Error::other(format!(
            "{path:?} is damaged or from a newer toolpen; rename it to {MARKER_PREFIX}0, and the \
             next start searches every folder for secrets"
        ))),
    }
}

fn abandoned_markers(state: &Path) -> io::Result<Vec<OsString>> {
    let entries = match fs::read_dir(state) {
        Err(error) if is_gone(&error) => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut names = entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| {
        let is_abandoned = || match File::open(state.join(name)) {
            Ok(file) => !matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)),
            Err(error) => !is_gone(&error),
        };
        name.as_encoded_bytes().starts_with(MARKER_PREFIX.as_bytes()) && is_abandoned()
    });
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens_and_a_name_that_is_not_utf8_is_kept() {
        let state = tempfile::tempdir().unwrap();
        let old = r#"{"version":1,"masked":["/srv/shop/.env"]}"#;
        fs::write(state.path().join(SECRETS_FILE), old).unwrap();
        let mut record = MaskRecord::open(state.path()).unwrap();
        let mut masked = BTreeSet::from([PathBuf::from("/srv/shop/.env")]);
        assert_eq!(record.masked, masked);
        masked.insert(OsString::from_vec(b"/srv/caf\xe9/.env".to_vec()).into());
        record.save(masked.clone()).unwrap();
        assert_eq!(MaskRecord::open(state.path()).unwrap().masked, masked);
    }

    #[test]
    fn a_record_is_stale_only_after_a_session_that_did_not_finish_it() {
        let profile = tempfile::tempdir().unwrap();
        let open = || MaskRecord::open(&profile.path().join("workspaces/shop")).unwrap();
        let mut running = open();
        running.mark_in_use().unwrap();
        assert!(!open().may_be_stale());
        drop(running);
        open().mark_final(false);
        assert!(open().may_be_stale());
        open().mark_final(true);
        assert!(!open().may_be_stale());
    }
}
