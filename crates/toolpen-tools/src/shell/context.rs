//! The directory, the variables and the functions of one program.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};

use super::definitions::{Definitions, Name};

pub(super) type Environment = BTreeMap<OsString, OsString>;

/// Where a program starts or ends, and with which variables.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
#[serde(from = "Saved", into = "Saved")]
pub(crate) struct Context {
    pub cwd: PathBuf,
    pub env: Environment,
    /// Only bash gets these.
    pub definitions: Definitions,
}

impl Context {
    pub(crate) fn new(cwd: PathBuf, env: Environment) -> Self {
        Self { cwd, env, definitions: Definitions::default() }
    }

    pub(crate) fn var(&self, name: &str) -> Option<&OsStr> {
        self.env.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// The environment for a program that starts here. `PWD` keeps the links in the path as typed.
    pub(crate) fn program_env(&self) -> Vec<(OsString, OsString)> {
        let mut env = self.env.clone();
        env.insert("PWD".into(), self.cwd.clone().into());
        env.into_iter().collect()
    }
}

/// As lists, since JSON's keys and paths are text, and these are any bytes.
#[derive(Deserialize, Serialize)]
struct Saved(OsString, Vec<(OsString, OsString)>, Vec<(Name, Vec<u8>)>);

impl From<Context> for Saved {
    fn from(Context { cwd, env, definitions }: Context) -> Self {
        Self(cwd.into(), Vec::from_iter(env), Vec::from_iter(BTreeMap::clone(&definitions.0)))
    }
}

impl From<Saved> for Context {
    fn from(Saved(cwd, env, definitions): Saved) -> Self {
        let definitions = Definitions(BTreeMap::from_iter(definitions).into());
        Self { cwd: cwd.into(), env: BTreeMap::from_iter(env), definitions }
    }
}
