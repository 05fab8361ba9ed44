//! The files in memory that commands read in place of secrets.

use std::{
    collections::HashMap,
    fs::File,
    io::Write,
    path::{Path, PathBuf},
    sync::Mutex,
};

use rustix::{
    fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create},
    io::Result,
};

use super::{
    handle::{Handle, errno_of},
    lock,
};
use crate::secret_view::view_mode;

/// Each costs a descriptor.
const KEPT: usize = 100;

/// Each is kept while its content stays the same, since git takes a new inode for a change.
#[derive(Default)]
pub(super) struct StandIns(Mutex<HashMap<PathBuf, (Vec<u8>, Handle)>>);

impl StandIns {
    /// A read-only file with `content`, to stand at `path` in place of `secret`.
    pub(super) fn get(&self, path: &Path, content: Vec<u8>, secret: &Handle) -> Result<Handle> {
        let mut kept = lock(&self.0);
        if let Some((_, file)) = kept.get(path).filter(|(old, _)| *old == content) {
            return file.renewed();
        }
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let mut file = File::from(memfd_create("stand-in", flags)?);
        file.write_all(&content).map_err(errno_of)?;
        fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK)?;
        let file = Handle::new(file.into())?;
        file.set_mode(view_mode(secret.status.stx_mode.into()))?;
        if kept.len() == KEPT {
            kept.clear();
        }
        kept.entry(path.to_owned()).insert_entry((content, file)).get().1.renewed()
    }
}
