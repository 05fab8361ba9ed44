//! What the unit tests share.

use std::{fs, sync::Arc};

use parking_lot::Mutex;
use toolpen_policy::{Denial, Places, Policy, network::Endpoint};

use crate::{ConnectionObserver, Dialer, Route, Traffic};

/// What an observer was told, one line for each event.
#[derive(Default)]
pub(crate) struct Events(Mutex<Vec<String>>);

impl Events {
    pub(crate) fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }
}

impl ConnectionObserver for Events {
    fn refused(&self, route: Route, denial: &Denial) {
        self.0.lock().push(format!("{route:?} refused {}", denial.target));
    }

    fn opening(&self, route: Route, to: &Endpoint) -> Result<u64, String> {
        self.0.lock().push(format!("{route:?} opening {to}"));
        Ok(0)
    }

    fn closed(&self, _: u64, route: Route, traffic: Traffic) {
        self.0.lock().push(format!("{route:?} closed {}/{}", traffic.sent, traffic.received));
    }
}

/// A dialer under this allow list, which connects to nothing.
pub(crate) fn dry_dialer(allow: &[&str]) -> (Dialer, Arc<Events>) {
    let scratch = tempfile::tempdir().unwrap();
    let (folder, events) = (scratch.path(), Arc::<Events>::default());
    let text = format!("version = 1\nnetwork = {{ mode = \"allowlist\", allow = {allow:?} }}");
    fs::write(folder.join("policy.toml"), text).unwrap();
    let policy = Policy::load("policy.toml", folder, &Places::new(folder, folder)).unwrap();
    (Dialer::new(policy.network().clone(), events.clone()).dry_run(), events)
}

pub(crate) fn endpoint(text: &str) -> Endpoint {
    Endpoint::parse(text, 443).unwrap()
}
