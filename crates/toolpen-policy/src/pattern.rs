//! Matches paths against one rule: a literal base, then glob segments.
//!
//! Matching walks the path once, holding the set of segments reached in one integer, so no
//! pattern can make it slow. Only a segment with more than simple stars is compiled, on first use.

use std::{borrow::Cow, ffi::OsStr, os::unix::ffi::OsStrExt, path::Path, sync::OnceLock};

use globset::{Glob, GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};

const MAX_SEGMENTS: usize = 32;
/// The characters of a glob that do not stand for themselves.
pub const SPECIAL: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];
/// Those that make text a glob.
const WILDCARDS: [char; 5] = ['*', '?', '[', '{', '\\'];

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Pattern {
    /// Spellings of the literal part, with no final slash. The last is the real one.
    pub bases: Vec<String>,
    pub segments: Vec<Segment>,
    /// Whether ASCII letters match in either case.
    pub any_case: bool,
    /// Whether all other letters do too.
    #[serde(default)]
    pub folds_unicode: bool,
}

/// How a path stands to a pattern.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Fit {
    Apart,
    /// Something inside this folder could match.
    Above,
    Exact,
    /// A folder above this path matches.
    Inside,
}

impl Pattern {
    pub fn fit(&self, path: &Path) -> Fit {
        let path = self.spelling(path.as_os_str());
        let path = path.strip_suffix(b"/").unwrap_or(&path);
        let fits = self.bases.iter().map(|base| self.fit_from(base.as_bytes(), path));
        fits.fold(Fit::Apart, |best, fit| if fit > best { fit } else { best })
    }

    /// Makes it match as names do on a file system that folds case.
    pub(crate) fn fold_case(&mut self) {
        if self.folds_unicode {
            return;
        }
        (self.any_case, self.folds_unicode) = (true, true);
        let folded = |text: &str| String::from_utf8_lossy(&fold(text.as_bytes())).into_owned();
        let spellings = self.bases.iter().filter(|base| !base.is_ascii()).map(|base| folded(base));
        self.bases = spellings.chain(self.bases.iter().cloned()).collect();
        for segment in self.segments.iter_mut().filter(|segment| !segment.text.is_ascii()) {
            *segment = Segment::new(&folded(&segment.text));
        }
        // What was compiled before tells the cases apart.
        self.segments.iter_mut().for_each(|segment| segment.compiled = OnceLock::new());
    }

    fn spelling<'a>(&self, name: &'a OsStr) -> Cow<'a, [u8]> {
        if self.folds_unicode { fold(name.as_bytes()) } else { name.as_bytes().into() }
    }

    /// What the last part of a matching path can be.
    pub(crate) fn endings(&self) -> Vec<Segment> {
        let literal = |base: &String| Segment::literal(base.rsplit('/').next().unwrap_or_default());
        match self.segments.last() {
            Some(last) if last.shape == Shape::OneOf => last
                .alternatives()
                .map(Segment::new)
                .chain([Segment::literal(&last.text)])
                .collect(),
            Some(last) => vec![last.clone()],
            None => self.bases.iter().map(literal).collect(),
        }
    }

    fn fit_from(&self, base: &[u8], path: &[u8]) -> Fit {
        let encloses = |outer: &[u8], inner: &[u8]| {
            inner.get(outer.len()).is_none_or(|next| *next == b'/')
                && same(outer, &inner[..outer.len()], self.any_case)
        };
        if path.len() < base.len() {
            return if encloses(path, base) { Fit::Above } else { Fit::Apart };
        }
        if !encloses(base, path) {
            return Fit::Apart;
        }
        let end = 1u64 << self.segments.len();
        let mut reached = self.skip_folders(1);
        for name in path[base.len()..].split(|byte| *byte == b'/').skip(1) {
            if reached & end != 0 {
                return Fit::Inside;
            }
            reached = self.step(reached, name);
        }
        match reached {
            0 => Fit::Apart,
            _ if reached & end != 0 => Fit::Exact,
            _ => Fit::Above,
        }
    }

    /// Whether the path matches with its own last name, whatever lies above it. A leading star
    /// stands for at least one character, so that `.env` falls under one rule and not under `*.env` too.
    pub(crate) fn fits_by_name(&self, path: &Path) -> bool {
        let last = self.segments.last().zip(path.file_name());
        last.is_some_and(|(last, name)| {
            last.matches(&self.spelling(name), self.any_case)
                && last.text.strip_prefix('*').is_none_or(|rest| name.len() > rest.len())
        })
    }

    fn step(&self, reached: u64, name: &[u8]) -> u64 {
        let mut next = 0;
        for (index, segment) in self.segments.iter().enumerate() {
            if reached & (1 << index) == 0 {
                continue;
            }
            if segment.is_any_folders() {
                next |= 1 << index;
            } else if segment.matches(name, self.any_case) {
                next |= 2 << index;
            }
        }
        self.skip_folders(next)
    }

    /// `**` also matches no folder at all.
    fn skip_folders(&self, mut reached: u64) -> u64 {
        for (index, segment) in self.segments.iter().enumerate() {
            if reached & (1 << index) != 0 && segment.is_any_folders() {
                reached |= 2 << index;
            }
        }
        reached
    }
}

