//! The rules that a workspace's git set-up adds to a policy.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    UserSettings, common_directory, git_directory,
    host_runs::{RunPath, what_git_runs},
    includes::Settings,
    pointed_to,
    repositories::{self, Repository},
    user_settings::global_files,
};
use crate::{
    Access, Author, Origin, Policy, Reason, Rule, RuleKind, Target,
    pattern::{Segment, split_glob},
    places::Anchorer,
    resolve,
};

/// A policy with this protect means to keep the agent from all that the host's git runs.
const HOOKS_RULE: &str = "**/.git/hooks";

/// What a policy knows of git on this host.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct GitSetup {
    pub(super) user_settings: UserSettings,
    pub global_files: Vec<String>,
    /// The git directories and `.git` files that the rules account for.
    places: Vec<String>,
}

impl Policy {
    pub(crate) fn account_for_git(&mut self, anchorer: &mut Anchorer) {
        if let Some(shared) = self.git_directory_elsewhere() {
            self.extend_to(&shared, anchorer);
        }
        let (home, files) = (self.home.clone(), global_files(anchorer.places));
        self.git.global_files = as_text(&files);
        let global = Settings::new(&home).and(files);
        self.account_for_user_settings(&global, anchorer);
        let Some(hooks) = self.git_hooks_rule().cloned() else { return };
        let derived = |text: String, why: &str, (pattern, links)| {
            let origin = Origin::whole(format!("{why}, by {}", hooks.origin));
            Rule { text, origin, pattern, links, ..hooks.clone() }
        };
        let pointers = anchorer.pattern(&self.workspace, "", vec![Segment::new(".git")]);
        self.protects.push(Rule {
            by_name: true,
            ..derived("**/.git".to_owned(), "git's pointer files", pointers)
        });

        let places = repositories::find(&self.workspace);
        self.git.places = as_text(&places);
        let globals = global.files.iter().map(|file| anchorer.resolver.trace(&file.path).0);
        let globals = globals.filter(|real| real.starts_with(&self.workspace));
        let mut paths: Vec<_> =
            globals.map(|it| RunPath::new(it, "git's global settings")).collect();
        paths.extend(places.iter().flat_map(|it| what_git_runs(&Repository::at(it), &global)));
        for run in paths {
            let (real, links) = anchorer.resolver.trace(&run.path);
            // A rule is text. The sandbox's scan takes care of a name that is none.
            let mut named = links.iter().flat_map(|it| [&it.path, &it.target]).chain([&real]);
            if named.all(|path| path.to_str().is_some()) && self.lacks_rule(&run, &real) {
                let text = run.glob.map_or(real.clone(), |glob| real.join(glob));
                let segments = Vec::from_iter(run.glob.map(Segment::new));
                let anchored = anchorer.pattern(&run.path, "", segments);
                self.protects.push(derived(text.display().to_string(), run.why, anchored));
            }
        }
    }

    /// The shipped protect that stands for all that the host's git runs, if the policy has it.
    #[doc(hidden)]
    pub fn git_hooks_rule(&self) -> Option<&Rule> {
        self.protects.iter().find(|rule| rule.text == HOOKS_RULE)
    }

    /// Whether the rules account for the git directory or `.git` file at `place`, as it was at load.
    #[doc(hidden)]
    pub fn knows_repository(&self, place: &Path) -> bool {
        self.git.places.iter().any(|known| place == Path::new(known))
    }

