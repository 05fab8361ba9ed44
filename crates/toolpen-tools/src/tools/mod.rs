//! The tools, one module each.

mod execute_code;
pub(crate) mod patch;
mod process;
mod read_file;
mod search_files;
mod terminal;
mod write_file;

use serde::{Serialize, de::DeserializeOwned};

pub(crate) use self::{
    execute_code::{ExecuteCode, SparePython},
    patch::Patch,
    process::Process,
    read_file::ReadFile,
    search_files::SearchFiles,
    terminal::Terminal,
    write_file::WriteFile,
};
use crate::{call::Call, outcome::Outcome};

/// The work of one tool. Its arguments and results are in [`toolpen_protocol::tools`].
pub(crate) trait Tool {
    const NAME: &'static str;
    /// Whether it runs the agent's own programs, which the kernel alone holds back.
    const RUNS_PROGRAMS: bool = false;

    type Args: DeserializeOwned;
    type Output: Serialize;

    fn run(args: Self::Args, call: &Call) -> Outcome<Self::Output>;
}
