//! The directory and the variables of one program.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::PathBuf,
};

pub(super) type Environment = BTreeMap<OsString, OsString>;

/// Where a program starts or ends, and with which variables.
#[derive(Clone, PartialEq)]
pub(crate) struct Context {
    pub cwd: PathBuf,
    pub env: Environment,
}

impl Context {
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
