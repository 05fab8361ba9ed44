//! Explains a program that failed because a sandbox of its own cannot start inside this one.

use toolpen_policy::Denial;

use super::Attempt;

/// What such programs say when the kernel refuses them a namespace.
const PHRASES: [&str; 8] = [
    "bwrap: No permissions to create",
    "bwrap: Creating new namespace failed",
    "bwrap: setting up uid map",
    "error building bubblewrap command",
    "No usable sandbox!",
    "Failed to move to new namespace",
    "Running as root without --no-sandbox",
    "unshare failed: Operation not permitted",
];
const MAX_SEARCHED_BYTES: usize = 64 << 10;

struct Nester {
    names: &'static [&'static str],
    /// Arguments that ask for its sandbox. If none is listed, it always makes one.
    switches: &'static [&'static str],
    /// The arguments that turn its sandbox off.
    flag: &'static str,
    /// A word that shows that they were given.
    mark: &'static str,
}

const NESTERS: [Nester; 3] = [
    Nester {
        names: &["chromium", "chromium-browser", "chrome", "google-chrome", "electron"],
        switches: &[],
        flag: "--no-sandbox",
        mark: "--no-sandbox",
    },
    Nester {
        names: &["codex"],
        switches: &["sandbox", "--sandbox", "-s", "--full-auto"],
        flag: "--sandbox danger-full-access",
        mark: "danger-full-access",
    },
    Nester {
        names: &["claude"],
        switches: &["--settings"],
        flag: r#"--settings '{"sandbox":{"enabled":false}}'"#,
        mark: "false",
    },
];

/// Where the output is not seen, as under `run`, the arguments must ask for a sandbox.
pub(super) fn failure(attempt: &Attempt) -> Option<Denial> {
    let (source, output) = (start(attempt.source), start(attempt.output));
    if !attempt.failed {
        return None;
    }
    let has = |word: &&str| source.split([' ', '\'', '"', '/', '=', '\n']).any(|it| it == *word);
    let named = NESTERS.iter().find_map(|it| Some((it, it.names.iter().copied().find(has)?)));
    let phrase = PHRASES.iter().find(|phrase| output.contains(**phrase));
    let (target, remedy) = match (named, phrase) {
        (Some((nester, name)), Some(_)) => (name, format!("give it `{}`", nester.flag)),
        (Some((nester, name)), None) if output.is_empty() && !source.contains(nester.mark) => {
            (nester.switches.is_empty() || nester.switches.iter().any(has)).then_some(())?;
            (name, format!("if that is why it failed, give it `{}`", nester.flag))
        }
        (None, Some(phrase)) if phrase.contains("sandbox") || phrase.contains("move to") => {
            ("the browser", format!("launch it with `{}`", NESTERS[0].flag))
        }
        (None, Some(_)) => ("the program", "turn its own sandbox off".to_owned()),
        (_, None) => return None,
    };
    Some(Denial {
        access: "nest".to_owned(),
        target: format!("{target}'s own sandbox"),
        rule: "the sandbox (no namespace can be made inside it)".to_owned(),
        remedy: format!("{remedy}; it stays confined by this one"),
    })
}

fn start(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_SEARCHED_BYTES)]
}
