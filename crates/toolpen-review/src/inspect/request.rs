//! Whether a credential route carries one request.

use toolpen_policy::{Origin, Policy, PolicyError, network::Endpoint};

use super::{
    Enforcement::{Allowed, Enforced},
    Explanation,
};

/// `target` is a URL, after a method unless that is `GET`.
pub(super) fn explain_request(
    policy: &Policy,
    target: &str,
    origin: &Origin,
) -> Result<Explanation, PolicyError> {
    let unreadable = || {
        let remedy = "write one such as \"POST https://api.example.com/v1/chat\"";
        origin.error("the target is not a method and a URL", remedy)
    };
    let (method, url) = target.trim().split_once(' ').unwrap_or(("GET", target.trim()));
    let (method, url) = (method.to_ascii_uppercase(), url.trim().split(['?', '#']).next());
    let (scheme, rest) = url.and_then(|url| url.split_once("://")).ok_or_else(unreadable)?;
    let (site, path) = rest.find('/').map_or((rest, "/"), |at| rest.split_at(at));
    let is_secure = scheme.eq_ignore_ascii_case("https");
    let to = Endpoint::parse(site, if is_secure { 443 } else { 80 }).map_err(|_| unreadable())?;

    let routes = policy.network().credentials().iter();
    let mut routes: Vec<_> =
        routes.filter(|it| it.endpoint() == to && it.is_secure() == is_secure).collect();
    routes.sort_by_key(|route| (route.check(&method, path).is_err(), !route.covers(path)));
    let refused = || Enforced.because("no route adds a secret to it");
    let (rule, commands, remedy) = match routes.first().map(|it| (it, it.check(&method, path))) {
        Some((route, Ok(_))) => {
            let detail = format!("through the route, which adds the secret in {}", route.secret);
            (route.to_string(), Allowed.because(detail), None)
        }
        Some((_, Err(denial))) => (denial.rule, refused(), Some(denial.remedy)),
        None => {
            let remedy = "`explain connect` says whether it can be sent without a secret";
            ("default (no credential leads there)".to_owned(), refused(), Some(remedy.to_owned()))
        }
    };
    Ok(Explanation {
        access: "request".to_owned(),
        target: format!("{method} {scheme}://{site}{path}"),
        real_path: None,
        allowed: remedy.is_none(),
        rule,
        overrode: Vec::new(),
        lifts: Vec::new(),
        routes: Vec::new(),
        remedy,
        commands,
        local: "not enforced: commands have the host's whole network, and can find the secret",
        without_namespaces: None,
    })
}
