//! The tools, one module each.

mod execute_code;
pub(crate) mod patch;
mod process;
mod read_file;
mod search_files;
mod terminal;
mod write_file;

pub(crate) use self::{
    execute_code::{ExecuteCode, SparePython},
    patch::Patch,
    process::Process,
    read_file::ReadFile,
    search_files::SearchFiles,
    terminal::Terminal,
    write_file::WriteFile,
};
