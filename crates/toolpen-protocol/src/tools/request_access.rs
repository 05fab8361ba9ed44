//! The arguments and results of `request_access`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const NAME: &str = "request_access";
pub(super) const DESCRIPTION: &str = "Ask the user for one host, host port or path that the sandbox \
    refused and the task needs. Ask for as little as will do. A refusal is final.";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Host,
    Port,
    Read,
    Write,
}

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    pub access: Access,
    /// `example.com:443`, a port on the user's localhost, or an absolute or `~/…` path.
    pub target: String,
    /// One sentence for the user.
    pub reason: String,
}

#[derive(JsonSchema, Serialize)]
pub struct Output {
    pub granted: bool,
    pub message: String,
}

#[derive(Default, JsonSchema, Serialize)]
pub struct Failed {
    pub granted: bool,
}
