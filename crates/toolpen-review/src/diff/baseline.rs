//! The old side of a comparison: a shipped policy, a file, or a file in a git revision.

use std::{
    cell::RefCell,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde::Serialize;
use toolpen_policy::{Origin, Places, Policy, PolicyError, internals::SHIPPED, resolve, text};

use super::{Change, Diff, diff};
use crate::repository::Revision;

/// A policy to compare others with.
pub struct Baseline {
    policy: Policy,
    name: String,
    /// The files of its chain that were read from the disk, the named one first.
    on_disk: Vec<PathBuf>,
    is_revision: bool,
}

/// A [`Diff`], with what was compared.
#[derive(Debug, Serialize)]
pub struct Comparison {
    /// The baseline.
    pub old: Named,
    /// The policy that is compared with it.
    pub new: Named,
    /// As in [`Diff`].
    pub widened: Vec<Change>,
    /// As in [`Diff`].
    pub narrowed: Vec<Change>,
    /// The files that both sides read, in which no change can show.
    pub shared: Vec<String>,
}

/// One side of a comparison.
#[derive(Debug, Serialize)]
pub struct Named {
    /// A shipped name, a path, or a revision and a path.
    pub name: String,
    /// See [`Policy::hash`].
    pub hash: String,
}

impl Baseline {
    /// `name` is a shipped policy, a file relative to `folder`, or else `REVISION:PATH` as in git.
    pub fn load(name: &str, folder: &Path, places: &Places) -> Result<Self, PolicyError> {
        let is_at_hand = SHIPPED.iter().any(|it| it.0 == name) || folder.join(name).exists();
        // A date in a revision may hold colons.
        let after_braces = name.find("@{").and_then(|at| Some(at + name[at..].find('}')?));
        let colon = name.match_indices(':').map(|it| it.0).find(|at| Some(*at) > after_braces);
        let (revision, file) = match colon.filter(|_| !is_at_hand) {
            None => (None, name.to_owned()),
            Some(colon) => {
                let (revision, path) = (&name[..colon], &name[colon + 1..]);
                let refuse = |problem: String| {
                    let remedy = "name a file, or a fetched revision and a path in it, such as \
                                  origin/main:policy/agent.toml";
                    Origin::whole(name).error(problem, remedy)
                };
                let revision =
                    Revision::find(folder, revision).map_err(|it| refuse(it.to_string()))?;
                let is_from_here = path.starts_with("./") || path.starts_with("../");
                let file = if is_from_here { folder } else { &revision.top }.join(path);
                let Some(inside) = revision.name_of(&file) else {
                    return Err(refuse(format!("{file:?} lies outside the repository")));
                };
                if let Some(absent) =
                    revision.read(&inside).err().filter(|it| it.kind() == io::ErrorKind::NotFound)
                {
                    let remedy = "if the policy is new, compare it with the one that it replaces, such as `workspace`";
                    return Err(Origin::whole(name).error(absent.to_string(), remedy));
                }
                (Some(revision), file.display().to_string())
            }
        };
        let on_disk = RefCell::new(Vec::new());
        let read =
            |path: &Path| match revision.as_ref().and_then(|it| Some((it, it.name_of(path)?))) {
                Some((revision, name)) => revision.read(&name),
                None => text::read(path).inspect(|_| on_disk.borrow_mut().push(path.to_owned())),
            };
        let policy = Policy::load_with(&file, folder, places, &read)?;
        let name = if revision.is_some() { name } else { policy.name() }.to_owned();
        Ok(Self { policy, name, on_disk: on_disk.take(), is_revision: revision.is_some() })
    }

    /// Compares `new` with it. Two checkouts that read a file from one of them are an error.
    pub fn compare(&self, new: &Policy) -> Result<Comparison, PolicyError> {
        let files = new.provenance().files.iter().rev().filter_map(|file| file.path.as_deref());
        let files: Vec<_> = files.collect();
        let is_among = |path: &Path, files: &[&Path]| files.iter().any(|it| is_same_file(it, path));
        let own = self.on_disk.first().filter(|_| !self.is_revision);
        // A child's comparison with its parent is about the child alone.
        let is_parent = own.is_some_and(|own| is_among(own, files.get(1..).unwrap_or_default()));
        let shared = self.on_disk.iter().filter(|path| !is_parent && is_among(path, &files));
        let shared: Vec<_> = shared.map(|path| resolve(path)).collect();

        let tops = [own.map(PathBuf::as_path), files.first().copied()].map(|it| work_tree(it?));
        if let [Some(old), Some(new)] = &tops
            && old != new
            && let Some(file) = shared.iter().find(|file| tops.contains(&work_tree(file)))
        {
            return Err(Origin::whole(file.display().to_string()).error(
                "both checkouts read this one file, so a change to it cannot show",
                "write `extends` as a relative path, or give OLD as REVISION:PATH",
            ));
        }
        let Diff { widened, narrowed } = diff(&self.policy, new);
        Ok(Comparison {
            old: Named { name: self.name.clone(), hash: self.policy.hash() },
            new: Named { name: new.name().to_owned(), hash: new.hash() },
            widened,
            narrowed,
            shared: shared.iter().map(|path| path.display().to_string()).collect(),
        })
    }
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path| fs::metadata(path).map(|it| (it.dev(), it.ino())).ok();
    identity(one) == identity(other)
}

fn work_tree(file: &Path) -> Option<PathBuf> {
    resolve(file).ancestors().skip(1).find(|top| top.join(".git").exists()).map(Path::to_owned)
}
