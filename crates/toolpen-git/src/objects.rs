//! Reads one blob from git's object store.

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use gix_hash::ObjectId;
use gix_object::FindExt;
use toolpen_policy::{Access, Policy, Target, git::read_small, resolve};

const MAX_BLOB_BYTES: usize = 1 << 20;
/// Object stores that one repository may borrow from.
const MAX_ALTERNATES: usize = 16;

/// Whether `content` is the blob `id`.
pub(crate) fn is_blob(id: ObjectId, content: &[u8]) -> bool {
    gix_object::compute_hash(id.kind(), gix_object::Kind::Blob, content).is_ok_and(|it| it == id)
}

pub(crate) fn read_blob(policy: &Policy, objects: &Path, id: ObjectId) -> io::Result<Vec<u8>> {
    check_files(policy, objects, id)?;
    let options = gix_odb::store::init::Options {
        alloc_limit_bytes: Some(MAX_BLOB_BYTES),
        ..Default::default()
    };
    let failed = |error: &dyn ToString| io::Error::other(error.to_string());
    let store = gix_odb::at_opts(objects, id.kind(), None, options).map_err(|it| failed(&it))?;
    let mut buffer = Vec::new();
    let content = store.find_blob(&id, &mut buffer).map_err(|it| failed(&it))?.data;
    if is_blob(id, content) { Ok(content.to_vec()) } else { Err(failed(&"the blob is damaged")) }
}

/// Commands can write the store. Refuses one in which the search for `id` could open a file that
/// they may not read, or a FIFO, which would never answer.
fn check_files(policy: &Policy, objects: &Path, id: ObjectId) -> io::Result<()> {
    let hex = id.to_string();
    let mut pending = vec![objects.to_owned()];
    for _ in 0..=MAX_ALTERNATES {
        let Some(store) = pending.pop() else { return Ok(()) };
        let alternates = store.join("info/alternates");
        let packs = fs::read_dir(store.join("pack")).into_iter().flatten().flatten();
        let loose = store.join(&hex[..2]).join(&hex[2..]);
        for file in packs.map(|entry| entry.path()).chain([loose, alternates.clone()]) {
            let Ok(metadata) = fs::metadata(&file) else { continue };
            let is_readable =
                policy.decide(Access::Read, Target::file(&resolve(&file))).is_allowed();
            if !metadata.is_file() || !is_readable {
                return Err(io::Error::other(format!("{file:?} cannot be read")));
            }
        }
        if alternates.exists() {
            pending.extend(borrowed_stores(&store, &read_small(&alternates)?)?);
        }
    }
    Err(io::Error::other("the repository borrows from too many others"))
}

fn borrowed_stores(store: &Path, alternates: &[u8]) -> io::Result<Vec<PathBuf>> {
    let lines = alternates.split(|byte| *byte == b'\n');
    let path = |line: &[u8]| match line {
        [b'"', ..] => Err(io::Error::other("a borrowed store has a quoted name")),
        _ => Ok(store.join(OsStr::from_bytes(line))),
    };
    lines.filter(|line| !line.is_empty() && !line.starts_with(b"#")).map(path).collect()
}
