//! Reads the state that bash writes as it ends: `pwd`, a NUL, `declare -px`, a NUL.

use std::{ffi::OsString, os::unix::ffi::OsStringExt, path::PathBuf};

use super::context::{Context, Environment};

/// Nothing comes of a record that was cut short or written over.
pub(super) fn parse(record: &[u8]) -> Option<Context> {
    let mut parts = record.strip_suffix(b"\0")?.splitn(2, |&byte| byte == 0);
    let cwd = PathBuf::from(OsString::from_vec(parts.next()?.strip_suffix(b"\n")?.to_vec()));
    let mut rest = parts.next()?;
    let mut env = Environment::new();
    while !rest.is_empty() {
        let line = unquote_line(&mut rest).filter(|line| !line.contains(&0))?;
        let mut words = line.strip_prefix(b"declare -")?.splitn(2, |&byte| byte == b' ');
        let is_array = words.next()?.iter().any(|flag| b"aA".contains(flag));
        let mut sides = words.next()?.splitn(2, |&byte| byte == b'=');
        // Bash lists arrays and names without a value, but gives neither to a program.
        if let (Some(name), Some(value), false) = (sides.next(), sides.next(), is_array) {
            env.insert(OsString::from_vec(name.to_vec()), OsString::from_vec(value.to_vec()));
        }
    }
    cwd.is_absolute().then_some(Context { cwd, env })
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
