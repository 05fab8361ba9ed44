//! The worker's process, from the host's side: starting it, reading its frames, and its end.

use std::{
    io,
    os::{fd::OwnedFd, unix::process::ExitStatusExt},
    process::Stdio,
    time::Duration,
};

use serde::de::DeserializeOwned;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
    process::{Child, Command},
    time::timeout,
};
use toolpen_protocol::{WORKER_ARGUMENT, frame};
use toolpen_sandbox::Findings;
use toolpen_tools::{Setup, Started};

use crate::{Error, backend::worker_program};

/// How long a keeper gets to clean up once its line is closed.
const CLEAN_UP: Duration = Duration::from_secs(10);

pub(crate) async fn start(
    setup: &Setup,
    gate: Option<OwnedFd>,
) -> Result<(UnixStream, Child, Findings), Error> {
    let program = worker_program()?;
    let not_started =
        |error| Error::Worker(format!("cannot start the worker {program:?}: {error}"));
    let (mut stream, keeper) = spawn(&program, gate).map_err(not_started)?;
    let handshake = async {
        stream.write_all(&frame::encode(setup)?).await?;
        read::<Started>(&mut stream).await
    };
    match handshake.await {
        Ok(started) => Ok((stream, keeper, started?)),
        Err(error) => {
            drop(stream);
            Err(Error::Worker(describe_exit(keeper, &error).await))
        }
    }
}

fn spawn(program: &std::path::Path, gate: Option<OwnedFd>) -> io::Result<(UnixStream, Child)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let mut command = Command::new(program);
    // The host's variables stay out of the worker's memory. Commands get theirs from the set-up.
    command.arg0("toolpen").arg(WORKER_ARGUMENT).env_clear();
    command.envs(std::env::var_os("TMPDIR").map(|folder| ("TMPDIR", folder)));
    command
        .stdin(OwnedFd::from(theirs))
        .stdout(gate.map_or_else(Stdio::null, Stdio::from))
        .stderr(Stdio::piped());
    Ok((UnixStream::from_std(ours)?, command.spawn()?))
}

pub(crate) async fn read<T: DeserializeOwned>(
    reader: &mut (impl AsyncRead + Unpin),
) -> io::Result<T> {
    let mut header = [0; 4];
    reader.read_exact(&mut header).await?;
    let mut body = vec![0; frame::body_length(header)?];
    reader.read_exact(&mut body).await?;
    Ok(serde_json::from_slice(&body)?)
}

/// Waits for the keeper, whose exit status is the worker's, and puts the end into words.
pub(crate) async fn describe_exit(mut keeper: Child, error: &io::Error) -> String {
    let mut said = Vec::new();
    let exit_status = async {
        if let Some(stderr) = keeper.stderr.take() {
            stderr.take(2000).read_to_end(&mut said).await?;
        }
        keeper.wait().await
    };
    let status = timeout(CLEAN_UP, exit_status).await.ok().and_then(Result::ok);
    let _ = keeper.start_kill();
    let how = match status.map(|status| (status.signal(), status.code())) {
        _ if matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::Other) => {
            format!("broke the protocol ({error})")
        }
        Some((Some(signal), _)) => format!("lost its keeper, which was killed by signal {signal}"),
        Some((_, Some(code @ 129..))) => format!("was killed by signal {}", code - 128),
        Some((_, Some(code))) => format!("ended with status {code}"),
        _ => "stopped answering".to_owned(),
    };
    let said = String::from_utf8_lossy(&said);
    let said = if said.trim().is_empty() { String::new() } else { format!(" ({})", said.trim()) };
    format!("the worker {how}{said}; this session is over, so start a new one")
}
