//! `toolpen policy suggest`. It prints, and applies nothing.

use std::{
    collections::HashSet,
    env,
    path::{Path, PathBuf},
};

use serde_json::Value;
use toolpen_review::suggest::{self, LoggedRefusal, Stage};
use toolpen_runtime::{Config, Error, Options, audit};

use crate::{
    Fatal,
    output::{complain, say, say_json},
};

pub(super) fn suggest(options: &Options, log: Option<PathBuf>, json: bool) -> Result<bool, Fatal> {
    let log = log.map_or_else(|| audit::newest(options), Ok)?;
    let refusals = refusals_in(&log)?;
    let suggestion =
        suggest::suggest(terms_of(&log, options)?.policy(), &refusals, &env::current_dir()?);
    if json {
        say_json(&serde_json::to_value(&suggestion)?);
    } else {
        say(&suggestion.toml);
    }
    Ok(true)
}

/// A connection is logged as closed only if its host was allowed, so a refusal in that record is
/// one of the host's address. A call's `blocked` may repeat it.
fn refusals_in(log: &Path) -> Result<Vec<LoggedRefusal>, Error> {
    let (all, mut late) = (audit::refusals(log)?, HashSet::new());
    audit::read(log, None, |record| {
        let is_closing = record.get("type").is_some_and(|it| it == "disconnect");
        let refusals = record.get("refusals").and_then(Value::as_array).filter(|_| is_closing);
        let targets = refusals.into_iter().flatten().filter_map(|it| it["target"].as_str());
        late.extend(targets.map(str::to_owned));
    })?;
    let staged = all.into_iter().map(|denial| {
        let is_late = late.contains(&denial.target);
        LoggedRefusal { denial, stage: if is_late { Stage::AfterLookup } else { Stage::AsAsked } }
    });
    Ok(staged.collect())
}

/// The policy and workspace of the logged session, unless flags name others.
fn terms_of(log: &Path, flags: &Options) -> Result<Config, Error> {
    let mut start = None;
    audit::read(log, None, |record| _ = start.get_or_insert(record))?;
    let logged = |key| start.as_ref().and_then(|record| record.get(key)?.as_str());
    let mut options = flags.clone();
    options.policy = options.policy.or(logged("policy").map(str::to_owned));
    options.workspace = options.workspace.or(logged("workspace").map(PathBuf::from));
    let config = options.resolve().map_err(|error| {
        Error::Config(format!(
            "{error}. Unless --policy and --workspace are given, they are those in {log:?}"
        ))
    })?;
    if logged("policy_hash") != Some(&config.policy().hash()) {
        complain(&format!(
            "warning: the policy {:?} differs from the one that the session had, {:?} as \
             it was then; the suggestion extends the former",
            config.policy().name(),
            logged("policy").unwrap_or_default(),
        ));
    }
    Ok(config)
}
