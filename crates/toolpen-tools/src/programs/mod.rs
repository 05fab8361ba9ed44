//! The calls for programs. They trim, merge and carry over nothing, and each failure has an errno.

mod bytes;
mod exec;
mod failure;
mod input;

pub(crate) use self::{
    bytes::{ReadBytes, WriteBytes},
    exec::Exec,
    input::Upload,
};
