//! The sandbox under test: a session's own, but with a scratch folder in place of the profile's,
//! and a dialer that connects to nothing.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;
use tempfile::TempDir;
use toolpen_net::Dialer;
use toolpen_policy::Policy;
use toolpen_protocol::{
    Job,
    probe::{Answer, Question, Sight},
};
use toolpen_sandbox::{Findings, SECRETS_FILE};
use toolpen_tools::Setup;

use super::proxy::{Openings, ProxyAddress};
use crate::{Config, Error, caches::remove_tree, channel::Channel, network::NetworkThread};

/// Keeps a request well inside a frame.
const PATHS_AT_ONCE: usize = 500;

pub(super) struct Sandbox {
    channel: Channel,
    pub findings: Findings,
    pub proxy: Option<ProxyAddress>,
    /// The variables that point at the proxy and the credential routes.
    pub own_variables: Vec<String>,
    pub openings: Arc<Openings>,
    _network: NetworkThread,
    _state: State,
}

impl Sandbox {
    pub(super) async fn start(config: &Config, policy: Policy) -> Result<Self, Error> {
        let mut setup = confined_setup(config)?;
        let state = State::copy_of(&setup.state).map_err(|error| {
            Error::Config(format!("cannot make a scratch folder: {error}; set TMPDIR"))
        })?;
        (setup.policy, setup.state) = (policy.publishing_no_port(), state.0.path().to_owned());
        let before = setup.env.clone();
        let (channel, plan) = Channel::open_quietly(&mut setup).await?;
        let changed = setup.env.iter().filter(|it| !before.contains(it));
        let own_variables = changed.filter_map(|it| it.0.clone().into_string().ok()).collect();
        let (openings, proxy) = (Arc::<Openings>::default(), ProxyAddress::in_setup(&setup));
        let dialer = || Dialer::new(setup.policy.network().clone(), openings.clone()).dry_run();
        let _network = NetworkThread::start(plan, dialer)?;
        Ok(Self {
            channel,
            findings: setup.findings,
            proxy,
            own_variables,
            openings,
            _network,
            _state: state,
        })
    }

    /// Leaves out the paths at which the sandbox has nothing.
    pub(super) async fn look_at(
        &self,
        paths: Vec<PathBuf>,
    ) -> Result<HashMap<PathBuf, Sight>, Error> {
        let mut seen = HashMap::new();
        for some in paths.chunks(PATHS_AT_ONCE) {
            let paths = some.iter().map(Into::into).collect();
            let sights = self.ask(Question { paths, ..Question::default() }).await?.sights;
            seen.extend(some.iter().zip(sights).filter_map(|(path, it)| Some((path.clone(), it?))));
        }
        Ok(seen)
    }

    pub(super) async fn ask(&self, question: Question) -> Result<Answer, Error> {
        let mut result = self.run(Job::Probe(question)).await?;
        serde_json::from_value(result["answer"].take())
            .map_err(|_| Error::Worker(format!("the sandbox made no probe: {}", result["error"])))
    }

    pub(super) async fn run(&self, job: Job) -> Result<Value, Error> {
        Ok(self.channel.ask(job).await.map_err(Error::Worker)?.result.into())
    }

    pub(super) async fn close(self) {
        self.channel.close().await;
    }
}

fn confined_setup(config: &Config) -> Result<Setup, Error> {
    if config.status().backend.value == "sandbox" {
        config.setup()
    } else {
        config.confined_setup()
    }
}

/// Takes what opening a cached file for writing copies up, and what the keeper remembers.
struct State(TempDir);

impl State {
    fn copy_of(real: &Path) -> std::io::Result<Self> {
        let state = Self(tempfile::tempdir()?);
        if real.join(SECRETS_FILE).is_file() {
            fs::copy(real.join(SECRETS_FILE), state.0.path().join(SECRETS_FILE))?;
        }
        Ok(state)
    }
}

impl Drop for State {
    /// An overlay leaves folders that their owner must open before they can be removed.
    fn drop(&mut self) {
        let _ = remove_tree(self.0.path());
    }
}
