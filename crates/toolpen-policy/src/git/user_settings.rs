//! Gives git in a sandbox the user's identity and ignores, wherever the host keeps them.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{config::Setting, includes::Settings, repositories::Repository};
use crate::{Access, Author, Places, Policy, Reason, Rule, RuleKind, Target, places::Anchorer};

/// A policy with this grant means to give commands the user's settings.
const SETTINGS_GRANT: &str = "~/.gitconfig";
const SYSTEM_SETTINGS: &str = "/etc/gitconfig";
/// The keys that name a file which git reads.
const FILE_KEYS: [&str; 3] = ["core.excludesfile", "core.attributesfile", "commit.template"];
/// What is taken from a file that may hold credentials.
const PLAIN_SECTIONS: &str = "user author committer core commit tag init pull push fetch merge rebase diff color filter safe";

/// What git in a sandbox needs, in order to work as it does in the workspace on the host.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct UserSettings {
    /// The global settings as one file, if git could not read them all where they are.
    pub global: Option<Vec<u8>>,
    /// The user's own patterns to ignore, if there is such a file.
    pub excludes_file: Option<String>,
    /// The same for attributes.
    pub attributes_file: Option<String>,
}

/// The system's and the user's files, as the host's git finds them.
pub(super) fn global_files(places: &Places) -> Vec<PathBuf> {
    let usual = vec![own_folder(places).join("config"), places.home.join(".gitconfig")];
    let users = variable(places, "GIT_CONFIG_GLOBAL").map_or(usual, |file| vec![file]);
    [vec![SYSTEM_SETTINGS.into()], users].concat()
}

fn own_folder(places: &Places) -> PathBuf {
    variable(places, "XDG_CONFIG_HOME").unwrap_or_else(|| places.home.join(".config")).join("git")
}

fn variable(places: &Places, name: &str) -> Option<PathBuf> {
    let (_, value) = places.variables.iter().find(|(other, _)| other == name)?;
    Some(PathBuf::from(value)).filter(|path| path.is_absolute())
}

impl Policy {
    /// What git in a sandbox needs of the user's settings.
    #[doc(hidden)]
    pub fn git_user_settings(&self) -> &UserSettings {
        &self.git.user_settings
    }

    /// The system's and the user's files of settings, as the host's git finds them.
    #[doc(hidden)]
    pub fn git_global_files(&self) -> Vec<PathBuf> {
        self.git.global_files.iter().map(PathBuf::from).collect()
    }

    pub(super) fn account_for_user_settings(&mut self, global: &Settings, anchorer: &mut Anchorer) {
        let repository = Repository::at(&self.workspace.join(".git"));
        let settings = global.clone().and(repository.settings_files());
        let in_effect = settings.in_effect(&repository.directory);
        let named = |key, default| {
            let last = settings.paths(key).filter(|(file, _)| in_effect[*file]).last();
            let file = last.map_or_else(|| own_folder(anchorer.places).join(default), |it| it.1);
            let real = self.workspace.join(file).canonicalize().ok().filter(|it| it.is_file());
            real?.into_os_string().into_string().ok()
        };
        self.git.user_settings = UserSettings {
            global: None,
            excludes_file: named("core.excludesfile", "ignore"),
            attributes_file: named("core.attributesfile", "attributes"),
        };
        let is_for_git = |it: &&Rule| it.text == SETTINGS_GRANT && it.author == Author::Shipped;
        let Some(grant) = self.grants.iter().find(is_for_git).cloned() else { return };
        let is_users = self.grant_what_they_name(global, &grant, anchorer);
        self.git.user_settings.global = self.flattened(global, &in_effect, &is_users, anchorer);
    }

