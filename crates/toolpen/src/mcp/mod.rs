//! The MCP server: a thin adapter between rmcp and sessions.

mod checkpoints;
mod grants;
mod http;
mod log;
mod messages;
mod pool;
mod prompts;
mod server;
mod stdio;
mod tools;
mod waiting;

use std::{
    io::{self, IsTerminal},
    num::NonZeroU32,
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};

use clap::Args;
use rmcp::{ServiceExt, service::ServerInitializeError};
use tokio::signal::unix::{SignalKind, signal};
use toolpen_runtime::Options;

use self::{pool::SessionPool, server::Server};
use crate::{BAD_USAGE, Fatal};

/// The largest request, over MCP or to `toolpen call`.
pub(crate) const MAX_REQUEST_BYTES: usize = 64 << 20;
/// As many calls as one session runs at once. Each further session that may be open adds one.
const MOST_UNANSWERED: u32 = 128;

#[derive(Args)]
#[allow(rustdoc::bare_urls, reason = "these comments are the text of --help")]
pub(crate) struct McpArgs {
    /// Serve HTTP at /mcp, behind the token in $TOOLPEN_TOKEN (else one is made and printed)
    #[arg(long, value_name = "ADDR", num_args = 0..=1, default_missing_value = "127.0.0.1:8750")]
    http: Option<String>,
    /// A name by which clients reach the server, beside the loopback's. It may be repeated
    #[arg(long, value_name = "NAME", requires = "http")]
    allow_host: Vec<String>,
    /// A web page's origin that may call, such as https://app.example.com. It may be repeated
    #[arg(long, value_name = "URL", requires = "http")]
    allow_origin: Vec<String>,
    /// A folder whose subfolders clients may choose as the workspace of a new session
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// How many sessions clients may have open, beside the default one
    #[arg(long, value_name = "N", default_value = "256")]
    max_sessions: NonZeroU32,
    /// Close such a session once it has had no call for this long
    #[arg(long, value_name = "SECONDS", default_value = "1800")]
    idle_timeout: NonZeroU32,
    /// List the tool request_access, which asks the person for a grant through the client
    #[arg(long)]
    ask: bool,
    /// Report a failed tool call as a normal result, for clients that give up on a server after errors
    #[arg(long)]
    soft_errors: bool,
    /// Leave out output schemas and structured content, for clients that show the model both copies
    #[arg(long)]
    text_only: bool,
}

/// Serves until the client closes standard input, or a signal says to stop.
pub(crate) async fn serve(options: &Options, args: McpArgs) -> Result<ExitCode, Fatal> {
    toolpen_runtime::set_warning_handler(log::say);
    let status = match serve_until_stopped(options, &args).await {
        Ok(()) => Ok(ExitCode::SUCCESS),
        // The caller's own report could wait for ever on a full pipe.
        Err(error) if !io::stderr().is_terminal() => {
            log::say(&error.to_string());
            Ok(ExitCode::from(BAD_USAGE))
        }
        Err(error) => Err(error),
    };
    log::flush();
    status
}

async fn serve_until_stopped(options: &Options, args: &McpArgs) -> Result<(), Fatal> {
    let stop = stop_requested()?;
    toolpen_runtime::raise_open_file_limit();
    let listener = args.http.as_deref().map(http::Listener::bind).transpose()?;
    let pool = SessionPool::start(options, args).await?;
    pool.default.session.context().warnings.iter().for_each(|warning| log::say(warning));
    let server = Server::new(Arc::clone(&pool), args);
    let serve = async {
        match listener {
            Some(listener) => listener.serve(server, args).await,
            None => serve_stdio(server, args).await,
        }
    };
    let served = tokio::select! {
        served = serve => served,
        () = stop => Ok(()),
    };
    pool.close_all().await;
    served
}

async fn serve_stdio(server: Server, args: &McpArgs) -> Result<(), Fatal> {
    let most_unanswered = MOST_UNANSWERED.saturating_add(args.max_sessions.get());
    match server.serve(stdio::Stdio::open(most_unanswered)?).await {
        Ok(service) => service.waiting().await.map(drop).map_err(Fatal::from),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(ServerInitializeError::TransportError { error, .. })
            if error.error.downcast_ref().map(io::Error::kind)
                == Some(io::ErrorKind::BrokenPipe) =>
        {
            Ok(())
        }
        Err(error) => Err(error.into()),
    }
}

fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
