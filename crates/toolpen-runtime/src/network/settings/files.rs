//! Finds each tool's user-level settings on the host, and makes the copy that the sandbox gets.

use std::{
    io,
    path::{Path, PathBuf},
};

use toolpen_policy::network::Endpoint;
use toolpen_sandbox::{InjectedFile, InjectedFiles};

use super::{
    Porter,
    formats::{self, Format},
    keys::{self, Keys, Kind},
    on_host, reach, warn,
};

const CARGO_HOME: &str = "CARGO_HOME";
/// Only a policy that allows every public host allows this one.
const ANY_HOST: &str = "any.invalid";

struct Tool {
    /// The copy's name, where it cannot be in its usual place.
    name: &'static str,
    format: Format,
    keys: Keys,
    /// Tells the tool where its settings are.
    variable: &'static str,
    /// Overrides the certificates that its settings name.
    certificates_variable: Option<&'static str>,
}

const PIP: Tool = Tool {
    name: "pip.conf",
    format: formats::pip,
    keys: keys::PIP,
    variable: "PIP_CONFIG_FILE",
    certificates_variable: Some("PIP_CERT"),
};
const NPM: Tool = Tool {
    name: "npmrc",
    format: formats::npm,
    keys: keys::NPM,
    variable: "npm_config_userconfig",
    certificates_variable: Some("npm_config_cafile"),
};
const UV: Tool = Tool {
    name: "uv.toml",
    format: formats::toml,
    keys: keys::UV,
    variable: "UV_CONFIG_FILE",
    certificates_variable: None,
};
const GO: Tool = Tool {
    name: "go.env",
    format: formats::go,
    keys: keys::GO,
    variable: "GOENV",
    certificates_variable: None,
};
const CARGO: Tool = Tool {
    name: "cargo/config.toml",
    format: formats::toml,
    keys: keys::CARGO,
    variable: CARGO_HOME,
    certificates_variable: Some("CARGO_HTTP_CAINFO"),
};

impl Porter<'_> {
    pub(super) fn files(&mut self) {
        let home = self.setup.policy.home().to_owned();
        let config = |folder: Option<PathBuf>| folder.unwrap_or_else(|| home.join(".config"));
        let (outer, inner) =
            (config(on_host("XDG_CONFIG_HOME")), config(self.inside("XDG_CONFIG_HOME")));
        let in_config = |name| (vec![outer.join(name)], inner.join(name));
        let (mut pip, pip_place) = in_config("pip/pip.conf");
        pip.insert(0, home.join(".pip/pip.conf"));
        for (tool, (usual, place)) in [
            (PIP, (pip, pip_place)),
            (NPM, (vec![home.join(".npmrc")], home.join(".npmrc"))),
            (UV, in_config("uv/uv.toml")),
            (GO, in_config("go/env")),
        ] {
            // Otherwise the policy has chosen the file.
            if self.inside(tool.variable).is_none() {
                let sources = on_host(tool.variable).map_or(usual, |named| vec![named]);
                let copy = self.rewrite(&tool, &sources, place, None);
                let file_variable = Some(tool.variable.to_owned());
                self.setup
                    .injected
                    .files
                    .extend(copy.map(|it| InjectedFile { file_variable, ..it }));
            }
        }
        self.cargo(&home.join(".cargo"));
    }

    /// Cargo has no variable for the file alone, so its whole home follows the copy.
    fn cargo(&mut self, usual: &Path) {
        let outer = on_host(CARGO_HOME).unwrap_or_else(|| usual.to_owned());
        let inner = self.inside(CARGO_HOME).unwrap_or_else(|| usual.to_owned());
        let name = if outer.join("config").is_file() { "config" } else { "config.toml" };
        let copy = self.rewrite(&CARGO, &[outer.join(name)], inner.join(name), outer.parent());
        let Some(mut copy) = copy else { return self.make_room_for_crates(&inner, name) };
        let is_the_policys = inner != outer && inner != usual;
        if !is_the_policys {
            self.unset(CARGO_HOME);
            copy.folder_variable = Some(CARGO_HOME.to_owned());
        }
        self.setup.injected.files.push(copy);
    }

    /// Without namespaces caches are read-only, and cargo downloads only into its home.
    fn make_room_for_crates(&mut self, cargo_home: &Path, settings: &str) {
        let (policy, settings) = (&self.setup.policy, cargo_home.join(settings));
        let any = Endpoint::parse(ANY_HOST, 443);
        let may_download = any.is_ok_and(|any| policy.network().check(&any).is_ok());
        let is_in_use = reach::is_writable(policy, &cargo_home.join("registry"))
            || (settings.exists() && reach::is_visible(policy, &settings));
        if may_download && !is_in_use {
            let variable = (CARGO_HOME.to_owned(), format!("{}/cargo", InjectedFiles::FOLDER));
            self.setup.injected.variables_in_place.push(variable);
        }
    }

    /// One copy of `sources`, of which the last wins. Relative paths in them start from `base`.
    fn rewrite(
        &mut self,
        tool: &Tool,
        sources: &[PathBuf],
        place: PathBuf,
        base: Option<&Path>,
    ) -> Option<InjectedFile> {
        let is_shown = place.exists() && reach::is_visible(&self.setup.policy, &place);
        let (mut texts, mut origin) = (Vec::new(), String::new());
        for source in sources {
            let text = reach::read(&self.setup.policy, source).and_then(|text| {
                (tool.format)(&text, &mut |_, _| None).map_err(io::Error::other).map(|_| text)
            });
            match text {
                Ok(text) => {
                    texts.push(text);
                    origin = source.display().to_string();
                }
                Err(error) if is_shown || is_absent(&error) => {}
                Err(error) => warn(source.display(), error),
            }
        }
        let mut certificates = None;
        let mut keep = |key: &str, value: &str| match keys::find(tool.keys, key)? {
            Kind::Certificates => {
                let path = base.map(|base| base.join(value).display().to_string());
                certificates = Some(self.certificates(path.as_deref().unwrap_or(value)));
                certificates.clone()
            }
            _ if is_shown => None,
            kind => self.clean(kind, value, &format!("`{key}` of {origin}")),
        };
        let text = (tool.format)(&texts.join("\n"), &mut keep);
        let text = text.inspect_err(|error| warn(&origin, error)).ok()?;
        if is_shown {
            // The tool reads the host's own file, which names certificates that are not there.
            let copied = certificates.filter(|path| path.contains(InjectedFiles::FOLDER))?;
            let variable = tool.certificates_variable.filter(|it| self.inside(it).is_none())?;
            self.set(variable, copied);
            return None;
        }
        let (name, place) = (tool.name.to_owned(), Some(place));
        (!text.is_empty()).then(|| InjectedFile { name, text, place, ..InjectedFile::default() })
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