    /// Returns, for each file, whether it is the user's own choice that git reads it. An agent that
    /// can write settings must not thereby choose what it reads.
    fn grant_what_they_name(
        &mut self,
        global: &Settings,
        grant: &Rule,
        anchorer: &mut Anchorer,
    ) -> Vec<bool> {
        let (mut is_users, mut named) = (Vec::<bool>::new(), Vec::new());
        for (number, file) in global.files.iter().enumerate() {
            let is_chosen = file.included_by.is_none_or(|by| is_users[by]);
            is_users.push(is_chosen && self.is_beyond_agents(&file.path, anchorer));
            // A user's name is often in an included file. So, often, are tokens.
            if is_users[number] && file.included_by.is_some() && !holds_credentials(global, number)
            {
                named.push(file.path.clone());
            }
        }
        let files = FILE_KEYS.into_iter().flat_map(|key| global.paths(key));
        named.extend(files.filter(|(file, _)| is_users[*file]).map(|(_, path)| path));
        for path in named.into_iter().filter(|it| it.is_absolute() && it.is_file()) {
            let (pattern, links) = anchorer.pattern(&path, "", Vec::new());
            let text = format!("{} (named by {SETTINGS_GRANT})", path.display());
            let rule = Rule { text, pattern, links, ..grant.clone() };
            let reason = self.decide(Access::Read, Target::file(rule.path())).reason;
            if matches!(reason, Reason::NotGranted | Reason::PrivateTmp) && rule.path().exists() {
                self.grants.push(rule);
            }
        }
        is_users
    }

    fn is_beyond_agents(&self, path: &Path, anchorer: &mut Anchorer) -> bool {
        let (real, links) = anchorer.resolver.trace(path);
        let writable = self.grants.iter().filter(|it| it.kind == RuleKind::Write).map(Rule::path);
        writable.chain([&*self.workspace]).all(|folder| {
            !real.starts_with(folder) && !links.iter().any(|link| link.path.starts_with(folder))
        })
    }

    /// `None` if git in a sandbox finds the same settings by itself.
    fn flattened(
        &self,
        global: &Settings,
        in_effect: &[bool],
        is_users: &[bool],
        anchorer: &mut Anchorer,
    ) -> Option<Vec<u8>> {
        let mut is_needed = variable(anchorer.places, "GIT_CONFIG_GLOBAL").is_some();
        // For each file: whether it is carried, and if so, whether whole.
        let mut carried = vec![None; global.files.len()];
        let files = global.files.iter().enumerate().skip(1);
        for (number, file) in files.filter(|(number, file)| file.exists && in_effect[*number]) {
            let (real, links) = anchorer.resolver.trace(&file.path);
            let reason = self.decide(Access::Read, Target::file(&real)).reason;
            let is_granted = matches!(reason, Reason::Granted(_));
            is_needed |= !is_granted || (!links.is_empty() && !is_users[number]);
            carried[number] = match reason {
                Reason::Restricted(_) => None,
                _ if is_granted => Some(true),
                _ => is_users[number].then(|| !holds_credentials(global, number)),
            };
        }
        let is_plain = |setting: &Setting| {
            PLAIN_SECTIONS.split(' ').any(|section| section.as_bytes() == setting.parts().0)
                && !may_be_credential(setting)
        };
        let entries = global.entries.iter().filter(|(file, setting)| {
            carried[*file].is_some_and(|is_whole| is_whole || is_plain(setting))
        });
        is_needed.then(|| entries.flat_map(|(_, setting)| setting.to_text()).collect())
    }
}

/// Comments count too, since a grant shows them.
fn holds_credentials(settings: &Settings, file: usize) -> bool {
    super::read_small(&settings.files[file].path).is_ok_and(|text| mentions_credentials(&text))
}

fn may_be_credential(setting: &Setting) -> bool {
    match setting.parts() {
        (b"user", _, name) => !matches!(name, b"name" | b"email" | b"signingkey"),
        _ => mentions_credentials(&setting.to_text()),
    }
}

fn mentions_credentials(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text).to_lowercase();
    let has_user_in_url =
        |line: &str| line.split_once("://").is_some_and(|(_, rest)| rest.contains('@'));
    ["token", "pass", "secret", "extraheader", "oauth"].iter().any(|word| text.contains(word))
        || text.lines().any(has_user_in_url)
}
