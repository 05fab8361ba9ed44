//! The folders that a policy's paths are written against, and how a path becomes a pattern.

use std::{
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
};

use crate::{
    Link, Origin, PolicyError, RuleKind,
    floor::FloorFile,
    normalize,
    paths::Resolver,
    pattern::{Pattern, Segment, split_glob},
};

const MAX_PATH_BYTES: usize = 1024;
const MAX_BRACES: usize = 16;

/// The parameters of a policy. All paths are absolute, and may lead through links.
#[derive(Clone)]
#[non_exhaustive]
pub struct Places {
    /// `$WORKSPACE`.
    pub workspace: PathBuf,
    /// `~`.
    pub home: PathBuf,
    /// toolpen or Hermes homes, whose profiles are protected and whose secrets are denied.
    pub profile_homes: Vec<PathBuf>,
    /// Programs that the host runs, such as toolpen's own binary. They are protected.
    pub programs: Vec<PathBuf>,
    /// The floors that bind the policy.
    #[doc(hidden)]
    pub floors: Vec<FloorFile>,
    /// The account's home in the user database, which a floor's `~` also stands for.
    #[doc(hidden)]
    pub account_home: Option<PathBuf>,
    /// The host's variables. Built-in rules follow those that move a toolchain, such as `CARGO_HOME`.
    pub variables: Vec<(OsString, OsString)>,
}

impl Places {
    /// Places with the two default profile homes, `~/.toolpen` and `~/.hermes`.
    pub fn new(workspace: impl Into<PathBuf>, home: impl Into<PathBuf>) -> Self {
        let home = home.into();
        let profile_homes = vec![home.join(".toolpen"), home.join(".hermes")];
        Self {
            workspace: workspace.into(),
            home,
            profile_homes,
            programs: Vec::new(),
            floors: Vec::new(),
            account_home: None,
            variables: Vec::new(),
        }
    }
}

/// It leaves out the variables, which may hold secrets.
impl fmt::Debug for Places {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Places")
            .field("workspace", &self.workspace)
            .field("home", &self.home)
            .field("profile_homes", &self.profile_homes)
            .field("programs", &self.programs)
            .finish_non_exhaustive()
    }
}

/// What a written path can start from.
pub struct Roots<'a> {
    /// `$WORKSPACE`.
    pub workspace: &'a Path,
    /// `~`.
    pub home: &'a Path,
    /// For a path with no variable and no `/` at its start.
    pub relative: &'a Path,
}

impl<'a> Roots<'a> {
    /// The folder that `text` starts from, and the rest of it. An error calls it `what`.
    pub fn split<'t>(
        &self,
        what: &str,
        text: &'t str,
        origin: &Origin,
    ) -> Result<(&'a Path, &'t str), PolicyError> {
        let refuse = |problem: &str, remedy: &str| {
            origin.error(format!("{what} {text:?} {problem}"), remedy)
        };
        if text.len() > MAX_PATH_BYTES {
            let problem = format!("a path is longer than {MAX_PATH_BYTES} bytes");
            return Err(origin.error(problem, "name a folder above it"));
        }
        if text.is_empty() || text.trim() != text || text.contains(char::is_control) {
            let problem = "is empty, or has a control character or a space at one end";
            return Err(refuse(problem, "write just the path"));
        }
        let (first, rest) = text.split_once('/').unwrap_or((text, ""));
        let (root, rest) = match first {
            "" => (Path::new("/"), rest),
            "~" | "$HOME" | "${HOME}" => (self.home, rest),
            "$WORKSPACE" | "${WORKSPACE}" => (self.workspace, rest),
            _ if first.starts_with('$') => {
                let remedy = "the variables are $WORKSPACE and ~, each followed by /";
                return Err(refuse("starts with an unknown variable", remedy));
            }
            _ if first.starts_with('~') => {
                let remedy = format!("write \"~/{}\" for a path under home", &text[1..]);
                return Err(refuse("has no / after the ~", &remedy));
            }
            _ if first.starts_with('!') => {
                return Err(refuse("is negated", "use `except` or `unprotect` to lift a rule"));
            }
            _ => (self.relative, text),
        };
        if rest.split('/').any(is_variable) {
            return Err(refuse("has a variable past its start", "write that part out"));
        }
        Ok((root, rest))
    }
}

/// Within these bounds every glob that parses also compiles, which happens only on first use.
pub(crate) fn refuse_outsize_glob(text: &str, origin: &Origin) -> Result<(), PolicyError> {
    if text.len() > MAX_PATH_BYTES {
        return Err(
            origin.error(format!("a glob is longer than {MAX_PATH_BYTES} bytes"), "shorten it")
        );
    }
    // Depth is not counted, since a `}` may be escaped or stand in a class.
    if text.matches('{').count() > MAX_BRACES {
        let problem = format!("a glob has more than {MAX_BRACES} pairs of braces");
        return Err(origin.error(problem, "write it as several entries"));
    }
    Ok(())
}

/// Anchors the paths of one policy on this host.
pub(crate) struct Anchorer<'a> {
    pub places: &'a Places,
    pub resolver: Resolver,
}

impl Anchorer<'_> {
    /// The pattern for one entry of a list, and the links that its path leads through.
    pub(crate) fn entry(
        &mut self,
        kind: RuleKind,
        text: &str,
        origin: &Origin,
    ) -> Result<(Pattern, Vec<Link>), PolicyError> {
        let refuse = |problem: &str, remedy: &str| {
            origin.error(format!("{} entry {text:?} {problem}", kind.key()), remedy)
        };
        let Places { workspace, home, .. } = self.places;
        let what = format!("{} entry", kind.key());
        let (root, rest) =
            Roots { workspace, home, relative: workspace }.split(&what, text, origin)?;
        if kind.is_grant() {
            if rest.contains(['*', '?']) {
                let remedy = "a grant is a whole folder or one file: name the folder itself";
                return Err(refuse("is a glob", remedy));
            }
            return Ok(self.pattern(root, rest, Vec::new()));
        }
        refuse_outsize_glob(rest, origin)?;
        let (base, segments) = split_glob(rest).map_err(|why| {
            let remedy = "use *, ?, [abc] and {a,b} within one name, and ** for any folders";
            refuse(&format!("is not a valid glob: {why}"), remedy)
        })?;
        Ok(self.pattern(root, &base, segments))
    }

    /// A pattern that knows `root/rest` as written, under the real root, and fully resolved.
    pub(crate) fn pattern(
        &mut self,
        root: &Path,
        rest: &str,
        segments: Vec<Segment>,
    ) -> (Pattern, Vec<Link>) {
        let rest = rest.trim_start_matches('/');
        let written = root.join(rest);
        let (real, links) = self.resolver.trace(&written);
        let mut bases = vec![base(&real)];
        if !links.is_empty() {
            let under_real_root = self.resolver.trace(root).0.join(rest);
            bases.splice(0..0, [base(&normalize(&written)), base(&normalize(&under_real_root))]);
            bases.dedup();
        }
        (Pattern { bases, segments, any_case: false, folds_unicode: false }, links)
    }
}

fn base(path: &Path) -> String {
    path.to_string_lossy().trim_end_matches('/').to_owned()
}

/// `$NAME` or `${NAME}`. Lower-case names such as `$id.tsx` are ordinary files in some frameworks.
fn is_variable(part: &str) -> bool {
    part.strip_prefix('$').is_some_and(|name| name.starts_with(|c| matches!(c, 'A'..='Z' | '{')))
}
