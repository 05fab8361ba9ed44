//! Risks outside `[filesystem]` and `[network]`: variables, guarantees and the backend.

use super::{Finding, HostSettings, Kind};
use toolpen_policy::{
    Author, Guarantee, Origin, Policy,
    internals::{Segment, Written},
};

/// Secret as a whole part of a name, between underscores.
const WORDS: &str = "KEY KEYS PASS PWD PAT AUTH CREDS DSN COOKIE JWT WEBHOOK";
/// Secret at the end of a part, so that `TOKENIZERS_PARALLELISM` is not.
const ENDINGS: &str =
    "TOKEN SECRET SECRETS PASSWORD PASSWD PASSPHRASE CREDENTIAL CREDENTIALS APIKEY";
/// Globs are tried on these, so that a finding does not depend on what this host has set.
const WELL_KNOWN: &str = "AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AZURE_CLIENT_SECRET GITHUB_TOKEN \
    GH_TOKEN GITLAB_TOKEN CI_JOB_TOKEN GOOGLE_API_KEY GOOGLE_APPLICATION_CREDENTIALS OPENAI_API_KEY \
    ANTHROPIC_API_KEY OPENROUTER_API_KEY HF_TOKEN NPM_TOKEN NODE_AUTH_TOKEN CARGO_REGISTRY_TOKEN \
    UV_PUBLISH_TOKEN TWINE_PASSWORD DOCKER_PASSWORD VAULT_TOKEN SLACK_BOT_TOKEN STRIPE_SECRET_KEY \
    CLOUDFLARE_API_TOKEN SSH_AUTH_SOCK PGPASSWORD MYSQL_PWD DATABASE_URL";
/// Each loads code into a shell, the linker, an interpreter, a compiler or git.
const CHOOSE_CODE: &str = "BASH_ENV ENV PROMPT_COMMAND ZDOTDIR LD_PRELOAD LD_AUDIT LD_LIBRARY_PATH \
    PYTHONSTARTUP PYTHONPATH PYTHONHOME NODE_OPTIONS NODE_PATH PERL5OPT PERL5LIB RUBYOPT RUBYLIB \
    JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS _JAVA_OPTIONS RUSTC_WRAPPER GIT_SSH GIT_SSH_COMMAND \
    GIT_ASKPASS GIT_EXEC_PATH GIT_EXTERNAL_DIFF GIT_CONFIG_GLOBAL GIT_CONFIG_COUNT";
/// Each names a package manager's source, or turns off its checks of that source.
const CHOOSE_PACKAGES: &str = "PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_FIND_LINKS PIP_TRUSTED_HOST \
    PIP_CONFIG_FILE UV_INDEX UV_INDEX_URL UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL UV_FIND_LINKS \
    NPM_CONFIG_REGISTRY npm_config_registry NPM_CONFIG_USERCONFIG YARN_NPM_REGISTRY_SERVER \
    COREPACK_NPM_REGISTRY GOPROXY GOSUMDB GONOSUMDB GOINSECURE GOFLAGS CARGO_REGISTRY_DEFAULT \
    RUSTUP_DIST_SERVER CONDA_CHANNELS";
const REQUIRED: [Guarantee; 4] =
    [Guarantee::Files, Guarantee::Network, Guarantee::HostSockets, Guarantee::SystemCalls];

pub(super) fn findings(policy: &Policy, host: &HostSettings) -> Vec<Finding> {
    let mut found = secret_variables(policy, host);
    found.extend(variables_that_choose_code(policy));
    found.extend(policy.provenance().revealed.iter().filter_map(revealed_secret));
    if let Some(origin) = &policy.provenance().optional {
        for guarantee in REQUIRED.into_iter().filter(|it| policy.is_optional(*it)) {
            found.push(Kind::OPTIONAL_GUARANTEE.at(
                origin,
                guarantee.name(),
                format!("a sandbox starts even on a host that cannot keep `{guarantee}`"),
                "take it out of `optional`",
            ));
        }
    }
    found.extend(host.local.iter().map(|(file, line)| {
        let origin = Origin::at(file, *line);
        let message = "the backend is `local`: commands run with all your rights".to_owned();
        Kind::LOCAL_BACKEND.at(&origin, "local", message, "choose the `sandbox` backend")
    }));
    found
}

