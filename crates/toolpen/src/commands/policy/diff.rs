//! `toolpen policy diff`: what a change to a policy widens and narrows.

use serde_json::json;
use toolpen_policy::Policy;
use toolpen_review::diff::{self, Change, Side};
use toolpen_runtime::Config;

use crate::{
    Fatal,
    output::{say, say_json},
};

pub(super) fn diff(old: &Config, new: &Config, json: bool) -> Result<bool, Fatal> {
    let (old, new) = (old.policy(), new.policy());
    let diff::Diff { widened, narrowed } = diff::diff(old, new);
    if json {
        let named = |policy: &Policy| json!({"name": policy.name(), "hash": policy.hash()});
        say_json(&json!({
            "old": named(old), "new": named(new), "widened": widened, "narrowed": narrowed,
        }));
    } else {
        say(&format!("{}\n{}", section("widened", &widened), section("narrowed", &narrowed)));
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
