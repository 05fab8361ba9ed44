//! The directory, the variables and the functions of one program.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use super::definitions::Definitions;

pub(super) type Environment = BTreeMap<OsString, OsString>;

/// Where a program starts or ends, and with which variables.
#[derive(Clone, PartialEq)]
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
