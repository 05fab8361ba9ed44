//! Writes a change in the form of `git diff --binary`.

use std::io::{self, Write};

use flate2::{Compression, write::ZlibEncoder};
use gix_hash::{Kind, ObjectId};

use crate::{
    entry::{Delta, Entry},
    git::blob_id,
    store::Store,
};

const LINK: u32 = 0o120_000;
const BASE85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/// A file's mode as git has it, and its bytes.
type Side = Option<(u32, Vec<u8>)>;

pub(crate) fn write(store: &Store, delta: &Delta, out: &mut Vec<u8>) -> io::Result<()> {
    let side = |entry: &Option<Entry>| -> io::Result<Side> {
        Ok(match entry {
            Some(Entry::Link(target)) => Some((LINK, target.clone())),
            Some(Entry::File { mode, content, .. }) => {
                let mode = if mode & 0o100 == 0 { 0o100_644 } else { 0o100_755 };
                Some((mode, store.read(&delta.path, *content)?))
            }
            _ => None,
        })
    };
    match (side(&delta.before)?, side(&delta.after)?) {
        (old, new) if old == new => Ok(()),
        (Some(old), Some(new)) if (old.0 == LINK) != (new.0 == LINK) => {
            write_file(&delta.path, &Some(old), &None, out)?;
            write_file(&delta.path, &None, &Some(new), out)
        }
        (old, new) => write_file(&delta.path, &old, &new, out),
    }
}

fn write_file(path: &[u8], old: &Side, new: &Side, out: &mut Vec<u8>) -> io::Result<()> {
    let (a, b) = (quote("a/", path), quote("b/", path));
    writeln!(out, "diff --git {a} {b}")?;
    let mut kept_mode = String::new();
    match (old, new) {
        (Some((old, _)), Some((new, _))) if old == new => kept_mode = format!(" {old:o}"),
        (Some((old, _)), Some((new, _))) => writeln!(out, "old mode {old:o}\nnew mode {new:o}")?,
        (Some((old, _)), None) => writeln!(out, "deleted file mode {old:o}")?,
        (None, Some((new, _))) => writeln!(out, "new file mode {new:o}")?,
        (None, None) => {}
    }
    let [before, after] = [old, new].map(|side| side.as_ref().map(|(_, bytes)| &bytes[..]));
    if before == after {
        return Ok(());
    }
    let id = |bytes: Option<&[u8]>| bytes.and_then(blob_id).unwrap_or(ObjectId::null(Kind::Sha1));
    writeln!(out, "index {}..{}{kept_mode}", id(before), id(after))?;
    let [before, after] = [before, after].map(Option::unwrap_or_default);
    let [Some(old_text), Some(new_text)] =
        [before, after].map(|bytes| str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')))
    else {
        writeln!(out, "GIT binary patch")?;
        return write_literal(after, out).and_then(|()| write_literal(before, out));
    };
    if old_text == new_text {
        return Ok(());
    }
    let name = |side: &Side, name: String| side.as_ref().map_or("/dev/null".to_owned(), |_| name);
    writeln!(out, "--- {}\n+++ {}", name(old, a), name(new, b))?;
    out.write_all(toolpen_git::hunks(old_text, new_text).as_bytes())
}

/// The whole content, deflated, in lines of base 85 that each start with a letter for their length.
fn write_literal(bytes: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    writeln!(out, "literal {}", bytes.len())?;
    let mut deflater = ZlibEncoder::new(Vec::new(), Compression::fast());
    deflater.write_all(bytes)?;
    for line in deflater.finish()?.chunks(52) {
        out.push(BASE85[9 + line.len()]);
        for group in line.chunks(4) {
            let mut word = [0; 4];
            word[..group.len()].copy_from_slice(group);
            let word = u32::from_be_bytes(word);
            out.extend((0..5).rev().map(|place| BASE85[(word / 85u32.pow(place) % 85) as usize]));
        }
        out.push(b'\n');
    }
    writeln!(out)
}

/// A name as git writes it: in quotes, with C's escapes, unless it is plain.
fn quote(prefix: &str, path: &[u8]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"\\".contains(byte);
    let escape = |byte: &u8| match byte {
        _ if is_plain(byte) || *byte == b' ' => char::from(*byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    let name = String::from_iter(path.iter().map(escape));
    if path.iter().all(is_plain) {
        format!("{prefix}{name}")
    } else {
        format!("\"{prefix}{name}\"")
    }
}
