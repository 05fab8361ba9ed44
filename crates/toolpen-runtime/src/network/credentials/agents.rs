//! The settings with which a whole agent starts inside, in place of the user's own.

use serde_json::{Value, json};
use toolpen_policy::network::Credential;
use toolpen_sandbox::InjectedFile;
use toolpen_tools::Setup;

/// A credential with an agent's name gives that agent a home. `url` is the route.
pub(super) fn configure(credential: &Credential, url: &str, setup: &mut Setup) {
    let (home, injected) = (setup.policy.home(), &mut setup.injected);
    let (name, variable, text) = match credential.name.as_str() {
        "codex" => ("codex/config.toml", "CODEX_HOME", codex(credential, url)),
        // Its first start would otherwise test a connection to its makers, and then ask for a login.
        "claude-code" => (
            "claude/.claude.json",
            "CLAUDE_CONFIG_DIR",
            json!({ "hasCompletedOnboarding": true }).to_string(),
        ),
        _ => return,
    };
    injected.files.retain(|earlier| earlier.name != name);
    injected.files.push(InjectedFile {
        name: name.to_owned(),
        text,
        place: Some(home.join(format!(".{name}"))),
        file_variable: None,
        folder_variable: Some(variable.to_owned()),
    });
}

/// Codex takes its service's URL from no variable, and its own sandbox cannot start in another.
fn codex(credential: &Credential, url: &str) -> String {
    let key = credential.token_variable.as_deref().map(Value::from);
    format!(
        "model_provider = \"toolpen\"\n\
         sandbox_mode = \"danger-full-access\"\n\
         check_for_update_on_startup = false\n\
         [model_providers.toolpen]\n\
         name = \"toolpen\"\n\
         base_url = {}\n{}",
        Value::from(url),
        key.map(|name| format!("env_key = {name}\n")).unwrap_or_default()
    )
}
