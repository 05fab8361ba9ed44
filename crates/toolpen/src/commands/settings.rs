//! `toolpen status` and `toolpen profile`.

use serde_json::{Value, json};
use toolpen_runtime::{Options, Profiles};

use crate::{
    Fatal,
    cli::ProfileCommand,
    output::{say, say_json},
};

pub(crate) fn status(options: &Options, json: bool) -> Result<(), Fatal> {
    let status = options.resolve()?.status();
    let settings = serde_json::to_value(&status)?;
    if json {
        say_json(&settings);
        return Ok(());
    }
    let rows = settings.as_object().into_iter().flatten().filter_map(|(name, setting)| {
        let value = match &setting["value"] {
            Value::Null => "none".to_owned(),
            Value::String(text) => text.replace('\n', "\\n"),
            Value::Bool(is_on) => if *is_on { "on" } else { "off" }.to_owned(),
            seconds if name.ends_with("timeout") => format!("{seconds} s"),
            tokens => format!("{tokens} tokens"),
        };
        Some((name.replace('_', " "), value, setting["source"].as_str()?))
    });
    let rows: Vec<_> = rows.collect();
    let width = rows.iter().map(|(_, value, _)| value.chars().count()).max().unwrap_or(0);
    for (name, value, source) in rows {
        say(&format!("{name:<18} {value:<width$}  <- {source}"));
    }
    status.notes.iter().for_each(|note| say(&format!("\nNote: {note}.")));
    Ok(())
}

pub(crate) fn profile(options: &Options, command: ProfileCommand, json: bool) -> Result<(), Fatal> {
    let profiles = Profiles::find(options)?;
    let (profile, done) = match command {
        ProfileCommand::List => return list(&profiles, options, json),
        ProfileCommand::Create { name } => (profiles.create(&name)?, "Created"),
        ProfileCommand::Use { name } => (profiles.activate(&name)?, "Now using"),
    };
    if json {
        say_json(&serde_json::to_value(&profile)?);
    } else {
        say(&format!("{done} the profile {}, at {}", profile.name, profile.path.display()));
    }
    Ok(())
}

fn list(profiles: &Profiles, options: &Options, json: bool) -> Result<(), Fatal> {
    // The list is how a user recovers from an active profile that is gone.
    let active = profiles.select(options.profile.as_deref()).ok().map(|chosen| chosen.value.name);
    if json {
        say_json(&json!({ "active": active, "profiles": serde_json::to_value(profiles.list())? }));
        return Ok(());
    }
    for profile in profiles.list() {
        let mark = if active.as_ref() == Some(&profile.name) { '*' } else { ' ' };
        say(&format!("{mark} {:<16} {}", profile.name, profile.path.display()));
    }
    Ok(())
}
