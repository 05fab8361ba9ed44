//! The server's sessions: the default one, and more by handle, under a cap and an idle timeout.

use std::{
    collections::HashMap,
    fs, io,
    ops::Deref,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::timeout,
};
use toolpen_policy::{Access, Policy, Reason, Target};
use toolpen_runtime::{Config, Entry, Options, Session};

use super::McpArgs;
use crate::Fatal;

/// Under `--root`. Being hidden, it is no client's to choose.
const DEFAULT_WORKSPACE: &str = ".default";

/// All that a client may choose. The policy and the backend are the operator's.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SessionChoice {
    /// A folder directly under the server's root. By default, the server's own workspace.
    workspace: Option<String>,
    /// Make that folder if it is missing.
    create: bool,
    /// Where tools start, relative to the workspace.
    cwd: Option<String>,
}

pub(super) struct PooledSession {
    pub handle: String,
    pub session: Session,
    /// How many requests are under way, or `None` once the session is closing.
    requests: watch::Sender<Option<usize>>,
}

/// Keeps a session from idling out while a request uses it.
pub(super) struct InUse(pub Arc<PooledSession>);

pub(super) struct SessionPool {
    pub default: Arc<PooledSession>,
    options: Options,
    policy: Policy,
    root: Option<PathBuf>,
    idle_timeout: Duration,
    most: u32,
    /// One is held from before a session starts until its processes are gone.
    places: Arc<Semaphore>,
    by_handle: Mutex<HashMap<String, (Arc<PooledSession>, OwnedSemaphorePermit)>>,
}

impl SessionPool {
    pub(super) async fn start(options: &Options, args: &McpArgs) -> Result<Arc<Self>, Fatal> {
        let real = |root: &PathBuf| {
            let real = root.join(".").canonicalize();
            real.map_err(|error| format!("--root {root:?}: {error}; name a folder"))
        };
        let (root, most) = (args.root.as_ref().map(real).transpose()?, args.max_sessions.get());
        let mut options = options.clone();
        if let (Some(root), None, None) = (&root, &options.workspace, &options.cwd) {
            // The launch directory might be the root, and so hold every client's project.
            let own = root.join(DEFAULT_WORKSPACE);
            is_real_folder(&own, true)
                .map_err(|why| format!("--root: cannot use {own:?}: {why}"))?;
            (options.entry, options.workdir) = (Entry::Gateway, None);
            (options.workspace, options.cwd) = (Some(own.clone()), Some(own));
        }
        let config = options.resolve()?;
        Ok(Arc::new(Self {
            default: PooledSession::open(&config).await?,
            options,
            policy: config.policy().clone(),
            root,
            idle_timeout: Duration::from_secs(args.idle_timeout.get().into()),
            most,
            places: Arc::new(Semaphore::new(most as usize)),
            by_handle: Mutex::default(),
        }))
    }

    pub(super) async fn open(
        self: &Arc<Self>,
        choice: SessionChoice,
    ) -> Result<Arc<PooledSession>, String> {
        let place = Arc::clone(&self.places).try_acquire_owned().map_err(|_| {
            let remedy = "close one, or have the operator raise --max-sessions";
            format!("the server's {} sessions are all in use; {remedy}", self.most)
        })?;
        let config = self.terms(choice)?;
        let pooled = PooledSession::open(&config).await.map_err(|error| error.to_string())?;
        self.by_handle.lock().insert(pooled.handle.clone(), (Arc::clone(&pooled), place));
        tokio::spawn(Arc::clone(self).close_when_idle(Arc::clone(&pooled)));
        Ok(pooled)
    }

    pub(super) fn find(&self, handle: &str) -> Result<InUse, String> {
        let pooled = self.by_handle.lock().get(handle).map(|(pooled, _)| Arc::clone(pooled));
        pooled.map(InUse::new).ok_or_else(|| {
            let seconds = self.idle_timeout.as_secs();
            format!(
                "no session has that handle: it is mistyped, was closed, or was idle for {seconds} s; open a new one"
            )
        })
    }

    /// Returns once its processes are gone, even if the caller does not wait.
    pub(super) async fn close(&self, handle: &str) {
        let Some((pooled, place)) = self.by_handle.lock().remove(handle) else { return };
        pooled.requests.send_replace(None);
        let closing = tokio::spawn(async move {
            pooled.session.close().await;
            drop(place);
        });
        let _ = closing.await;
    }

