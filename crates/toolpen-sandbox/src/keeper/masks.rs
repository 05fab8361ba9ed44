//! The masks that are up: mounting one, and keeping git and the next session told of them.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

use rustix::fs::FileType;
use toolpen_policy::Rule;

use super::{classifier::Classifier, excludes, mask_files::MaskFiles, read_only::at_path};
use crate::root::mount;

pub(super) struct Masks<'p> {
    classifier: Classifier<'p>,
    files: MaskFiles,
    current: BTreeSet<PathBuf>,
    /// As git and the profile were last told.
    published: Option<BTreeSet<PathBuf>>,
}

impl<'p> Masks<'p> {
    pub(super) fn new(classifier: Classifier<'p>, files: MaskFiles) -> Self {
        Self { classifier, files, current: BTreeSet::new(), published: None }
    }

    /// Where masks were when the last session in this workspace ended.
    pub(super) fn remembered(&self) -> &[PathBuf] {
        &self.files.record.masked
    }

    /// Whether `path` has a mask. One that came with its folder is then known by its new place.
    pub(super) fn has(&mut self, path: &Path) -> bool {
        let is_masked = self.files.is_mask(path);
        if is_masked && !path.starts_with("/etc") {
            self.current.insert(path.to_owned());
        }
        is_masked
    }

    /// Covers `path` with a one-line stand-in that names `rule`, or else with something unreadable.
    pub(super) fn cover(&mut self, path: &Path, rule: Option<&Rule>) -> io::Result<()> {
        at_path(path, |target| {
            let is_folder =
                FileType::from_raw_mode(rustix::fs::fstat(target)?.st_mode) == FileType::Directory;
            match rule.filter(|_| !is_folder) {
                Some(rule) => mount::cover(target, self.files.stand_in(rule.to_string())?),
                None => mount::cover(target, self.files.unreadable(is_folder)?),
            }
        })?;
        self.has(path);
        Ok(())
    }

    /// Finds the masks that have moved. Returns the places that have lost theirs.
    pub(super) fn take_lost(&mut self) -> io::Result<Vec<PathBuf>> {
        let lost: Vec<_> =
            self.current.iter().filter(|path| !self.files.is_mask(path)).cloned().collect();
        if !lost.is_empty() {
            self.current = self
                .files
                .mounted()?
                .into_iter()
                .filter(|path| !path.starts_with("/etc"))
                .collect();
        }
        Ok(lost)
    }

    /// Returns a warning if the profile cannot be written.
    pub(super) fn publish(&mut self) -> io::Result<Option<String>> {
        if self.published.as_ref() == Some(&self.current) {
            return Ok(None);
        }
        self.published = Some(self.current.clone());
        let masked = self.current.iter().map(PathBuf::as_path);
        self.files.set_git_excludes(&excludes::patterns(self.classifier.policy, masked))?;
        // What this session cannot see may still be a secret to one with another policy.
        let unseen = self.remembered().iter().filter(|path| !self.classifier.is_granted(path));
        let masked: BTreeSet<_> = self.current.iter().chain(unseen).cloned().collect();
        Ok(self.files.record.save(masked.into_iter().collect()).err().map(|error| {
            format!("the profile cannot be written ({error}), so the next session may miss a secret that is moved")
        }))
    }
}
