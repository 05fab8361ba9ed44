//! An `.npmrc` is on the blocklist for its name. One that holds only harmless settings is let through.

use std::{
    fs::File,
    io::{Seek, Write},
    os::unix::fs::FileExt,
    path::Path,
};

use rustix::fs::{MemfdFlags, memfd_create};
use toolpen_policy::{
    Access, Denial, Policy, Reason, Target, name_as_asked,
    reveal::{MAX_BYTES, is_harmless_npmrc},
};

/// Whether only its content decides on the file at `real_path`, which was asked for as `asked`.
pub(super) fn may_pass(policy: &Policy, access: Access, asked: &Path, real_path: &Path) -> bool {
    policy.depends_on_content(access, real_path) && {
        let name = name_as_asked(asked);
        let reason = policy.decide(access, Target::file(&name)).reason;
        !matches!(reason, Reason::Restricted(_)) || policy.depends_on_content(access, &name)
    }
}

/// The content of `file` if it is harmless. It leaves the file's position alone.
pub(super) fn harmless_content(file: &File) -> Option<Vec<u8>> {
    let size = usize::try_from(file.metadata().ok()?.len()).ok().filter(|it| *it <= MAX_BYTES)?;
    let mut content = vec![0; size];
    file.read_exact_at(&mut content, 0).ok()?;
    is_harmless_npmrc(&content).then_some(content)
}

/// A copy of `file` if it is harmless, which a token that is saved a moment later cannot reach.
pub(super) fn harmless_copy(file: &File) -> Option<File> {
    let mut copy = File::from(memfd_create("npmrc", MemfdFlags::CLOEXEC).ok()?);
    copy.write_all(&harmless_content(file)?).and_then(|()| copy.rewind()).ok()?;
    Some(copy)
}

/// Refuses a write to an `.npmrc` unless `is_harmless` says so of its content.
pub(super) fn check_write(
    policy: &Policy,
    real_path: &Path,
    is_harmless: impl FnOnce() -> bool,
) -> Result<(), Denial> {
    if policy.depends_on_content(Access::Write, real_path) && !is_harmless() {
        return policy.check(Access::Write, Target::file(real_path));
    }
    Ok(())
}
