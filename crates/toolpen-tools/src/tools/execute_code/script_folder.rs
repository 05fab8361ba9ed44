//! The folder of one script, outside the workspace. Tracebacks and multiprocessing need real files.

use std::{
    ffi::OsString,
    fs::{self, DirBuilder},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use super::{mailbox::Mailbox, opened::Report};
use crate::shell::Context;

const RUNNER_FILE: &str = "runner.py";
const SCRIPT_FILE: &str = "script.py";
const REPORT_FILE: &str = "opened";
const MODULES: &str = "modules";

/// Dropping it deletes the folder.
pub(super) struct ScriptFolder {
    folder: TempDir,
    pub report: Report,
    pub mailbox: Mailbox,
}

impl ScriptFolder {
    pub(super) fn new(scratch: &Path) -> io::Result<Self> {
        // A command may have emptied /tmp.
        DirBuilder::new().recursive(true).mode(0o700).create(scratch)?;
        let folder = TempDir::with_prefix_in("code-", scratch)?;
        let path = |name| folder.path().join(name);
        fs::write(path(RUNNER_FILE), include_str!("runner.py"))?;
        fs::create_dir(path(MODULES))?;
        fs::write(path(MODULES).join("hermes_tools.py"), include_str!("hermes_tools.py"))?;
        let report = Report::create(&path(REPORT_FILE))?;
        let mailbox = Mailbox::create(&path("mailbox"))?;
        Ok(Self { folder, report, mailbox })
    }

    /// Saves the script. It fails if a command has emptied the folder meanwhile.
    pub(super) fn put(&self, code: &str) -> io::Result<()> {
        let path = |name| self.folder.path().join(name);
        fs::metadata(path(MODULES).join("hermes_tools.py"))?;
        fs::write(path(SCRIPT_FILE), code)
    }

    /// Makes an empty directory for the script to work in.
    pub(super) fn empty_directory(&self) -> io::Result<PathBuf> {
        let path = self.folder.path().join("work");
        fs::create_dir(&path).map(|()| path)
    }

    /// Lets the script, and any Python that it starts, import `hermes_tools`.
    pub(super) fn offer_modules(&self, context: &mut Context) {
        let mut path = self.folder.path().join(MODULES).into_os_string();
        if let Some(rest) = context.var("PYTHONPATH").filter(|rest| !rest.is_empty()) {
            path.push(":");
            path.push(rest);
        }
        context.env.insert("PYTHONPATH".into(), path);
    }

    /// What Python is given to run the script, for which a spare one will `wait` so many seconds.
    pub(super) fn arguments(&self, wait: u64) -> [OsString; 4] {
        let path = |name| self.folder.path().join(name).into();
        [path(RUNNER_FILE), wait.to_string().into(), path(REPORT_FILE), path(SCRIPT_FILE)]
    }
}
