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
const REQUIRED: [Guarantee; 4] =
    [Guarantee::Files, Guarantee::Network, Guarantee::HostSockets, Guarantee::SystemCalls];

pub(super) fn findings(policy: &Policy, host: &HostSettings) -> Vec<Finding> {
    let mut found = secret_variables(policy, host);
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

fn looks_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    name != "PWD"
        && name.split(|it: char| !it.is_ascii_alphabetic()).any(|part| {
            WORDS.split(' ').any(|word| part == word)
                || ENDINGS.split(' ').any(|ending| part.ends_with(ending))
        })
}
