//! Lists folders for `@folder` and for completion, without what the policy denies.

use std::{
    collections::VecDeque,
    fs::FileType,
    io::{self, Read},
    path::{Path, PathBuf},
};

use toolpen_context::references::{Entry, Name, Shape, Tree};
use toolpen_policy::{Access, Policy, Target};

use super::request::Request;
use crate::files::{
    AccessError, Ignores, Located, VERSION_STORES, list_walked, locate, open_walked, stat_walked,
};

const MAX_ENTRIES: usize = 200;
/// How far one folder is read.
const MAX_SCANNED: usize = 100_000;
/// A larger file's size is given in bytes, since its lines would take long to count.
const MAX_COUNTED_BYTES: u64 = 1 << 20;

/// Goes level by level, so that a tree that is cut still shows its top.
pub(super) fn tree(request: &Request, path: &Path) -> Result<Tree, String> {
    let policy = request.policy;
    let root = readable(policy, path).map_err(|cause| cause.to_string())?;
    if !root.metadata.is_dir() {
        return Err("it is not a folder; attach a file with @file:".to_owned());
    }
    let root = root.real_path;
    let mut tree = Tree::default();
    let mut waiting = VecDeque::from([(PathBuf::new(), Ignores::at(policy, &root))]);
    while let Some((relative, ignores)) = waiting.pop_front() {
        request.time_left().map_err(|cause| cause.to_string())?;
        let folder: PathBuf = root.iter().chain(&relative).collect();
        let mut found: Vec<_> = match list_walked(&folder) {
            Ok(entries) => entries.take(MAX_SCANNED).collect(),
            Err(cause) if folder == root => return Err(format!("it cannot be listed: {cause}")),
            Err(_) => {
                tree.unreadable += 1;
                continue;
            }
        };
        found.sort_unstable_by(|(one, its), (other, others)| {
            (!its.is_dir(), one).cmp(&(!others.is_dir(), other))
        });
        let mut is_cut = found.len() == MAX_SCANNED;
        for (name, kind) in found {
            let path = folder.join(&name);
            if VERSION_STORES.iter().any(|store| name == *store)
                || ignores.hide(&path, kind.is_dir())
            {
                continue;
            }
            if is_denied(policy, &path, kind) {
                tree.denied += 1;
            } else if tree.entries.len() == MAX_ENTRIES {
                is_cut = true;
                break;
            } else if let Ok(shape) = shape(request, &path, kind) {
                if shape == Shape::Folder {
                    waiting.push_back((relative.join(&name), ignores.entering(policy, &path)));
                }
                tree.entries.push(Entry { path: relative.join(name), shape });
            } else {
                tree.unreadable += 1;
            }
        }
        tree.cut.extend(is_cut.then_some(relative));
    }
    Ok(tree)
}

pub(super) fn names(policy: &Policy, folder: &Path, prefix: &str) -> Vec<Name> {
    let Ok(found) = locate(policy, Access::Read, folder) else { return Vec::new() };
    if !policy.may_allow_beneath(&found.real_path) {
        return Vec::new();
    }
    let entries = list_walked(&found.real_path).into_iter().flatten().take(MAX_SCANNED);
    entries
        .filter_map(|(name, _)| name.into_string().ok())
        .filter(|name| name.starts_with(prefix))
        .filter_map(|name| {
            let kind = readable(policy, &folder.join(&name)).ok()?.metadata.file_type();
            (kind.is_dir() || kind.is_file()).then_some(Name { name, is_folder: kind.is_dir() })
        })
        .collect()
}

/// What `path` leads to, if the policy allows both that and its name.
pub(super) fn readable(policy: &Policy, path: &Path) -> Result<Located, AccessError> {
    let found = locate(policy, Access::Read, path)?;
    found.check(policy, Access::Read, path).map_err(AccessError::Denied)?;
    Ok(found)
}

fn is_denied(policy: &Policy, path: &Path, kind: FileType) -> bool {
    if kind.is_dir() {
        !policy.may_allow_beneath(path)
    } else if kind.is_symlink() {
        matches!(readable(policy, path), Err(AccessError::Denied(_)))
    } else {
        !policy.decide(Access::Read, Target::file(path)).is_allowed()
    }
}

fn shape(request: &Request, path: &Path, kind: FileType) -> io::Result<Shape> {
    if kind.is_dir() {
        Ok(Shape::Folder)
    } else if kind.is_symlink() {
        Ok(Shape::Link)
    } else if kind.is_file() {
        let bytes = stat_walked(path)?.len();
        let lines = (bytes <= MAX_COUNTED_BYTES).then(|| count_lines(request, path)).flatten();
        Ok(lines.map_or(Shape::Bytes(bytes), Shape::Lines))
    } else {
        Ok(Shape::Special)
    }
}

fn count_lines(request: &Request, path: &Path) -> Option<usize> {
    let source = request.text_of(open_walked(path).ok()?).ok()??;
    let mut text = Vec::new();
    // Decoding makes at most three bytes of one.
    source.take(3 * MAX_COUNTED_BYTES).read_to_end(&mut text).ok()?;
    Some(text.split_inclusive(|&byte| byte == b'\n').count())
}
