//! Makes the service's reply fit for a command to see.

use hyper::{
    HeaderMap, Response,
    body::{Body, Incoming},
    header::{self, HeaderValue},
};

use super::{
    CredentialRoute, Failure, Secret,
    rewrite::{Replacements, Rewritten},
};
use crate::http::drop_hop_by_hop;

/// The reason phrase and the trailers are left behind, so only headers and body need masking.
pub(super) fn clean(
    response: Response<Incoming>,
    route: &CredentialRoute,
    secret: &Secret,
) -> Result<Response<Rewritten>, Failure> {
    let (mut head, body) = response.into_parts();
    let is_plain = |name, plain: &str| {
        head.headers
            .get_all(name)
            .iter()
            .all(|it| it.as_bytes().eq_ignore_ascii_case(plain.as_bytes()))
    };
    let is_readable = is_plain(header::CONTENT_ENCODING, "identity")
        && is_plain(header::TRANSFER_ENCODING, "chunked");
    if !is_readable && !body.is_end_stream() {
        return Err("the reply is compressed, so it cannot be searched for the secret".into());
    }
    drop_hop_by_hop(&mut head.headers);
    // A session's cookie would be as good as the secret.
    head.headers.remove(header::SET_COOKIE);

    let base = format!("{}/", route.credential.path.trim_end_matches('/'));
    let link = (format!("{}{base}", route.credential.site), format!("{}{base}", route.site()));
    let mut replacements = Replacements(secret.masks().chain([link]).collect());
    let mut headers = rewrite_headers(&head.headers, &replacements);
    let kind = headers.get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok()).unwrap_or("");
    if route.link_types.iter().any(|it| kind.contains(it)) {
        headers.remove(header::CONTENT_LENGTH);
    } else {
        replacements.0.pop();
    }
    let mut reply = Response::new(Rewritten::new(body, replacements));
    (*reply.status_mut(), *reply.headers_mut()) = (head.status, headers);
    Ok(reply)
}

/// A header whose very name holds one of the texts is dropped.
fn rewrite_headers(headers: &HeaderMap, replacements: &Replacements) -> HeaderMap {
    let texts = Vec::from_iter(replacements.0.iter().map(|(text, _)| text.to_ascii_lowercase()));
    let kept =
        headers.iter().filter(|(name, _)| !texts.iter().any(|it| name.as_str().contains(it)));
    let rewritten = kept.filter_map(|(name, value)| {
        let mut bytes = value.as_bytes().to_vec();
        replacements.apply(&mut bytes);
        Some((name.clone(), HeaderValue::try_from(bytes).ok()?))
    });
    rewritten.collect()
}
