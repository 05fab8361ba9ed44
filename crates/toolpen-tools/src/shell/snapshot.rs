//! Reads the state that bash writes as it ends. Each part ends in a NUL.
//!
//! The parts are `pwd`, `declare -px`, one that starts with `shopt -p extglob`,
//! and if there are functions, `declare -F`, `declare -f` and `declare -p`.

use std::{ffi::OsString, os::unix::ffi::OsStringExt, path::PathBuf};

use super::{
    context::{Context, Environment},
    definitions::Definitions,
};

/// One line of `declare -p`.
struct Variable<'a> {
    flags: Vec<u8>,
    name: Vec<u8>,
    value: Option<Vec<u8>>,
    /// `name=value`, as bash quoted it.
    assignment: &'a [u8],
}

/// Nothing comes of a record whose exports were cut short or written over.
pub(super) fn parse(record: &[u8]) -> Option<Context> {
    let mut parts = record.split(|&byte| byte == 0);
    let cwd = PathBuf::from(OsString::from_vec(parts.next()?.strip_suffix(b"\n")?.to_vec()));
    let (mut exports, options) = parts.next().zip(parts.next())?;
    let mut env = Environment::new();
    while !exports.is_empty() {
        let Variable { flags, name, value, .. } = take_variable(&mut exports)?;
        // Bash lists arrays and names without a value, but gives neither to a program.
        if let Some(value) = value.filter(|_| !flags.iter().any(|flag| b"aA".contains(flag))) {
            env.insert(OsString::from_vec(name), OsString::from_vec(value));
        }
    }
    let [names, bodies, mut all] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let variables = std::iter::from_fn(|| take_variable(&mut all));
    let unexported = variables.filter(|it| it.value.is_some() && !it.flags.contains(&b'x'));
    let (variables, extglob) =
        (unexported.map(Variable::into_declaration), options.starts_with(b"shopt -s"));
    let definitions = Definitions::new(names, bodies, variables, extglob);
    cwd.is_absolute().then_some(Context { cwd, env, definitions })
}

impl Variable<'_> {
    /// Its name, and the command that sets it. It is not read-only, or nothing could undo it.
    fn into_declaration(mut self) -> (Vec<u8>, Vec<u8>) {
        self.flags.retain(|flag| !b"r-".contains(flag));
        (self.name, [b"declare -g", &self.flags[..], b" ", self.assignment].concat())
    }
}

fn take_variable<'a>(rest: &mut &'a [u8]) -> Option<Variable<'a>> {
    let quoted = *rest;
    let line = unquote_line(rest).filter(|line| !line.contains(&0))?;
    let assignment = quoted[..quoted.len() - rest.len()].splitn(3, |&byte| byte == b' ').nth(2)?;
    let mut words = line.strip_prefix(b"declare -")?.splitn(2, |&byte| byte == b' ');
    let flags = words.next()?.to_vec();
    let mut sides = words.next()?.splitn(2, |&byte| byte == b'=').map(<[u8]>::to_vec);
    Some(Variable { flags, name: sides.next()?, value: sides.next(), assignment })
}

/// Takes text up to an unquoted newline from `rest`, and undoes its `"…"` and `$'…'` quoting.
fn unquote_line(rest: &mut &[u8]) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    loop {
        match take(rest)? {
            b'\n' => return Some(line),
            b'"' => unquote(rest, b'"', take, &mut line)?,
            b'$' if rest.first() == Some(&b'\'') => {
                take(rest)?;
                unquote(rest, b'\'', take_c_escape, &mut line)?;
            }
            byte => line.push(byte),
        }
    }
}

fn unquote(
    rest: &mut &[u8],
    closing: u8,
    take_escape: fn(&mut &[u8]) -> Option<u8>,
    text: &mut Vec<u8>,
) -> Option<()> {
    loop {
        match take(rest)? {
            b'\\' => text.push(take_escape(rest)?),
            byte if byte == closing => return Some(()),
            byte => text.push(byte),
        }
    }
}

fn take_c_escape(rest: &mut &[u8]) -> Option<u8> {
    Some(match take(rest)? {
        b'a' => 0x07,
        b'b' => 0x08,
        b'e' | b'E' => 0x1b,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'v' => 0x0b,
        first @ b'0'..=b'3' => {
            let digits = [first, take(rest)?, take(rest)?];
            u8::from_str_radix(str::from_utf8(&digits).ok()?, 8).ok()?
        }
        other => other,
    })
}

fn take(rest: &mut &[u8]) -> Option<u8> {
    rest.split_off_first().copied()
}
