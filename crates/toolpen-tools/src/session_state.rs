//! What all the calls of one session share inside the worker.

use std::{path::PathBuf, sync::Arc};

use toolpen_policy::{Guarantee, Policy};
use toolpen_protocol::Settings;
use toolpen_sandbox::{Latest, Watchdog};

use crate::{
    files::FileState,
    host::Notices,
    shell::{Jobs, OutputFiles, ShellState, Spare, SpareBash, Transcript},
    tools::SparePython,
    uploads::Uploads,
};

pub(crate) struct SessionState {
    /// Already adapted to the backend: on `local`, only its denies and protects refuse.
    pub policy: Latest<Policy>,
    pub settings: Settings,
    /// A private folder outside the workspace that the file tools can read. It ends with the session.
    pub scratch: PathBuf,
    pub shell: ShellState,
    pub jobs: Jobs,
    pub output_files: Arc<OutputFiles>,
    pub spare_bash: Spare<SpareBash>,
    pub spare_python: Spare<SparePython>,
    pub files: FileState,
    pub uploads: Uploads,
    pub notices: Notices,
    /// Whether the backend is `sandbox`.
    pub confined: bool,
    /// The optional guarantees that this host cannot give.
    pub missing: Vec<Guarantee>,
    /// Holds the policy's limits, if it has any.
    pub watchdog: Option<Watchdog>,
}

impl SessionState {
    /// An empty record for one program's output.
    pub(crate) fn transcript(&self) -> Transcript {
        Transcript::new(Arc::clone(&self.output_files), self.scratch.clone())
    }
}
