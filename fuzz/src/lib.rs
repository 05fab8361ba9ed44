//! What the fuzz targets share.

pub mod network;

use std::{fs, path::PathBuf};

use toolpen_policy::{Places, Policy};

/// The workspace of [`policy`]. It does not exist.
pub const WORKSPACE: &str = "/nowhere/work";

/// The policy that has `body` after its version.
pub fn policy(body: &str) -> Policy {
    let scratch = tempfile::tempdir().unwrap();
    fs::write(scratch.path().join("policy.toml"), format!("version = 1\n{body}")).unwrap();
    Policy::load("policy.toml", scratch.path(), &Places::new(WORKSPACE, "/nowhere/home")).unwrap()
}

/// A new folder that holds these folders. It outlives the run, so that a failure can be looked at.
pub fn scratch_with(folders: &[&str]) -> PathBuf {
    let top = tempfile::tempdir().unwrap().keep().canonicalize().unwrap();
    for folder in folders {
        fs::create_dir_all(top.join(folder)).unwrap();
    }
    top
}
