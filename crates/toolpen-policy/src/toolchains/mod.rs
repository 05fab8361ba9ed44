//! Follows the variables with which a user has moved a toolchain's folders.
//!
//! Each shipped grant and each entry of the blocklist is repeated at the moved place. A user's own
//! rules mean just what they say.

mod moves;
mod table;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

pub(crate) use self::moves::Toolchains;
use self::{
    moves::{Move, inside},
    table::{ALWAYS, Folder, TOOLCHAINS, XDG},
};
use crate::{
    Author, Policy, Rule, RuleKind, decide::REPLACED, normalize, pattern::split_glob,
    places::Anchorer, resolve,
};

/// A variable that can point a toolchain at a copy of its caches.
#[derive(Clone, Debug, PartialEq)]
pub struct StoreVariable {
    /// The variable.
    pub name: &'static str,
    /// What goes before the path in its value.
    pub prefix: &'static str,
    /// The real path of the host's folder, which is a `cache` grant or holds one.
    pub folder: PathBuf,
}

impl Policy {
    /// Repeats the built-in rules at the places that the host's variables name.
    pub(crate) fn follow_toolchains(&mut self, anchorer: &mut Anchorer) {
        self.toolchains = Toolchains::find(anchorer.places);
        if self.toolchains.moves.is_empty() {
            return;
        }
        let mut moved = |rule: &Rule| {
            let usual = rule.text.strip_prefix("~/").filter(|_| rule.author != Author::User)?;
            let (Move { variable, folder, .. }, rest) = self.toolchains.move_of(usual)?;
            let (base, segments) = split_glob(rest).ok()?;
            let (mut pattern, links) = anchorer.pattern(folder, &base, segments);
            pattern.any_case = rule.pattern.any_case;
            let text = format!("{}, moved by {variable}", rule.text);
            Some(Rule { text, pattern, links, ..rule.clone() })
        };
        let grants: Vec<_> = self.grants.iter().filter_map(&mut moved).collect();
        let denies: Vec<_> = self.denies.iter().filter_map(moved).collect();
        let shared = self.shared_folders();
        let is_its_own = |rule: &Rule| {
            !shared.iter().any(|folder| folder.starts_with(rule.path()))
                && !["/proc", "/dev", "/sys"].iter().any(|it| rule.path().starts_with(it))
        };
        self.grants.extend(grants.into_iter().filter(is_its_own));
        // The last rule that matches is the one named, and that should stay a user's own.
        self.denies.splice(..0, denies.into_iter().filter(is_its_own));
    }

    /// Folders that hold far more than one toolchain's files. `NVM_DIR=$HOME` must not open home.
    fn shared_folders(&self) -> Vec<PathBuf> {
        let xdg = XDG.iter().flat_map(|it| [self.home.join(it.usual), self.place_of(it.usual)]);
        let system = REPLACED.iter().chain(&["/var/tmp", "/etc"]).map(PathBuf::from);
        xdg.chain(system).map(|it| resolve(&it)).chain([self.workspace.clone()]).collect()
    }

    /// The folders on the host's `PATH`.
    #[doc(hidden)]
    pub fn search_path(&self) -> &[PathBuf] {
        &self.toolchains.search_path
    }

    /// Where this host keeps what is usually at `usual` under home.
    #[doc(hidden)]
    pub fn place_of(&self, usual: &str) -> PathBuf {
        let moved = self.toolchains.move_of(usual).map(|(it, rest)| it.folder.join(rest));
        normalize(&moved.unwrap_or_else(|| self.home.join(usual)))
    }

    /// The folders that variables of commands name in place of folders in home. Programs expect to
    /// write there.
    #[doc(hidden)]
    pub fn moved_folders(&self) -> impl Iterator<Item = PathBuf> {
        let is_passed = |name: &str| {
            let kept = self.environment([(name.into(), OsString::new())]);
            kept.iter().any(|(other, value)| other == name && value.is_empty())
        };
        let passed = self.toolchains.moves.iter().filter(move |it| is_passed(&it.variable));
        passed.map(|it| resolve(&it.top)).filter(|top| !self.workspace.starts_with(top))
    }

    /// Whether a `cache` that the host lacks is worth a mount: the user wrote it, or it is where an
    /// installed toolchain would make it.
    #[doc(hidden)]
    pub fn awaits_cache(&self, cache: &Rule) -> bool {
        let Some(text) = cache.text.strip_prefix("~/").filter(|_| cache.is_system_grant()) else {
            return true;
        };
        let usual = text.split(',').next().unwrap_or(text);
        let is_left_behind = usual == text && self.toolchains.move_of(usual).is_some();
        let folders = TOOLCHAINS.iter().filter(|it| inside(usual, it.usual).is_some());
        let programs = folders.max_by_key(|it| it.usual.len()).map_or("", |it| it.programs);
        let is_installed = |program: &str| {
            program == ALWAYS
                || self.toolchains.search_path.iter().any(|folder| folder.join(program).exists())
        };
        !is_left_behind && programs.split_whitespace().any(is_installed)
    }

