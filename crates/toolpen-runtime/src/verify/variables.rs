//! Probes which of the host's variables a command has.

use std::env;

use toolpen_policy::Policy;
use toolpen_protocol::Job;
use toolpen_review::verify::{Probe, Status};

use super::sandbox::Sandbox;
use crate::Error;

/// toolpen or bash gives these values of its own, so their presence says nothing.
const SET_INSIDE: &[&str] = &[
    "PAGER",
    "GIT_PAGER",
    "MANPAGER",
    "EDITOR",
    "GIT_EDITOR",
    "GIT_SEQUENCE_EDITOR",
    "GIT_TERMINAL_PROMPT",
    "SSH_ASKPASS_REQUIRE",
    "PIP_NO_INPUT",
    "DEBIAN_FRONTEND",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "_",
    "TMPDIR",
    "TAR_OPTIONS",
    "XDG_CACHE_HOME",
    "PIP_CACHE_DIR",
    "npm_config_cache",
];

/// Which of the host's variables a real command has. Only names are asked for.
pub(super) async fn variables(policy: &Policy, sandbox: &Sandbox) -> Result<Vec<Probe>, Error> {
    let probe = |name: &str, expected, seen| {
        Probe::new("env".to_owned(), "env", name.to_owned(), expected, seen)
    };
    let arguments = [("command".to_owned(), "compgen -e".into())].into_iter().collect();
    let result = sandbox.run(Job::Tool { name: "terminal".to_owned(), arguments }).await?;
    let Some(output) = result["output"].as_str().filter(|_| result["exit_code"] == 0) else {
        return Ok(vec![
            probe("*", false, None).because(Status::Untested, "bash does not run in this sandbox"),
        ]);
    };
    let listed = policy.environment(env::vars_os());
    let is_shell_name = |name: &str| {
        name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && name.starts_with(|first: char| !first.is_ascii_digit())
    };
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let names = names.filter(|name| is_shell_name(name) && !SET_INSIDE.contains(&name.as_str()));
    // toolpen passes its own settings to git in these.
    let names = names.filter(|name| !name.starts_with("GIT_CONFIG_"));
    let names =
        names.filter(|name| !crate::network::settings::is_carried(name, policy.network().mode()));
    let names = names.filter(|name| !sandbox.own_variables.contains(name));
    let probes = names.map(|name| {
        let expected = listed.iter().any(|(it, _)| *it == *name);
        probe(&name, expected, Some(output.lines().any(|line| line == name)))
    });
    Ok(probes.collect())
}
