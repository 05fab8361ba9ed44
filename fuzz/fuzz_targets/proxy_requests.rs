//! The input is what a command sends to the real proxy. Its dialer is dry: it connects to nothing.
#![no_main]

use std::{
    net::SocketAddr,
    sync::{Arc, LazyLock},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    runtime::Runtime,
};
use toolpen_fuzz::network;
use toolpen_net::Proxy;
use toolpen_policy::network::Endpoint;

static PROXY: LazyLock<(Runtime, SocketAddr)> = LazyLock::new(start);

fn start() -> (Runtime, SocketAddr) {
    let (runtime, dialer) = (network::runtime(), network::dry_dialer());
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
    for to in network::take_opened() {
        assert!(is_allowed(&to), "{to}");
        // The log, and an upstream proxy, must read the same host that was judged.
        assert_eq!(Endpoint::parse(&to.to_string(), 1), Ok(to));
    }
});
