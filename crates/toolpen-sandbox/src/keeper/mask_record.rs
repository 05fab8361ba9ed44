//! Remembers in the profile where each masked file is.
//!
//! A mask follows its folder into `node_modules`, or stays behind a planted `CACHEDIR.TAG`, and the
//! next session's scan would not look there.

use std::{
    fs::File,
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use rustix::{
    fs::{Mode, OFlags, mkdirat, open, openat, renameat},
    io::Errno,
};
use serde::{Deserialize, Serialize};
use toolpen_policy::{git::read_small, shortage::unless_short};

/// In a workspace's state folder: where its last session had masks.
pub const SECRETS_FILE: &str = "secrets.json";
const VERSION: u32 = 1;

#[derive(Deserialize, Serialize)]
struct RecordFile {
    version: u32,
    masked: Vec<PathBuf>,
}

pub(super) struct MaskRecord {
    /// The deepest folder that exists on the way to the state folder, and the rest of that way.
    /// The keeper is about to lose sight of both.
    place: Option<(OwnedFd, PathBuf)>,
    pub masked: Vec<PathBuf>,
}

impl MaskRecord {
    /// A record that cannot be understood is an error: the secrets in it would be left open.
    pub(super) fn open(state: &Path) -> io::Result<Self> {
        let path = state.join(SECRETS_FILE);
        let bytes = unless_short(|| read_small(&path).ok())?;
        let masked = match bytes.map(|bytes| serde_json::from_slice(&bytes)) {
            None => Vec::new(),
            Some(Ok(RecordFile { version: VERSION, masked })) => masked,
            Some(_) => {
                return Err(io::Error::other(format!(
                    "{path:?} is damaged or from a newer toolpen; remove it"
                )));
            }
        };
        let place = state.ancestors().find_map(|folder| {
            let handle =
                open(folder, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
                    .ok()?;
            Some((handle, state.strip_prefix(folder).ok()?.to_owned()))
        });
        Ok(Self { place, masked })
    }

    pub(super) fn save(&mut self, mut masked: Vec<PathBuf>) -> io::Result<()> {
        masked.retain(|path| path.to_str().is_some());
        if masked == self.masked {
            return Ok(());
        }
        self.masked.clone_from(&masked);
        let (base, rest) = self.place.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let mut folder = PathBuf::new();
        for name in rest {
            folder.push(name);
            match mkdirat(base, &folder, Mode::RWXU) {
                Ok(()) | Err(Errno::EXIST) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let draft = folder.join(format!("{SECRETS_FILE}.{}", std::process::id()));
        let flags =
            OFlags::CREATE | OFlags::TRUNC | OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut file = File::from(openat(base, &draft, flags, Mode::RUSR | Mode::WUSR)?);
        io::Write::write_all(
            &mut file,
            &serde_json::to_vec(&RecordFile { version: VERSION, masked })?,
        )?;
        Ok(renameat(base, &draft, base, folder.join(SECRETS_FILE))?)
    }
}
