//! The part of a blocklisted file that is no secret: the keys of a dotenv file that `reveal` names,
//! and the harmless settings of an `.npmrc`.

mod dotenv;
pub mod npmrc;

use std::{io, path::Path};

use crate::{
    Access, Author, Policy, PolicyError, Reason, Target, document::List, pattern::Segment,
    places::refuse_outsize_glob, source::Source, text,
};

/// A larger file shows nothing.
pub const MAX_BYTES: usize = 256 << 10;
const MAX_KEYS: usize = 512;

/// How much of a file may be shown.
#[derive(Debug, PartialEq)]
pub enum Shown {
    /// It holds no secret.
    Whole,
    /// These lines, which may be none.
    Lines(String),
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Dotenv,
    Npmrc,
}

impl Policy {
    pub(crate) fn merge_reveal(&mut self, keys: List, source: &Source) -> Result<(), PolicyError> {
        for key in keys {
            let (text, origin) = (key.get_ref(), source.origin(key.span()));
            refuse_outsize_glob(text, &origin)?;
            let glob = Segment::new(text);
            let is_odd = |it: char| it.is_whitespace() || "=$/\0".contains(it);
            if text.is_empty()
                || text.starts_with('.')
                || text.contains(is_odd)
                || glob.validate().is_err()
            {
                return Err(origin.error(
                    format!("reveal entry {text:?} is not a key's name"),
                    "write a key such as \"TEST_DATABASE_URL\" or a glob such as \"VITE_*\"; \
                     `except` shows a whole file",
                ));
            }
            self.reveal.push(glob);
            self.provenance.revealed.push(source.written(&key));
        }
        Ok(())
    }

    /// What commands may see of the denied file at `path`. `read` is called only if that can be anything.
    #[doc(hidden)]
    pub fn shown_of(&self, path: &Path, read: impl Fn() -> io::Result<Vec<u8>>) -> Shown {
        let format = self.format_of(Access::Read, path).filter(|_| self.may_show_part_of(path));
        match format.and_then(|format| Some((format, decoded(read)?))) {
            None => Shown::Lines(String::new()),
            Some((Format::Npmrc, text)) => npmrc::shown(&text),
            Some((Format::Dotenv, text)) => {
                let entries = dotenv::parse(&text).into_iter().flatten();
                let named = entries.filter(|entry| entry.stands_alone && self.reveals(entry.key));
                Shown::Lines(named.map(|entry| format!("{}\n", entry.text)).collect())
            }
        }
    }

    /// The keys of the denied file at `path` that are hidden, and that `reveal` could show.
    #[doc(hidden)]
    pub fn keys_to_reveal(
        &self,
        path: &Path,
        read: impl Fn() -> io::Result<Vec<u8>>,
    ) -> Vec<String> {
        let is_dotenv = self.format_of(Access::Read, path) == Some(Format::Dotenv);
        let text = is_dotenv.then(|| decoded(read)).flatten().unwrap_or_default();
        let entries = dotenv::parse(&text).into_iter().flatten();
        let hidden = entries.filter(|entry| entry.stands_alone && !self.reveals(entry.key));
        hidden.map(|entry| entry.key.to_owned()).take(MAX_KEYS).collect()
    }

    /// Whether what commands see at `path` depends on the file's content.
    #[doc(hidden)]
    pub fn may_show_part_of(&self, path: &Path) -> bool {
        self.format_of(Access::Read, path)
            .is_some_and(|format| format == Format::Npmrc || !self.reveal.is_empty())
    }

    /// Whether `path` is an `.npmrc` to which `access` is allowed if it holds no secret.
    #[doc(hidden)]
    pub fn depends_on_content(&self, access: Access, path: &Path) -> bool {
        self.format_of(access, path) == Some(Format::Npmrc)
            && !matches!(self.permission(access, Target::file(path)), Reason::NotGranted)
    }

    fn reveals(&self, key: &str) -> bool {
        self.reveal.iter().any(|glob| glob.matches(key.as_bytes(), false))
    }

    /// `None` unless the file's name is all that is against it.
    fn format_of(&self, access: Access, path: &Path) -> Option<Format> {
        let name = path.file_name()?.as_encoded_bytes();
        let starts_with = |start: &str| {
            name.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start.as_bytes()))
        };
        let format = match name {
            _ if name.eq_ignore_ascii_case(b".npmrc") => Format::Npmrc,
            _ if name.eq_ignore_ascii_case(b".env") || starts_with(".env.") => Format::Dotenv,
            _ => return None,
        };
        let mut rules = self.restrictions_on(access, Target::file(path)).peekable();
        rules.peek()?;
        rules.all(|rule| rule.author == Author::Blocklist && rule.goes_by_name()).then_some(format)
    }
}

/// Whether these bytes are an `.npmrc` that holds no secret.
pub fn is_harmless_npmrc(content: &[u8]) -> bool {
    content.len() <= MAX_BYTES && npmrc::shown(&text::decode(content)) == Shown::Whole
}

fn decoded(read: impl Fn() -> io::Result<Vec<u8>>) -> Option<String> {
    read().ok().filter(|content| content.len() <= MAX_BYTES).map(|content| text::decode(&content))
}
