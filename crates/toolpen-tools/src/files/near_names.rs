//! Names near that of a missing file.

use std::path::{Path, PathBuf};

use toolpen_policy::{Access, Policy, Target, resolve};
use unicode_normalization::UnicodeNormalization;

use super::access::list_walked;

const MAX_NAMES: usize = 5;
const MAX_ENTRIES: usize = 20_000;

/// Readable files beside the absolute path `missing`, nearest first, spelled as `asked` is.
pub(crate) fn near_names(policy: &Policy, missing: &Path, asked: &str) -> Vec<String> {
    let (Some(typed), Some(wanted)) = (missing.parent(), missing.file_name()) else {
        return Vec::new();
    };
    let respelled = (!typed.exists()).then(|| on_disk(typed)).flatten();
    let shown = respelled.as_deref().or(Path::new(asked).parent()).unwrap_or(typed);
    let folder = resolve(respelled.as_deref().unwrap_or(typed));
    let wanted = plain(&wanted.to_string_lossy()).to_lowercase();
    let mut ranked: Vec<_> = names_in(&folder)
        .filter_map(|name| {
            let distance = distance(&wanted, &plain(&name).to_lowercase())?;
            let path = folder.join(&name);
            (is_readable(policy, &path) && path.is_file()).then_some((distance, name))
        })
        .collect();
    ranked.sort();
    let spell = |(_, name)| shown.join(name).to_string_lossy().into_owned();
    ranked.into_iter().take(MAX_NAMES).map(spell).collect()
}

/// What exists under a path that looks just like the absolute path `missing`, if it can be read.
pub(crate) fn lookalike(policy: &Policy, missing: &Path) -> Option<PathBuf> {
    // Most paths have no character with a double, and so cost no listing.
    let has_a_double = |char: char| !char.is_ascii() || " '\"".contains(char);
    missing.to_str()?.contains(has_a_double).then_some(())?;
    on_disk(missing).filter(|found| found != missing && is_readable(policy, found))
}

/// `path`, with each name that is missing replaced by one that looks the same.
fn on_disk(path: &Path) -> Option<PathBuf> {
    path.iter().try_fold(PathBuf::new(), |folder, name| {
        if folder.join(name).symlink_metadata().is_ok() {
            return Some(folder.join(name));
        }
        let wanted = plain(name.to_str()?);
        Some(folder.join(names_in(&resolve(&folder)).find(|name| plain(name) == wanted)?))
    })
}

fn names_in(real_path: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = list_walked(real_path).into_iter().flatten().take(MAX_ENTRIES);
    entries.filter_map(|(name, _)| name.into_string().ok())
}

fn is_readable(policy: &Policy, path: &Path) -> bool {
    let (real_path, is_folder) = (resolve(path), path.is_dir());
    [path, &real_path]
        .iter()
        .all(|it| policy.decide(Access::Read, Target::new(it, is_folder)).is_allowed())
}

/// A name as it would be typed: composed, and with plain spaces and quotes.
fn plain(name: &str) -> String {
    let straighten = |char| match char {
        '\u{2018}' | '\u{2019}' => '\'',
        '\u{201C}' | '\u{201D}' => '"',
        other => other,
    };
    name.nfkc().map(straighten).collect()
}

fn distance(wanted: &str, name: &str) -> Option<usize> {
    let tests = [
        name == wanted,
        Path::new(name).file_stem() == Path::new(wanted).file_stem(),
        name.starts_with(wanted) || wanted.starts_with(name),
        is_one_slip_apart(wanted.as_bytes(), name.as_bytes()),
        name.contains(wanted) || wanted.contains(name),
    ];
    tests.iter().position(|&holds| holds)
}

/// Whether the names differ only within two neighbouring characters.
fn is_one_slip_apart(one: &[u8], other: &[u8]) -> bool {
    let head = one.iter().zip(other).take_while(|(a, b)| a == b).count();
    let ends = one[head..].iter().rev().zip(other[head..].iter().rev());
    let shared = head + ends.take_while(|(a, b)| a == b).count();
    shared >= 4 && one.len().max(other.len()) - shared <= 2
}
