//! Widens a remedy from the one file that a program met first to the store that holds it.

use std::path::{Path, PathBuf};

use toolpen_policy::{
    Access, Policy, RuleKind, Target,
    refusal::{Addition, Cause, Refusal, Remedy},
};

/// Under home, where each entry belongs to one program.
const CACHES: &str = ".cache";
const DATA: [&str; 2] = [".local/share", ".local/state"];

/// Offers the whole store, as a `cache` if that serves. On Landlock alone, `has_caches` is false.
pub(super) fn widen(policy: &Policy, refusal: &mut Refusal, has_caches: bool) {
    let path = Path::new(&refusal.target);
    let (Cause::NotGranted { access, .. }, Remedy::Add { additions, .. }) =
        (&refusal.cause, &mut refusal.remedy)
    else {
        return;
    };
    let found =
        if *access == Access::Write { to_write(policy, path) } else { to_read(policy, path) };
    let Some((mut kind, store)) = found.filter(|(_, store)| is_its_own(policy, store)) else {
        return;
    };
    if kind == RuleKind::Cache && !has_caches {
        kind = if *access == Access::Write { RuleKind::Write } else { RuleKind::Read };
    }
    if !policy.floor_refuses(*access, Target::folder(&store)) {
        *additions = vec![Addition::Path(kind, policy.spell(&store))];
    }
}

fn to_read(policy: &Policy, path: &Path) -> Option<(RuleKind, PathBuf)> {
    let cache = entry_of(&policy.place_of(CACHES), path).zip(Some(RuleKind::Cache));
    let installed = || data_folder(policy, path).or_else(|| installation(policy, path));
    let (store, kind) = cache.or_else(|| installed().zip(Some(RuleKind::Read)))?;
    Some((kind, store))
}

fn to_write(policy: &Policy, path: &Path) -> Option<(RuleKind, PathBuf)> {
    let mut shipped = policy.grants().iter().filter(|grant| grant.is_system_grant());
    let around = shipped.find(|grant| path.starts_with(grant.path()) && grant.path() != path);
    let toolchain = around.filter(|grant| grant.text.starts_with('~')).map(|it| it.path().into());
    let store = toolchain
        .or_else(|| entry_of(&policy.place_of(CACHES), path))
        .or_else(|| data_folder(policy, path))
        .or_else(|| named_as_a_store(policy, path));
    if let Some(store) = store {
        return Some((RuleKind::Cache, store));
    }
    let folder = path.parent()?;
    let above = folder.ancestors().find(|it| !is_shard(it))?;
    // What a program installs into the system need not reach the host.
    if around.is_some_and(|grant| grant.path() != above) {
        return Some((RuleKind::Cache, above.into()));
    }
    (above != folder).then(|| (RuleKind::Write, above.into()))
}

fn data_folder(policy: &Policy, path: &Path) -> Option<PathBuf> {
    DATA.iter().find_map(|base| entry_of(&policy.place_of(base), path))
}

/// The folder in `base` that holds `path`.
fn entry_of(base: &Path, path: &Path) -> Option<PathBuf> {
    Some(base.join(path.parent()?.strip_prefix(base).ok()?.iter().next()?))
}

/// A program in `bin` needs the libraries beside that folder.
fn installation(policy: &Policy, program: &Path) -> Option<PathBuf> {
    let bin = program.parent().filter(|folder| folder.ends_with("bin"))?;
    // A hidden folder of home, such as ~/.cargo, keeps its settings there too.
    let is_hidden =
        |top: &Path| top.parent() == Some(policy.home()) && name_of(top).starts_with('.');
    Some(
        bin.parent().filter(|top| is_its_own(policy, top) && !is_hidden(top)).unwrap_or(bin).into(),
    )
}

fn named_as_a_store(policy: &Policy, path: &Path) -> Option<PathBuf> {
    let is_store = |folder: &&Path| {
        let name = name_of(folder).to_lowercase();
        name.split(['.', '-', '_']).any(|word| matches!(word, "cache" | "caches" | "store"))
            && is_its_own(policy, folder)
    };
    path.ancestors().skip(1).filter(is_store).last().map(Path::to_owned)
}

/// A folder that a program makes up as it goes: a part of a hash, or a temporary one.
fn is_shard(folder: &Path) -> bool {
    let name = name_of(folder);
    let is_hash =
        (name.len() == 2 || name.len() >= 8) && name.bytes().all(|it| it.is_ascii_hexdigit());
    is_hash
        || name.trim_start_matches(['.', '_']).strip_prefix("tmp").is_some_and(|it| it.len() > 3)
}

/// Whether `folder` is a place of one program's, outside the workspace and not near the top.
fn is_its_own(policy: &Policy, folder: &Path) -> bool {
    folder.iter().count() > 2
        && !folder.starts_with(policy.workspace())
        && !policy.workspace().starts_with(folder)
        && !policy.home().join(".local").starts_with(folder)
        && folder != Path::new("/var/cache")
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
