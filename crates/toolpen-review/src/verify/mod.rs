//! Chooses the paths that `verify` probes, and judges what a sandbox saw there.
//!
//! Starting that sandbox is left to `toolpen_runtime::verify`.

mod compare;
mod gaps;
mod probe;
mod samples;

pub use self::{
    compare::compare,
    gaps::Confinement,
    probe::{Probe, Status, Verification},
    samples::Samples,
};
