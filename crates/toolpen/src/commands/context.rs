//! `toolpen context` and `toolpen expand`: text for a model on stdout, notes for the user on stderr.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use serde_json::Value;
use toolpen_runtime::{Entry, Options, Session};

use super::{read_input, take_rule_texts};
use crate::{
    Fatal,
    output::{complain, say, say_json},
};

pub(crate) fn context(options: &Options, json: bool) -> Result<(), Fatal> {
    let context = options.resolve()?.context();
    context.warnings.iter().for_each(|warning| complain(warning));
    if json {
        say_json(&serde_json::to_value(&context)?);
    } else if !context.text.is_empty() {
        say(context.text.trim_end());
    } else if io::stdout().is_terminal() {
        complain("no rule file, such as AGENTS.md, applies here, so a model would get no context");
    }
    Ok(())
}

pub(crate) async fn expand(
    options: &Options,
    text: Option<String>,
    json: bool,
) -> Result<ExitCode, Fatal> {
    let config = options.resolve()?.without_published_ports().for_one_call();
    let text = read_input(text)?;
    let session = Session::open(&config).await?;
    let mut result = match options.entry {
        Entry::Cli => session.expand_trusted(&text, None).await,
        // A gateway's or a job's message may not be the user's.
        _ => session.expand(&text, None).await,
    };
    session.close().await;
    if let Some(error) = result["error"].as_str() {
        return Err(error.into());
    }
    let warnings = result["warnings"].as_array().into_iter().flatten();
    warnings.filter_map(Value::as_str).for_each(complain);
    if json {
        say_json(&result);
    } else {
        let message = result["message"].as_str().unwrap_or_default();
        say(message.strip_suffix('\n').unwrap_or(message));
        take_rule_texts(&mut result).iter().for_each(|rule| say(&format!("\n{rule}")));
    }
    Ok(ExitCode::from(u8::from(result["blocked"] == true)))
}
