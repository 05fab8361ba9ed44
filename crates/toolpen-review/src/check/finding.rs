//! What a finding is, and every kind of one.

use std::ops::Range;

use serde::Serialize;

use toolpen_policy::{Origin, Rule};

/// How much a finding matters.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// An agent can reach secrets, or have the host run its code; or nothing can start.
    High,
    /// The policy may allow more than its author meant.
    Medium,
    /// A line has no effect, or deserves a second look.
    Low,
}

impl Severity {
    /// Its name in a report.
    pub fn name(self) -> &'static str {
        match self {
            Self::High => "high",
            Self::Medium => "medium",
            Self::Low => "low",
        }
    }
}

/// One risk or mistake, at one place.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The id of its [`Kind`].
    pub id: &'static str,
    /// How much it matters.
    pub severity: Severity,
    /// A path, or the name of a built-in file or a flag.
    pub file: String,
    /// Counted from 1; 0 where no single line is meant.
    pub line: usize,
    /// Characters of that line, counted from 1, without the end.
    pub columns: Range<usize>,
    /// The entry as written, by which an `[[accept]]` names it.
    pub rule: String,
    /// The entries of `allow`, and the URLs of the credential routes, that it is about.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub fix: String,
    /// The reason, if the policy accepts it or the check excuses it.
    pub accepted: Option<String>,
}

impl Finding {
    /// With a reason, it is listed and yet fails no check.
    pub(super) fn excused(self, reason: Option<&str>) -> Self {
        Self { accepted: reason.map(str::to_owned), ..self }
    }
}

/// A kind of finding.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Kind {
    /// Stable across versions.
    pub id: &'static str,
    /// That of all its findings.
    pub severity: Severity,
    /// One sentence.
    pub summary: &'static str,
}

macro_rules! kinds {
    ($($name:ident $id:literal $severity:ident $summary:literal)*) => {
        impl Kind {
            $(pub(super) const $name: Self =
                Self { id: $id, severity: Severity::$severity, summary: $summary };)*

            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

kinds! {
    NO_PROGRAMS "no-programs" High "The policy grants no programs, so no sandbox starts."
    HOST_RUNS "writes-what-host-runs" High "A write grant reaches what the host later runs."
    GIT_UNPROTECTED "git-unprotected" High "A repository's hooks or settings are writable."
    PROTECT_LIFTED "shipped-protect-lifted" High "An unprotect lifts a shipped protect."
    BLOCKLIST_LIFTED "blocklist-lifted" High "An except lifts an entry of the blocklist."
    PARENT_LIFTED "parent-rule-lifted" High "An except or unprotect lifts a rule of a file that it extends."
    WIDE_EXCEPT "wide-except" Medium "An except covers whole folders."
    WHOLE_HOME "whole-home" High "A grant covers all of the home directory."
    SECRET_VARIABLE "secret-variable" High "Commands get a variable that looks like a secret."
    CODE_VARIABLE "variable-chooses-code" Medium "A variable chooses what runs, or where packages come from."
    GIT_CREDENTIAL "git-credential" High "Readable settings of git hold a token or a password."
    SECRET_REVEALED "secret-revealed" High "A reveal entry shows a key that looks like a secret."
    SOCKET "socket" High "A grant names a Unix socket."
    DEVICE "device" Medium "A grant names a device."
    HOST_NETWORK "host-network" High "Commands have the host's whole network."
    NETWORK_WITH_SECRETS "network-with-secrets" High "The network is open, and secrets are readable."
    ALLOWLIST_WITH_SECRETS "allowlist-with-secrets" Medium "Some hosts are allowed, and secrets are readable."
    METADATA "metadata-address" High "An allow rule covers a cloud's metadata service."
    PRIVATE_ADDRESS "private-address" Medium "An allow rule covers private or link-local addresses."
    WIDE_SUFFIX "wide-suffix" Medium "An allow rule covers names that anyone can get."
    HOST_PORT "host-port" Low "Commands reach a service on the host's loopback."
    OPEN_CREDENTIAL "unbounded-credential" Medium "A credential route carries any request."
    IN_HISTORY "denied-in-git" Medium "Git still holds a denied file."
    HISTORY_UNREAD "git-unread" Low "Git's index or history could not be read."
    LOCAL_BACKEND "local-backend" High "The backend is local, which confines nothing."
    OPTIONAL_GUARANTEE "optional-guarantee" High "A required guarantee is made optional."
    MISSING_PATH "missing-path" Medium "A rule names a path that does not exist."
    UNMATCHED_GLOB "unmatched-glob" Low "A glob matches nothing."
    LIFTS_NOTHING "lifts-nothing" Low "An except or unprotect has no rule to lift."
    SHADOWED "shadowed-rule" Low "Another rule leaves this one without effect."
    UNKNOWN_ACCEPTANCE "unknown-acceptance" Medium "An acceptance names no known finding."
    UNUSED_ACCEPTANCE "unused-acceptance" Low "An acceptance matches no finding."
}

impl Kind {
    pub(super) fn at(
        self,
        origin: &Origin,
        rule: &str,
        message: String,
        fix: impl Into<String>,
    ) -> Finding {
        Finding {
            id: self.id,
            severity: self.severity,
            file: origin.file.clone(),
            line: origin.line,
            columns: origin.columns.clone(),
            rule: rule.to_owned(),
            hosts: Vec::new(),
            message,
            fix: fix.into(),
            accepted: None,
        }
    }

    /// The message is the rule, followed by what it `does`.
    pub(super) fn about(self, rule: &Rule, does: &str, fix: impl Into<String>) -> Finding {
        let message = format!("{} {:?} {does}", rule.kind.key(), rule.text);
        self.at(&rule.origin, &rule.text, message, fix)
    }
}
