//! Each tool's `Args`, its `Output`, and the keys that stand beside `error` when it has `Failed`.
//!
//! Doc comments on the fields of an `Args` are what a model reads on every turn.
#![allow(missing_docs, reason = "a field is the JSON key of that name, which the manual describes")]

pub mod execute_code;
pub mod patch;
pub mod process;
pub mod read_file;
pub mod request_access;
pub mod search_files;
pub mod terminal;
pub mod todo;
pub mod write_file;

mod common;

pub use self::common::{FullOutput, Lint};
use crate::Signature;

macro_rules! signature {
    ($tool:ident) => {
        Signature::of::<$tool::Args, $tool::Output, $tool::Failed>($tool::NAME, $tool::DESCRIPTION)
    };
}

/// Every tool, in the order in which a model is shown them.
pub static SIGNATURES: [Signature; 8] = [
    signature!(terminal),
    signature!(process),
    signature!(read_file),
    signature!(write_file),
    signature!(patch),
    signature!(search_files),
    signature!(execute_code),
    Signature::of::<todo::Args, todo::Output, ()>(todo::NAME, todo::DESCRIPTION),
];

/// Shown only where someone can be asked.
pub static REQUEST_ACCESS: Signature = signature!(request_access);
