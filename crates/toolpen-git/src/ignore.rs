//! Finds the `!` patterns that outrank git's excludes file.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use gix_glob::{Pattern, pattern::Case, wildmatch::Mode};
use toolpen_policy::{
    git::{common_directory, git_directory, read_small},
    text::bytes_without_bom,
};

use crate::work_trees;

/// Whether a `.gitignore` or `info/exclude` makes git stage the untracked file at `path`, whatever
/// `core.excludesFile` says.
pub fn is_unignored(path: &Path) -> bool {
    let Some(top) = work_trees(path).next() else { return false };
    let verdict = ignore_files(top, path).find_map(|(file, base)| {
        last_match(&read_small(&file).ok()?, path.strip_prefix(base).ok()?.as_os_str().as_bytes())
    });
    verdict.is_some_and(|pattern| pattern.is_negative())
}

/// Each with the folder that its patterns start from. The first outranks the others.
pub(crate) fn ignore_files<'a>(
    top: &'a Path,
    path: &'a Path,
) -> impl Iterator<Item = (PathBuf, &'a Path)> {
    let folders = path.ancestors().skip(1).take_while(move |folder| folder.starts_with(top));
    let exclude = common_directory(&git_directory(top)).join("info/exclude");
    folders.map(|folder| (folder.join(".gitignore"), folder)).chain([(exclude, top)])
}

fn last_match(patterns: &[u8], name: &[u8]) -> Option<Pattern> {
    let patterns = bytes_without_bom(patterns);
    let lines = patterns.rsplit(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"#"));
    let base_name = name.iter().rposition(|byte| *byte == b'/').map(|slash| slash + 1);
    lines.filter_map(|line| Pattern::from_bytes(line.trim_ascii_end())).find(|pattern| {
        let (case, mode) = (Case::Sensitive, Mode::NO_MATCH_SLASH_LITERAL);
        pattern.matches_repo_relative_path(name.into(), base_name, Some(false), case, mode)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_pattern_that_matches_decides() {
        for (patterns, name, is_negative) in [
            (".env*\n!.env.test\n", "api/.env.test", Some(true)),
            (".env*\r\n!.env.test\r\n", ".env.test", Some(true)),
            ("\u{feff}!.env", ".env", Some(true)),
            ("!.env.test\n.env*", ".env.test", Some(false)),
            ("!/.env", "api/.env", None),
            ("!*/\n#!.env", ".env", None),
        ] {
            let found = last_match(patterns.as_bytes(), name.as_bytes());
            assert_eq!(found.map(|it| it.is_negative()), is_negative, "{patterns:?} on {name}");
        }
    }
}