    pub(super) async fn close_all(&self) {
        self.places.close();
        let handles: Vec<_> = self.by_handle.lock().keys().cloned().collect();
        let others = join_all(handles.iter().map(|handle| self.close(handle)));
        tokio::join!(self.default.session.close(), others);
    }

    async fn close_when_idle(self: Arc<Self>, pooled: Arc<PooledSession>) {
        let mut requests = pooled.requests.subscribe();
        loop {
            let under_way = *requests.borrow_and_update();
            match under_way {
                None => return,
                Some(0) if timeout(self.idle_timeout, requests.changed()).await.is_err() => break,
                Some(0) => {}
                Some(_) => _ = requests.changed().await,
            }
        }
        self.close(&pooled.handle).await;
    }

    fn terms(
        &self,
        SessionChoice { workspace, create, cwd }: SessionChoice,
    ) -> Result<Config, String> {
        let mut options = self.options.clone();
        let chosen = workspace.map(|name| self.workspace(&name, create)).transpose()?;
        let workspace = chosen.as_deref().unwrap_or(self.policy.workspace());
        options.workspace = Some(workspace.to_owned());
        if chosen.is_some() || cwd.is_some() {
            let cwd = workspace.join(cwd.unwrap_or_default()).canonicalize().ok();
            let cwd = cwd.filter(|cwd| cwd.starts_with(workspace));
            options.cwd = Some(cwd.ok_or("`cwd` must be a folder inside the workspace")?);
            (options.entry, options.workdir) = (Entry::Gateway, None);
        }
        let config = options.resolve().map_err(|error| error.to_string())?;
        // Another session may have swapped in a link meanwhile.
        let context = config.status().context_directory.value;
        let strays = options.cwd != self.options.cwd
            && context.is_some_and(|folder| !folder.starts_with(workspace));
        if strays || config.policy().workspace() != workspace {
            return Err(format!("{workspace:?} has become a link; name a real folder"));
        }
        Ok(config)
    }

    /// Only a direct child will do. A folder deeper down, or the root, would step out from under the
    /// rules that the policy anchors at a sibling's `$WORKSPACE`.
    fn workspace(&self, name: &str, create: bool) -> Result<PathBuf, String> {
        let root =
            self.root.as_ref().ok_or("a workspace can be chosen only if the server has --root")?;
        let path: PathBuf = root.join(name).components().collect();
        let is_plain = path.file_name().is_some_and(|it| !it.as_encoded_bytes().starts_with(b"."));
        if path.parent() != Some(root) || !is_plain {
            return Err(format!(
                "the workspace must be a folder directly under {root:?}, and not a hidden one"
            ));
        }
        if let Reason::Restricted(rule) =
            self.policy.decide(Access::Write, Target::folder(&path)).reason
        {
            return Err(format!("{path:?} cannot be a workspace: it lies under {rule}"));
        }
        is_real_folder(&path, create)
            .map_err(|why| format!("{path:?} cannot be a workspace: {why}"))?;
        Ok(path)
    }
}

fn is_real_folder(path: &Path, create: bool) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => Ok(()),
        Ok(_) => Err(io::Error::other("it is a link or a file")),
        Err(_) if create => fs::create_dir(path),
        Err(error) => Err(io::Error::other(format!("{error}; send `create: true` to make it"))),
    }
}

impl PooledSession {
    async fn open(config: &Config) -> Result<Arc<Self>, Fatal> {
        let (handle, requests) = (unguessable()?, watch::Sender::new(Some(0)));
        Ok(Arc::new(Self { handle, session: Session::open(config).await?, requests }))
    }

    pub(super) async fn closed(&self) {
        let _ = self.requests.subscribe().wait_for(Option::is_none).await;
    }
}

impl InUse {
    pub(super) fn new(pooled: Arc<PooledSession>) -> Self {
        pooled.requests.send_modify(|count| *count = count.map(|count| count + 1));
        Self(pooled)
    }
}

impl Deref for InUse {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.0.session
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        self.0.requests.send_modify(|count| *count = count.map(|count| count - 1));
    }
}

/// 128 random bits, in hex.
pub(super) fn unguessable() -> io::Result<String> {
    let mut bytes = [0; 16];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}
