//! Finds out which user made a connection over the host's loopback.

use std::{
    fs,
    net::{SocketAddr, SocketAddrV4},
};

use rustix::process::geteuid;
use tokio::{net::TcpStream, task::spawn_blocking};

/// The kernel's table is no snapshot, so a reading can miss a socket while others come and go.
const READINGS: usize = 3;

/// It is false if that cannot be told.
pub(super) async fn is_this_user(client: &TcpStream) -> bool {
    let (Ok(SocketAddr::V4(from)), Ok(SocketAddr::V4(to))) =
        (client.peer_addr(), client.local_addr())
    else {
        return false;
    };
    let read = move || {
        let tables = ["/proc/net/tcp", "/proc/net/tcp6"].repeat(READINGS).into_iter();
        tables.filter_map(|it| fs::read_to_string(it).ok()).find_map(|it| owner(&it, from, to))
    };
    spawn_blocking(read).await.is_ok_and(|owner| owner == Some(geteuid().as_raw()))
}

fn owner(table: &str, from: SocketAddrV4, to: SocketAddrV4) -> Option<u32> {
    let (from, to) = (spellings(from), spellings(to));
    let is = |spellings: &[String], field: &str| spellings.iter().any(|it| it == field);
    table.lines().find_map(|line| match Vec::from_iter(line.split_whitespace())[..] {
        // A socket that its program has closed has no inode, and is listed as root's.
        [_, local, remote, _, _, _, _, user, _, inode, ..]
            if is(&from, local) && is(&to, remote) && inode != "0" =>
        {
            user.parse().ok()
        }
        _ => None,
    })
}

/// As the tables have it for an IPv4 socket, and for an IPv6 one.
fn spellings(address: SocketAddrV4) -> [String; 2] {
    let spell = |octets: &[u8]| {
        let words =
            octets.as_chunks().0.iter().map(|it| format!("{:08X}", u32::from_ne_bytes(*it)));
        format!("{}:{:04X}", String::from_iter(words), address.port())
    };
    [spell(&address.ip().octets()), spell(&address.ip().to_ipv6_mapped().octets())]
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn this_users_connection_is_known_until_it_is_closed() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (accepted, _) = listener.accept().await.unwrap();
        assert!(is_this_user(&accepted).await);
        drop(client);
        assert!(!is_this_user(&accepted).await);
    }

    #[test]
    fn the_owner_is_that_of_the_callers_end() {
        let (from, to) = ("127.0.0.1:4096".parse().unwrap(), "127.0.0.1:80".parse().unwrap());
        for family in 0..2 {
            let [theirs, ours] = [from, to].map(|it| spellings(it)[family].clone());
            let row =
                |local, remote, user| format!("0: {local} {remote} 01 0:0 0:0 0 {user} 0 9 1\n");
            let table = row(&ours, &theirs, 1000) + &row(&theirs, &ours, 1001);
            assert_eq!(owner(&table, from, to), Some(1001));
            assert_eq!(owner(&row(&ours, &theirs, 1000), from, to), None);
        }
    }
}
