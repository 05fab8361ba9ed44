//! The masks that are up: mounting and removing one, and keeping the next session told of them.

use std::{
    collections::BTreeSet,
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use rustix::fs::{FileType, fstat};

use super::{
    classifier::Classifier,
    listing::is_gone,
    mask_files::MaskFiles,
    mask_record::MaskRecord,
    read_only::{at_path, unmount},
};
use crate::root::mount;

pub(super) struct Masks<'p> {
    classifier: Classifier<'p>,
    files: MaskFiles,
    pub current: BTreeSet<PathBuf>,
    /// As the profile was last told.
    saved: Option<BTreeSet<PathBuf>>,
}

impl<'p> Masks<'p> {
    pub(super) fn new(classifier: Classifier<'p>, files: MaskFiles) -> Self {
        Self { classifier, files, current: BTreeSet::new(), saved: None }
    }

    /// Where masks were when the last session in this workspace ended.
    pub(super) fn record(&self) -> &MaskRecord {
        &self.files.record
    }

    /// The folder that commands can read, and only the keeper can write.
    pub(super) fn own_folder(&self) -> io::Result<OwnedFd> {
        self.files.folder.try_clone()
    }

    /// Whether `path` has a mask. One that came with its folder is then known by its new place.
    pub(super) fn has(&mut self, path: &Path) -> bool {
        let is_masked = self.files.is_mask(path);
        if is_masked && !path.starts_with("/etc") {
            self.current.insert(path.to_owned());
        }
        is_masked
    }

    /// Covers the file or folder at `path` with one that nobody can open.
    pub(super) fn make_unreadable(&mut self, path: &Path) -> io::Result<()> {
        if !self.has(path) {
            at_path(path, |target| {
                let kind = FileType::from_raw_mode(fstat(target)?.st_mode);
                mount::cover(target, self.files.unreadable(kind == FileType::Directory)?)
            })?;
            self.has(path);
        }
        Ok(())
    }

    /// Makes the file at `path` read as `content`, or be unreadable. A mask that is up is changed
    /// where it is, so that the file is never bare.
    pub(super) fn show(&mut self, path: &Path, content: Option<&[u8]>) -> io::Result<()> {
        if self.has(path) {
            return self.files.rewrite(path, content);
        }
        at_path(path, |target| {
            let mode = fstat(target)?.st_mode;
            match FileType::from_raw_mode(mode) {
                FileType::Directory => Ok(()),
                _ => mount::cover(target, self.files.create_view(content, mode)?),
            }
        })?;
        self.has(path);
        Ok(())
    }

    pub(super) fn remove(&mut self, path: &Path) -> io::Result<()> {
        unmount(path)?;
        self.current = self.files.mounted()?;
        Ok(())
    }

    /// Finds the masks that have moved. Returns the places that have lost or gained one.
    pub(super) fn find_moved(&mut self) -> io::Result<Vec<PathBuf>> {
        if self.current.iter().all(|path| self.files.is_mask(path)) {
            return Ok(Vec::new());
        }
        let before = std::mem::replace(&mut self.current, self.files.mounted()?);
        Ok(before.symmetric_difference(&self.current).cloned().collect())
    }

    /// Tells the profile where the masks are. The inner error means that the next session has to
    /// search every folder, and the outer one that it could not even be told so.
    pub(super) fn save(&mut self) -> io::Result<io::Result<()>> {
        if self.saved.as_ref() == Some(&self.current) {
            return Ok(Ok(()));
        }
        if self.current.iter().any(|path| self.classifier.layout.is_writable_grant(path)) {
            self.files.record.mark_in_use()?;
        }
        // What this session cannot see, or leaves open, may be a secret to one with another policy.
        let may_be_there = |path: &&PathBuf| {
            !self.classifier.is_granted(path)
                || path.ancestors().any(|above| self.current.contains(above))
                || !path.symlink_metadata().is_err_and(|error| is_gone(&error))
        };
        let earlier = self.record().masked.iter().filter(may_be_there);
        let masked = self.current.iter().chain(earlier).cloned().collect();
        Ok(self.files.record.save(masked).map(|()| self.saved = Some(self.current.clone())))
    }

    /// Saves the record for the last time, once nothing is left that could move a mask.
    pub(super) fn finish(&mut self, is_complete: bool) {
        if self.find_moved().is_ok() && matches!(self.save(), Ok(Ok(()))) {
            self.files.record.mark_final(is_complete);
        }
    }
}
