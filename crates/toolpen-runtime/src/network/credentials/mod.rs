//! Sets up each `[[credential]]`: commands get a local URL and a stand-in, and the host side the secret.

mod agents;
mod clients;
mod secrets;

use std::{io, net::SocketAddr};

use toolpen_net::CredentialRoute;
use toolpen_tools::Setup;

pub(crate) use self::secrets::check_secret_variables;
pub(super) use self::secrets::read_secrets;
use super::variables::{exempt_loopback, random_token, set};

/// `addresses` has one for each credential. They are `shared` if they are on the host's loopback.
pub(super) fn point_at_routes(
    setup: &mut Setup,
    addresses: &[SocketAddr],
    is_shared: bool,
) -> io::Result<Vec<CredentialRoute>> {
    let mut routes = Vec::new();
    for (credential, &address) in setup.policy.network().credentials().iter().zip(addresses) {
        let (credential, token) = (credential.clone(), format!("toolpen-{}", random_token()?));
        let (link_types, doubled_path) = Default::default();
        routes.push(CredentialRoute {
            credential,
            address,
            token,
            is_shared,
            link_types,
            doubled_path,
        });
    }
    if routes.is_empty() {
        return Ok(routes);
    }
    clients::point_at(&mut routes, setup);
    for route in &routes {
        let credential = &route.credential;
        let site =
            if credential.token_variable.is_some() { route.site() } else { with_login(route) };
        let url = site + credential.path.trim_end_matches('/');
        for (name, value) in
            [(&credential.url_variable, &url), (&credential.token_variable, &route.token)]
        {
            name.iter().for_each(|name| set(setup, name, value));
        }
        agents::configure(credential, &url, setup);
    }
    exempt_loopback(setup);
    setup.route_ports = addresses.iter().map(SocketAddr::port).collect();
    Ok(routes)
}

/// The route's site with the stand-in in it, for a program that takes only a URL.
fn with_login(route: &CredentialRoute) -> String {
    format!("http://toolpen:{}@{}", route.token, route.address)
}
