//! Finds the paths that a bash command names, without running any of it.
//!
//! Every branch counts, taken or not. Work is bounded for any text: when the budget is spent,
//! the paths found so far are the answer.

mod commands;
mod grammar;
mod lexer;
mod patterns;
mod syntax;
#[cfg(test)]
mod tests;
mod words;

use std::{collections::BTreeMap, path::PathBuf, rc::Rc};

use super::{
    context::Context,
    touches::{MAX_PATH_BYTES, Touches, Use},
};

/// About one for each word that is parsed or expanded.
const MAX_STEPS: usize = 60_000;
/// Folder entries that wildcards may read.
const MAX_ENTRIES: usize = 20_000;
/// Of compound commands, substitutions, functions and inner shells together.
const MAX_DEPTH: usize = 24;

/// Adds the paths in `command`, for a shell that starts in `context`.
pub(crate) fn add_command_paths(command: &str, context: &Context, touches: &mut Touches) {
    let mut walker = Walker {
        context,
        touches,
        scope: Scope { cwd: context.cwd.clone(), ..Scope::default() },
        functions: BTreeMap::new(),
        steps_left: MAX_STEPS,
        entries_left: MAX_ENTRIES,
        depth: 0,
    };
    walker.script(&lexer::tokens(command));
}

/// What a subshell inherits, and cannot change for its parent.
#[derive(Clone, Default)]
struct Scope {
    cwd: PathBuf,
    /// After a `cd` to a folder that may not exist, this holds again past the `&&` chain.
    cwd_if_cd_failed: Option<PathBuf>,
    /// Of `pushd`.
    stack: Vec<PathBuf>,
    variables: Rc<BTreeMap<Rc<str>, Rc<str>>>,
    /// `$0`, `$1` and so on, as patterns.
    positional: Rc<[String]>,
}

struct Walker<'a> {
    context: &'a Context,
    touches: &'a mut Touches,
    scope: Scope,
    functions: BTreeMap<String, syntax::Function>,
    steps_left: usize,
    entries_left: usize,
    depth: usize,
}

impl Walker<'_> {
    /// False once the budget is gone.
    fn spend(&mut self, steps: usize) -> bool {
        self.steps_left = self.steps_left.saturating_sub(steps);
        self.steps_left > 0
    }

    fn deeper(&mut self, walk: impl FnOnce(&mut Self)) {
        if self.depth < MAX_DEPTH {
            self.depth += 1;
            walk(self);
            self.depth -= 1;
        }
    }

    fn in_subshell(&mut self, walk: impl FnOnce(&mut Self)) {
        let outer = self.scope.clone();
        walk(self);
        self.scope = outer;
    }

    fn paths(&mut self, pattern: &str) -> Vec<PathBuf> {
        // Long paths cost more to keep in order.
        let cost = (self.scope.cwd.as_os_str().len() + pattern.len()) / 64;
        if pattern.is_empty() || pattern.len() > MAX_PATH_BYTES || !self.spend(cost) {
            return Vec::new();
        }
        patterns::paths(pattern, &self.scope.cwd, &mut self.entries_left)
    }

    fn note(&mut self, pattern: &str, how: Use) {
        // Of a word that is partly unknown only the folder is left, and that is not what is written.
        let how = if pattern.contains(patterns::UNKNOWN) { Use::Named } else { how };
        self.paths(pattern).iter().for_each(|path| self.touches.add(path, how));
    }

    fn note_all(&mut self, patterns: &[String], how: Use) {
        patterns.iter().for_each(|pattern| self.note(pattern, how));
    }
}

/// The bash command that runs exactly these words.
pub(crate) fn as_command(words: &[impl AsRef<std::ffi::OsStr>]) -> String {
    let words = words.iter().map(|word| word.as_ref().to_string_lossy().replace('\'', "'\\''"));
    words.map(|word| format!("'{word}' ")).collect()
}
