//! Delivers the rule files of each folder that a call touches: once, and again when it changes.

mod folders;
mod survey;

use std::{
    collections::HashMap,
    ffi::OsString,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use self::survey::Survey;
use crate::{
    Files,
    rule_file::{RuleText, Scope},
};

/// Once a result holds this much, further rules wait for the next call that touches their folder.
const MAX_BYTES_PER_CALL: usize = 500_000;

/// A rule file, as it stands under `rules` in a result.
#[derive(Debug, Deserialize, Serialize)]
pub struct RuleFile {
    /// Relative to the project's root.
    pub path: String,
    /// Its text.
    pub content: String,
}

/// One version of a rule file that the model has been given.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Known {
    /// Unlike a `PathBuf`, this is serialized even if it is not UTF-8.
    path: OsString,
    fingerprint: u64,
}

impl Known {
    pub(crate) fn new(path: &Path, rule: &RuleText) -> Self {
        Self { path: path.into(), fingerprint: rule.fingerprint }
    }
}

/// What one call found.
#[derive(Debug, Default)]
pub struct Discovery {
    /// The rule files that are new to the session, each after those of the folders above it.
    pub rules: Vec<RuleFile>,
    /// Cuts, flagged lines, and files that were not read.
    pub warnings: Vec<String>,
}

/// The rule files of one project that one session has seen.
pub struct NestedRules {
    root: PathBuf,
    from_startup: Vec<Known>,
    state: Mutex<State>,
}

struct State {
    folders: HashMap<OsString, Folder>,
    /// The fingerprint of the version of each file that the model has.
    delivered: HashMap<OsString, u64>,
}

#[derive(Default)]
struct Folder {
    survey: Survey,
    /// All of its rule files.
    paths: Vec<PathBuf>,
    /// Those that wait for a matching path, or for room in a result.
    pending: Vec<(PathBuf, RuleText)>,
}

impl NestedRules {
    /// Nothing outside `root`, a real path, is ever read. `known` is the start-up context's.
    pub fn new(root: PathBuf, known: Vec<Known>) -> Self {
        Self { root, state: Mutex::new(State::new(&known)), from_startup: known }
    }

    /// Finds the rules that govern `touched`: absolute paths, which need not exist or be real.
    pub fn discover(&self, touched: &[PathBuf], files: &impl Files) -> Discovery {
        let (on_the_way, ends) = folders::on_the_way(&self.root, touched);
        let mut found = Discovery::default();
        let mut dependency: Option<&Path> = None;
        // Held to the end, so that of two concurrent calls just one delivers a file.
        let State { folders, delivered } = &mut *self.state.lock();
        for (path, stamp) in &on_the_way {
            if dependency.is_some_and(|dependency| path.starts_with(dependency)) {
                continue;
            }
            let folder = folders.entry(path.into()).or_default();
            if !folder.survey.is_current(*stamp) {
                let (survey, rules) = Survey::take(path, &self.root, files);
                found.warnings.extend(folder.renew(survey, rules, delivered));
            }
            dependency = folder.survey.holds_dependencies.then_some(path);
            let applies = |(_, rule): &mut (PathBuf, RuleText)| match &rule.scope {
                Scope::Paths(patterns) => (ends.iter())
                    .any(|end| end.strip_prefix(path).is_ok_and(|inside| patterns.matches(inside))),
                _ => true,
            };
            let mut due = folder.pending.extract_if(.., applies).collect::<Vec<_>>().into_iter();
            while due.len() > 0 && found.bytes() < MAX_BYTES_PER_CALL {
                let Some((path, rule)) = due.next() else { break };
                if delivered.insert(path.clone().into(), rule.fingerprint) != Some(rule.fingerprint)
                {
                    found.add(path.strip_prefix(&self.root).unwrap_or(&path), rule);
                }
            }
            if due.len() > 0 {
                folder.pending.extend(due);
                let warning = "one result cannot hold so many rule files; \
                               the rest come when their paths are next touched";
                found.warnings.push(warning.to_owned());
                break;
            }
        }
        found
    }

    /// Delivers everything afresh from now on, except what the start-up context holds.
    pub fn forget(&self) {
        *self.state.lock() = State::new(&self.from_startup);
    }
}

impl State {
    fn new(known: &[Known]) -> Self {
        let delivered = known.iter().map(|it| (it.path.clone(), it.fingerprint)).collect();
        Self { folders: HashMap::new(), delivered }
    }
}

impl Folder {
    /// Returns the warnings that are new.
    fn renew(
        &mut self,
        survey: Survey,
        rules: Vec<(PathBuf, RuleText)>,
        delivered: &mut HashMap<OsString, u64>,
    ) -> Vec<String> {
        let is_news = |refusal: &&String| !self.survey.refusals.contains(refusal);
        let news = survey.refusals.iter().filter(is_news).cloned().collect();
        let paths: Vec<_> = rules.iter().map(|(path, _)| path.clone()).collect();
        // A file that has made way for another is news again if it comes back.
        if paths.iter().any(|path| !self.paths.contains(path)) {
            for gone in self.paths.iter().filter(|path| !paths.contains(path)) {
                delivered.remove(gone.as_os_str());
            }
        }
        *self = Self { survey, paths, pending: rules };
        news
    }
}

impl Discovery {
    fn bytes(&self) -> usize {
        self.rules.iter().map(|rule| rule.content.len()).sum()
    }

    fn add(&mut self, path: &Path, rule: RuleText) {
        // A project may keep the same rule for both Claude Code and Cursor.
        let is_scoped = matches!(rule.scope, Scope::Paths(_));
        if !is_scoped || self.rules.iter().all(|earlier| earlier.content != rule.text) {
            self.warnings.extend(rule.warnings(path));
            self.rules.push(RuleFile { path: path.display().to_string(), content: rule.text });
        }
    }
}
