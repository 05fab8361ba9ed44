//! The syntax of git's configuration files.
//!
//! Commands can write such text, and git acts on it, so both must read it alike. This follows git's
//! own reader in each corner, where a library's parser is stricter in some and looser in others.

use crate::text::bytes_without_bom;

/// One line of a configuration file.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Setting {
    /// `section.name` or `section.subsection.name`, in lower case but for the subsection.
    pub key: Vec<u8>,
    /// `None` for a name that stands alone, which means true.
    pub value: Option<Vec<u8>>,
}

impl Setting {
    /// The section, the subsection and the name.
    pub fn parts(&self) -> (&[u8], Option<&[u8]>, &[u8]) {
        let key = &self.key[..];
        let is_dot = |byte: &u8| *byte == b'.';
        match key.iter().position(is_dot).zip(key.iter().rposition(is_dot)) {
            Some((first, last)) => (&key[..first], key.get(first + 1..last), &key[last + 1..]),
            None => (b"", None, key),
        }
    }

    /// The setting as lines of a file.
    pub(super) fn to_text(&self) -> Vec<u8> {
        let quoted = |text: &[u8]| {
            let escape = |byte: &u8| match byte {
                b'"' | b'\\' => vec![b'\\', *byte],
                b'\n' => b"\\n".to_vec(),
                _ => vec![*byte],
            };
            [&b" \""[..], &Vec::from_iter(text.iter().flat_map(escape)), b"\""].concat()
        };
        let (section, subsection, name) = self.parts();
        let subsection = subsection.map(quoted).unwrap_or_default();
        let value = self.value.as_deref().map(|it| [&b" ="[..], &quoted(it)].concat());
        [b"[", section, &subsection, b"]\n\t", name, &value.unwrap_or_default(), b"\n"].concat()
    }
}

/// The settings in `text`. At a line that git would refuse, the error holds those before it.
pub fn parse(text: &[u8]) -> Result<Vec<Setting>, Vec<Setting>> {
    let mut settings = Vec::new();
    match Reader(bytes_without_bom(text)).read_into(&mut settings) {
        Some(()) => Ok(settings),
        None => Err(settings),
    }
}

/// The variables that give git `settings`, numbered after the `taken` ones that it has already.
/// Git reads only as many as `GIT_CONFIG_COUNT` says, which is left to the caller.
pub fn numbered_variables<T: From<String>>(
    taken: usize,
    settings: impl IntoIterator<Item = (impl Into<T>, impl Into<T>)>,
) -> Vec<(T, T)> {
    let numbered = (taken..).zip(settings).flat_map(|(number, (key, value))| {
        let name = |part| format!("GIT_CONFIG_{part}_{number}").into();
        [(name("KEY"), key.into()), (name("VALUE"), value.into())]
    });
    numbered.collect()
}

/// The same with the count, for settings that come last. No settings give no variables.
pub fn counted_variables<T: From<String>>(
    taken: usize,
    settings: impl IntoIterator<Item = (impl Into<T>, impl Into<T>)>,
) -> Vec<(T, T)> {
    let mut variables = numbered_variables(taken, settings);
    if !variables.is_empty() {
        let count = taken + variables.len() / 2;
        variables.push(("GIT_CONFIG_COUNT".to_owned().into(), count.to_string().into()));
    }
    variables
}

struct Reader<'t>(&'t [u8]);

