//! The files that hold long outputs. They may lie in memory, so their sizes are bounded.

use std::{
    collections::BTreeMap,
    fs::File,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use tempfile::NamedTempFile;

pub(super) const MAX_FILE_BYTES: usize = 32 << 20;
const MAX_TOTAL_BYTES: usize = 128 << 20;
const MAX_FILES: usize = 64;

/// One session's files. The oldest give way to the newest.
#[derive(Default)]
pub(crate) struct OutputFiles(Mutex<Files>);

#[derive(Default)]
struct Files {
    created: u64,
    /// Each with its length. Dropping one deletes it.
    by_age: BTreeMap<u64, (NamedTempFile, usize)>,
}

impl OutputFiles {
    pub(super) fn create(&self, folder: &Path) -> Option<u64> {
        let file = tempfile::Builder::new().prefix("output-").suffix(".txt").tempfile_in(folder);
        let files = &mut *self.0.lock();
        files.created += 1;
        files.by_age.insert(files.created, (file.ok()?, 0));
        if files.by_age.len() > MAX_FILES {
            files.by_age.pop_first();
        }
        Some(files.created)
    }

    /// Appends what the file lacks of `text`, which begins at `start` in the whole output.
    pub(super) fn extend(&self, id: u64, start: usize, text: &str) -> Option<()> {
        let files = &mut self.0.lock().by_age;
        let length = files.get(&id)?.1;
        let new = text.get(length.checked_sub(start)?..)?;
        let new = &new[..new.floor_char_boundary(MAX_FILE_BYTES - length)];
        while files.values().map(|(_, length)| length).sum::<usize>() + new.len() > MAX_TOTAL_BYTES
        {
            let oldest = *files.keys().find(|&&other| other != id)?;
            files.remove(&oldest);
        }
        let (file, length) = files.get_mut(&id)?;
        file.as_file().write_all_at(new.as_bytes(), *length as u64).ok()?;
        *length += new.len();
        Some(())
    }

    pub(super) fn truncate(&self, id: u64, at: usize) {
        if let Some((file, length)) = self.0.lock().by_age.get_mut(&id)
            && *length > at
        {
            let _ = file.as_file().set_len(at as u64);
            *length = at;
        }
    }

    /// The file's path and length, if it is still kept.
    pub(super) fn locate(&self, id: u64) -> Option<(PathBuf, usize)> {
        self.0.lock().by_age.get(&id).map(|(file, length)| (file.path().to_owned(), *length))
    }

    /// Never by its path, where a command may have put something else.
    pub(super) fn open(&self, id: u64) -> Option<File> {
        self.0.lock().by_age.get(&id)?.0.as_file().try_clone().ok()
    }
}
