//! The input is what a command writes to `.git/index`, which the keeper and the host side read.
#![no_main]

use std::{fs, path::PathBuf, sync::LazyLock};

use toolpen_git::Indexes;

static TOP: LazyLock<PathBuf> = LazyLock::new(|| toolpen_fuzz::scratch_with(&[".git"]));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    fs::write(TOP.join(".git/index"), bytes).unwrap();
    let (secret, mut indexes) = (TOP.join("app/.env"), Indexes::default());
    let is_named = !indexes.named_among(&TOP, [&secret].into_iter()).is_empty();
    // Damage must never pass for "git does not hold it".
    assert_eq!(is_named, !matches!(indexes.entry(&secret), Ok(None)));
    indexes.tracks_any_of(&TOP.join("app"));
});
