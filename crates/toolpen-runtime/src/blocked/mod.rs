//! The host's part in explaining refusals: the causes that only it can see, and saying each once.

mod brevity;
mod ports;
mod programs;

use serde_json::Value;
use toolpen_policy::Policy;
use toolpen_protocol::{Object, add_blocked};

pub(crate) use self::brevity::Brevity;

/// Candidates of each kind that are taken from one output.
const MAX_CANDIDATES: usize = 8;

/// Adds the host's programs and servers that the output of `source` misses to the result's `blocked`.
pub(crate) fn add_causes_on_the_host(result: &mut Object, source: &str, policy: &Policy) {
    let Some(output) = result.get("output").and_then(Value::as_str) else { return };
    let mut denials = programs::ungranted(output, policy);
    denials.extend(ports::unlisted(output, source, policy));
    for denial in denials {
        let mut known = result.get("blocked").and_then(Value::as_array).into_iter().flatten();
        if !known.any(|entry| entry["remedy"] == denial.remedy) {
            add_blocked(result, &denial);
        }
    }
}