/// The part of a pattern between two slashes.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Segment {
    text: String,
    shape: Shape,
    #[serde(skip)]
    compiled: OnceLock<Option<GlobMatcher>>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
enum Shape {
    Literal,
    AnyFolders,
    OneStar(usize),
    /// `{a,b*}`, with no more than one star in each.
    OneOf,
    Glob,
}

impl Segment {
    pub fn new(text: &str) -> Self {
        let shape = match (text.find(WILDCARDS), text.rfind(WILDCARDS)) {
            _ if text == "**" => Shape::AnyFolders,
            (None, _) => Shape::Literal,
            (Some(at), Some(last)) if at == last && text[at..].starts_with('*') => {
                Shape::OneStar(at)
            }
            _ if is_simple_choice(text) => Shape::OneOf,
            _ => Shape::Glob,
        };
        Self { text: text.to_owned(), shape, compiled: OnceLock::new() }
    }

    fn literal(text: &str) -> Self {
        Self { text: text.to_owned(), shape: Shape::Literal, compiled: OnceLock::new() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The byte that every match starts with, letter case aside.
    pub(crate) fn first_byte(&self) -> Option<u8> {
        let is_fixed = self.shape == Shape::Literal || !self.text.starts_with(WILDCARDS);
        self.text.bytes().next().filter(|_| is_fixed)
    }

    fn alternatives(&self) -> impl Iterator<Item = &str> {
        self.text[1..self.text.len() - 1].split(',')
    }

    pub fn is_any_folders(&self) -> bool {
        self.shape == Shape::AnyFolders
    }

    pub fn matches(&self, name: &[u8], any_case: bool) -> bool {
        let text = self.text.as_bytes();
        match self.shape {
            Shape::Literal => same(text, name, any_case),
            Shape::AnyFolders => true,
            Shape::OneStar(at) => fits_around(text, at, name, any_case),
            // Someone who denies a folder named `[slug]` means that folder too.
            Shape::Glob | Shape::OneOf if text == name => true,
            Shape::OneOf => self.alternatives().any(|choice| match choice.find('*') {
                Some(at) => fits_around(choice.as_bytes(), at, name, any_case),
                None => same(choice.as_bytes(), name, any_case),
            }),
            Shape::Glob => {
                let compile = || glob(&self.text, any_case).ok().map(|glob| glob.compile_matcher());
                let matcher = self.compiled.get_or_init(compile).as_ref();
                matcher.is_some_and(|matcher| matcher.is_match(OsStr::from_bytes(name)))
            }
        }
    }

    pub(crate) fn validate(&self) -> Result<(), String> {
        if self.shape != Shape::Glob {
            return Ok(());
        }
        glob(&self.text, false).map(drop).map_err(|error| error.kind().to_string())
    }
}

/// Splits a path below its root into the literal folders and the segments after them.
pub(crate) fn split_glob(path: &str) -> Result<(String, Vec<Segment>), String> {
    let mut parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    // A rule covers all that is inside a match already.
    while parts.last() == Some(&"**") {
        parts.pop();
    }
    let literal = parts.iter().take_while(|part| !part.contains(WILDCARDS)).count();
    let (base, rest) = parts.split_at(literal);
    if rest.len() > MAX_SEGMENTS {
        return Err(format!("it has more than {MAX_SEGMENTS} parts after the first wildcard"));
    }
    if rest.contains(&"..") {
        return Err("`..` cannot follow a wildcard".to_owned());
    }
    let segments: Vec<_> = rest.iter().map(|part| Segment::new(part)).collect();
    segments.iter().try_for_each(Segment::validate)?;
    Ok((base.join("/"), segments))
}

/// One spelling for the cases of each letter past ASCII. Some, such as `ſ`, fold into ASCII.
pub(crate) fn fold(name: &[u8]) -> Cow<'_, [u8]> {
    if name.is_ascii() {
        return name.into();
    }
    let mut folded = String::new();
    for letter in String::from_utf8_lossy(name).chars() {
        if letter.is_ascii() {
            folded.push(letter);
        } else {
            let upper = letter.to_lowercase().flat_map(char::to_uppercase);
            folded.extend(upper.flat_map(char::to_lowercase));
        }
    }
    folded.into_bytes().into()
}

fn is_simple_choice(text: &str) -> bool {
    let is_simple =
        |choice: &str| !choice.replacen('*', "", 1).contains(WILDCARDS) && !choice.contains('}');
    text.strip_prefix('{')
        .and_then(|it| it.strip_suffix('}'))
        .is_some_and(|it| it.split(',').all(is_simple))
}

/// Whether `name` starts and ends as `text` does on either side of its star.
fn fits_around(text: &[u8], star: usize, name: &[u8], any_case: bool) -> bool {
    let (head, tail) = (&text[..star], &text[star + 1..]);
    name.len() >= head.len() + tail.len()
        && same(tail, &name[name.len() - tail.len()..], any_case)
        && same(head, &name[..head.len()], any_case)
}

fn glob(text: &str, any_case: bool) -> Result<Glob, globset::Error> {
    GlobBuilder::new(text).case_insensitive(any_case).empty_alternates(true).build()
}

fn same(left: &[u8], right: &[u8], any_case: bool) -> bool {
    if any_case { left.eq_ignore_ascii_case(right) } else { left == right }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn pattern(text: &str) -> Pattern {
        let (base, segments) = split_glob(text).unwrap();
        let base = format!("/w/{base}").trim_end_matches('/').to_owned();
        Pattern { bases: vec![base], segments, any_case: false, folds_unicode: false }
    }

    #[test]
    fn a_path_stands_above_at_or_inside_a_match() {
        for (text, path, fit) in [
            ("keys", "/w/keys", Fit::Exact),
            ("keys", "/w/keys/a", Fit::Inside),
            ("keys", "/w/keys-old", Fit::Apart),
            ("keys", "/", Fit::Above),
            ("keys/**", "/w/keys", Fit::Exact),
            ("*.db", "/w/sub/a.db", Fit::Apart),
            ("**/*.db", "/w/a.db", Fit::Exact),
            ("**/*.db", "/w/sub", Fit::Above),
            ("svc/*/prod.toml", "/w/svc/a", Fit::Above),
            ("svc/*/prod.toml", "/w/svc/a/b/prod.toml", Fit::Apart),
            ("r/[slug]", "/w/r/[slug]/a", Fit::Inside),
            ("*.{pem,key}", "/w/a.key", Fit::Exact),
        ] {
            assert_eq!(pattern(text).fit(Path::new(path)), fit, "{text} on {path}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn matching_agrees_with_globset(
            text in r"((\*\*|a|b|a\*|\*b|\?|\{a,ab\})/){0,3}(a|b|a\*|\*|\?b|\[ac\]b|\[!c\]\*|\*a\{b,c\})",
            path in "((a|b|ab|ba)/){0,4}(a|b|ab)",
        ) {
            let peer = GlobBuilder::new(&text).literal_separator(true).build().unwrap();
            let peer = peer.compile_matcher();
            let mut candidates = Path::new(&path).ancestors().filter(|p| *p != Path::new(""));
            let expected = candidates.any(|candidate| peer.is_match(candidate));
            prop_assert_eq!(pattern(&text).fit(&Path::new("/w").join(&path)) >= Fit::Exact, expected);
        }
    }
}
