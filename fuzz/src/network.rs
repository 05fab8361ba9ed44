//! A dialer that connects to nothing, and tells what it would have opened.

use std::sync::{Arc, Mutex};

use tokio::runtime::{Builder, Runtime};
use toolpen_net::{ConnectionObserver, Dialer, Route, Traffic};
use toolpen_policy::{Denial, network::Endpoint};

const BODY: &str = r#"[network]
mode = "allowlist"
allow = ["example.com", "*.example.org:443", "192.0.2.0/24:80"]"#;

static OPENED: Mutex<Vec<Endpoint>> = Mutex::new(Vec::new());

struct Recorder;

impl ConnectionObserver for Recorder {
    fn refused(&self, _: Route, _: &Denial) {}

    fn opening(&self, _: Route, to: &Endpoint) -> Result<u64, String> {
        OPENED.lock().unwrap().push(to.clone());
        Ok(0)
    }

    fn closed(&self, _: u64, _: Route, _: Traffic) {}
}

/// It allows `example.com`, `*.example.org:443` and `192.0.2.0/24:80`.
pub fn dry_dialer() -> Dialer {
    Dialer::new(crate::policy(BODY).network().clone(), Arc::new(Recorder)).dry_run()
}

/// What the dialer was asked to open, and allowed, since the last call.
pub fn take_opened() -> Vec<Endpoint> {
    std::mem::take(&mut OPENED.lock().unwrap())
}

/// A server on it runs only while the target waits, so each input's work is its own.
pub fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}
