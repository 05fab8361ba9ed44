//! One access as a person writes it, turned into what the decision needs.

use std::path::{Path, PathBuf};

use toolpen_policy::{
    Access, Origin, Policy, PolicyError, Reason, Target,
    internals::{Roots, parse_endpoint},
    name_as_asked,
    network::Endpoint,
    resolve,
};

pub(super) enum Question {
    File(FileAccess),
    Connect(Endpoint),
}

pub(super) struct FileAccess {
    pub access: Access,
    /// The path as asked, with its links intact.
    pub name: PathBuf,
    pub real: PathBuf,
    is_folder: bool,
}

impl Question {
    pub(super) fn parse(
        access: &str,
        text: &str,
        roots: &Roots,
        origin: &Origin,
    ) -> Result<Self, PolicyError> {
        let access = match access {
            "read" => Access::Read,
            "write" => Access::Write,
            "connect" => return parse_endpoint(text, origin).map(Self::Connect),
            _ => {
                return Err(
                    origin.error(format!("{access:?} is no access"), "name read, write or connect")
                );
            }
        };
        let (root, rest) = roots.split("the target", text, origin)?;
        let path = root.join(rest.trim_start_matches('/'));
        let real = resolve(&path);
        let name = name_as_asked(&path);
        let is_folder = real.metadata().map_or(text.ends_with('/'), |found| found.is_dir());
        Ok(Self::File(FileAccess { access, name, real, is_folder }))
    }
}

impl FileAccess {
    pub(super) fn target<'a>(&self, path: &'a Path) -> Target<'a> {
        Target::new(path, self.is_folder)
    }

    /// The real path decides. A link needs no grant of its own, but a rule against its name holds.
    pub(super) fn deciding_target(&self, policy: &Policy) -> Target<'_> {
        let (real, name) = (self.target(&self.real), self.target(&self.name));
        let is_refused_by_name = policy.decide(self.access, real).is_allowed()
            && matches!(policy.decide(self.access, name).reason, Reason::Restricted(_));
        if is_refused_by_name { name } else { real }
    }
}
