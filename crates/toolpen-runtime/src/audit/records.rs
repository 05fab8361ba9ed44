//! What each record says, and what it leaves out.

use std::{borrow::Cow, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use nix::unistd::{User, geteuid, gethostname};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use toolpen_context::{RuleFile, StartupContext};
use toolpen_net::{Route, Traffic};
use toolpen_policy::{Denial, Guarantee};
use toolpen_protocol::Object;
use toolpen_tools::Setup;

use super::{
    VERSION,
    chain::Hash,
    mask::{MaskedWords, Masker},
};

/// The arguments whose text is logged, masked. Any other may be a file's content.
const READABLE: [&str; 14] = [
    "access",
    "reason",
    "argv",
    "cwd",
    "command",
    "code",
    "path",
    "workdir",
    "pattern",
    "file_glob",
    "mode",
    "action",
    "target",
    "output_mode",
];
/// Their errors quote a file, or what a script printed.
const QUOTING_TOOLS: [&str; 3] = ["patch", "execute_code", "todo"];
/// No word of a program's command line holds a NUL.
const BETWEEN_WORDS: &str = " \0";
const MAX_ARGUMENTS: usize = 32;
const MAX_CHANGED: usize = 200;
const MAX_NAME_BYTES: usize = 60;
const MAX_ERROR_BYTES: usize = 300;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[expect(clippy::large_enum_variant, reason = "it lives on the stack, until it is written")]
pub(super) enum Record<'a> {
    Start(Value),
    Call(Call<'a>),
    Outcome(Finish<'a>),
    Connect(Value),
    Disconnect(Value),
    Grant(Value),
    End,
}

impl Record<'_> {
    pub(super) fn connect(route: Route, target: &str, refusal: Option<&Denial>) -> Self {
        let via = match route {
            Route::Proxy => "proxy",
            Route::Dns => "dns",
            Route::Direct => "direct",
            Route::Credential => "credential",
            Route::HostPort => "host_ports",
            Route::Publish => "publish",
            Route::Url => "url",
        };
        Self::Connect(match refusal {
            Some(it) => {
                json!({ "via": via, "target": target, "status": "refused", "refusals": [it] })
            }
            None => json!({ "via": via, "target": target, "status": "allowed" }),
        })
    }

    pub(super) fn disconnect(connection: u64, traffic: &Traffic) -> Self {
        let Traffic { address, sent, received, error, refusal } = traffic;
        Self::Disconnect(match (refusal, error) {
            (Some(it), _) => {
                json!({ "connect": connection, "status": "refused", "refusals": [it] })
            }
            (_, Some(it)) => json!({ "connect": connection, "status": "failed", "error": it }),
            _ => json!({
                "connect": connection, "status": "ok",
                "address": address, "sent": sent, "received": received,
            }),
        })
    }
}

/// The terms of a session that has started.
pub(crate) struct Opening<'a> {
    pub setup: &'a Setup,
    pub policy_hash: String,
    /// It is one program, under `run`.
    pub foreground: bool,
    /// The start-up context.
    pub context: Option<&'a StartupContext>,
}

