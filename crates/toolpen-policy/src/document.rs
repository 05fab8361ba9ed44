//! The shape of a policy file's TOML.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, generate::SchemaSettings};
use serde::{Deserialize, de::IgnoredAny};
use toml::Spanned;

use crate::Guarantee;

pub(crate) const VERSION: i64 = 1;

pub(crate) const TOOLS: [&str; 8] = [
    "terminal",
    "process",
    "read_file",
    "write_file",
    "patch",
    "search_files",
    "execute_code",
    "todo",
];

pub(crate) type List<T = String> = Vec<Spanned<T>>;

/// What an AI agent's tools may read, write and reach.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "toolpen policy")]
pub(crate) struct Document {
    /// The version of this format.
    #[serde(rename = "version")]
    #[schemars(extend("const" = VERSION))]
    _version: i64,
    /// A shipped policy, or a file relative to this one. Lists add up, and single values replace.
    #[schemars(with = "Option<String>")]
    pub extends: Option<Spanned<String>>,
    #[serde(default)]
    pub filesystem: Filesystem,
    #[serde(default)]
    pub network: Network,
    /// Services that commands use with a secret that they never hold.
    #[serde(default)]
    pub credential: Vec<Credential>,
    #[serde(default)]
    pub env: Env,
    #[serde(default)]
    pub tools: Tools,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub sandbox: Sandbox,
    /// Cases for `toolpen policy test`.
    #[serde(default)]
    #[schemars(with = "Vec<Test>")]
    pub test: List<Test>,
    /// Findings of `toolpen policy check` that a reviewer has agreed to live with.
    #[serde(default)]
    pub accept: Vec<Accept>,
}

/// Deny beats protect, protect beats a grant, and what is not granted is denied.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Filesystem {
    /// Folders or files that may be read. No globs.
    #[schemars(with = "Vec<String>")]
    pub read: List,
    /// Folders or files that may be read and written. They must exist. No globs.
    #[schemars(with = "Vec<String>")]
    pub write: List,
    /// Paths or globs that are never writable.
    #[schemars(with = "Vec<String>")]
    pub protect: List,
    /// Paths or globs that are neither readable nor writable.
    #[schemars(with = "Vec<String>")]
    pub deny: List,
    /// Folders whose content is visible, and whose writes are kept aside from the host's.
    #[schemars(with = "Vec<String>")]
    pub cache: List,
    /// Lifts a deny, the blocklist's too. It grants nothing by itself.
    #[schemars(with = "Vec<String>")]
    pub except: List,
    /// Lifts a protect.
    #[schemars(with = "Vec<String>")]
    pub unprotect: List,
    /// Keys of masked dotenv files that commands may see: names, or globs such as "VITE_*".
    #[schemars(with = "Vec<String>")]
    pub reveal: List,
}

/// What commands may reach.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Network {
    /// `none` is a private loopback; `allowlist` adds the hosts in `allow`; `host` is the host's network.
    #[schemars(with = "Option<Mode>")]
    pub mode: Option<Spanned<Mode>>,
    /// Hosts, such as "example.com", "*.example.org:443", "10.1.0.0/16", or "*" for any public one.
    #[schemars(with = "Vec<String>")]
    pub allow: List,
    /// Ports on the host's loopback that are reachable from inside.
    #[schemars(with = "Vec<std::num::NonZeroU16>")]
    pub host_ports: List<i64>,
    /// Ports inside that are reachable on the host's loopback.
    #[schemars(with = "Vec<std::num::NonZeroU16>")]
    pub publish: List<i64>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    None,
    Allowlist,
    Host,
}

