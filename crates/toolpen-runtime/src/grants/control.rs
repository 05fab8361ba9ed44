//! The control channel, by which `toolpen sessions` and `toolpen allow` reach a session.
//!
//! It is a Unix socket beside the session's log, in a folder that the blocklist hides. Reaching it
//! is not enough for a grant, since a policy can lift the blocklist. The grant itself is read from a
//! file in that folder, and no policy lets a sandbox write there.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::{fd::AsRawFd, unix::net},
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::Duration,
};

use nix::unistd::geteuid;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::AsyncWriteExt,
    net::{UnixListener, UnixStream},
    task::AbortHandle,
    time::{sleep, timeout},
};
use toolpen_policy::{Grant, GrantError, Policy, text};
use toolpen_protocol::frame;

use super::{Giver, GrantOutcome, Grants};
use crate::{Error, Options, Profiles, audit::Folder, worker::read};

const VERSION: u32 = 1;
const SOCKET: &str = Folder::SOCKET;
const GRANT_FILE: &str = ".grant";
/// The most that a socket's address holds.
const MAX_PATH_BYTES: usize = 107;
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Deserialize, Serialize)]
struct Request {
    version: u32,
    /// The name of the file that holds a [`GrantFile`]. Without one, the session describes itself.
    grant_file: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct GrantFile {
    session: String,
    grant: Grant,
    may_restart: bool,
}

/// A session of this profile, in this or another process.
#[doc(hidden)]
#[derive(Deserialize, Serialize)]
pub struct RunningSession {
    /// The name of its log, without the extension.
    pub id: String,
    pub pid: u32,
    pub workspace: PathBuf,
    pub backend: String,
    /// A shipped name, or a file.
    pub policy: String,
    /// What named the policy.
    pub policy_source: String,
    pub policy_hash: String,
    /// Whether it was started with `--policy-hash`.
    pub is_pinned: bool,
    /// How many grants it has had.
    pub grants: usize,
    #[serde(skip)]
    socket: PathBuf,
}

/// The session's end. Dropping it removes the socket.
pub(crate) struct Control {
    socket: PathBuf,
    task: AbortHandle,
}

impl Control {
    /// Fails on a file system that has no sockets.
    pub(crate) fn open(grants: &Arc<Grants>) -> io::Result<Self> {
        let socket = grants.pipeline.recorder.log.path().with_extension(SOCKET);
        let listener = by_short_path(&socket, |path| UnixListener::bind(path))?;
        let task = tokio::spawn(listen(listener, Arc::downgrade(grants))).abort_handle();
        Ok(Self { socket, task })
    }

    pub(crate) fn close(&self) {
        self.task.abort();
        let _ = fs::remove_file(&self.socket);
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        self.close();
    }
}

async fn listen(listener: UnixListener, grants: Weak<Grants>) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(serve(stream, grants.clone()))),
            // Most likely there is no descriptor to be had for now.
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn serve(mut stream: UnixStream, grants: Weak<Grants>) -> io::Result<()> {
    if ![0, geteuid().as_raw()].contains(&stream.peer_cred()?.uid()) {
        return Ok(());
    }
    let Request { version, grant_file } = timeout(PATIENCE, read(&mut stream)).await??;
    let Some(grants) = grants.upgrade().filter(|_| version == VERSION) else { return Ok(()) };
    let session = grants.describe();
    let answer = match grant_file.map(|name| session.read_grant_file(&name)) {
        None => frame::encode(&session)?,
        Some(file) => {
            let GrantFile { grant, may_restart, .. } = file?;
            frame::encode(&grants.add(grant, Giver::Command, may_restart).await)?
        }
    };
    drop(grants);
    stream.write_all(&answer).await
}

impl Grants {
    fn describe(&self) -> RunningSession {
        let (policy, log) = (&*self.pipeline.policy, self.pipeline.recorder.log.path());
        let (status, files) = (&self.config.status, &policy.provenance().files);
        RunningSession {
            id: log.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            pid: std::process::id(),
            workspace: policy.workspace().to_owned(),
            backend: status.backend.value.clone(),
            policy: policy.name().to_owned(),
            policy_source: status.policy.source.clone(),
            policy_hash: policy.hash(),
            is_pinned: status.policy_hash.source == "--policy-hash",
            grants: files.iter().filter(|file| Policy::is_live_grant(&file.name)).count(),
            socket: log.with_extension(SOCKET),
        }
    }
}

impl RunningSession {
    /// Oldest first. It removes the sockets that killed sessions have left.
    pub fn list(options: &Options) -> Result<Vec<Self>, Error> {
        let profile = Profiles::find(options)?.select(options.profile.as_deref())?;
        let describe = |socket: PathBuf| match exchange::<Self>(&socket, None) {
            Ok(session) => Some(Self { socket, ..session }),
            Err(error) => {
                if error.kind() == io::ErrorKind::ConnectionRefused && !Folder::is_in_use(&socket) {
                    let _ = fs::remove_file(socket);
                }
                None
            }
        };
        let sockets = Folder::of(&profile.value.path).files(&[SOCKET]);
        Ok(sockets.into_iter().filter_map(describe).collect())
    }

    /// Adds `grant`. Unless it `may_restart`, it only says so if that takes a new sandbox.
    pub fn allow(&self, grant: Grant, may_restart: bool) -> Result<GrantOutcome, GrantError> {
        let ask = || {
            let folder = self.socket.parent().ok_or(io::ErrorKind::NotFound)?;
            let mut file = tempfile::Builder::new().suffix(GRANT_FILE).tempfile_in(folder)?;
            let session = self.id.clone();
            file.write_all(&serde_json::to_vec(&GrantFile { session, grant, may_restart })?)?;
            let name = file.path().file_name().map(|name| name.to_string_lossy().into_owned());
            exchange(&self.socket, name)
        };
        ask().unwrap_or_else(|error| {
            Err(GrantError::Failed(format!("cannot reach the session {}: {error}", self.id)))
        })
    }

    fn read_grant_file(&self, name: &str) -> io::Result<GrantFile> {
        if name.contains('/') || !name.ends_with(GRANT_FILE) {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let path = self.socket.with_file_name(name);
        let file: GrantFile = serde_json::from_str(&text::read(&path)?)?;
        if file.session != self.id {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        fs::remove_file(path).map(|()| file)
    }
}

fn exchange<T: DeserializeOwned>(socket: &Path, grant_file: Option<String>) -> io::Result<T> {
    let stream = by_short_path(socket, |path| net::UnixStream::connect(path))?;
    // A grant may have to wait for a running call.
    stream.set_read_timeout(grant_file.is_none().then_some(PATIENCE))?;
    frame::write(&stream, &Request { version: VERSION, grant_file })?;
    frame::read(&stream)
}

fn by_short_path<T>(path: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match path.parent().zip(path.file_name()).filter(|_| path.as_os_str().len() > MAX_PATH_BYTES) {
        Some((folder, name)) => {
            let folder = File::open(folder)?;
            act(&Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name))
        }
        None => act(path),
    }
}
