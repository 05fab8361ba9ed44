//! Which of a folder's files are rule files. Their names may be in any letter case.

use std::{
    collections::HashSet,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
};

/// Of one kind in one folder, imports included.
pub(crate) const MAX_FILES: usize = 200;
/// How many names are looked at below one `rules` folder, which may link to a huge tree.
const MAX_NAMES: usize = 5000;

/// In their order of priority within a nested folder.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Kind {
    AgentsOverride,
    Hermes,
    Agents,
    Claude,
    Cursor,
}

/// A file's place among those of its kind, which is the order in which they are read.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Role {
    /// Named as in `NAMES`. Of several in one folder, only the first with text counts.
    Main,
    /// `.claude/CLAUDE.md`.
    Tucked,
    /// Under a `rules` folder, with front matter that may narrow where it applies.
    Topic,
    /// `CLAUDE.local.md`.
    Personal,
    /// Named by an `@` in another.
    Import,
}

const NAMES: [(&str, Kind, Role); 7] = [
    ("AGENTS.override.md", Kind::AgentsOverride, Role::Main),
    (".hermes.md", Kind::Hermes, Role::Main),
    ("HERMES.md", Kind::Hermes, Role::Main),
    ("AGENTS.md", Kind::Agents, Role::Main),
    ("CLAUDE.md", Kind::Claude, Role::Main),
    ("CLAUDE.local.md", Kind::Claude, Role::Personal),
    (".cursorrules", Kind::Cursor, Role::Main),
];
/// Each tool's folder, and the extension of the files under its `rules`.
const TOOL_FOLDERS: [(&str, Kind, &str); 2] =
    [(".claude", Kind::Claude, "md"), (".cursor", Kind::Cursor, "mdc")];

/// A file that may hold rules. They sort by priority, and capitals come before small letters.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Candidate {
    pub(crate) kind: Kind,
    pub(crate) role: Role,
    pub(crate) path: PathBuf,
}

/// The rule files that govern one folder.
#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) candidates: Vec<Candidate>,
    /// The `rules` folders that hold more than is looked at.
    pub(crate) too_large: Vec<PathBuf>,
}

impl Listing {
    /// `names` are those in `folder`. `will_list` hears of each further folder before it is read.
    pub(crate) fn of(
        folder: &Path,
        names: impl Iterator<Item = OsString>,
        root: &Path,
        will_list: &mut impl FnMut(&Path),
    ) -> Self {
        let mut listing = Self::default();
        for name in names {
            if let Some(&(_, kind, role)) = NAMES.iter().find(|(it, ..)| is_named(&name, it)) {
                listing.candidates.push(Candidate { kind, role, path: folder.join(name) });
            } else if let Some(&(_, kind, extension)) =
                TOOL_FOLDERS.iter().find(|(it, ..)| is_named(&name, it))
            {
                let tool = folder.join(name);
                will_list(&tool);
                for name in entries(&tool) {
                    if is_named(&name, "rules") {
                        listing.add_topics(&tool.join(name), kind, extension, root, will_list);
                    } else if kind == Kind::Claude && is_named(&name, "CLAUDE.md") {
                        let path = tool.join(name);
                        listing.candidates.push(Candidate { kind, role: Role::Tucked, path });
                    }
                }
            }
        }
        listing.candidates.sort();
        listing
    }

    fn add_topics(
        &mut self,
        top: &Path,
        kind: Kind,
        extension: &str,
        root: &Path,
        will_list: &mut impl FnMut(&Path),
    ) {
        let (mut waiting, mut seen, mut room) = (vec![top.to_owned()], HashSet::new(), MAX_NAMES);
        while let Some(folder) = waiting.pop() {
            let Ok(real) = folder.canonicalize() else { continue };
            if !real.starts_with(root) {
                // Reading it is refused, which tells the user why its files are missing.
                self.candidates.push(Candidate { kind, role: Role::Topic, path: folder });
                continue;
            } else if !seen.insert(real) {
                continue;
            }
            will_list(&folder);
            for name in entries(&folder) {
                let Some(left) = room.checked_sub(1) else {
                    return self.too_large.push(top.to_owned());
                };
                room = left;
                let path = folder.join(name);
                if path.is_dir() {
                    waiting.push(path);
                } else if path.extension().is_some_and(|end| is_named(end, extension)) {
                    self.candidates.push(Candidate { kind, role: Role::Topic, path });
                }
            }
        }
    }
}

fn is_named(name: &OsStr, usual: &str) -> bool {
    name.eq_ignore_ascii_case(usual)
}

/// The names in a folder; none if it cannot be listed.
pub(crate) fn entries(folder: &Path) -> impl Iterator<Item = OsString> + use<> {
    fs::read_dir(folder).into_iter().flatten().map_while(Result::ok).map(|entry| entry.file_name())
}