    /// The caches that this host has or awaits.
    #[doc(hidden)]
    pub fn caches_in_use(&self) -> impl Iterator<Item = &Rule> {
        let caches = self.grants.iter().filter(|grant| grant.kind == RuleKind::Cache);
        caches.filter(|cache| cache.path().is_dir() || self.awaits_cache(cache))
    }

    /// The variables that find the caches in use, for a sandbox that serves them at another path.
    #[doc(hidden)]
    pub fn store_variables(&self) -> Vec<StoreVariable> {
        let caches: Vec<&Path> = self.caches_in_use().map(Rule::path).collect();
        let variable = |store: &Folder| {
            let (name, prefix) = store.pointer.split_once('=').unwrap_or((store.pointer, ""));
            let folder = resolve(&self.place_of(store.usual));
            // A variable of its own would override a project's settings, so XDG's does if it can.
            let follows_xdg = store.usual.starts_with(".cache/")
                && self.toolchains.moves.iter().all(|it| it.usual != store.usual);
            let is_used = caches.iter().any(|cache| cache.starts_with(&folder));
            (is_used && !follows_xdg && !name.is_empty()).then_some(StoreVariable {
                name,
                prefix,
                folder,
            })
        };
        XDG.iter().chain(TOOLCHAINS).filter_map(variable).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Access, Places, Target};

    fn policy(variables: &[(&str, &str)]) -> Policy {
        let mut places = Places::new("/srv/shop", "/home/dev");
        places.variables = variables.iter().map(|(name, it)| (name.into(), it.into())).collect();
        Policy::load("workspace", Path::new("/"), &places).unwrap()
    }

    fn allows(policy: &Policy, access: Access, path: &str) -> bool {
        policy.decide(access, Target::file(Path::new(path))).is_allowed()
    }

    #[test]
    fn the_nearest_variable_moves_a_store_and_the_secret_beside_it() {
        let policy = policy(&[
            ("XDG_CACHE_HOME", "/data/cache"),
            ("UV_CACHE_DIR", "/data/uv/"),
            ("GOPATH", "/data/go:/data/other"),
            ("CARGO_HOME", "/opt/cargo"),
            ("GOCACHE", "off"),
        ]);
        for path in ["cache/pip/a", "uv/a", "go/pkg/mod/a", "cache/go-build/a"] {
            assert!(allows(&policy, Access::Write, &format!("/data/{path}")), "{path}");
        }
        for path in ["/data/cache/uv/a", "/data/other/pkg/mod/a", "/opt/cargo/credentials.toml"] {
            assert!(!allows(&policy, Access::Read, path), "{path}");
        }
    }

    #[test]
    fn a_variable_that_names_a_shared_folder_opens_nothing() {
        for folder in ["/", "/home", "/home/dev", "/home/dev/.config", "/srv", "/var", "/dev/shm"] {
            let policy = policy(&[("NVM_DIR", folder), ("UV_CACHE_DIR", folder)]);
            assert!(!allows(&policy, Access::Read, &format!("{folder}/a").replace("//", "/")));
        }
    }

    #[test]
    fn commands_get_each_variable_that_moves_a_grant() {
        let names = XDG.iter().chain(TOOLCHAINS).flat_map(|it| it.moved_by.split_whitespace());
        let elsewhere = ["XDG_RUNTIME_DIR", "UV_CREDENTIALS_DIR", "POETRY_CONFIG_DIR"];
        for name in names.filter_map(|it| it.split('/').next()) {
            let is_passed = policy(&[(name, "/data/moved")]).moved_folders().next().is_some();
            assert_eq!(is_passed, !elsewhere.contains(&name), "{name}");
        }
    }

    #[test]
    fn a_store_is_pointed_to_by_its_own_variable_only_if_xdg_would_not_find_it() {
        let found = policy(&[("UV_CACHE_DIR", "/data/uv")]).store_variables();
        let folder =
            |name| found.iter().find(|it| it.name == name).and_then(|it| it.folder.to_str());
        assert_eq!(folder("XDG_CACHE_HOME"), Some("/home/dev/.cache"));
        assert_eq!(folder("UV_CACHE_DIR"), Some("/data/uv"));
        assert_eq!(folder("MAVEN_OPTS"), Some("/home/dev/.m2/repository"));
        assert_eq!((folder("PIP_CACHE_DIR"), folder("GRADLE_USER_HOME")), (None, None));
    }
}
