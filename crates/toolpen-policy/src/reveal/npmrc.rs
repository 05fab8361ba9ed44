//! Tells the settings of an `.npmrc` that hold no secret, by an allow list.

use super::Shown;

/// Settings of npm and pnpm that hold no credential, name no file of the host and start no program.
const HARMLESS: &str = "audit audit-level auto-install-peers before color dedupe-peer-dependents \
    enable-pre-post-scripts engine-strict fetch-retries fetch-timeout foreground-scripts \
    format-package-lock frozen-lockfile fund git-tag-version hoist hoist-pattern ignore-scripts \
    ignore-workspace-root-check include include-workspace-root inject-workspace-packages \
    install-links install-strategy legacy-peer-deps link-workspace-packages lockfile \
    lockfile-version loglevel manage-package-manager-versions min-release-age minimum-release-age \
    node-linker offline omit omit-lockfile-registry-resolved package-import-method package-lock \
    package-manager-strict prefer-dedupe prefer-frozen-lockfile prefer-offline \
    prefer-workspace-packages progress public-hoist-pattern recursive-install resolution-mode save \
    save-dev save-exact save-prefix save-workspace-protocol shamefully-hoist shared-workspace-lockfile \
    shell-emulator side-effects-cache strict-peer-dependencies strict-peer-deps strict-ssl tag \
    tag-version-prefix update-notifier use-node-version verify-deps-before-run workspaces-update";
/// A comment with one of these may be about a credential, and hold it.
const ABOUT_CREDENTIALS: [&str; 7] = ["token", "pass", "secret", "auth", "key", "login", "cred"];
const LONGEST_WORD: usize = 24;

/// Whether `key` is a harmless setting with a `value` that suits one.
pub fn is_harmless(key: &str, value: &str) -> bool {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "\"'*@/!^~.:_- ".contains(it);
    let key = key.strip_suffix("[]").unwrap_or(key);
    HARMLESS.split(' ').any(|known| known == key) && value.chars().all(is_plain)
}

fn is_registry(key: &str, value: &str) -> bool {
    let scope = key.strip_prefix('@').and_then(|it| it.strip_suffix(":registry"));
    let is_name = |name: &str| name.chars().all(|it| it.is_alphanumeric() || "._-".contains(it));
    // Some registries take a token as a part of the path, where it would be a long word.
    let has_token = value.split(['/', '.', '-']).any(|word| word.len() >= 20);
    (key == "registry" || scope.is_some_and(is_name))
        && !value.contains(['@', '?', '$', ' ', '\t'])
        && !has_token
}

/// Short words without digits, among which no token fits.
fn is_prose(comment: &str) -> bool {
    let is_word = |word: &str| {
        word.len() <= LONGEST_WORD
            && word.chars().all(|it| it.is_alphabetic() || "#;.,'`()-".contains(it))
    };
    let lower = comment.to_lowercase();
    comment.split_whitespace().all(is_word)
        && !ABOUT_CREDENTIALS.iter().any(|it| lower.contains(it))
}

pub(super) fn shown(text: &str) -> Shown {
    let (mut kept, mut is_whole) = (String::new(), true);
    for line in text.split(['\n', '\r']).map(str::trim) {
        if line.starts_with('[') {
            // The keys of a section are no settings of npm's.
            return Shown::Lines(kept);
        }
        let (setting, comment) = line.split_at(line.find(['#', ';']).unwrap_or(line.len()));
        let entry = setting.split_once('=').map(|(key, value)| (key.trim(), value.trim()));
        if entry.is_some_and(|(key, value)| is_harmless(key, value) || is_registry(key, value)) {
            kept.extend([setting.trim_end(), "\n"]);
        } else {
            is_whole &= setting.is_empty();
        }
        is_whole &= is_prose(comment);
    }
    if is_whole { Shown::Whole } else { Shown::Lines(kept) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anything_but_known_settings_and_prose_is_left_out() {
        let settings = "save-exact = true\n@a:registry=https://example.com/npm/\n";
        assert_eq!(shown(&format!("# Pin each version.\r\n{settings}")), Shown::Whole);
        for line in [
            "//example.com/:_authToken=x",
            "#//example.com/:_authToken=x",
            "; npm_a1b2c3",
            "# the password is swordfish",
            "registry=https://me:x@example.com",
            "registry=https://example.com/a1b2c3d4e5f6a7b8c9d0e1/me",
            "tag=${NPM_TOKEN}",
            "script-shell=./run",
            "[a]\nfund=false",
            "x",
        ] {
            assert_eq!(
                shown(&format!("{settings}{line}")),
                Shown::Lines(settings.into()),
                "{line}"
            );
        }
    }
}