impl Opening<'_> {
    pub(super) fn describe(&self) -> Value {
        let Setup { policy, confined, findings, cwd, env, .. } = self.setup;
        let (mut held, mut missing) = (Object::new(), Object::new());
        for guarantee in Guarantee::ALL {
            let name = guarantee.name().to_owned();
            match findings.assess(guarantee, policy, self.foreground) {
                _ if !confined => missing.insert(name, json!({ "cause": "the backend is local" })),
                Ok(mechanism) => held.insert(name, mechanism.into()),
                Err(gap) => missing.insert(name, json!(gap)),
            };
        }
        json!({
            "version": VERSION,
            "toolpen": env!("CARGO_PKG_VERSION"),
            "backend": if *confined { "sandbox" } else { "local" },
            "policy": policy.name(),
            "policy_hash": self.policy_hash,
            "floor": policy.floor().hash.as_ref().map(|hash| json!({ "hash": hash, "files": policy.floor().files })),
            "user": User::from_uid(geteuid()).ok().flatten().map(|user| user.name),
            "uid": geteuid().as_raw(),
            "host": gethostname().ok().map(|name| name.to_string_lossy().into_owned()),
            "workspace": policy.workspace().to_string_lossy(),
            "cwd": cwd.to_string_lossy(),
            "network": policy.network().mode().to_string(),
            "guarantees": held,
            "missing": missing,
            "variables": env.iter().map(|(name, _)| name.to_string_lossy()).collect::<Vec<_>>(),
            "context": self.context.map(|context| {
                let files: Vec<_> = context.files.iter().map(|file| json!(file)).collect();
                let files = files.iter().filter(|it| it["status"] == "loaded").map(|it| &it["path"]);
                json!({ "files": files.collect::<Vec<_>>(), "text": Digest::of(&context.text) })
            }),
        })
    }
}

#[derive(Serialize)]
pub(super) struct Call<'a> {
    tool: Cow<'a, str>,
    /// The call whose script made this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<u64>,
    #[serde(serialize_with = "as_object")]
    arguments: Vec<(Cow<'a, str>, Argument<'a>)>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Argument<'a> {
    Plain(&'a Value),
    Text(Cow<'a, str>),
    Words(Vec<String>),
    Digest(Digest),
}

impl<'a> Call<'a> {
    /// Adds what it masks to `hidden`.
    pub(super) fn new(
        tool: &'a str,
        arguments: &'a Value,
        parent: Option<u64>,
        masker: &Masker,
        hidden: &mut MaskedWords,
    ) -> Self {
        let mut describe = |name: &'a str, value: &'a Value| {
            let argument = match value {
                Value::String(id) if name == "session_id" => Argument::Text(clip(id).into()),
                Value::String(text) if READABLE.contains(&name) => {
                    Argument::Text(masker.mask(text, hidden))
                }
                Value::String(text) if name.ends_with("_base64") => {
                    Argument::Digest(Digest::of_base64(text))
                }
                Value::String(text) => Argument::Digest(Digest::of(text)),
                Value::Array(words) if name == "argv" => {
                    // Masked as one text, since a flag and its value are two words.
                    let words: Vec<_> = words.iter().filter_map(Value::as_str).collect();
                    let joined = words.join(BETWEEN_WORDS);
                    let masked = masker.mask(&joined, hidden);
                    Argument::Words(masked.split(BETWEEN_WORDS).map(str::to_owned).collect())
                }
                Value::Array(_) | Value::Object(_) => {
                    Argument::Digest(Digest::of(&value.to_string()))
                }
                _ => Argument::Plain(value),
            };
            (masker.mask(clip(name), hidden), argument)
        };
        let given = arguments.as_object().into_iter().flatten();
        // Padding must not push what matters out of the record.
        let kept = given
            .enumerate()
            .filter(|(at, (name, _))| *at < MAX_ARGUMENTS || READABLE.contains(&name.as_str()));
        let arguments = kept.map(|(_, (name, value))| describe(name, value)).collect();
        Self { tool: masker.mask(clip(tool), hidden), parent, arguments }
    }
}

/// How a call ended.
pub(crate) struct Outcome<'a> {
    /// `None` if the call was not valid.
    pub tool: Option<&'a str>,
    pub result: &'a Object,
    pub touched: &'a [String],
    /// Those that this result delivers.
    pub rules: &'a [RuleFile],
    /// What the sandbox's keeper has noticed.
    pub reports: &'a [String],
}

#[derive(Default, Serialize)]
pub(super) struct Finish<'a> {
    call: u64,
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    microseconds: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    touched: Vec<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    changed: Vec<Cow<'a, str>>,
    /// How many more there are than `changed` lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    more_changed: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    refusals: Vec<Denial>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    rules: Vec<Value>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    reports: &'a [String],
}

