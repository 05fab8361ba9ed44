//! Reads from an error line which paths it is about.

use std::path::{Path, PathBuf};

use super::{attempt::Attempt, complaints::Complaint};

/// Each opening quote, with what may close it.
const QUOTES: [(char, &[char]); 4] =
    [('\'', &['\'']), ('"', &['"']), ('`', &['`', '\'']), ('‘', &['’'])];
/// Where a sentence goes on after an unquoted path.
const PATH_ENDS: [&str; 5] = [" for ", " to ", " (", ", ", " in "];
const MAX_NAMES: usize = 4;

/// Absolute, with links and `..` still in them.
pub(super) fn paths(complaint: &Complaint, attempt: &Attempt) -> Vec<PathBuf> {
    names(complaint, attempt).into_iter().flat_map(|name| locate(name, attempt)).collect()
}

fn names<'a>(complaint: &Complaint<'a>, attempt: &Attempt) -> Vec<&'a str> {
    let mut names = [quoted(complaint.before), quoted(complaint.after)].concat();
    if names.is_empty() {
        let before = complaint.before.trim_end_matches([':', ' ', '(']);
        // A lone field before a sentence is the name of the program, or of an exception.
        let is_speaker = !before.contains(' ') && complaint.after.starts_with(' ');
        let before = before.rsplit(": ").next().filter(|_| !is_speaker);
        let fields = [before, complaint.after.rsplit(": ").next()];
        names.extend(fields.into_iter().flatten().rev().find_map(|field| unquoted(field, attempt)));
    }
    if names.is_empty() && complaint.before.trim().is_empty() {
        // cargo gives the cause some lines below what failed.
        let mut above = complaint.above.lines().rev().take(3).map(quoted);
        names = above.find(|names| !names.is_empty()).unwrap_or_default();
    }
    names.retain(|name| !name.contains("://") && !name.contains('\0'));
    names
}

fn quoted(mut text: &str) -> Vec<&str> {
    let mut names = Vec::new();
    let opens = |c: char| QUOTES.iter().find(|(open, _)| *open == c);
    while let Some((at, (open, closers))) =
        text.char_indices().find_map(|(at, c)| Some((at, opens(c)?)))
    {
        let is_apostrophe = text[..at].ends_with(char::is_alphanumeric);
        text = &text[at + open.len_utf8()..];
        if is_apostrophe {
            continue;
        }
        let Some((name, rest)) = text.split_once(*closers) else { break };
        names.extend(Some(name).filter(|name| !name.is_empty()));
        text = rest;
        if names.len() == MAX_NAMES {
            break;
        }
    }
    names
}

/// The path in `field`, which may be all of it or the end of a sentence.
fn unquoted<'a>(field: &'a str, attempt: &Attempt) -> Option<&'a str> {
    let field = field.trim();
    let starts = std::iter::once(0).chain(field.match_indices(' ').map(|(at, _)| at + 1));
    let endings: Vec<_> = starts.take(12).map(|at| &field[at..]).collect();
    let is_named = |name: &str| !name.is_empty() && named(name, attempt).next().is_some();
    if let Some(name) = endings.iter().find(|name| is_named(name)) {
        return Some(name);
    }
    let first_word_has = |name: &str, c| name.split(' ').next().is_some_and(|it| it.contains(c));
    let is_file_name = |name: &str| {
        !name.contains([' ', ')', ':'])
            && name.trim_end_matches('.').contains('.')
            && name.contains(char::is_alphabetic)
    };
    let name = endings.iter().find(|name| first_word_has(name, '/') || is_file_name(name))?;
    let end = PATH_ENDS.iter().filter_map(|end| name.find(end)).min().unwrap_or(name.len());
    Some(&name[..end])
}

/// The paths of the command that end in `name`. They have each `cd` applied.
fn named<'a>(name: &'a str, attempt: &Attempt<'a>) -> impl Iterator<Item = &'a Path> {
    let name = name.trim_start_matches("./").trim_end_matches('/');
    let paths = attempt.touches.uses().map(|(path, _)| path);
    paths.filter(move |path| {
        path.as_os_str().as_encoded_bytes().ends_with(name.as_bytes())
            && !name.is_empty()
            && path.ends_with(name)
    })
}

fn locate(name: &str, attempt: &Attempt) -> Vec<PathBuf> {
    if name.starts_with('/') {
        return vec![name.into()];
    }
    let known: Vec<_> = named(name, attempt).take(MAX_NAMES).map(Path::to_owned).collect();
    if !known.is_empty() {
        return known;
    }
    let cwd = &attempt.context.cwd;
    // git speaks from the top of its repository, which `-C` may have chosen.
    let repository = name.starts_with(".git/").then(|| {
        let folders = attempt.touches.uses().map(|(path, _)| path).take(32);
        let mut folders = folders.filter(|path| path != cwd).chain(cwd.ancestors());
        folders.find(|folder| folder.join(".git").is_dir())
    });
    vec![repository.flatten().unwrap_or(cwd).join(name)]
}
