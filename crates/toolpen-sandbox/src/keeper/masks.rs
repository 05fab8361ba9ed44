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
    scan::{Changes, Scan},
};
use crate::root::mount;

pub(super) struct Masks<'p> {
    pub classifier: Classifier<'p>,
    files: MaskFiles,
    pub current: BTreeSet<PathBuf>,
    /// Grows whenever `current` changes.
    pub version: u64,
    /// The version that the profile was last told.
    saved: Option<u64>,
    /// The masks whose moves no event would report, as of a version.
    unwatched: Option<(u64, Vec<PathBuf>)>,
    has_lost_one: bool,
}

impl<'p> Masks<'p> {
    pub(super) fn new(classifier: Classifier<'p>, files: MaskFiles) -> Self {
        let current = BTreeSet::new();
        Self {
            classifier,
            files,
            current,
            version: 0,
            saved: None,
            unwatched: None,
            has_lost_one: false,
        }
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
            self.version += u64::from(self.current.insert(path.to_owned()));
        }
        self.has_lost_one |= !is_masked && self.current.contains(path);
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
        self.read_mount_table().map(drop)
    }

    /// Finds the masks that have moved. Returns the places that have lost or gained one.
    pub(super) fn find_moved(
        &mut self,
        changes: &Changes,
        scan: &Scan,
    ) -> io::Result<Vec<PathBuf>> {
        let is_stale = self.unwatched.as_ref().is_none_or(|(version, _)| *version != self.version);
        if is_stale || changes.among(&self.current).next().is_some() {
            let unwatched = self.current.iter().filter(|path| !scan.would_miss_nothing_of(path));
            self.unwatched = Some((self.version, unwatched.cloned().collect()));
        }
        let unwatched = self.unwatched.iter().flat_map(|(_, paths)| paths);
        let all_are_up =
            changes.among(&self.current).chain(unwatched).all(|it| self.files.is_mask(it));
        if all_are_up && !self.has_lost_one { Ok(Vec::new()) } else { self.read_mount_table() }
    }

    fn read_mount_table(&mut self) -> io::Result<Vec<PathBuf>> {
        let before = std::mem::replace(&mut self.current, self.files.mounted()?);
        (self.version, self.has_lost_one) = (self.version + 1, false);
        Ok(before.symmetric_difference(&self.current).cloned().collect())
    }

    /// Tells the profile where the masks are. The inner error means that the next session has to
    /// search every folder, and the outer one that it could not even be told so.
    pub(super) fn save(&mut self) -> io::Result<io::Result<()>> {
        if self.saved == Some(self.version) {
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
        Ok(self.files.record.save(masked).map(|()| self.saved = Some(self.version)))
    }

    /// Saves the record for the last time, once nothing is left that could move a mask.
    pub(super) fn finish(&mut self, is_complete: bool) {
        let all_are_up = self.current.iter().all(|path| self.files.is_mask(path));
        if (all_are_up || self.read_mount_table().is_ok()) && matches!(self.save(), Ok(Ok(()))) {
            self.files.record.mark_final(is_complete);
        }
    }
}
