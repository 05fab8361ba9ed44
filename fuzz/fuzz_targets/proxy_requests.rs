//! The input is what a command sends to the real proxy. Its dialer is dry: it connects to nothing.
#![no_main]

use std::{
    fs,
    net::SocketAddr,
    sync::{Arc, LazyLock, Mutex},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    runtime::{Builder, Runtime},
};
use toolpen_net::{ConnectionObserver, Dialer, Proxy, Route, Traffic};
use toolpen_policy::{Denial, Places, Policy, network::Endpoint};

const POLICY: &str = r#"version = 1
network = { mode = "allowlist", allow = ["example.com", "*.example.org:443", "192.0.2.0/24:80"] }"#;

static OPENED: Mutex<Vec<Endpoint>> = Mutex::new(Vec::new());
static PROXY: LazyLock<(Runtime, SocketAddr)> = LazyLock::new(start);

struct Recorder;

impl ConnectionObserver for Recorder {
    fn refused(&self, _: Route, _: &Denial) {}

    fn opening(&self, _: Route, to: &Endpoint) -> Result<u64, String> {
        OPENED.lock().unwrap().push(to.clone());
        Ok(0)
    }

    fn closed(&self, _: u64, _: Route, _: Traffic) {}
}

fn start() -> (Runtime, SocketAddr) {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    fs::write(folder.join("policy.toml"), POLICY).unwrap();
    let policy = Policy::load("policy.toml", folder, &Places::new(folder, folder)).unwrap();
    let dialer = Dialer::new(policy.network().clone(), Arc::new(Recorder)).dry_run();
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    runtime.spawn(Proxy { dialer: Arc::new(dialer), login: None }.serve(listener));
    (runtime, address)
}

/// The policy again, by text alone.
fn is_allowed(to: &Endpoint) -> bool {
    let host = to.host.to_string();
    let is_in_range = host.strip_prefix("192.0.2.").is_some_and(|it| it.parse::<u8>().is_ok());
    host == "example.com"
        || (host.ends_with(".example.org") && to.port == 443)
        || (is_in_range && to.port == 80)
}

libfuzzer_sys::fuzz_target!(|request: &[u8]| {
    let (runtime, address) = &*PROXY;
    let mut reply = Vec::new();
    runtime.block_on(async {
        let mut stream = TcpStream::connect(address).await.unwrap();
        // The proxy may hang up at any point.
        let _ = stream.write_all(request).await;
        let _ = stream.shutdown().await;
        let _ = stream.read_to_end(&mut reply).await;
    });
    assert!(reply.is_empty() || reply.starts_with(b"HTTP/1.") && matches!(reply[9], b'4' | b'5'));
    assert!(reply.iter().all(|byte| !byte.is_ascii_control() || b"\r\n".contains(byte)));
    for to in OPENED.lock().unwrap().drain(..) {
        assert!(is_allowed(&to), "{to}");
        // The log, and an upstream proxy, must read the same host that was judged.
        assert_eq!(Endpoint::parse(&to.to_string(), 1), Ok(to));
    }
});
