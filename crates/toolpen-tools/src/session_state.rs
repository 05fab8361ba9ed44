//! What all the calls of one session share inside the worker.

use std::path::PathBuf;

use toolpen_policy::{Guarantee, Policy};

use crate::{
    Settings,
    files::FileState,
    host::Notices,
    shell::{ShellState, Spare, SpareBash},
    tools::SparePython,
};

pub(crate) struct SessionState {
    /// Already adapted to the backend: on `local`, only its denies and protects refuse.
    pub policy: Policy,
    pub settings: Settings,
    /// A private folder outside the workspace that the file tools can read. It ends with the session.
    pub scratch: PathBuf,
    pub shell: ShellState,
    pub spare_bash: Spare<SpareBash>,
    pub spare_python: Spare<SparePython>,
    pub files: FileState,
    pub notices: Notices,
    /// Whether the backend is `sandbox`.
    pub confined: bool,
    /// The optional guarantees that this host cannot give.
    pub missing: Vec<Guarantee>,
}
