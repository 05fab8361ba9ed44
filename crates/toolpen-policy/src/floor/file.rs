//! Finds a floor's file, and makes sure that the system's is root's alone.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::{Origin, PolicyError, name_as_asked, paths::Resolver, source::Source, text};

/// The floor of every user of this machine.
pub const SYSTEM_FLOOR: &str = "/etc/toolpen/floor.toml";

/// The text of one floor.
#[derive(Clone, Debug)]
pub struct FloorFile {
    pub(super) path: PathBuf,
    text: String,
}

impl FloorFile {
    /// The system's floor, if there is one. Only its certain absence counts as none.
    pub fn system() -> Result<Option<Self>, PolicyError> {
        let path = Path::new(SYSTEM_FLOOR);
        let (real, links) = Resolver::default().trace(path);
        let is_absent = fs::symlink_metadata(&real).is_err_and(|error| {
            matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
        });
        // A link that leads nowhere is a floor that has gone missing.
        let is_dangling = |link: &crate::Link| !link.path.exists();
        if is_absent && !links.iter().any(is_dangling) {
            return Ok(None);
        }
        let file = Self::read(path)?;
        // Whoever can write a folder on the way can put another file there.
        let holders = links.iter().filter_map(|link| link.path.parent());
        let steps = holders.chain([real.as_path()]).flat_map(Path::ancestors);
        for step in steps.filter(|step| step.parent().is_some()) {
            if !fs::metadata(step).is_ok_and(|it| is_roots_alone(it.uid(), it.mode())) {
                return Err(Origin::whole(SYSTEM_FLOOR).error(
                    format!("the floor is not trusted, since others than root can write {step:?}"),
                    "have root own it, with no write permission for its group or for others",
                ));
            }
        }
        Ok(Some(file))
    }

    /// A floor that anyone may own. `path` is absolute.
    pub fn read(path: &Path) -> Result<Self, PolicyError> {
        let path = name_as_asked(path);
        match text::read(&path) {
            Ok(text) => Ok(Self { path, text }),
            Err(error) => Err(Origin::whole(path.display().to_string())
                .error(format!("cannot read the floor: {error}"), "nothing starts until it loads")),
        }
    }

    pub(super) fn source(&self) -> Source {
        Source::new(self.path.display().to_string(), Some(self.path.clone()), self.text.clone())
    }
}

/// An access list that lets anyone else write shows in the group's bits.
pub(super) fn is_roots_alone(owner: u32, mode: u32) -> bool {
    owner == 0 && mode & 0o022 == 0
}
