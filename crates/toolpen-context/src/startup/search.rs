//! Chooses the project's rule files by priority, and accounts for the ones that lose.

use std::{
    collections::HashSet,
    iter,
    path::{Path, PathBuf},
};

use super::{ContextFile, FileStatus, StartupContext};
use crate::{
    Files, Known,
    rule_file::{
        Candidate, Family, Kind, Listing, Reading, Role, RuleText, Scope, entries, not_listed,
    },
};

pub(super) struct Search<'a, F> {
    folder: &'a Path,
    root: &'a Path,
    files: &'a F,
    context: &'a mut StartupContext,
    /// The rule files not yet read, each with the folder that it governs, from the root down.
    waiting: Vec<(&'a Path, Candidate)>,
    loaded: Vec<(&'a Path, PathBuf)>,
    sections: Vec<String>,
    fingerprints: HashSet<u64>,
}

impl<'a, F: Files> Search<'a, F> {
    pub(super) fn new(
        folder: &'a Path,
        home: &Path,
        files: &'a F,
        context: &'a mut StartupContext,
    ) -> Self {
        let root = git_root(folder, home).unwrap_or(folder);
        let (waiting, loaded, sections, fingerprints) = Default::default();
        Self { folder, root, files, context, waiting, loaded, sections, fingerprints }
    }

    /// Each loaded file's text, under its heading.
    pub(super) fn run(mut self) -> Vec<String> {
        let mut chain: Vec<_> =
            self.folder.ancestors().take_while(|folder| folder.starts_with(self.root)).collect();
        chain.reverse();
        for &folder in &chain {
            let listing = Listing::of(folder, entries(folder), self.root, &mut |_| {});
            self.context.warnings.extend(listing.too_large.iter().map(|path| not_listed(path)));
            self.waiting.extend(listing.candidates.into_iter().map(|file| (folder, file)));
        }

        if let Some(folder) = chain.iter().rfind(|folder| self.load(&[**folder], Kind::Hermes)) {
            self.hold_back_overrides(folder);
        } else {
            for &folder in &chain {
                if !self.load(&[folder], Kind::AgentsOverride) {
                    self.load(&[folder], Kind::Agents);
                }
            }
        }
        for kind in [Kind::Claude, Kind::Cursor] {
            if self.loaded.is_empty() {
                self.load(&chain, kind);
            }
        }
        self.list_losers(&chain);
        self.sections
    }

    /// Loads the files of a kind in `folders`, under one limit. Says if any has text.
    fn load(&mut self, folders: &[&'a Path], kind: Kind) -> bool {
        let mut readings = Vec::new();
        for &folder in folders {
            let read = self.read(folder, |file| file.kind == kind);
            readings.extend(read.into_iter().map(|reading| (folder, reading)));
        }
        self.share_the_limit(readings.iter_mut().map(|(_, reading)| reading));
        let before = self.loaded.len();
        for (folder, reading) in readings {
            self.add(folder, &reading);
        }
        self.loaded.len() > before
    }

    /// Takes from `waiting` all that it reads.
    fn read(&mut self, folder: &Path, is_wanted: impl Fn(&Candidate) -> bool) -> Vec<Reading> {
        let Self { root, files, .. } = *self;
        let family = Family { folder, root, max_chars: self.context.max_chars, files };
        let wanted = self.waiting.iter().filter(|(own, file)| *own == folder && is_wanted(file));
        let readings = family.read(wanted.map(|(_, file)| file), &mut |_| {});
        let is_read = |file: &Candidate| match file.role {
            Role::Main => readings.iter().any(|reading| reading.file == *file),
            _ => is_wanted(file),
        };
        self.waiting.retain(|(own, file)| *own != folder || !is_read(file));
        readings
    }

    /// The smallest files come first, and leave to the rest what they spare.
    fn share_the_limit<'r>(&self, readings: impl Iterator<Item = &'r mut Reading>) {
        let length = |reading: &Reading| reading.rule().map_or(0, |it| it.text.chars().count());
        let mut seen = HashSet::new();
        let mut sharing: Vec<_> = readings
            .filter(|reading| reading.always_applies())
            .filter(|reading| reading.rule().is_some_and(|rule| seen.insert(rule.fingerprint)))
            .collect();
        sharing.sort_by_cached_key(|reading| length(reading));
        let (count, mut room) = (sharing.len(), self.context.max_chars);
        for (place, reading) in sharing.into_iter().enumerate() {
            let share = room / (count - place);
            let is_cut = reading.rule().is_some_and(|rule| rule.cut.is_some());
            if share < self.context.max_chars && (is_cut || length(reading) > share) {
                reading.outcome = RuleText::read(&reading.file, Some(self.root), share, self.files);
            }
            room = room.saturating_sub(length(reading));
        }
    }

    /// An override wins in nested discovery, which would deliver the file that has just lost.
    fn hold_back_overrides(&mut self, folder: &Path) {
        for (own, file) in &self.waiting {
            if file.kind == Kind::AgentsOverride
                && *own == folder
                && let Ok(Some(rule)) = RuleText::read(file, Some(self.root), 0, self.files)
            {
                self.context.known.push(Known::new(&file.path, &rule));
            }
        }
    }

    /// A rule with globs never loses, since it is no part of the start-up context.
    fn list_losers(&mut self, chain: &[&'a Path]) {
        for &folder in chain {
            let neighbour = self.loaded.iter().find(|(own, _)| *own == folder);
            let Some((_, winner)) = neighbour.or(self.loaded.last()).cloned() else { return };
            let outranked = || FileStatus::Outranked { by: winner.clone() };
            for kind in [Kind::Claude, Kind::Cursor] {
                for reading in self.read(folder, |it| it.kind == kind && it.role == Role::Topic) {
                    if reading.always_applies() {
                        self.context.list(&reading, outranked());
                    } else {
                        self.add(folder, &reading);
                    }
                }
            }
            for (_, file) in self.waiting.iter().filter(|(own, _)| *own == folder) {
                let (path, status) = (file.path.clone(), outranked());
                self.context.files.push(ContextFile { path, status, imported_by: None });
            }
        }
    }

    fn add(&mut self, folder: &'a Path, reading: &Reading) {
        let path = &reading.file.path;
        match reading.rule().map(|rule| (rule, &rule.scope)) {
            Some((_, Scope::Paths(patterns))) => {
                let paths = patterns.written.clone();
                return self.context.list(reading, FileStatus::Scoped { paths });
            }
            Some((_, Scope::OnRequest)) => {
                return self.context.list(reading, FileStatus::OnRequest);
            }
            Some((rule, _)) if !self.fingerprints.insert(rule.fingerprint) => {
                if self.loaded.iter().all(|(_, loaded)| loaded != path) {
                    self.context.known.push(Known::new(path, rule));
                    self.context.list(reading, FileStatus::Duplicate);
                }
            }
            _ => {
                let Some(text) = self.context.record(reading) else { return };
                // A line end in a file's name must not start a line of the context.
                let name =
                    relative(path, self.folder).to_string_lossy().replace(char::is_control, "?");
                self.sections.push(format!("## {name}\n\n{text}"));
            }
        }
        self.loaded.push((folder, path.clone()));
    }
}

/// A repository of dotfiles in the home directory does not make one project of all below it.
fn git_root<'a>(folder: &'a Path, home: &Path) -> Option<&'a Path> {
    let home = home.canonicalize().unwrap_or_else(|_| home.to_owned());
    folder
        .ancestors()
        .take_while(|above| !home.starts_with(above))
        .find(|above| above.join(".git").exists())
}

fn relative(path: &Path, folder: &Path) -> PathBuf {
    let from = |(up, above)| {
        let down = path.strip_prefix::<&Path>(above).ok()?;
        Some(iter::repeat_n(Path::new(".."), up).chain([down]).collect())
    };
    folder.ancestors().enumerate().find_map(from).unwrap_or_else(|| path.to_owned())
}