fn secret_variables(policy: &Policy, host: &HostSettings) -> Vec<Finding> {
    let on_this_host = host.variables.iter().filter_map(|(name, _)| name.to_str());
    let secrets: Vec<_> =
        WELL_KNOWN.split_whitespace().chain(on_this_host.filter(|it| looks_secret(it))).collect();
    let is_users = |name: &&Written| name.author == Author::User;
    let passed = policy.provenance().passed.iter().filter(is_users).filter_map(|name| {
        let glob = Segment::new(&name.text);
        let message = if looks_secret(&name.text) {
            format!("pass {:?} gives commands what looks like a secret", name.text)
        } else {
            let example = secrets.iter().find(|it| glob.matches(it.as_bytes(), false))?;
            format!("pass {:?} gives commands secrets such as {example:?}", name.text)
        };
        let fix = "pass only harmless variables, each by its name";
        Some(Kind::SECRET_VARIABLE.at(&name.origin, &name.text, message, fix))
    });
    let set = policy.provenance().set.iter().filter(is_users).filter(|it| looks_secret(&it.text));
    let set = set.map(|name| {
        let message = format!("set {:?} keeps what looks like a secret in the policy", name.text);
        let fix = "remove it, and replace the secret if the file was shared";
        Kind::SECRET_VARIABLE.at(&name.origin, &name.text, message, fix)
    });
    passed.chain(set).collect()
}

fn variables_that_choose_code(policy: &Policy) -> Vec<Finding> {
    let record = policy.provenance();
    let passed = record.passed.iter().map(|name| ("pass", name));
    let written = passed.chain(record.set.iter().map(|name| ("set", name)));
    let finding = |(key, name): (&str, &Written)| {
        let glob = Segment::new(&name.text);
        let among = |known: &'static str| {
            known.split_whitespace().find(|it| glob.matches(it.as_bytes(), false))
        };
        // The shipped policies pass the host's own PATH.
        let runs = among(CHOOSE_CODE).or(among("PATH").filter(|_| key == "set"));
        let (example, what) = (runs.zip(Some("what commands run")))
            .or_else(|| among(CHOOSE_PACKAGES).zip(Some("where packages come from")))?;
        let subject =
            if example == name.text { String::new() } else { format!(" covers {example}, which") };
        let message = format!("{key} {:?}{subject} chooses {what}", name.text);
        let fix = "remove it, or review its value and accept the finding with a reason";
        Some(Kind::CODE_VARIABLE.at(&name.origin, &name.text, message, fix))
    };
    written.filter(|(_, name)| name.author == Author::User).filter_map(finding).collect()
}

fn revealed_secret(key: &Written) -> Option<Finding> {
    let glob = Segment::new(&key.text);
    let known = WELL_KNOWN.split_whitespace().find(|it| glob.matches(it.as_bytes(), false));
    let shown = match known {
        _ if looks_secret(&key.text) => "what looks like a secret".to_owned(),
        known => format!("secrets such as {:?}", known?),
    };
    let message = format!("reveal {:?} shows commands {shown}", key.text);
    let fix = "reveal only harmless keys, each by its name";
    Some(Kind::SECRET_REVEALED.at(&key.origin, &key.text, message, fix))
}

fn looks_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    name != "PWD"
        && name.split(|it: char| !it.is_ascii_alphabetic()).any(|part| {
            WORDS.split(' ').any(|word| part == word)
                || ENDINGS.split(' ').any(|ending| part.ends_with(ending))
        })
}