impl Reader<'_> {
    /// The end of the text reads as the end of a line.
    fn next(&mut self) -> u8 {
        let (byte, rest) = match self.0 {
            [b'\r', b'\n', rest @ ..] => (b'\n', rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => (b'\n', self.0),
        };
        self.0 = rest;
        byte
    }

    fn next_in_line(&mut self) -> Option<u8> {
        Some(self.next()).filter(|byte| *byte != b'\n')
    }

    fn skip_line(&mut self) {
        while self.next_in_line().is_some() {}
    }

    fn read_into(&mut self, settings: &mut Vec<Setting>) -> Option<()> {
        let mut section = Vec::new();
        while !self.0.is_empty() {
            match self.next() {
                b'\n' | b' ' | b'\t' | b'\r' => {}
                b'#' | b';' => self.skip_line(),
                b'[' => section = [self.header().filter(|it| !it.is_empty())?, vec![b'.']].concat(),
                first if first.is_ascii_alphabetic() => {
                    settings.push(self.setting(section.clone(), first)?);
                }
                _ => return None,
            }
        }
        Some(())
    }

    fn header(&mut self) -> Option<Vec<u8>> {
        let mut name = Vec::new();
        let mut byte = self.next_in_line()?;
        while is_of_name(byte) || byte == b'.' {
            name.push(byte.to_ascii_lowercase());
            byte = self.next_in_line()?;
        }
        if !is_blank(byte) {
            return (byte == b']').then_some(name);
        }
        while is_blank(byte) {
            byte = self.next_in_line()?;
        }
        (byte == b'"').then(|| name.push(b'.'))?;
        loop {
            match self.next_in_line()? {
                b'"' => return (self.next() == b']').then_some(name),
                b'\\' => name.push(self.next_in_line()?),
                byte => name.push(byte),
            }
        }
    }

    fn setting(&mut self, mut key: Vec<u8>, mut byte: u8) -> Option<Setting> {
        while is_of_name(byte) {
            key.push(byte.to_ascii_lowercase());
            byte = self.next();
        }
        while matches!(byte, b' ' | b'\t') {
            byte = self.next();
        }
        let value = match byte {
            b'\n' => None,
            b'=' => Some(before_nul(self.value()?)),
            _ => return None,
        };
        Some(Setting { key: before_nul(key), value })
    }

    fn value(&mut self) -> Option<Vec<u8>> {
        let (mut value, mut blanks, mut is_quoted) = (Vec::new(), Vec::new(), false);
        while let Some(byte) = self.next_in_line() {
            if !is_quoted && is_blank(byte) {
                blanks.extend((!value.is_empty()).then_some(byte));
                continue;
            }
            if !is_quoted && matches!(byte, b'#' | b';') {
                self.skip_line();
                break;
            }
            value.append(&mut blanks);
            match byte {
                b'"' => is_quoted = !is_quoted,
                b'\\' => match self.next() {
                    b'\n' => {}
                    b't' => value.push(b'\t'),
                    b'b' => value.push(8),
                    b'n' => value.push(b'\n'),
                    escaped @ (b'\\' | b'"') => value.push(escaped),
                    _ => return None,
                },
                _ => value.push(byte),
            }
        }
        (!is_quoted).then_some(value)
    }
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r')
}

fn is_of_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-'
}

/// Git holds keys and values as C strings.
fn before_nul(mut text: Vec<u8>) -> Vec<u8> {
    text.truncate(text.iter().position(|byte| *byte == 0).unwrap_or(text.len()));
    text
}

#[cfg(test)]
mod tests {
    use std::{fs, process::Command};

    use super::*;

    /// Blanks stand only at the ends of values, since releases of git differ on those inside.
    const PIECES: [&[u8]; 28] = [
        b"[core]",
        b"[Core]\n",
        b"[a.B]\n",
        b"[a \"B.c\"]\n",
        b"[a\t\"\\\"\\x\"]",
        b"[a \"b\0\"]\n",
        b"[ \"b\"]",
        b"[]",
        b"\nName",
        b"\nname = ",
        b"\nname=",
        b"\n\tn-1\t= v",
        b"\nname = v",
        b"\n",
        b"\r\n",
        b" \n",
        b"\r\r\n",
        b"\\\n",
        b"\\\r\n",
        b"\\n",
        b"\\\\",
        b"\"",
        b"\"a; #\"",
        b"#",
        b";",
        b"v",
        b"\0",
        b"\xe9",
    ];

    #[test]
    fn generated_files_read_as_git_reads_them() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut seed = 1usize;
        let mut piece = |_| {
            seed = seed.wrapping_mul(1_103_515_245).wrapping_add(12345);
            PIECES[(seed >> 16) % PIECES.len()]
        };
        let mut valid = 0;
        for _ in 0..400 {
            let text =
                [b"\xef\xbb\xbf[s]\nk=", &(0..6).map(&mut piece).collect::<Vec<_>>().concat()[..]]
                    .concat();
            fs::write(&file, &text).unwrap();
            let git = Command::new("git")
                .args(["config", "--list", "--null", "--file"])
                .arg(file.path())
                .output()
                .unwrap();
            let listed = |setting: &Setting| {
                let value = setting.value.as_ref().map(|it| [b"\n", &it[..]].concat());
                [&setting.key[..], &value.unwrap_or_default(), b"\0"].concat()
            };
            let ours = parse(&text).ok().map(|it| it.iter().flat_map(listed).collect::<Vec<_>>());
            valid += usize::from(ours.is_some());
            assert_eq!(ours, git.status.success().then_some(git.stdout), "{}", text.escape_ascii());
        }
        assert!(valid > 100, "only {valid} files were valid");
    }

    #[test]
    fn a_setting_reads_back_as_it_was_written() {
        let settings = parse(b"[a \"b\\\\.\\\"\"]\nc = \" d\\n\\\";\xe9\"\n[e]f").unwrap();
        let text: Vec<_> = settings.iter().flat_map(Setting::to_text).collect();
        assert_eq!((settings.len(), parse(&text)), (2, Ok(settings)));
    }
}
