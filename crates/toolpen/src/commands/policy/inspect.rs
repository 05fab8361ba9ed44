//! `toolpen policy list`, `show`, `explain`, `test` and `schema`.

use std::fs;

use serde::Serialize;
use serde_json::json;
use toolpen_policy::text;
use toolpen_review::inspect;
use toolpen_runtime::{Config, Options, Profiles};

use crate::{
    Fatal,
    output::{Tone, say, say_json, say_marked},
};

#[derive(Serialize)]
struct Listed {
    /// What `--policy` takes.
    name: String,
    shipped: bool,
    description: String,
    error: Option<String>,
}

pub(super) fn list(options: &Options, json: bool) -> Result<bool, Fatal> {
    let profile = Profiles::find(options)?.select(options.profile.as_deref())?.value.path;
    let mut files: Vec<_> =
        fs::read_dir(profile).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    files.retain(|path| path.extension().is_some_and(|it| it == "toml"));
    files.sort();
    let shipped = inspect::shipped().map(|(name, text)| Listed {
        name: name.to_owned(),
        shipped: true,
        description: inspect::description(text),
        error: None,
    });
    let own = files.iter().map(|path| {
        let (name, mut options) = (path.display().to_string(), options.clone());
        options.policy = Some(name.clone());
        let description = inspect::description(&text::read(path).unwrap_or_default());
        Listed {
            name,
            shipped: false,
            description,
            error: options.resolve().err().map(|it| it.to_string()),
        }
    });
    let policies: Vec<_> = shipped.chain(own).collect();
    if json {
        say_json(&json!({ "policies": policies }));
    } else {
        for Listed { name, description, error, .. } in &policies {
            say(&match error {
                Some(error) => format!("{name:<12} does not load: {error}"),
                None if description.is_empty() => format!("{name:<12} (no opening comment)"),
                None => format!("{name:<12} {description}"),
            });
        }
    }
    Ok(policies.iter().all(|policy| policy.error.is_none()))
}

pub(super) fn show(config: &Config, own: bool, json: bool) -> Result<bool, Fatal> {
    let list = if own { inspect::show_own } else { inspect::show };
    print(&list(config.policy()), json)?;
    Ok(true)
}

pub(super) fn explain(
    config: &Config,
    access: &str,
    target: &str,
    json: bool,
) -> Result<bool, Fatal> {
    let cwd = config.status().cwd.value;
    let explanation = inspect::explain(config.policy(), access, target, &cwd)?;
    match explanation.to_string().split_once(':').filter(|_| !json) {
        Some((verdict, rest)) => {
            say_marked("", Tone::of(explanation.allowed), verdict, &format!(":{rest}"))
        }
        None => print(&explanation, json)?,
    }
    Ok(explanation.allowed)
}

pub(super) fn test(config: &Config, json: bool) -> Result<bool, Fatal> {
    let cases = inspect::test(config.policy())?;
    let failures: Vec<_> = cases.iter().filter(|case| !case.passed).collect();
    let (passed, failed) = (cases.len() - failures.len(), failures.len());
    if json {
        say_json(&json!({ "passed": passed, "failed": failed, "cases": cases }));
    } else if cases.is_empty() {
        say(&format!("{} has no [[test]] cases", config.policy().name()));
    } else {
        for inspect::Outcome { access, target, expect, rule, file, line, .. } in failures {
            let verdict = if *expect == "allow" { "denied" } else { "allowed" };
            say(&format!(
                "{file}:{line}: {access} {target:?}: expected {expect}, but it is {verdict} by {rule}"
            ));
        }
        say_marked("", Tone::of(failed == 0), &format!("{passed} passed, {failed} failed"), "");
    }
    Ok(failed == 0)
}

pub(super) fn schema() -> Result<bool, Fatal> {
    say(&serde_json::to_string_pretty(&inspect::schema())?);
    Ok(true)
}

fn print(answer: &(impl Serialize + ToString), json: bool) -> Result<(), Fatal> {
    if json {
        say_json(&serde_json::to_value(answer)?);
    } else {
        say(&answer.to_string());
    }
    Ok(())
}
