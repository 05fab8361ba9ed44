//! The input is a file in a store of checkpoints, which may have been damaged.
#![no_main]

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Component, Path},
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for path in toolpen_checkpoint::fuzzing::paths_in(bytes) {
        let mut parts = Path::new(OsStr::from_bytes(&path)).components();
        assert!(!path.is_empty() && parts.all(|it| matches!(it, Component::Normal(_))), "{path:?}");
    }
});
