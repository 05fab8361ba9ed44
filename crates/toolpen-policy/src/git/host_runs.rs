//! The files that the host's git runs, or takes its settings from, in one repository.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{config::Setting, includes::Settings, repositories::Repository};
use crate::{resolve, shortage};

/// The hooks in a folder that holds other files too.
const HOOK_NAMES: &str = "{pre-*,post-*,*-msg,update,proc-receive,reference-transaction,\
                          push-to-checkout,sendemail-validate,fsmonitor-watchman}";
/// The last parts of the keys whose values are commands.
const COMMAND_KEYS: &str = "fsmonitor editor pager sshcommand askpass gitproxy alternaterefscommand \
                            clean smudge process textconv command external driver cmd helper program \
                            difffilter uploadpack receivepack";
const INTERPRETERS: [&str; 8] = ["sh", "bash", "zsh", "node", "perl", "ruby", "python", "python3"];

/// A file or folder, or the entries of a folder that match `glob`.
pub(super) struct RunPath {
    pub path: PathBuf,
    pub glob: Option<&'static str>,
    pub why: &'static str,
    /// Whether it is worth a rule where no grant lets it be written, as on the `local` backend.
    pub matters_anywhere: bool,
}

impl RunPath {
    pub(super) fn new(path: PathBuf, why: &'static str) -> Self {
        Self { path, glob: None, why, matters_anywhere: false }
    }
}

/// Every value of a key counts, not only the last, since a condition or an edit may change which is.
pub(super) fn what_git_runs(repository: &Repository, global: &Settings) -> Vec<RunPath> {
    let Repository { directory, common, work_tree } = repository;
    let settings = global.clone().and(repository.settings_files());
    let own = [directory.join("commondir"), common.join("hooks")];
    let own = own.into_iter().chain(repository.settings_files());
    let mut paths: Vec<_> = own.map(|path| RunPath::new(path, "a git directory")).collect();
    let included =
        settings.files[global.files.len()..].iter().filter(|it| it.included_by.is_some());
    paths.extend(included.map(|file| RunPath {
        matters_anywhere: true,
        ..RunPath::new(file.path.clone(), "included by git's configuration")
    }));

    // Git runs programs from the top of the work tree.
    let configured = settings.paths("core.worktree").last().map(|(_, it)| directory.join(it));
    let top = resolve(work_tree.as_ref().or(configured.as_ref()).unwrap_or(directory));
    paths.extend(linked_hooks(&common.join("hooks")));
    for folder in settings.paths("core.hookspath").map(|(_, path)| top.join(path)) {
        paths.extend(linked_hooks(&folder));
        // Husky's stubs run the scripts of the same names in the folder above them.
        if let Some(above) = folder.parent().filter(|_| folder.ends_with("_")) {
            let scripts =
                RunPath::new(above.to_owned(), "run by the stubs in git's core.hooksPath");
            paths.push(RunPath { glob: Some(HOOK_NAMES), ..scripts });
        }
        let glob = top.starts_with(resolve(&folder)).then_some(HOOK_NAMES);
        paths.push(RunPath {
            path: folder,
            glob,
            why: "git's core.hooksPath",
            matters_anywhere: true,
        });
    }
    let programs = settings.entries.iter().filter_map(|(_, setting)| program(setting));
    let programs = programs.map(|word| top.join(settings.expand(word)));
    paths.extend(programs.map(|path| RunPath::new(path, "a program in git's configuration")));
    paths
}

/// A hook is often a link to a script in the project.
fn linked_hooks(folder: &Path) -> impl Iterator<Item = RunPath> + use<> {
    let entries = fs::read_dir(folder).map_err(shortage::note).into_iter().flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let targets = links.map(|link| resolve(&link.path())).filter(|target| !target.is_dir());
    targets.map(|target| RunPath::new(target, "the target of a git hook"))
}

/// The file that a setting's command starts with: the program, or an interpreter's script.
fn program(setting: &Setting) -> Option<&[u8]> {
    let ((section, _, name), value) = (setting.parts(), setting.value.as_deref()?);
    let is_command = COMMAND_KEYS.split(' ').any(|key| key.as_bytes() == name);
    let command = match section {
        b"alias" | b"submodule" => value.strip_prefix(b"!")?,
        _ if is_command || section == b"pager" => value.strip_prefix(b"!").unwrap_or(value),
        _ => return None,
    };
    let words = command.split(|byte| byte.is_ascii_whitespace() || b"\"';".contains(byte));
    let mut words = words.filter(|word| !word.is_empty());
    let first = words.next()?;
    let base_name = first.rsplit(|byte| *byte == b'/').next()?;
    let word = match INTERPRETERS.iter().any(|name| name.as_bytes() == base_name) {
        true => words.next()?,
        false => Some(first).filter(|_| base_name != first)?,
    };
    (!word.starts_with(b"-") && !word.contains(&b'$')).then_some(word)
}

#[cfg(test)]
mod tests {
    use super::{super::config::parse, *};

    #[test]
    fn the_file_that_a_command_runs_is_found() {
        for (text, expected) in [
            ("[core]fsmonitor = tools/watch --all", Some("tools/watch")),
            ("[filter \"x\"]clean = /usr/bin/python3 'strip.py' %f", Some("strip.py")),
            ("[alias]ship = !./ship.sh", Some("./ship.sh")),
            ("[alias]log-of = log src/main.rs", None),
            ("[core]pager = less -R", None),
            ("[core]editor = sh -c x", None),
            ("[user]name = a/b", None),
        ] {
            let settings = parse(text.as_bytes()).unwrap();
            assert_eq!(program(&settings[0]), expected.map(str::as_bytes), "{text}");
        }
    }
}
