//! What checkpoints leave out.

use std::{ffi::OsStr, os::fd::OwnedFd, os::unix::ffi::OsStrExt, path::PathBuf};

use toolpen_policy::{Access, Policy, Target};

use crate::{
    entry::{RelPath, as_path, join, split},
    git,
    root::Stat,
};

pub(crate) const MAX_FILE_BYTES: u64 = 64 << 20;
/// Of the content that one checkpoint may have to copy.
pub(crate) const MAX_NEW_BYTES: u64 = 2 << 30;
pub(crate) const MAX_ENTRIES: usize = 500_000;
pub(crate) const MAX_FOLDER_PATH: usize = 4000;

/// Folders that only a tool fills.
const GENERATED: [&str; 9] = [
    "node_modules",
    "__pycache__",
    ".tox",
    ".nox",
    ".gradle",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".zig-cache",
];
/// A folder that holds one of these is a cache, an environment or a build tree.
const MARKS: [&str; 4] = ["CACHEDIR.TAG", "pyvenv.cfg", "conda-meta", "CMakeFiles"];
/// A folder with a common name holds a build's output if this file lies beside it.
const OUTPUT_OF: [(&str, &str); 5] = [
    ("target", "Cargo.toml"),
    ("target", "pom.xml"),
    ("build", "build.gradle"),
    ("build", "build.gradle.kts"),
    ("_build", "mix.exs"),
];

pub(crate) struct Coverage {
    policy: Policy,
    /// toolpen's own folders, if the profile lies in the workspace.
    own: Vec<RelPath>,
}

impl Coverage {
    pub(crate) fn new(policy: Policy, profile: &std::path::Path) -> Self {
        let profile = toolpen_policy::resolve(profile);
        let inside = profile.strip_prefix(policy.workspace()).ok();
        let own = inside.into_iter().flat_map(|folder| {
            [crate::store::TOP, "workspaces"]
                .map(|it| join(folder.as_os_str().as_bytes(), it.as_bytes()))
        });
        Self { own: own.collect(), policy }
    }

    pub(crate) fn workspace(&self) -> &std::path::Path {
        self.policy.workspace()
    }

    /// Whether the policy denies `path`, given that it does not deny its folder.
    pub(crate) fn is_denied(&self, path: &[u8], is_folder: bool) -> bool {
        if is_folder && self.own.iter().any(|own| own == path) {
            return true;
        }
        self.policy.may_restrict_name(OsStr::from_bytes(split(path).1)) && {
            let absolute: PathBuf = self.workspace().join(as_path(path));
            let target = Target::new(&absolute, is_folder);
            self.policy.restrictions_on(Access::Read, target).next().is_some()
        }
    }
}

/// Whether the folder `path`, in `parent`, is a dependency or build folder by its name.
pub(crate) fn is_named_as_generated(parent: &OwnedFd, path: &[u8]) -> bool {
    let name = split(path).1;
    let lies_beside = |file: &str| Stat::at(parent, file.as_bytes()).is_ok();
    (GENERATED.iter().any(|it| it.as_bytes() == name)
        || OUTPUT_OF.iter().any(|(it, file)| it.as_bytes() == name && lies_beside(file)))
        && git::repository_of(path).is_none()
}

/// Whether the folder `path` is one by the names in it.
pub(crate) fn is_marked_as_generated(path: &[u8], names: &[Vec<u8>]) -> bool {
    let holds = |wanted: &str| names.iter().any(|name| name == wanted.as_bytes());
    // A build may also run in the folder of its sources.
    MARKS.into_iter().any(holds)
        && !["CMakeLists.txt", ".git"].into_iter().any(holds)
        && git::repository_of(path).is_none()
}

pub(crate) fn is_too_large(path: &[u8], size: u64) -> bool {
    size > MAX_FILE_BYTES && git::repository_of(path).is_none()
}
