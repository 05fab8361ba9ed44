//! `toolpen policy diff`: what a change to a policy widens and narrows.

use std::env;

use toolpen_review::diff::{Baseline, Change, Comparison, Side};
use toolpen_runtime::Config;

use super::written;
use crate::{
    Fatal,
    output::{complain, say, say_json},
};

pub(super) fn compare(old: &str, new: &Config) -> Result<Comparison, Fatal> {
    let baseline = Baseline::load(old, &env::current_dir()?, &written::places(new))?;
    let comparison = baseline.compare(&*written::policy(new)?)?;
    for file in &comparison.shared {
        complain(&format!("warning: both sides read {file:?}, so a change to it cannot show"));
    }
    Ok(comparison)
}

pub(super) fn diff(old: &str, new: &Config, json: bool) -> Result<bool, Fatal> {
    let comparison = compare(old, new)?;
    let Comparison { widened, narrowed, shared, .. } = &comparison;
    if json {
        say_json(&serde_json::to_value(&comparison)?);
    } else {
        say(&format!("{}\n{}", section("widened", widened), section("narrowed", narrowed)));
        shared.iter().for_each(|file| say(&format!("Not compared, since both read it: {file:?}")));
    }
    Ok(widened.is_empty())
}

fn section(title: &str, changes: &[Change]) -> String {
    if changes.is_empty() {
        return format!("Nothing is {title}.");
    }
    let entries: String = changes.iter().map(entry).collect();
    format!("{} {title}:{entries}", changes.len())
}

fn entry(change: &Change) -> String {
    let Change { area, access, example, rule, origin, side } = change;
    let example = example.as_deref().unwrap_or("(possible: no example was found)");
    let side = if *side == Side::Old { "old" } else { "new" };
    let place = origin.to_string();
    let [example, place] = [example, &place].map(|text| text.replace(char::is_control, "?"));
    format!("\n  {area:<12} {access} {example}\n  {:<12} {side}: {rule} ({place})", "")
}
