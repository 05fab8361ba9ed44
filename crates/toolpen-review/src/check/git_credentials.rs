//! Tokens and passwords in those of git's settings that an agent can read.

use std::{collections::BTreeSet, path::PathBuf};

use toolpen_policy::{
    Access, Origin, Policy, Reason, Target,
    git::{common_directory, git_directory, includes_of, read_small},
    resolve, text,
};

use super::{Finding, Kind};

const MAX_FILES: usize = 64;
/// A longer user name in a web address is taken for a token.
const MAX_USER_NAME_BYTES: usize = 30;
const TOKEN_PREFIXES: [&str; 5] = ["ghp_", "gho_", "ghs_", "github_pat_", "glpat-"];

pub(super) fn findings(policy: &Policy) -> Vec<Finding> {
    let (workspace, home) = (policy.workspace(), policy.home());
    let top = workspace.ancestors().find(|top| top.join(".git").exists()).unwrap_or(workspace);
    let own = git_directory(top);
    let mut pending = vec![
        common_directory(&own).join("config"),
        own.join("config.worktree"),
        home.join(".gitconfig"),
        home.join(".config/git/config"),
        PathBuf::from("/etc/gitconfig"),
    ];
    let (mut seen, mut found) = (BTreeSet::new(), Vec::new());
    while let Some(path) = pending.pop().filter(|_| seen.len() < MAX_FILES) {
        let real = resolve(&path);
        if !seen.insert(real.clone()) {
            continue;
        }
        pending.extend(includes_of(&path, home));
        if !matches!(policy.decide(Access::Read, Target::file(&real)).reason, Reason::Granted(_)) {
            continue;
        }
        let settings = text::decode(&read_small(&real).unwrap_or_default());
        let Some(line) = settings.lines().position(holds_credential) else { continue };
        let name = policy.spell(&real);
        found.push(Kind::GIT_CREDENTIAL.at(
            &Origin::at(real.display().to_string(), line + 1),
            &name,
            format!(
                "{name:?} holds what looks like a token or a password, and an agent can read it"
            ),
            "move it to a credential helper, and replace it if an agent has run here",
        ));
    }
    found
}

/// A line that is commented out is as readable as any other.
fn holds_credential(line: &str) -> bool {
    let line = line.to_ascii_lowercase();
    let has_login = line.split("://").skip(1).any(|rest| {
        let login = rest.split(['/', ' ', '"']).next().and_then(|it| it.rsplit_once('@'));
        login.is_some_and(|(login, _)| {
            login.split_once(':').is_some_and(|(_, password)| is_literal(password))
                || login.len() > MAX_USER_NAME_BYTES
                || TOKEN_PREFIXES.iter().any(|prefix| login.starts_with(prefix))
        })
    });
    let is_secret_value = line.split_once('=').is_some_and(|(key, value)| {
        let (key, value) = (key.trim(), value.trim_matches([' ', '\t', '"']));
        let names_secret =
            ["token", "pass", "password", "secret"].iter().any(|it| key.ends_with(it));
        match key.trim_start_matches(['#', ';', ' ']) {
            "extraheader" => {
                ["authorization", "token", "cookie"].iter().any(|it| value.contains(it))
            }
            "helper" => value.split_once("password=").is_some_and(|(_, rest)| is_literal(rest)),
            // It names a program.
            "askpass" => false,
            _ => names_secret && is_literal(value),
        }
    });
    has_login || is_secret_value
}

fn is_literal(value: &str) -> bool {
    let value = value.trim_start_matches(['\\', '"', '\'']);
    !value.is_empty() && !value.starts_with(['$', '!', '`', '%'])
}
