//! A program on all that `cargo doc` shows of `toolpen-runtime` and `toolpen-policy` in 0.1.0.
//!
//! It spells out types, builds each struct that can be built, and matches each enum that lacks
//! `non_exhaustive` in full, so that it stops compiling when a user's program would.

mod policy;
mod runtime;
mod traits;

use std::fs;

const PROJECT: [(&str, &str); 4] = [
    ("shop/AGENTS.md", "Run make.\n"),
    ("shop/.env", "KEY=made-up\n"),
    ("shop/src/a.py", "x = 1\n"),
    ("policy.toml", include_str!("../stored/policy.toml")),
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    toolpen_runtime::serve_if_worker();
    toolpen_runtime::raise_open_file_limit();

    let scratch = tempfile::tempdir_in("/var/tmp")?;
    let home = scratch.path().canonicalize()?;
    for folder in ["shop/src", "datasets", "scratch"] {
        fs::create_dir_all(home.join(folder))?;
    }
    for (name, text) in PROJECT {
        fs::write(home.join(name), text)?;
    }
    policy::use_all(&home)?;
    runtime::use_all(&home)
}
