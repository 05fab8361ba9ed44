//! The host's side of a sandbox's network.
//!
//! Every connection that leaves goes through one [`Dialer`], which asks the policy, and tells a
//! [`ConnectionObserver`]. [`Proxy`] serves HTTP and CONNECT on it. [`serve_dns`] and [`serve_direct`]
//! serve the programs that ignore the proxy, and [`forward`] joins a port to a port. [`Fetcher`]
//! gets the pages that a message names with `@url`. A [`CredentialRoute`] adds a [`Secret`] to the
//! requests for one service.
#![forbid(unsafe_code)]

mod connect;
mod credential;
mod dial;
mod direct;
mod fetch;
mod http;
mod observer;
mod ports;
mod proxy;
mod relay;
mod repeats;
#[cfg(test)]
mod testing;
mod tls;
mod upstream;

pub use credential::{CredentialRoute, Secret};
pub use dial::{DialError, Dialer};
pub use direct::{add_routes, redirect, routed_ranges, serve_brokered, serve_direct, serve_dns};
pub use fetch::Fetcher;
pub use observer::{ConnectionObserver, Route, Traffic};
pub use ports::{forward, publish};
pub use proxy::Proxy;
pub use upstream::Upstream;
