//! The fuzz targets' way in to this crate's parsers.

use std::path::{Path, PathBuf};

use crate::shell::{Cap, Context, Touches, add_command_paths, clean_in_pieces};
pub use crate::tools::patch::v4a::fuzzing::{Applied, apply_v4a};

/// What a result shows of `output`, if it is read `piece` bytes at a time.
pub fn clean_output(output: &[u8], piece: usize, max_chars: usize) -> String {
    clean_in_pieces(output, piece, Cap::Chars(max_chars)).text
}

/// The paths that a bash command names.
pub fn command_paths(command: &str, cwd: &Path) -> Vec<PathBuf> {
    let env = [("HOME".into(), cwd.into())].into_iter().collect();
    let mut touches = Touches::default();
    add_command_paths(command, &Context::new(cwd.to_owned(), env), &mut touches);
    touches.into_paths()
}
