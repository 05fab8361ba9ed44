//! Points git, pip and npm at the routes that lead to their remotes and indexes.
//!
//! A client with the real URL would open a TLS connection of its own, to which nothing can be added.

use toolpen_net::CredentialRoute;
use toolpen_policy::git::config::counted_variables;
use toolpen_tools::Setup;
use url::{Position, Url};

use super::with_login;
use crate::network::{settings::indexes, variables::set};

/// How each git setting of a route's starts.
const GIT_KEYS: [&str; 2] = ["url.http://127.0.0.1:", "http.http://127.0.0.1:"];

pub(super) fn point_at(routes: &mut [CredentialRoute], setup: &mut Setup) {
    git(routes, setup);
    pip(routes, setup);
    npm(routes, setup);
}

/// Git rewrites a URL as it uses it, so a repository keeps the real one.
fn git(routes: &[CredentialRoute], setup: &mut Setup) {
    let settings = routes.iter().flat_map(|route| {
        let local = format!("{}{}", route.site(), route.credential.path);
        let header = format!("Authorization: Bearer {}", route.token);
        [
            (format!("url.{local}.insteadOf"), route.credential.url()),
            (format!("http.{}/.extraHeader", route.site()), header),
        ]
    });
    if setup.confined {
        setup.injected.git.retain(|(key, _)| !GIT_KEYS.iter().any(|it| key.starts_with(it)));
        return setup.injected.git.extend(settings);
    }
    for (name, value) in counted_variables::<String>(0, settings) {
        set(setup, &name, &value);
    }
}

fn pip(routes: &mut [CredentialRoute], setup: &mut Setup) {
    for (variable, urls) in indexes::of_pip(&setup.policy) {
        let mut is_routed = false;
        let local = Vec::from_iter(urls.split_whitespace().map(|url| {
            let Some((route, url)) = route_to(routes, url) else { return url.to_owned() };
            is_routed = true;
            route.link_types.extend(["html", "pypi.simple"]);
            with_login(route) + &url[Position::BeforePath..]
        }));
        if is_routed {
            set(setup, &variable, &local.join(" "));
        }
    }
}

fn npm(routes: &mut [CredentialRoute], setup: &mut Setup) {
    for (key, url) in indexes::of_npm(&setup.policy) {
        let Some((route, url)) = route_to(routes, &url) else { continue };
        let path = url.path().trim_end_matches('/');
        let for_downloads = if key == "registry" {
            // npm then turns a download's URL to the route itself, and a lock file keeps the real one.
            route.doubled_path = Some(path.to_owned()).filter(|it| !it.is_empty());
            ("replace_registry_host", url.host_str().unwrap_or_default())
        } else {
            // It has no such setting for a scope, and a route's URL is of no use in a lock file.
            route.link_types.push("json");
            ("omit_lockfile_registry_resolved", "true")
        };
        let (registry, login) =
            (format!("{}{path}/", route.site()), format!("//{}/:_authToken", route.address));
        for (key, value) in [(&*key, &*registry), (&*login, &*route.token), for_downloads] {
            let name = format!("npm_config_{key}");
            // npm reads its variables in any letter case.
            setup.env.retain(|(other, _)| !other.eq_ignore_ascii_case(&name));
            set(setup, &name, value);
        }
    }
}

/// Of the routes that lead to `url`, the narrowest.
fn route_to<'r>(
    routes: &'r mut [CredentialRoute],
    url: &str,
) -> Option<(&'r mut CredentialRoute, Url)> {
    let url = Url::parse(url).ok()?;
    let leading = routes.iter_mut().filter(|route| {
        route.credential.site == url[..Position::BeforePath] && route.credential.covers(url.path())
    });
    Some((leading.max_by_key(|route| route.credential.path.len())?, url))
}
