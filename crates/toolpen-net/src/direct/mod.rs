//! Carries the connections of programs that ignore the proxy.
//!
//! Such a program looks a name up, and connects to the address. The sandbox's [`resolver`] answers
//! an allowed name with a stand-in address, and looks nothing up itself. The kernel [`redirect`]s
//! the connection to one listener, where [`serve_direct`] dials the name as the proxy would.

mod brokered;
mod redirect;
mod resolver;
mod stand_ins;

use std::sync::Arc;

use rustix::net::sockopt::ip_original_dst;
use tokio::net::TcpListener;
use toolpen_policy::network::{Endpoint, Host};

pub(crate) use self::stand_ins::StandIns;
pub use self::{
    brokered::serve_brokered,
    redirect::{add_routes, redirect},
    resolver::serve_dns,
    stand_ins::routed_ranges,
};
use crate::{
    Dialer, Route,
    ports::{accept, join},
};

/// Joins each connection that was redirected to `listener` with one to the host that it was for.
pub async fn serve_direct(listener: TcpListener, dialer: Arc<Dialer>) {
    loop {
        let client = accept(&listener).await;
        // One that was made to this listener's own address is for no host.
        let wanted = ip_original_dst(&client).ok().filter(|it| !it.ip().is_loopback());
        let Some(wanted) = wanted else { continue };
        let to = Endpoint { host: Host::Address((*wanted.ip()).into()), port: wanted.port() };
        tokio::spawn(join(client, Route::Direct, dialer.stand_ins.reveal(to), Arc::clone(&dialer)));
    }
}
