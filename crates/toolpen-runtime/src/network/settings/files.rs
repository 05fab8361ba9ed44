//! Finds each tool's user-level settings on the host, and makes the copy that the sandbox gets.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde_json::Value;
use toolpen_policy::{network::Endpoint, resolve};
use toolpen_sandbox::{InjectedFile, InjectedFiles};

use super::{
    Porter,
    keys::{self, Kind},
    on_host, reach,
    tools::{CARGO, GRADLE_SCRIPT, PNPM_INI, PNPM_YAML, TOOLS, Tool},
};

const CARGO_HOME: &str = "CARGO_HOME";
/// Only a policy that allows every public host allows this one.
const ANY_HOST: &str = "any.invalid";
const MAX_GRADLE_SCRIPTS: usize = 32;

impl Porter<'_> {
    pub(super) fn files(&mut self) {
        for tool in TOOLS {
            // The policy has chosen the file.
            if tool.variable.is_some_and(|name| self.inside(name).is_some()) {
                continue;
            }
            let Some(&name) = tool.places.last() else { continue };
            let usual = || tool.places.iter().map(|it| self.setup.policy.place_of(it)).collect();
            let sources: Vec<_> = tool.variable.and_then(on_host).map_or_else(usual, |it| vec![it]);
            let copy = self.rewrite(tool, name, &sources, self.place_inside(name), None);
            let file_variable = tool.variable.map(str::to_owned);
            self.setup.injected.files.extend(copy.map(|it| InjectedFile { file_variable, ..it }));
        }
        self.cargo(&self.setup.policy.home().join(".cargo"));
        self.gradle_scripts();
        self.pin_pnpm_store();
    }

    /// Where commands look for what is usually at `usual` under home.
    fn place_inside(&self, usual: &str) -> PathBuf {
        let in_config = usual.strip_prefix(".config/").filter(|_| !usual.contains("/pnpm/"));
        match (in_config, self.inside("XDG_CONFIG_HOME")) {
            (Some(rest), Some(config)) => config.join(rest),
            (Some(_), None) => self.setup.policy.home().join(usual),
            (None, _) => self.setup.policy.place_of(usual),
        }
    }

    fn gradle_scripts(&mut self) {
        let folder = self.setup.policy.place_of(".gradle");
        if !folder.is_dir() {
            return;
        }
        let listed = fs::read_dir(folder.join("init.d")).into_iter().flatten().flatten();
        let listed = listed.filter_map(|it| Some(format!("init.d/{}", it.file_name().to_str()?)));
        let names = ["init.gradle", "init.gradle.kts"].map(str::to_owned).into_iter().chain(listed);
        let scripts = names.filter(|it| it.ends_with(".gradle") || it.ends_with(".gradle.kts"));
        for name in scripts.take(MAX_GRADLE_SCRIPTS) {
            let (sources, usual) = ([folder.join(&name)], format!(".gradle/{name}"));
            let copy = self.rewrite(&GRADLE_SCRIPT, &usual, &sources, folder.join(name), None);
            self.setup.injected.files.extend(copy);
        }
    }

    /// pnpm leaves a store from which it cannot link to the project, and no link crosses a mount. It
    /// would then refuse a `node_modules` that the host has installed.
    fn pin_pnpm_store(&mut self) {
        let policy = &self.setup.policy;
        let home = policy.place_of(".local/share/pnpm");
        let real = resolve(&home);
        let is_in_use = |cache: &toolpen_policy::Rule| {
            cache.path() == real && (real.is_dir() || policy.awaits_cache(cache))
        };
        if !policy.grants().iter().any(is_in_use) {
            return;
        }
        let store = Value::from(home.join("store").to_string_lossy());
        for (name, key) in [(PNPM_INI, "store-dir="), (PNPM_YAML, "storeDir: ")] {
            let (place, files) = (Some(self.place_inside(name)), &mut self.setup.injected.files);
            let text = format!("{key}{store}\n");
            match files.iter_mut().find(|file| file.name == name) {
                Some(file) => file.text += &text,
                None => {
                    let name = name.to_owned();
                    files.push(InjectedFile { name, text, place, ..InjectedFile::default() });
                }
            }
        }
    }

    /// Cargo has no variable for the file alone, so its whole home follows the copy.
    fn cargo(&mut self, usual: &Path) {
        let outer = on_host(CARGO_HOME).unwrap_or_else(|| usual.to_owned());
        let inner = self.inside(CARGO_HOME).unwrap_or_else(|| usual.to_owned());
        let name = if outer.join("config").is_file() { "config" } else { "config.toml" };
        let (sources, place) = ([outer.join(name)], inner.join(name));
        let copy = self.rewrite(&CARGO, "cargo/config.toml", &sources, place, outer.parent());
        let Some(mut copy) = copy else { return self.make_room_for_crates(&inner, name) };
        let is_the_policys = inner != outer && inner != usual;
        if !is_the_policys {
            self.unset(CARGO_HOME);
            copy.folder_variable = Some(CARGO_HOME.to_owned());
        }
        self.setup.injected.files.push(copy);
    }

    /// With neither namespaces nor a broker, caches are read-only, and cargo downloads only into
    /// its home.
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
        name: &str,
        sources: &[PathBuf],
        place: PathBuf,
        base: Option<&Path>,
    ) -> Option<InjectedFile> {
        if sources.iter().all(|it| fs::symlink_metadata(it).is_err_and(|error| is_absent(&error))) {
            return None;
        }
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
                Err(error) => self.warn(source.display(), error),
            }
        }
        let mut certificates = None;
        let mut keep = |key: &str, value: &str| match keys::find(tool.keys, key)? {
            Kind::Certificates if !self.is_offline => {
                let path = base.map(|base| base.join(value).display().to_string());
                certificates = Some(self.certificates(path.as_deref().unwrap_or(value)));
                certificates.clone()
            }
            _ if is_shown => None,
            kind => self.clean(kind, value, &format!("`{key}` of {origin}")),
        };
        let text = (tool.format)(&texts.join("\n"), &mut keep);
        let text = text.inspect_err(|error| self.warn(&origin, error)).ok()?;
        if is_shown {
            // The tool reads the host's own file, which names certificates that are not there.
            let copied = certificates.filter(|path| path.contains(InjectedFiles::FOLDER))?;
            let variable = tool.certificates_variable.filter(|it| self.inside(it).is_none())?;
            self.set(variable, copied);
            return None;
        }
        let (name, place) = (name.to_owned(), Some(place));
        (!text.is_empty()).then(|| InjectedFile { name, text, place, ..InjectedFile::default() })
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
