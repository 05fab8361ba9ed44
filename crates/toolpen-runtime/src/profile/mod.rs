//! Profiles: data directories that hold a `config.yaml` and a `SOUL.md`. The layout is Hermes'.

mod file;

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::Serialize;

pub(crate) use self::file::ProfileFile;
use self::file::read_setting_file;
use crate::{
    Error, Options, Sourced,
    config::{absolute, home_directory},
};

/// The profile that is the home itself.
const DEFAULT: &str = "default";
const ACTIVE_FILE: &str = "active_profile";
const HOME_VARIABLES: [&str; 2] = ["TOOLPEN_HOME", "HERMES_HOME"];
const NEW_CONFIG: &str = "\
toolpen:
  version: 1
  backend: sandbox     # or local, which confines nothing
  policy: workspace    # a shipped name, or a file relative to this folder
  cwd: .               # where tools start; \".\" is the launch directory
";

/// A toolpen or Hermes home, and the profiles in it.
#[derive(Clone, Debug)]
pub struct Profiles {
    pub(crate) root: Sourced<PathBuf>,
    /// The home was named as `<root>/profiles/<name>`, which chooses that profile.
    named_by_home: Option<String>,
}

/// One profile.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// `default` for the home itself.
    pub name: String,
    /// Its data directory. It is not a working directory.
    pub path: PathBuf,
}

impl Profiles {
    /// The home in `options`, else in `TOOLPEN_HOME`, else in `HERMES_HOME`, else `~/.toolpen`.
    pub fn find(options: &Options) -> Result<Self, Error> {
        let flag = options.home.clone().map(|home| Sourced::new(home, "--home"));
        let Sourced { value: home, source } = match flag.or_else(|| homes_in_variables().next()) {
            Some(named) => Sourced::new(absolute(&named.value)?, named.source),
            None => Sourced::new(home_directory()?.join(".toolpen"), "default"),
        };
        if home.exists() && !home.is_dir() {
            return Err(Error::Config(format!("{source}: {home:?} is not a directory; name one")));
        }
        let root = root_of(&home).to_owned();
        let name = home.file_name().filter(|_| root != home);
        let named_by_home = name.map(|name| name.to_string_lossy().into_owned());
        Ok(Self { root: Sourced::new(root, source), named_by_home })
    }

    /// Every profile, `default` first.
    pub fn list(&self) -> Vec<Profile> {
        let entries =
            fs::read_dir(self.root.value.join("profiles")).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.path().is_dir());
        let mut names: Vec<_> =
            folders.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.retain(|name| is_valid(name) && name != DEFAULT);
        names.sort();
        [DEFAULT]
            .into_iter()
            .chain(names.iter().map(String::as_str))
            .map(|name| self.at(name))
            .collect()
    }

    /// The profile `name`, else the one that the home names, else the active one, else `default`.
    pub fn select(&self, name: Option<&str>) -> Result<Sourced<Profile>, Error> {
        let chosen = match (name, &self.named_by_home) {
            (Some(name), _) => Sourced::new(name.to_owned(), "--profile"),
            (None, Some(name)) => Sourced::new(name.clone(), &self.root.source),
            (None, None) => self.active()?,
        };
        match self.existing(&chosen.value) {
            Ok(profile) => Ok(Sourced::new(profile, chosen.source)),
            Err(problem) => Err(Error::Config(format!("{}: {problem}", chosen.source))),
        }
    }

    /// Makes a profile, with a `config.yaml` that spells out the defaults.
    pub fn create(&self, name: &str) -> Result<Profile, Error> {
        if !is_valid(name) {
            return Err(Error::Config(format!(
                "{name:?} cannot name a profile; use up to 64 of a-z, 0-9, - and _, starting with a \
                 letter or digit"
            )));
        }
        let profile = self.at(name);
        if name == DEFAULT || profile.path.exists() {
            let problem = format!("the profile {name:?} exists already, at {:?}", profile.path);
            return Err(Error::Config(format!("{problem}; choose another name")));
        }
        let write = || {
            fs::create_dir_all(&profile.path)?;
            fs::write(profile.path.join("config.yaml"), NEW_CONFIG)
        };
        write().map_err(|error| unwritable(&profile.path, &error))?;
        Ok(profile)
    }

    /// Makes `name` the profile that is used when none is named.
    pub fn activate(&self, name: &str) -> Result<Profile, Error> {
        let profile = self.existing(name).map_err(Error::Config)?;
        let root = &self.root.value;
        let write = || {
            fs::create_dir_all(root)?;
            let mut file = tempfile::NamedTempFile::new_in(root)?;
            writeln!(file, "{}", profile.name)?;
            file.persist(root.join(ACTIVE_FILE)).map(drop).map_err(io::Error::from)
        };
        write().map_err(|error| unwritable(root, &error))?;
        Ok(profile)
    }

    /// This home and those in the environment: an agent may read the secrets of none of them.
    pub(crate) fn roots_to_guard(&self) -> impl Iterator<Item = PathBuf> {
        let others = homes_in_variables().filter_map(|home| absolute(&home.value).ok());
        others.map(|home| root_of(&home).to_owned()).chain([self.root.value.clone()])
    }

    pub(crate) fn is_from_hermes(&self) -> bool {
        let is_this_home = |home: Sourced<PathBuf>| {
            absolute(&home.value).is_ok_and(|home| root_of(&home) == self.root.value)
        };
        self.root.value.ends_with(".hermes")
            || homes_in_variables().filter(|home| home.source == "HERMES_HOME").any(is_this_home)
    }

    fn active(&self) -> Result<Sourced<String>, Error> {
        let path = self.root.value.join(ACTIVE_FILE);
        let text = read_setting_file(&path)?.unwrap_or_default();
        Ok(match text.trim() {
            "" => Sourced::new(DEFAULT.to_owned(), "default"),
            name => Sourced::new(name.to_owned(), format!("{}:1", path.display())),
        })
    }

    fn existing(&self, name: &str) -> Result<Profile, String> {
        let profile = self.at(&name.to_ascii_lowercase());
        if profile.name == DEFAULT || (is_valid(&profile.name) && profile.path.is_dir()) {
            return Ok(profile);
        }
        let names: Vec<_> = self.list().into_iter().map(|profile| profile.name).collect();
        Err(format!(
            "there is no profile {name:?} in {:?}; choose one of: {} (with -p, or `toolpen profile use`), or run `toolpen profile create`",
            self.root.value,
            names.join(", ")
        ))
    }

    fn at(&self, name: &str) -> Profile {
        let root = &self.root.value;
        let path = if name == DEFAULT { root.clone() } else { root.join("profiles").join(name) };
        Profile { name: name.to_owned(), path }
    }
}

fn homes_in_variables() -> impl Iterator<Item = Sourced<PathBuf>> {
    HOME_VARIABLES.into_iter().filter_map(|name| {
        env::var_os(name)
            .filter(|home| !home.is_empty())
            .map(|home| Sourced::new(home.into(), name))
    })
}

fn root_of(home: &Path) -> &Path {
    home.parent()
        .filter(|parent| parent.ends_with("profiles"))
        .and_then(Path::parent)
        .unwrap_or(home)
}

fn is_valid(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= 64
        && name.starts_with(plain)
        && name.chars().all(|c| plain(c) || c == '-' || c == '_')
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::Config(format!("cannot write in {path:?}: {error}; choose another --home"))
}
