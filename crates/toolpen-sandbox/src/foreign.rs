//! Explains why a program for another architecture was ended.

use toolpen_policy::Denial;

/// The entry for `blocked` when `program` has ended with SIGSYS, which the filter sends for no other cause.
pub fn foreign_program(program: &str) -> Denial {
    Denial {
        access: "run".to_owned(),
        target: program.to_owned(),
        rule: "the sandbox's system call filter, which ends a 32-bit program".to_owned(),
        remedy: "no policy can allow it: use a 64-bit build, or have the user run it".to_owned(),
    }
}
