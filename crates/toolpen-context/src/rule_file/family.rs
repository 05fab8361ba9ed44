//! Reads a rule file together with all that it imports.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use super::{
    Candidate, Kind, Role, RuleText, Scope,
    imports::{self, Target},
    names::MAX_FILES,
};
use crate::Files;

/// As in Claude Code.
const MAX_HOPS: usize = 5;

/// How reading one file went.
pub(crate) struct Reading {
    pub(crate) file: Candidate,
    pub(crate) imported_by: Option<PathBuf>,
    /// `None` if it is absent or blank. The error is why it was not read.
    pub(crate) outcome: Result<Option<RuleText>, String>,
}

impl Reading {
    pub(crate) fn rule(&self) -> Option<&RuleText> {
        self.outcome.as_ref().ok()?.as_ref()
    }

    /// Whether it has text that applies whatever is touched.
    pub(crate) fn always_applies(&self) -> bool {
        self.rule().is_some_and(|rule| matches!(rule.scope, Scope::Always))
    }
}

/// Reads the files of one kind in one folder.
pub(crate) struct Family<'a, F> {
    pub(crate) folder: &'a Path,
    pub(crate) root: &'a Path,
    pub(crate) max_chars: usize,
    pub(crate) files: &'a F,
}

impl<F: Files> Family<'_, F> {
    /// Each file is followed by its imports. `will_read` hears of each path that decides the result.
    pub(crate) fn read<'c>(
        &self,
        candidates: impl IntoIterator<Item = &'c Candidate>,
        will_read: &mut impl FnMut(&Path),
    ) -> Vec<Reading> {
        let (mut readings, mut has_main) = (Vec::<Reading>::new(), false);
        for file in candidates {
            if has_main && file.role == Role::Main {
                continue;
            }
            let first = readings.len();
            let outcome = self.open(file, first, will_read);
            readings.push(Reading { file: file.clone(), imported_by: None, outcome });
            has_main |= file.role == Role::Main && readings[first].rule().is_some();
            if first >= MAX_FILES {
                break;
            }
            let mut seen = HashSet::from([file.path.clone()]);
            self.follow_imports(&mut readings, 1, &mut seen, will_read);
        }
        readings
    }

    fn open(
        &self,
        file: &Candidate,
        count: usize,
        will_read: &mut impl FnMut(&Path),
    ) -> Result<Option<RuleText>, String> {
        if count >= MAX_FILES {
            return Err(format!(
                "only the first {MAX_FILES} rule files of one kind in a folder are read, so \
                 neither are those after it; merge some"
            ));
        }
        will_read(&file.path);
        RuleText::read(file, Some(self.root), self.max_chars, self.files)
    }

    /// Adds what the last of `readings` imports, which applies where that does.
    fn follow_imports(
        &self,
        readings: &mut Vec<Reading>,
        hop: usize,
        seen: &mut HashSet<PathBuf>,
        will_read: &mut impl FnMut(&Path),
    ) {
        let Some(last) = readings.last() else { return };
        let Some(rule) = last.rule().filter(|rule| !matches!(rule.scope, Scope::OnRequest)) else {
            return;
        };
        let (importer, scope, words) =
            (last.file.clone(), rule.scope.clone(), rule.imports.clone());
        let base = match importer.kind {
            Kind::Cursor => self.folder,
            _ => importer.path.parent().unwrap_or(self.folder),
        };
        for word in words {
            let (path, is_inside) = match imports::target(&word, base, self.root) {
                Target::Inside(path) => (path, true),
                Target::Outside(path) => (path, false),
                Target::Mention(path) => {
                    path.iter().for_each(|path| will_read(path));
                    continue;
                }
            };
            if readings.len() > MAX_FILES || !seen.insert(path.clone()) {
                continue;
            }
            let file = Candidate { kind: importer.kind, role: Role::Import, path };
            let outcome = match (is_inside, hop <= MAX_HOPS) {
                (true, true) => self.open(&file, readings.len(), will_read),
                (true, false) => Err(format!("imports are followed {MAX_HOPS} deep at most")),
                (false, _) => {
                    Err("it is outside the project; put a copy in the project".to_owned())
                }
            };
            let outcome =
                outcome.map(|it| it.map(|rule| RuleText { scope: scope.clone(), ..rule }));
            readings.push(Reading { file, imported_by: Some(importer.path.clone()), outcome });
            self.follow_imports(readings, hop + 1, seen, will_read);
        }
    }
}
