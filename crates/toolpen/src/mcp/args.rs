//! The flags of `toolpen mcp`.

use std::{num::NonZeroU32, path::PathBuf};

use clap::Args;

#[derive(Args)]
#[allow(rustdoc::bare_urls, reason = "these comments are the text of --help")]
pub(crate) struct McpArgs {
    /// Serve HTTP at /mcp, behind the token in $TOOLPEN_TOKEN (else one is made and printed)
    #[arg(long, value_name = "ADDR", num_args = 0..=1, default_missing_value = "127.0.0.1:8750")]
    pub(super) http: Option<String>,
    /// A name by which clients reach the server, beside the loopback's. It may be repeated
    #[arg(long, value_name = "NAME", requires = "http")]
    pub(super) allow_host: Vec<String>,
    /// A web page's origin that may call, such as https://app.example.com. It may be repeated
    #[arg(long, value_name = "URL", requires = "http")]
    pub(super) allow_origin: Vec<String>,
    /// A folder whose subfolders clients may choose as the workspace of a new session
    #[arg(long, value_name = "DIR")]
    pub(super) root: Option<PathBuf>,
    /// How many sessions clients may have open, beside the default one
    #[arg(long, value_name = "N", default_value = "256")]
    pub(super) max_sessions: NonZeroU32,
    /// Close such a session once it has had no call for this long
    #[arg(long, value_name = "SECONDS", default_value = "1800")]
    pub(super) idle_timeout: NonZeroU32,
    /// List the tool request_access, which asks the person for a grant through the client
    #[arg(long)]
    pub(super) ask: bool,
    /// Report a failed tool call as a normal result, for clients that give up on a server after errors
    #[arg(long)]
    pub(super) soft_errors: bool,
    /// Leave out output schemas and structured content, for clients that show the model both copies
    #[arg(long)]
    pub(super) text_only: bool,
}
