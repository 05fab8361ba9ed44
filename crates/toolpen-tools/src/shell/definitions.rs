//! The functions that commands have defined, with the unexported variables that they name.
//!
//! A virtual environment's `deactivate` is no use without the `_OLD_VIRTUAL_PATH` that it reads.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use memchr::memmem;
use serde::{Deserialize, Serialize};

pub(super) const MAX_BYTES: usize = 1 << 20;

/// Our own, and the builtins with which a command is started.
const RESERVED_FUNCTIONS: [&str; 9] =
    ["__tp", "exit", ":", "builtin", "declare", "eval", "exec", "read", "trap"];
/// Those that describe one shell, beside all that start with `BASH`.
const RESERVED_VARIABLES: [&str; 30] = [
    "_",
    "__",
    "__tp_saved",
    "COMP_WORDBREAKS",
    "DIRSTACK",
    "EPOCHREALTIME",
    "EPOCHSECONDS",
    "EUID",
    "FUNCNAME",
    "GROUPS",
    "HISTCMD",
    "HOSTNAME",
    "HOSTTYPE",
    "IFS",
    "LINENO",
    "MACHTYPE",
    "OPTERR",
    "OPTIND",
    "OSTYPE",
    "PIPESTATUS",
    "POSIXLY_CORRECT",
    "PPID",
    "PS4",
    "PWD",
    "RANDOM",
    "SECONDS",
    "SHELLOPTS",
    "SRANDOM",
    "TMOUT",
    "UID",
];

#[derive(Clone, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub(super) enum Name {
    Function(Vec<u8>),
    Variable(Vec<u8>),
    /// The option `extglob`, without which a function's patterns would mean something else.
    Extglob,
}

/// Each as the bash text that defines it.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Definitions(pub(super) Arc<BTreeMap<Name, Vec<u8>>>);

impl Definitions {
    /// From what `declare -F` and `declare -f` print, and each unexported variable's name and
    /// declaration.
    pub(super) fn new(
        names: &[u8],
        bodies: &[u8],
        variables: impl Iterator<Item = (Vec<u8>, Vec<u8>)>,
        extglob: bool,
    ) -> Self {
        let is_in = |name: &[u8], list: &[&str]| list.iter().any(|it| it.as_bytes() == name);
        let functions: Vec<_> = split_functions(names, bodies)
            .filter(|(name, _)| !is_in(name, &RESERVED_FUNCTIONS))
            .collect();
        let is_apart = |byte: &u8| !byte.is_ascii_alphanumeric() && *byte != b'_';
        let words: BTreeSet<_> = functions.iter().flat_map(|(_, it)| it.split(is_apart)).collect();
        let variables = variables.filter(|(name, _)| {
            words.contains(&name[..])
                && !name.starts_with(b"BASH")
                && !is_in(name, &RESERVED_VARIABLES)
        });
        let option = (extglob && !functions.is_empty()).then(|| (Name::Extglob, Vec::new()));
        let variables = variables.map(|(name, text)| (Name::Variable(name), text));
        let functions =
            functions.iter().map(|&(name, it)| (Name::Function(name.into()), it.into()));
        Self(Arc::new(functions.chain(variables).chain(option).collect()))
    }

    /// Takes over what changed from `before` to `after`, unless that leads past [`MAX_BYTES`].
    pub(super) fn apply(&mut self, before: &Self, after: &Self) -> Option<()> {
        if before != after {
            let mut merged = BTreeMap::clone(&self.0);
            merged.retain(|name, _| after.0.contains_key(name) || !before.0.contains_key(name));
            let changed = after.0.iter().filter(|(name, text)| before.0.get(*name) != Some(text));
            merged.extend(changed.map(|(name, text)| (name.clone(), text.clone())));
            (merged.values().map(Vec::len).sum::<usize>() <= MAX_BYTES).then_some(())?;
            self.0 = Arc::new(merged);
        }
        Some(())
    }

    /// Bash text that defines them all. One that fails to parse costs no other.
    pub(super) fn script(&self) -> Vec<u8> {
        if self.0.is_empty() {
            return Vec::new();
        }
        // POSIX mode ends the shell at a function's name such as `a-b`.
        let mut script = b"\n[[ -o posix ]] || { builtin shopt -s extglob\n".to_vec();
        for text in self.0.values() {
            let pieces: Vec<_> = text.split(|&byte| byte == b'\'').collect();
            script.extend([b"builtin eval '", &pieces.join(&b"'\\''"[..])[..], b"'\n"].concat());
        }
        if !self.0.contains_key(&Name::Extglob) {
            script.extend(b"builtin shopt -u extglob\n");
        }
        script.extend(b"} 2>&-\n");
        script
    }
}

/// Each function's name and text. Both listings are in the same order.
fn split_functions<'a>(
    names: &'a [u8],
    mut bodies: &'a [u8],
) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
    let lines = names.split(|&byte| byte == b'\n');
    let mut names = lines.filter_map(|line| line.splitn(3, |&byte| byte == b' ').nth(2)).peekable();
    std::iter::from_fn(move || {
        let name = names.next()?;
        let start_of = |next: &&[u8]| {
            let heading = |keyword: &[u8]| [b"\n", keyword, next, b" () \n"].concat();
            let find = |keyword| memmem::find(bodies, &heading(keyword));
            find(b"").or_else(|| find(b"function "))
        };
        let end = names.peek().map_or(Some(bodies.len()), start_of)?;
        Some((name, bodies.split_off(..end)?.trim_ascii_start()))
    })
}
