//! The indexes that pip and npm are set to use, wherever that is said. They have no logins.

use std::{collections::BTreeMap, env, path::PathBuf};

use toolpen_policy::{Policy, text};

use super::{
    formats::{self, Format},
    on_host, reach, urls,
};

/// URLs, by the name of the variable that overrides their setting.
pub(in crate::network) fn of_pip(policy: &Policy) -> BTreeMap<String, String> {
    let config = on_host("XDG_CONFIG_HOME").unwrap_or_else(|| policy.home().join(".config"));
    let usual =
        ["/etc/pip.conf".into(), policy.home().join(".pip/pip.conf"), config.join("pip/pip.conf")];
    let files = usual.into_iter().chain(on_host("PIP_CONFIG_FILE"));
    let mut found = settings(policy, files, formats::pip, "pip_");
    found.retain(|key, _| matches!(key.as_str(), "index-url" | "extra-index-url" | "find-links"));
    let variable = |key: String| format!("PIP_{}", key.to_uppercase().replace('-', "_"));
    found.into_iter().map(|(key, urls)| (variable(key), urls)).collect()
}

/// URLs, by `registry` or `@scope:registry`.
pub(in crate::network) fn of_npm(policy: &Policy) -> BTreeMap<String, String> {
    let users = on_host("npm_config_userconfig").unwrap_or_else(|| policy.home().join(".npmrc"));
    let files = [users, policy.workspace().join(".npmrc")];
    let mut found = settings(policy, files, formats::npm, "npm_config_");
    found
        .retain(|key, _| key == "registry" || (key.starts_with('@') && key.ends_with(":registry")));
    found
}

/// A later file beats an earlier one, and a variable with `prefix` beats them all.
fn settings(
    policy: &Policy,
    files: impl IntoIterator<Item = PathBuf>,
    format: Format,
    prefix: &str,
) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    for text in files
        .into_iter()
        .filter(|it| reach::users_deny(policy, it).is_none())
        .flat_map(|it| text::read(&it))
    {
        // The program itself will say what is wrong with its file.
        let _ = format(&text, &mut |key, value| {
            found.insert(key.to_owned(), value.to_owned()).and(None)
        });
    }
    let of_host =
        env::vars_os().filter_map(|(name, it)| name.into_string().ok().zip(it.into_string().ok()));
    for (name, value) in of_host.chain(policy.fixed_variables().clone()) {
        let key = name.to_lowercase().strip_prefix(prefix).map(|key| key.replace('_', "-"));
        found.extend(key.map(|key| (key, value)));
    }
    found.into_iter().filter_map(|(key, it)| Some((key, urls::without_credentials(&it)?))).collect()
}