/// A local URL that leads to a service. toolpen adds the secret on the way.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Credential {
    /// Names it in messages. It replaces a parent's credential of the same name.
    #[schemars(with = "String")]
    pub name: Spanned<String>,
    /// The service. Plain http is only for the host's loopback.
    #[schemars(with = "String")]
    pub url: Spanned<String>,
    /// Where the host has the secret.
    #[schemars(with = "Secret")]
    pub secret: Spanned<Secret>,
    /// The header to add, with {} for the secret. The default is "Authorization: Bearer {}".
    #[schemars(with = "Option<String>")]
    pub header: Option<Spanned<String>>,
    /// Requests such as "POST /chat/*", relative to `url`. Without it, all are allowed.
    #[schemars(with = "Option<Vec<String>>")]
    pub allow: Option<List>,
    /// The variable that gives commands the local URL.
    #[schemars(with = "Option<String>")]
    pub url_variable: Option<Spanned<String>>,
    /// The variable that gives commands a stand-in for the secret.
    #[schemars(with = "Option<String>")]
    pub token_variable: Option<Spanned<String>>,
}

/// Any value is taken, so that the parser's error cannot repeat a secret that was pasted here.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[schemars(description = "Where the host has a secret.")]
pub(crate) enum Secret {
    Env {
        /// A variable of toolpen's own.
        env: String,
    },
    File {
        /// A file that holds only the secret.
        file: String,
    },
    #[schemars(skip)]
    Other(IgnoredAny),
}

/// The variables that commands get.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Env {
    /// Names or globs. Every other variable is dropped.
    #[schemars(with = "Vec<String>")]
    pub pass: List,
    /// Fixed values.
    #[schemars(with = "BTreeMap<String, String>")]
    pub set: BTreeMap<String, Spanned<String>>,
}

/// The tools that the agent may call.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tools {
    /// Tools that are refused.
    #[schemars(with = "Vec<String>", extend("items" = {"enum": TOOLS}))]
    pub deny: List,
}

/// How much a sandbox may take.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    /// Memory over all processes, such as "4GiB".
    #[schemars(with = "Option<String>")]
    pub memory: Option<Spanned<String>>,
    /// Processes and threads at once.
    #[schemars(with = "Option<u64>")]
    pub processes: Option<Spanned<u64>>,
    /// Bytes in the private /tmp, home and /dev/shm, such as "2GiB".
    #[schemars(with = "Option<String>")]
    pub storage: Option<Spanned<String>>,
}

/// What a host must be able to enforce.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Sandbox {
    /// Guarantees that a host may lack. It replaces the parent's list.
    #[schemars(with = "Option<Vec<String>>", extend("items" = {"enum": Guarantee::ALL}))]
    pub optional: Option<Spanned<List>>,
    /// Whether no grant may be added to a running session.
    #[schemars(with = "Option<bool>")]
    pub fixed: Option<Spanned<bool>>,
}

/// One access, and the verdict that it must get.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("oneOf" = [{"required": ["read"]}, {"required": ["write"]}, {"required": ["connect"]}]))]
pub(crate) struct Test {
    /// A path to read.
    #[schemars(with = "Option<String>")]
    pub read: Option<Spanned<String>>,
    /// A path to write.
    #[schemars(with = "Option<String>")]
    pub write: Option<Spanned<String>>,
    /// A host, with or without a port.
    #[schemars(with = "Option<String>")]
    pub connect: Option<Spanned<String>>,
    /// The verdict.
    pub expect: Expectation,
}

/// A finding that is accepted.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Accept {
    /// The finding's id.
    #[schemars(with = "String")]
    pub finding: Spanned<String>,
    /// A rule as written, to accept only the finding about it.
    pub rule: Option<String>,
    /// The entries of `allow` that were reviewed. A finding about any other is not accepted.
    pub hosts: Option<Vec<String>>,
    /// Why the risk is acceptable.
    #[schemars(with = "String")]
    pub reason: Spanned<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Expectation {
    Allow,
    Deny,
}

/// The JSON Schema of a policy file, in draft 7, which TOML editors read.
pub fn schema() -> Schema {
    SchemaSettings::draft07().into_generator().into_root_schema_for::<Document>()
}