    /// What the host's git would now run for the repository at `place`, and no rule speaks of.
    #[doc(hidden)]
    pub fn git_paths_without_rule(&self, place: &Path) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for run in what_git_runs(&Repository::at(place), &self.global_settings()) {
            let real = resolve(&run.path);
            let Some(glob) = run.glob.map(Segment::new) else {
                paths.push(real);
                continue;
            };
            let entries = fs::read_dir(&real).into_iter().flatten().flatten();
            let hooks = entries.filter(|it| glob.matches(it.file_name().as_encoded_bytes(), false));
            paths.extend(hooks.map(|entry| entry.path()));
        }
        paths.retain(|path| {
            let is_lifted =
                |lift: &Rule| lift.kind == RuleKind::Unprotect && lift.covers(Target::file(path));
            self.lacks_rule(&RunPath::new(path.clone(), ""), path)
                && !self.lifts.iter().any(is_lifted)
        });
        paths
    }

    /// The files that may run as the hook `name` of the repository at `place`.
    #[doc(hidden)]
    pub fn git_hook_files(&self, place: &Path, name: &str) -> Vec<PathBuf> {
        let repository = Repository::at(place);
        let settings = self.global_settings().and(repository.settings_files());
        let top = repository.work_tree.unwrap_or(repository.directory);
        let configured = settings.paths("core.hookspath").last().map(|(_, it)| top.join(it));
        let folder = configured.unwrap_or(repository.common.join("hooks"));
        let behind_stub = folder.ends_with("_").then(|| folder.with_file_name(name));
        behind_stub.into_iter().chain([folder.join(name)]).collect()
    }

    fn global_settings(&self) -> Settings<'_> {
        Settings::new(&self.home).and(self.git.global_files.iter().map(Into::into))
    }

    fn lacks_rule(&self, run: &RunPath, real: &Path) -> bool {
        let target = Target::folder(real);
        let is_writable = || matches!(self.permission(Access::Write, target), Reason::Granted(_));
        let is_repeated = |rule: &Rule| {
            run.glob.is_some_and(|glob| rule.path() == real && rule.text.ends_with(glob))
        };
        (run.glob.is_some() || !self.workspace.starts_with(real))
            && (run.matters_anywhere || is_writable())
            && !self.protects.iter().any(|rule| rule.covers(target) || is_repeated(rule))
    }

    /// The history of a linked worktree or a submodule, if it links back to this workspace.
    /// Anyone can write a `.git` file, so that alone proves nothing.
    fn git_directory_elsewhere(&self) -> Option<PathBuf> {
        let dot_git = self.workspace.join(".git");
        fs::symlink_metadata(&dot_git).ok().filter(fs::Metadata::is_file)?;
        let own = git_directory(&self.workspace);
        let common = common_directory(&own);
        let links_back = if common == own {
            let files = [own.join("config"), own.join("config.worktree")];
            let work_tree = Settings::new(&self.home).and(files).paths("core.worktree").last();
            work_tree.is_some_and(|(_, path)| resolve(&own.join(path)) == self.workspace)
        } else {
            own.parent() == Some(&common.join("worktrees"))
                && pointed_to(&own, "gitdir") == Some(dot_git)
        };
        (links_back && common.join("objects").is_dir() && common.to_str().is_some())
            .then_some(common)
    }

    /// Gives a git directory outside the workspace the rules that `.git` has inside it.
    fn extend_to(&mut self, shared: &Path, anchorer: &mut Anchorer) {
        let of_workspace = self.grants.iter().filter(|grant| grant.path() == self.workspace);
        let grants = of_workspace.map(|grant| {
            let (pattern, links) = anchorer.pattern(shared, "", Vec::new());
            let text = "$WORKSPACE's git directory".to_owned();
            Rule { text, pattern, links, author: Author::Shipped, ..grant.clone() }
        });
        self.grants.extend(grants.collect::<Vec<_>>());
        let mut moved = |rule: &Rule| {
            let text = rule.text.trim_start_matches("$WORKSPACE/").trim_start_matches("**/");
            let (base, segments) =
                split_glob(Path::new(text).strip_prefix(".git").ok()?.to_str()?).ok()?;
            let (pattern, links) = anchorer.pattern(shared, &base, segments);
            Some(Rule { pattern, links, ..rule.clone() })
        };
        let protects: Vec<_> = self.protects.iter().filter_map(&mut moved).collect();
        let lifts = self.lifts.iter().filter(|lift| lift.kind == RuleKind::Unprotect);
        let lifts: Vec<_> = lifts.filter_map(moved).collect();
        self.protects.extend(protects);
        self.lifts.extend(lifts);
    }
}

fn as_text(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().filter_map(|path| Some(path.to_str()?.to_owned())).collect()
}
