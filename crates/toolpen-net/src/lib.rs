//! The host's side of a sandbox's network.
//!
//! Every connection that leaves goes through one [`Dialer`], which asks the policy, and tells a
//! [`ConnectionObserver`]. [`Proxy`] serves HTTP and CONNECT on it, and [`forward`] joins a port to a port.
//! [`Fetcher`] gets the pages that a message names with `@url`.
#![forbid(unsafe_code)]

mod dial;
mod fetch;
mod observer;
mod ports;
mod proxy;
mod relay;
mod upstream;

pub use dial::{DialError, Dialer};
pub use fetch::Fetcher;
pub use observer::{ConnectionObserver, Route, Traffic};
pub use ports::{forward, publish};
pub use proxy::Proxy;
pub use upstream::Upstream;
