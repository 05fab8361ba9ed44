//! One more thing that a running session may reach.
//!
//! A grant is merged as one more file at the end of the policy's chain. That file has no lifts, so
//! every deny and protect still holds.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    Access, Places, Policy, PolicyError, Reason, RuleKind, Target,
    floor::Feature,
    network::Endpoint,
    paths::Resolver,
    places::Anchorer,
    refusal::{Addition, Remedy},
    source::Source,
};

/// What the rules of a grant give as their file, before the grant's number.
const SOURCE_NAME: &str = "live-grant-";
/// Each keeps a copy of the policy for as long as the session lasts.
const MAX_GRANTS: usize = 256;

/// What to add to a running session. A host or path is written as in a policy.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(tag = "access", content = "target", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Grant {
    /// An entry of `[network] allow`.
    Host(String),
    /// An entry of `[network] host_ports`.
    Port(u16),
    /// An entry of `[filesystem] read`.
    Read(String),
    /// An entry of `[filesystem] write`.
    Write(String),
}

/// Why a grant was not added.
#[derive(Debug, Deserialize, Serialize, thiserror::Error)]
#[non_exhaustive]
pub enum GrantError {
    /// The policy or the floor forbids it.
    #[error("{0}")]
    Forbidden(String),
    /// It names no host, port or path that could be granted.
    #[error("{0}")]
    Invalid(String),
    /// The session could not be changed.
    #[error("{0}")]
    Failed(String),
}

/// A policy with one more grant.
#[doc(hidden)]
pub struct Widened {
    pub policy: Policy,
    /// With the real path, or with the host in its usual form.
    pub grant: Grant,
}

impl Grant {
    /// `access` is `host`, `port`, `read` or `write`.
    pub fn parse(access: &str, target: &str) -> Result<Self, GrantError> {
        let invalid = |why: &str| Err(GrantError::Invalid(why.to_owned()));
        if target.len() > 1024 || target.contains(char::is_control) {
            return invalid("the target is longer than 1024 bytes, or has a control character");
        }
        match access {
            "host" => Ok(match Endpoint::parse(target.trim(), 0) {
                Ok(to) if to.host.is_loopback() && to.port != 0 => Self::Port(to.port),
                _ => Self::Host(target.trim().to_owned()),
            }),
            "port" => match target.trim().parse() {
                Ok(port @ 1..) => Ok(Self::Port(port)),
                _ => invalid(&format!("{target:?} is not a port; write 1 to 65535")),
            },
            "read" => Ok(Self::Read(target.to_owned())),
            "write" => Ok(Self::Write(target.to_owned())),
            _ => invalid("the access must be host, port, read or write"),
        }
    }

    /// `host`, `port`, `read` or `write`.
    pub fn access(&self) -> &'static str {
        match self {
            Self::Host(_) => "host",
            Self::Port(_) => "port",
            Self::Read(_) => "read",
            Self::Write(_) => "write",
        }
    }

    /// The host, port or path.
    pub fn target(&self) -> String {
        match self {
            Self::Port(port) => port.to_string(),
            Self::Host(text) | Self::Read(text) | Self::Write(text) => text.clone(),
        }
    }

    /// The path, and whether it may be written.
    #[doc(hidden)]
    pub fn path(&self) -> Option<(&Path, bool)> {
        match self {
            Self::Read(path) => Some((Path::new(path), false)),
            Self::Write(path) => Some((Path::new(path), true)),
            Self::Host(_) | Self::Port(_) => None,
        }
    }

    /// The command that adds it, ready for a shell. `program` is `toolpen` with its flags.
    #[doc(hidden)]
    pub fn command(&self, program: &str) -> Option<String> {
        let target = self.target();
        let is_odd = |it: char| it.is_control() || matches!(it, '`' | '*' | '?');
        (!target.contains(is_odd) && !target.starts_with('-'))
            .then(|| format!("{program} allow {} {}", self.access(), shell_word(&target)))
    }

    /// The grant that does what `additions` would, if one can.
    pub(crate) fn instead_of(additions: &[Addition]) -> Option<Self> {
        use crate::network::AddressClass::Metadata;
        match additions.strip_prefix(&[Addition::Allowlist]).unwrap_or(additions) {
            [Addition::Path(RuleKind::Read, path)] => Some(Self::Read(path.clone())),
            [Addition::Path(RuleKind::Write, path)] => Some(Self::Write(path.clone())),
            // Nobody should hand over the machine's credentials with one paste.
            [Addition::Host(host, class)] if *class != Some(Metadata) => {
                Some(Self::Host(host.clone()))
            }
            [Addition::HostPort(port)] => Some(Self::Port(*port)),
            _ => None,
        }
    }

    fn as_policy_file(&self) -> String {
        let quoted = format!("\"{}\"", self.target().replace('\\', "\\\\").replace('"', "\\\""));
        let tables = match self {
            Self::Host(_) => format!("[network]\nmode = \"allowlist\"\nallow = [{quoted}]"),
            Self::Port(port) => format!("[network]\nhost_ports = [{port}]"),
            Self::Read(_) | Self::Write(_) => {
                format!("[filesystem]\n{} = [{quoted}]", self.access())
            }
        };
        format!("version = 1\n{tables}\n")
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Port(port) => write!(out, "port {port}"),
            _ => write!(out, "{} {:?}", self.access(), self.target()),
        }
    }
}

/// `text` as one word of a POSIX shell. A `~/` at its start is left for the shell.
#[doc(hidden)]
pub fn shell_word(text: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "/._-:@+,".contains(it);
    if !text.is_empty() && text.strip_prefix("~/").unwrap_or(text).chars().all(is_plain) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', "'\\''"))
}