impl<'a> Finish<'a> {
    pub(super) fn cancelled(call: u64) -> Self {
        Self { call, status: "cancelled", ..Self::default() }
    }

    pub(super) fn new(
        call: u64,
        time: Duration,
        &Outcome { tool, result, touched, rules, reports }: &Outcome<'a>,
        masker: &Masker,
        hidden: &MaskedWords,
    ) -> Self {
        let text = |key| result.get(key).and_then(Value::as_str);
        let error = text("error").filter(|error| !error.is_empty());
        let count = |key| result.get(key)?.as_u64();
        let printed = || count("stdout_bytes")?.checked_add(count("stderr_bytes")?);
        let denied = result.get("denied");
        let blocked = result.get("blocked").and_then(Value::as_array).into_iter().flatten();
        let can_quote = denied.is_none() && tool.is_some_and(|it| !QUOTING_TOOLS.contains(&it));
        let first_line = |error: &str| {
            let line = hidden.remove_from(error.lines().next().unwrap_or_default());
            let line = &line[..line.floor_char_boundary(MAX_ERROR_BYTES)];
            masker.mask(line, &mut MaskedWords::default()).into_owned()
        };
        let refusal = |denial: &Value| {
            let field = |key| hidden.remove_from(denial[key].as_str().unwrap_or_default()).into();
            let [access, target, rule, remedy] = ["access", "target", "rule", "remedy"].map(field);
            Denial { access, target, rule, remedy }
        };
        Self {
            call,
            status: match (denied, tool, error) {
                (Some(_), ..) => "refused",
                (_, None, _) => "invalid",
                (.., Some(_)) => "failed",
                _ => "ok",
            },
            microseconds: u64::try_from(time.as_micros()).ok(),
            exit_code: result.get("exit_code").and_then(Value::as_i64),
            error: error.filter(|_| can_quote).map(first_line),
            content: (text("content").map(Digest::of))
                .or_else(|| text("data_base64").map(Digest::of_base64)),
            output_bytes: text("output").map(|it| it.len() as u64).or_else(printed),
            touched: touched.iter().map(|path| hidden.remove_from(path)).collect(),
            refusals: denied.into_iter().chain(blocked).map(refusal).collect(),
            rules: (rules.iter())
                .map(|rule| json!({ "path": rule.path, "content": Digest::of(&rule.content) }))
                .collect(),
            reports,
            ..Self::default()
        }
    }

    pub(super) fn with_changes(self, paths: &'a [String], hidden: &MaskedWords) -> Self {
        Self {
            changed: paths.iter().take(MAX_CHANGED).map(|it| hidden.remove_from(it)).collect(),
            more_changed: paths.len().checked_sub(MAX_CHANGED).filter(|more| *more > 0),
            ..self
        }
    }
}

/// What stands for a text that is not logged.
#[derive(Serialize)]
struct Digest {
    #[serde(serialize_with = "as_hex")]
    sha256: Hash,
    bytes: usize,
}

impl Digest {
    fn of(text: &str) -> Self {
        Self::of_bytes(text.as_bytes())
    }

    /// Of the bytes that `text` stands for, so that `sha256sum` of the file agrees.
    fn of_base64(text: &str) -> Self {
        STANDARD.decode(text).map_or_else(|_| Self::of(text), |bytes| Self::of_bytes(&bytes))
    }

    fn of_bytes(bytes: &[u8]) -> Self {
        Self { sha256: Hash::of(&[bytes]), bytes: bytes.len() }
    }
}

fn clip(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_NAME_BYTES)]
}

fn as_hex<S: Serializer>(hash: &Hash, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(hash.as_str())
}

fn as_object<S: Serializer>(pairs: &[(Cow<str>, Argument)], out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(pairs.iter().map(|(name, argument)| (name, argument)))
}
