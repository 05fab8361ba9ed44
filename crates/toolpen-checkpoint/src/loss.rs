//! Finds the work that a call destroyed, and that git could not give back.

use std::{cell::LazyCell, collections::HashSet};

use toolpen_policy::text::hex;

use crate::{
    entry::{Content, Delta, Entry, Reason, RelPath, join},
    git::{self, Objects},
    listing::text,
    store::Store,
};

/// Enough to name a few, and to say that there are more.
pub(crate) const MAX_NAMED: usize = 4;

/// Some of the paths whose content was deleted, emptied, or put back to a version that git has.
/// An edit is no loss, and neither is a move. `disposable` are the files that commands have made.
pub(crate) fn find(store: &Store, deltas: &[Delta], disposable: &HashSet<RelPath>) -> Vec<String> {
    let objects = LazyCell::new(|| Objects::of(store));
    let arrived = LazyCell::new(|| {
        let entries = deltas.iter().filter_map(|it| Some((&it.path, it.after.as_ref()?)));
        entries.filter_map(|(path, entry)| name_of(path, entry)).collect::<HashSet<_>>()
    });
    let blob_of = |path: &[u8], content| match content {
        Content::GitBlob(id) => Some(id),
        _ => git::blob_id(&store.read(path, content).ok()?),
    };
    let is_lost = |Delta { path, before, after, .. }: &Delta| {
        let Some(entry @ &Entry::File { size: 1.., content: content @ Content::Object(_), .. }) =
            before.as_ref()
        else {
            return false;
        };
        let is_destroyed = match after {
            // A blob that came with this call is its own edit, staged.
            Some(Entry::File { size: 1.., content, .. }) => blob_of(path, *content)
                .is_some_and(|id| objects.has(id) && !arrived.contains(&hex(id.as_slice()))),
            Some(Entry::Skipped { .. }) => false,
            _ => true,
        };
        let is_elsewhere = |name: String| {
            arrived.contains(&name) || blob_of(path, content).is_some_and(|id| objects.has(id))
        };
        is_destroyed && !name_of(path, entry).is_some_and(is_elsewhere)
    };
    let lost = deltas.iter().filter(|it| !it.is_refresh).filter_map(|delta| {
        let path = &delta.path[..];
        match git::repository_of(path) {
            Some(repository) => {
                let head = join(repository, b"HEAD");
                let is_new_head =
                    |it: &Delta| it.before.is_none() && it.path.ends_with(b".git/HEAD");
                let is_moved = || deltas.iter().any(is_new_head);
                (delta.after.is_none() && path == head && !disposable.contains(path) && !is_moved())
                    .then_some(repository)
            }
            None => (!disposable.contains(path) && is_lost(delta)).then_some(path),
        }
    });
    lost.take(MAX_NAMED).map(text).collect()
}

/// Some of the deleted files that no checkpoint holds either.
pub(crate) fn find_unsaved(deltas: &[Delta], disposable: &HashSet<RelPath>) -> Vec<String> {
    let identity = |entry: &Option<Entry>| match entry {
        Some(Entry::Skipped { reason: Reason::Generated | Reason::Special, .. }) => None,
        Some(Entry::Skipped { identity, .. }) => Some(*identity),
        _ => None,
    };
    let moved: HashSet<_> = deltas.iter().filter_map(|it| identity(&it.after)).collect();
    let gone = deltas.iter().filter(|it| {
        it.after.is_none()
            && identity(&it.before).is_some_and(|it| !moved.contains(&it))
            && !disposable.contains(&it.path)
    });
    gone.take(MAX_NAMED).map(|it| text(&it.path)).collect()
}

/// What a file's content goes by: its digest, or the id of the git object that it is.
fn name_of(path: &[u8], entry: &Entry) -> Option<String> {
    match entry {
        Entry::File { content: Content::Object(digest), .. } => Some(hex(digest)),
        Entry::File { content: Content::GitFile, .. } => Some(hex(git::loose_id(path)?.as_slice())),
        _ => None,
    }
}
