//! `toolpen policy report`: all that a sign-off rests on, as one HTML page or one JSON object.

use toolpen_review::report::{HostFacts, Report};
use toolpen_runtime::{Config, diagnose, verify::verify};

use super::{check::findings, diff::compare};
use crate::{
    Fatal,
    output::{say, say_json},
};

pub(super) async fn report(
    config: &Config,
    against: Option<&str>,
    is_fresh_clone: bool,
    json: bool,
) -> Result<bool, Fatal> {
    let against = against.map(|old| compare(old, config)).transpose()?;
    let host = HostFacts {
        backend: config.status().backend.value.to_string(),
        verification: verify(config).await.map_err(|error| error.to_string()),
        diagnosis: serde_json::to_value(diagnose().await?)?,
    };
    let report = Report::new(config.policy(), findings(config, is_fresh_clone)?, against, host)?;
    if json {
        say_json(&serde_json::to_value(&report)?);
    } else {
        say(&report.to_html());
    }
    Ok(report.passed)
}
