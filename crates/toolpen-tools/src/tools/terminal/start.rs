//! Finds bash, and words the failures of a command that did not start.

use std::path::Path;

use toolpen_protocol::tools::terminal::Failed;
use toolpen_sandbox::process::SpawnError;

use crate::{call::Call, outcome::Failure, shell::Context};

/// The exit code of a shell that cannot run a command.
const CANNOT_RUN: i32 = 126;

pub(super) fn find_bash<'a>(call: &Call<'a>) -> Result<&'a Path, SpawnError> {
    let missing = || std::io::Error::other("it is not on the session's PATH; install it there");
    call.session.shell.bash().ok_or_else(|| SpawnError::Execute(missing()))
}

pub(super) fn failed(error: &SpawnError, context: &Context) -> Failure {
    if let SpawnError::Directory(cause) = error {
        let complaint = format!("cannot enter {:?}: {cause}", context.cwd);
        Failure::new(format!("{complaint}; send an existing directory as `workdir`")).with(Failed {
            output: complaint,
            exit_code: CANNOT_RUN,
            status: None,
        })
    } else {
        not_run(Failure::new(format!("bash did not run: {error}")), "error")
    }
}

pub(super) fn not_run(failure: Failure, status: &'static str) -> Failure {
    failure.with(Failed { output: String::new(), exit_code: -1, status: Some(status) })
}
