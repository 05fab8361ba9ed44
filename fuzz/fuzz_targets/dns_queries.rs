//! The input is a datagram to the sandbox's real name server, which asks no other.
#![no_main]

use std::sync::{Arc, LazyLock};

use simple_dns::{Packet, rdata::RData};
use tokio::{net::UdpSocket, runtime::Runtime};
use toolpen_fuzz::network;

/// It always gets a reply, which shows that the input has had its own or gets none.
const LAST_QUERY: &[u8] = b"\xff\xff\0\0\0\x01\0\0\0\0\0\0\x07invalid\0\0\x01\0\x01";

static SERVER: LazyLock<(Runtime, UdpSocket)> = LazyLock::new(|| {
    let runtime = network::runtime();
    let [server, client] =
        [(); 2].map(|()| runtime.block_on(UdpSocket::bind("127.0.0.1:0")).unwrap());
    runtime.block_on(client.connect(server.local_addr().unwrap())).unwrap();
    runtime.spawn(toolpen_net::serve_dns(server, Arc::new(network::dry_dialer())));
    (runtime, client)
});

fn check(reply: &[u8]) {
    // A question is sent back as it came, even one of a type that cannot be read again.
    let Ok(reply) = Packet::parse(reply) else { return };
    for answer in reply.answers {
        let RData::A(address) = answer.rdata else { continue };
        let name = answer.name.to_string().to_lowercase();
        let name = name.trim_end_matches('.');
        let is_allowed = name == "example.com" || name.ends_with(".example.org");
        assert!(is_allowed || address.address >> 24 == 127, "{name}");
    }
}

libfuzzer_sys::fuzz_target!(|query: &[u8]| {
    if query.starts_with(&LAST_QUERY[..2]) {
        return;
    }
    let (runtime, client) = &*SERVER;
    runtime.block_on(async {
        client.send(query).await.unwrap();
        client.send(LAST_QUERY).await.unwrap();
        let mut reply = [0; 2048];
        loop {
            let length = client.recv(&mut reply).await.unwrap();
            if reply.starts_with(&LAST_QUERY[..2]) {
                break;
            }
            assert!(query.starts_with(&reply[..2]));
            check(&reply[..length]);
        }
    });
    assert!(network::take_opened().is_empty());
});
