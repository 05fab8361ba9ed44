//! What the command tools share: the session's directory and exports, bash, the paths that
//! a command names, background jobs, and watching a program while its output is cleaned and capped.

mod bash;
mod capture;
mod context;
mod definitions;
mod escapes;
mod excerpt;
mod foreground;
mod jobs;
mod linger;
mod lookup;
mod output_files;
mod output_reader;
mod paths;
mod pty;
mod snapshot;
mod spare;
mod state;
mod touches;
mod transcript;

#[cfg(feature = "fuzzing")]
pub(crate) use self::capture::clean_in_pieces;
pub(crate) use self::{
    bash::{Bash, SpareBash},
    context::Context,
    excerpt::{Cap, Excerpt},
    foreground::{CUT_SHORT, Ending, Keep, Stream, empty_input, watch},
    jobs::{Explainer, Job, Jobs, Launch, Progress, StartError, check_patterns},
    lookup::{find_program, is_executable, places_of},
    output_files::OutputFiles,
    output_reader::readable,
    paths::{add_command_paths, as_command},
    pty::adapt_to_pty,
    spare::{LIFETIME, Spare, StartConditions},
    state::ShellState,
    touches::{Touches, Use},
    transcript::Transcript,
};
