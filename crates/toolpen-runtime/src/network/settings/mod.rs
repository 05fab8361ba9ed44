//! Carries the host's mirror settings and trusted certificates into a sandbox.
//!
//! Even one without a network gets the settings files, since caches are filed by the mirror's name.
//!
//! Only known keys are carried, each URL without its login or query, and of a certificate file only
//! its certificates. Nothing here writes: the sandbox puts the [`InjectedFiles`] in its own storage.

mod certificates;
mod files;
mod formats;
mod git;
pub(super) mod indexes;
mod keys;
mod reach;
mod tools;
mod urls;

use std::{
    collections::HashMap,
    env,
    fmt::Display,
    path::{Path, PathBuf},
};

use toolpen_policy::NetworkMode;
use toolpen_sandbox::InjectedFiles;
use toolpen_tools::Setup;

use self::keys::Kind;
pub(crate) use self::reach::is_writable;

/// Adds them to `setup`. What has to be left out is said on standard error.
pub(crate) fn carry(setup: &mut Setup) {
    if !setup.confined {
        return;
    }
    let is_offline = setup.policy.network().mode() == NetworkMode::None;
    let mut porter = Porter { setup, is_offline, copies: HashMap::new(), copied_bytes: 0 };
    if !is_offline {
        porter.variables();
        porter.git();
    }
    porter.files();
}

/// For a running session that gets its first host: sets the variables in `setup`, and returns the
/// files that it went without. A settings file is among them only if a variable can name it.
pub(crate) fn carry_later(setup: &mut Setup) -> InjectedFiles {
    let first = std::mem::take(&mut setup.injected);
    carry(setup);
    let mut later = std::mem::replace(&mut setup.injected, first);
    // A route may have pointed the first copy at itself.
    let has_routes = !setup.policy.network().credentials().is_empty();
    later.files.retain(|file| {
        let is_same =
            setup.injected.files.iter().any(|it| it.name == file.name && it.text == file.text);
        file.place.is_none() || (file.file_variable.is_some() && !is_same && !has_routes)
    });
    later
}

/// Whether commands get this variable of the host's, cleaned, without a line in the policy.
pub(crate) fn is_carried(name: &str, mode: NetworkMode) -> bool {
    mode != NetworkMode::None && keys::of_variable(name, mode == NetworkMode::Host).is_some()
}

struct Porter<'a> {
    setup: &'a mut Setup,
    is_offline: bool,
    /// What each certificate path is called inside, since many settings name one file.
    copies: HashMap<PathBuf, Option<String>>,
    copied_bytes: usize,
}

impl Porter<'_> {
    fn variables(&mut self) {
        let shares_network = self.setup.policy.network().mode() == NetworkMode::Host;
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        let by_policy: Vec<_> = self.setup.env.iter().cloned().filter_map(text).collect();
        for (name, value) in env::vars_os().filter_map(text) {
            let is_decided = by_policy.iter().any(|(other, _)| keys::same_variable(other, &name));
            let kind = keys::of_variable(&name, shares_network).filter(|_| !is_decided);
            if let Some(value) = kind.and_then(|kind| self.clean(kind, &value, &name)) {
                self.set(&name, value);
            }
        }
        for (name, value) in by_policy {
            if keys::of_variable(&name, false) == Some(Kind::Certificates) {
                let value = self.certificates(&value);
                self.set(&name, value);
            }
        }
    }

    /// The value as the sandbox gets it. `what` names it in a warning.
    fn clean(&mut self, kind: Kind, value: &str, what: &str) -> Option<String> {
        match kind {
            Kind::Plain => Some(value.to_owned()),
            Kind::Certificates => (!self.is_offline).then(|| self.certificates(value)),
            Kind::Text if !urls::may_hold_credentials(value) => Some(value.to_owned()),
            Kind::Text => {
                self.warn(what, "it may hold a credential; a `read` grant shows the whole file");
                None
            }
            Kind::Channels => self.clean(Kind::Urls, &urls::without_conda_token(value), what),
            Kind::Urls => urls::without_credentials(value).or_else(|| {
                let why = "its login cannot be told from its address; percent-encode the login";
                self.warn(what, why);
                None
            }),
        }
    }

    /// A sandbox without a network rarely misses a setting, so it starts without a word.
    fn warn(&self, what: impl Display, why: impl Display) {
        if !self.is_offline {
            crate::warn::warn_once(&format!("{what} is left out of the sandbox: {why}"));
        }
    }

    fn set(&mut self, name: &str, value: String) {
        self.unset(name);
        if value.contains(InjectedFiles::FOLDER) {
            self.setup.injected.variables.push((name.to_owned(), value));
        } else {
            self.setup.env.push((name.into(), value.into()));
        }
    }

    fn unset(&mut self, name: &str) {
        self.setup.env.retain(|(other, _)| other != name);
    }

    /// A variable as commands will have it.
    fn inside(&self, name: &str) -> Option<PathBuf> {
        let plain =
            self.setup.env.iter().filter_map(|(it, value)| Some((it.to_str()?, value.as_ref())));
        let copied = self.setup.injected.variables.iter();
        let mut all = plain.chain(copied.map(|(it, value)| (it.as_str(), Path::new(value))));
        all.find(|(other, _)| keys::same_variable(other, name)).map(|(_, value)| value.to_owned())
    }

    /// Expands `~/` and `${NAME}`, as some of the tools do in a path.
    fn expand(&self, path: &str) -> PathBuf {
        if let Some(rest) = path.strip_prefix("~/") {
            return self.setup.policy.home().join(rest);
        }
        let named = path.strip_prefix("${").and_then(|it| it.split_once("}/"));
        named.and_then(|(name, rest)| Some(on_host(name)?.join(rest))).unwrap_or(path.into())
    }
}

/// The absolute path in one of the host's variables.
fn on_host(name: &str) -> Option<PathBuf> {
    let value = env::var_os(name).or_else(|| env::var_os(name.to_uppercase()));
    value.map(PathBuf::from).filter(|path| path.is_absolute())
}
