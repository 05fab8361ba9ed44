//! The numbers in a profile: timeouts, caps and the model's window.

use std::str::FromStr;

use toolpen_protocol::Settings;

use crate::{Error, Options, Sourced, audit::Retention, profile::ProfileFile};

const DEFAULT_WINDOW: usize = 128_000;
const CHECKPOINT_KEEP_MB: u32 = 2000;
const LARGEST: u32 = 100_000_000;

#[derive(Clone, Debug)]
pub(crate) struct Tuning {
    pub settings: Settings,
    pub timeout: Sourced<u64>,
    pub code_timeout: Sourced<u64>,
    /// In tokens.
    pub window: Sourced<usize>,
    pub context_max_chars: Option<usize>,
    pub retention: Retention,
    pub checkpoints: Sourced<bool>,
    /// Zero is no limit.
    pub checkpoint_keep_mb: u32,
}

impl Tuning {
    pub(super) fn read(options: &Options, file: &ProfileFile) -> Result<Self, Error> {
        let count = |keys: &[&str]| -> Result<_, Error> {
            Ok(file.get::<Positive>(keys)?.map(|found| found.value.0 as usize))
        };
        let seconds = |found: Option<Sourced<Positive>>, default| {
            found.map_or(Sourced::new(default, "default"), |found| found.map(|it| u64::from(it.0)))
        };
        let base = Settings::default();
        let timeout = seconds(file.setting("timeout")?, base.terminal_timeout);
        let code_timeout = seconds(file.get(&["code_execution", "timeout"])?, base.code_timeout);
        let settings = Settings {
            terminal_timeout: timeout.value,
            max_foreground_timeout: base.max_foreground_timeout.max(timeout.value),
            code_timeout: code_timeout.value,
            code_mode: file.get(&["code_execution", "mode"])?.map_or(base.code_mode, |it| it.value),
            max_tool_calls: count(&["code_execution", "max_tool_calls"])?
                .unwrap_or(base.max_tool_calls),
            max_output_chars: count(&["tool_output", "max_bytes"])?
                .unwrap_or(base.max_output_chars),
            max_read_lines: count(&["tool_output", "max_lines"])?.unwrap_or(base.max_read_lines),
            max_line_chars: count(&["tool_output", "max_line_length"])?
                .unwrap_or(base.max_line_chars),
            max_read_chars: count(&["file_read_max_chars"])?.unwrap_or(base.max_read_chars),
        };
        // This key is Hermes' own, and what toolpen cannot use of it is no reason to stop.
        let configured = file.get::<Positive>(&["model", "context_length"]).ok().flatten();
        let window =
            (options.context_length.map(|tokens| Sourced::new(tokens, "--context-length")))
                .or(configured.map(|found| found.map(|tokens| tokens.0 as usize)))
                .unwrap_or(Sourced::new(DEFAULT_WINDOW, "default"));
        let kept = |key, default| -> Result<_, Error> {
            Ok(file.setting::<Limit>(key)?.map_or(default, |found| found.value.0))
        };
        let switched = file.get::<Switch>(&["toolpen", "checkpoints"])?;
        let Retention { days, megabytes } = Retention::default();
        Ok(Self {
            retention: Retention {
                days: kept("audit_keep_days", days)?,
                megabytes: kept("audit_keep_mb", megabytes)?,
            },
            checkpoints: (options.checkpoints.map(|is_on| Sourced::new(is_on, "--no-checkpoints")))
                .or(switched.map(|found| found.map(|it| it.0)))
                .unwrap_or(Sourced::new(true, "default")),
            checkpoint_keep_mb: kept("checkpoint_keep_mb", CHECKPOINT_KEEP_MB)?,
            settings,
            timeout,
            code_timeout,
            window,
            context_max_chars: count(&["context_file_max_chars"])?,
        })
    }
}

/// With the words that YAML has had for the two.
struct Switch(bool);

impl FromStr for Switch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match &*text.to_ascii_lowercase() {
            "true" | "yes" | "on" => Ok(Self(true)),
            "false" | "no" | "off" => Ok(Self(false)),
            _ => Err(format!("{text:?} cannot be used; write true or false")),
        }
    }
}

/// Zero is no limit.
struct Limit(u32);

impl FromStr for Limit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = if text == "0" { Ok(0) } else { text.parse().map(|Positive(it)| it) };
        number.map(Self).map_err(|why| format!("{why}, or 0 for no limit"))
    }
}

struct Positive(u32);

impl FromStr for Positive {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number =
            text.replace('_', "").parse().ok().filter(|number| (1..=LARGEST).contains(number));
        number.map(Self).ok_or_else(|| {
            format!(
                "{text:?} cannot be used; write a whole number from 1 to {LARGEST}, with no unit"
            )
        })
    }
}
