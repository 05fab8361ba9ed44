//! Writes to the user's terminal, on which other people's text stays text.

use std::{
    env,
    io::{self, IsTerminal, Write},
    sync::OnceLock,
};

use toolpen_policy::text::printable;
pub(crate) use toolpen_policy::text::tell as complain;

use crate::Fatal;

/// The first failure to write to standard output.
static FAILURE: OnceLock<io::Error> = OnceLock::new();

/// What a verdict means for the reader. Each value is the terminal's code for its colour.
#[derive(Clone, Copy)]
pub(crate) enum Tone {
    Bad = 31,
    Good = 32,
    Doubtful = 33,
}

impl Tone {
    pub(crate) fn of(is_good: bool) -> Self {
        if is_good { Self::Good } else { Self::Bad }
    }

    fn paint(self, text: &str) -> String {
        format!("\x1b[1;{}m{}\x1b[0m", self as u8, printable(text))
    }
}

/// A name that the agent chose must not pass for a line of its own.
pub(crate) fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n")
}

/// Prints a line of output.
pub(crate) fn say(text: &str) {
    if io::stdout().is_terminal() { write_line(&printable(text)) } else { write_line(text) }
}

/// Prints bytes as they are, unless a terminal would obey them.
pub(crate) fn say_bytes(bytes: &[u8]) {
    let shown = io::stdout().is_terminal().then(|| printable(&String::from_utf8_lossy(bytes)));
    if let Err(error) = io::stdout().write_all(shown.as_ref().map_or(bytes, String::as_bytes)) {
        let _ = FAILURE.set(error);
    }
}

/// Prints a line, with its `verdict` in colour where that is wanted.
pub(crate) fn say_marked(before: &str, tone: Tone, verdict: &str, after: &str) {
    if wants_colour(&io::stdout()) {
        write_line(&[printable(before), tone.paint(verdict), printable(after)].concat());
    } else {
        say(&[before, verdict, after].concat());
    }
}

/// Prints JSON, in which control characters are escaped already.
pub(crate) fn say_json(value: &serde_json::Value) {
    write_line(&value.to_string());
}

/// Says why the command could not do its job.
pub(crate) fn report_failure(text: &str) {
    if wants_colour(&io::stderr()) {
        let _ = writeln!(io::stderr(), "{} {}", Tone::Bad.paint("toolpen:"), printable(text));
    } else {
        complain(text);
    }
}

/// Prints something for a person who is watching, and nothing for a program.
pub(crate) fn show_on_terminal(text: &str) {
    if io::stderr().is_terminal() {
        let _ = writeln!(io::stderr(), "{}", printable(text));
    }
}

/// Fails if output was lost, as on a full disk. A reader that has gone away is no error.
pub(crate) fn check_written() -> Result<(), Fatal> {
    match FAILURE.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        Some(error) => Err(format!("cannot write the output: {error}").into()),
        None => Ok(()),
    }
}

fn write_line(line: &str) {
    if let Err(error) = writeln!(io::stdout(), "{line}") {
        let _ = FAILURE.set(error);
    }
}

fn wants_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal()
        && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && env::var_os("TERM").is_some_and(|name| name != "dumb")
}
