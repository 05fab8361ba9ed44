//! Shows an edit as a unified diff.

use super::replacement::Splice;

pub(super) fn unified(path: &str, old: &str, splices: &[Splice]) -> String {
    let (mut new, mut done) = (String::with_capacity(old.len()), 0);
    for (range, text) in splices {
        new.extend([&old[done..range.start], text]);
        done = range.end;
    }
    new.push_str(&old[done..]);
    between(&format!("a/{path}"), &format!("b/{path}"), old, &new)
}

pub(super) fn between(old_name: &str, new_name: &str, old: &str, new: &str) -> String {
    let hunks = toolpen_git::hunks(old, new);
    if hunks.is_empty() { hunks } else { format!("--- {old_name}\n+++ {new_name}\n{hunks}") }
}

pub(super) fn capped(mut diff: String, max_chars: usize) -> String {
    if let Some((cut, _)) = diff.char_indices().nth(max_chars) {
        diff.replace_range(cut.., "\n... [diff truncated]\n");
    }
    diff
}
