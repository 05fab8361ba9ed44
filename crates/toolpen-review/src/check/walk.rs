//! One bounded walk for all of a policy's globs, indexed by how names start and end.

use std::{
    collections::{BTreeSet, HashSet, VecDeque},
    fs,
    io::ErrorKind,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use crate::glob_index::Ends;
use toolpen_policy::{
    Rule, RuleKind, Target,
    internals::{SPECIAL, Segment},
    skipped::is_skipped,
};

const MAX_ENTRIES: usize = 20_000;

/// Sorted keys, each with its place in [`Listing::paths`].
type Index = Vec<(Vec<u8>, usize)>;

#[derive(Default)]
pub(super) struct Listing {
    paths: Vec<PathBuf>,
    by_name: Index,
    by_reversed_name: Index,
    /// Folders past the bound, or that cannot be listed.
    unread: Vec<PathBuf>,
}

impl Listing {
    /// Lists where the globs can match, and the folders that a lift names.
    pub(super) fn for_rules(rules: &[&Rule]) -> Self {
        let globs: Vec<_> = rules.iter().filter(|rule| rule.is_glob()).collect();
        let lifts =
            rules.iter().filter(|it| matches!(it.kind, RuleKind::Except | RuleKind::Unprotect));
        let lifted: BTreeSet<_> =
            lifts.filter(|it| !it.is_glob() && it.path().is_dir()).map(|it| it.path()).collect();
        let roots = globs.iter().map(|glob| glob.path()).chain(lifted.iter().copied());
        let roots: BTreeSet<_> = roots.map(Path::to_owned).collect();
        let mut queue: VecDeque<_> = roots.iter().cloned().collect();
        let (mut listing, mut seen) = (Self::default(), HashSet::new());
        while let Some(folder) = queue.pop_front() {
            let is_root = roots.contains(&folder);
            if listing.paths.len() >= MAX_ENTRIES {
                listing.unread.push(folder);
            } else if seen.insert(folder.clone())
                && (is_root
                    || ((globs.iter().any(|glob| glob.reaches_into(&folder))
                        || folder.ancestors().any(|above| lifted.contains(above)))
                        && !is_skipped(&folder)))
            {
                listing.read(folder, &mut queue);
            }
        }
        listing.by_name.sort_unstable();
        listing.by_reversed_name.sort_unstable();
        listing
    }

    fn read(&mut self, folder: PathBuf, queue: &mut VecDeque<PathBuf>) {
        let entries = match fs::read_dir(&folder) {
            Ok(entries) => entries,
            Err(error) if error.kind() == ErrorKind::NotFound => return,
            Err(_) => return self.unread.push(folder),
        };
        for entry in entries.flatten() {
            let place = self.paths.len();
            if place >= MAX_ENTRIES {
                return self.unread.push(folder);
            }
            let (name, path) = (entry.file_name().into_vec(), entry.path());
            if entry.file_type().is_ok_and(|it| it.is_dir()) {
                queue.push_back(path.clone());
            }
            self.by_reversed_name.push((name.iter().rev().copied().collect(), place));
            self.by_name.push((name, place));
            self.paths.push(path);
        }
    }

    /// The paths that a glob covers; none for a rule without wildcards.
    pub(super) fn matches(&self, glob: &Rule) -> impl Iterator<Item = &Path> {
        let candidates = glob.pattern.segments.last().map_or(&[][..], |last| {
            let (head, tail) = ends(last);
            let tail: Vec<_> = tail.bytes().rev().collect();
            let by_head = starting_with(&self.by_name, head.as_bytes());
            let by_tail = starting_with(&self.by_reversed_name, &tail);
            if by_head.len() < by_tail.len() { by_head } else { by_tail }
        });
        let paths = candidates.iter().map(|(_, place)| self.paths[*place].as_path());
        paths.filter(|path| glob.covers(Target::file(path)))
    }

    /// Whether `glob` matches something in `folder`, or could where the walk did not get.
    pub(super) fn may_match_in(&self, glob: &Rule, folder: &Path) -> bool {
        self.matches(glob).any(|path| path.starts_with(folder))
            || self.unread.iter().any(|unread| unread.starts_with(folder))
    }

    /// Whether the walk saw every place where `glob` could match, and no match.
    pub(super) fn rules_out(&self, glob: &Rule) -> bool {
        self.matches(glob).next().is_none()
            && !self.unread.iter().any(|folder| glob.reaches_into(folder))
    }
}

/// What every match of `segment` starts and ends with.
pub(super) fn ends(segment: &Segment) -> Ends<'_> {
    let mut pieces = segment.text().split(SPECIAL);
    let head = pieces.next().unwrap_or_default();
    (head, pieces.next_back().unwrap_or(head))
}

fn starting_with<'a>(index: &'a Index, start: &[u8]) -> &'a [(Vec<u8>, usize)] {
    let rest = &index[index.partition_point(|(key, _)| key.as_slice() < start)..];
    &rest[..rest.partition_point(|(key, _)| key.starts_with(start))]
}
