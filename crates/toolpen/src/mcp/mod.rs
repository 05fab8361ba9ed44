//! The MCP server: a thin adapter between rmcp and sessions.

mod args;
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
    process::ExitCode,
    sync::Arc,
};

use rmcp::{ServiceExt, service::ServerInitializeError};
use tokio::signal::unix::{SignalKind, signal};
use toolpen_runtime::Options;

pub(crate) use self::args::McpArgs;
use self::{pool::SessionPool, server::Server};
use crate::error::{BAD_USAGE, Fatal};

/// As many calls as one session runs at once. Each further session that may be open adds one.
const MOST_UNANSWERED: u32 = 128;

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