#[doc(hidden)]
impl Policy {
    /// Makes remedies name `program`, unless grants are forbidden.
    pub fn offer_grants(&mut self, program: String) {
        self.network.grant_program = self.forbids_grants().is_none().then_some(program);
    }

    /// The command that adds a grant to this policy's session, up to the word `allow`.
    pub fn grant_program(&self) -> Option<&str> {
        self.network.grant_program.as_deref()
    }

    /// The remedy of making `additions`.
    pub fn remedy_of(&self, additions: Vec<Addition>) -> Remedy {
        let program = self.network.grant_program.clone();
        Remedy::Add { additions, place: self.place_to_edit(), program }
    }

    /// The setting that forbids every grant, in words.
    pub fn forbids_grants(&self) -> Option<String> {
        let by_floor = self.floor.refusal(Feature::LiveGrants).map(|it| it.cause.to_string());
        by_floor.or_else(|| Some(format!("sandbox.fixed ({})", self.fixed.as_ref()?)))
    }

    /// Whether a rule or finding with this file comes from a grant.
    pub fn is_live_grant(file: &str) -> bool {
        file.starts_with(SOURCE_NAME)
    }

    /// `None` if the policy allows it already. No policy file is read again.
    pub fn with_grant(
        &self,
        grant: &Grant,
        places: &Places,
    ) -> Result<Option<Widened>, GrantError> {
        let grant = &Grant::parse(grant.access(), &grant.target())?;
        let forbid = |why: String| GrantError::Forbidden(format!("cannot grant {grant}: {why}"));
        if let Some(setting) = self.forbids_grants() {
            return Err(forbid(format!("{setting} forbids grants to a running session")));
        }
        let policy = self.merged_with(grant, places)?;
        let exact = match grant.path() {
            Some((_, writable)) => self.judge_new_path(&policy, writable, forbid)?,
            None => self.network.judge_grant(&policy.network, grant).map_err(forbid)?,
        };
        Ok(exact.map(|grant| Widened { policy, grant }))
    }
}

impl Policy {
    fn merged_with(&self, grant: &Grant, places: &Places) -> Result<Self, GrantError> {
        let invalid = |why: String| GrantError::Invalid(format!("cannot grant {grant}: {why}"));
        let in_words = |it: PolicyError| invalid(format!("{}; {}", it.problem, it.remedy));
        let files = &self.provenance.files;
        let number = files.iter().filter(|file| Self::is_live_grant(&file.name)).count() + 1;
        if number > MAX_GRANTS {
            return Err(invalid(format!("a session takes {MAX_GRANTS} grants; use a policy file")));
        }
        let name = format!("{SOURCE_NAME}{number}");
        // With a path, its rules count as the user's.
        let source = Source::new(name, Some(PathBuf::new()), grant.as_policy_file());
        let mut anchorer = Anchorer { places, resolver: Resolver::default() };
        let mut policy = self.clone();
        let document = source.parse().map_err(in_words)?;
        policy.merge(document, &source, files.len(), &mut anchorer).map_err(in_words)?;
        policy.provenance.files.last_mut().into_iter().for_each(|file| file.path = None);
        if grant.path().is_some() {
            policy.account_for_case();
        }
        Ok(policy)
    }

    /// Judges the last grant of `widened` by this policy, which does not have it yet.
    fn judge_new_path(
        &self,
        widened: &Self,
        writable: bool,
        forbid: impl Fn(String) -> GrantError,
    ) -> Result<Option<Grant>, GrantError> {
        let Some(rule) = widened.grants.last() else { return Ok(None) };
        let (path, access) = (rule.path(), if writable { Access::Write } else { Access::Read });
        let invalid = |why: &str| GrantError::Invalid(format!("cannot grant {path:?}: {why}"));
        let kind = fs::symlink_metadata(path).map(|it| it.file_type());
        let target = Target::new(path, kind.as_ref().is_ok_and(fs::FileType::is_dir));
        if let Some(refusing) = widened.restrictions_on(access, target).next() {
            return Err(forbid(format!("denied by {refusing}, which no grant lifts")));
        }
        let mut writes = self.grants.iter().filter(|grant| grant.kind == RuleKind::Write);
        let is_granted = match writable {
            true => writes.any(|grant| grant.covers(target) && !self.is_shadowed(grant, path)),
            false => matches!(self.permission(access, target), Reason::Granted(_)),
        };
        if is_granted {
            return Ok(None);
        }
        let is_the_agents = |link: &Path| {
            link.starts_with(&self.workspace)
                || (self.grants.iter())
                    .any(|grant| grant.kind == RuleKind::Write && link.starts_with(grant.path()))
        };
        if let Some(link) = rule.links.iter().find(|link| is_the_agents(&link.path)) {
            return Err(forbid(format!(
                "it leads through the link {:?}, which an agent can change; grant {path:?} itself, \
                 if that is what you mean",
                link.path
            )));
        }
        let kind = kind.map_err(|error| invalid(&format!("{error}; name a path that exists")))?;
        if !(kind.is_dir() || kind.is_file()) || path.starts_with("/dev") {
            return Err(invalid("a socket, pipe or device needs a policy file and a new session"));
        }
        let real = path.display().to_string();
        Ok(Some(if writable { Grant::Write(real) } else { Grant::Read(real) }))
    }
}

#[cfg(test)]
#[test]
fn a_command_keeps_any_path_one_word() {
    let command = |path: &str| Grant::Read(path.to_owned()).command("toolpen");
    assert_eq!(command("~/data").unwrap(), "toolpen allow read ~/data");
    assert_eq!(command("/a b/$(x)'").unwrap(), r"toolpen allow read '/a b/$(x)'\'''");
    assert_eq!([command("/a\nb"), command("/a`b"), command("--save")], [None, None, None]);
}
