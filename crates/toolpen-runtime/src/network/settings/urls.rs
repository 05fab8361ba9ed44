//! Takes logins and queries out of URLs, and leaves the rest as it was written.

/// Go separates URLs by commas and bars, and the other tools by white space.
fn is_separator(character: char) -> bool {
    character.is_whitespace() || matches!(character, ',' | '|')
}

/// `None` if some part might be a piece of a credential.
pub(super) fn without_credentials(list: &str) -> Option<String> {
    let (mut clean, mut follows_query) = (String::new(), false);
    for (number, piece) in list.split_inclusive(is_separator).enumerate() {
        let url = piece.trim_end_matches(is_separator);
        // A separator within a password or a query would leave its end looking like a host.
        let is_a_tail = number > 0 && !url.is_empty() && !url.contains("://");
        if is_a_tail && (url.contains('@') || follows_query && !matches!(url, "direct" | "off")) {
            return None;
        }
        follows_query |= url.contains(['?', '#']);
        clean += &strip(url)?;
        clean += &piece[url.len()..];
    }
    Some(clean)
}

fn strip(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let (login, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    // A slash within a password would leave its start looking like a host and a port.
    let port = host.rsplit(']').next().and_then(|it| it.split_once(':')).map(|(_, port)| port);
    let is_odd_port = port.is_some_and(|port| {
        before_query(port).parse::<u16>().is_err() || path.replace("/@", "").contains('@')
    });
    if is_odd_port || login.contains(['?', '#']) || scheme.contains(['@', '?']) {
        return None;
    }
    Some(before_query(&format!("{scheme}{host}{path}")).to_owned())
}

/// conda puts a channel's token in its path, as `/t/TOKEN/`.
pub(super) fn without_conda_token(url: &str) -> String {
    let Some((start, rest)) = url.split_once("/t/") else { return url.to_owned() };
    format!("{start}/{}", rest.split_once('/').map_or("", |(_, channel)| channel))
}

/// For free text, which has no keys to choose from: whether it names a credential, or holds a URL
/// with a login or a query.
pub(super) fn may_hold_credentials(text: &str) -> bool {
    const WORDS: [&str; 8] =
        ["token", "passw", "secret", "credential", "auth", "bearer", "header", "key"];
    let text = text.to_lowercase();
    let mut urls = text.split("://").skip(1).filter_map(|it| it.split_whitespace().next());
    WORDS.iter().any(|word| text.contains(word)) || urls.any(|url| url.contains(['@', '?']))
}

fn before_query(text: &str) -> &str {
    text.split(['?', '#']).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_address_is_kept() {
        for (given, kept) in [
            ("https://me:SECRET@example.com/simple", "https://example.com/simple"),
            ("https://me@example.org:SECRET@example.com:8443", "https://example.com:8443"),
            ("sparse+https://SECRET@[::1]:1/a/?token=SECRET", "sparse+https://[::1]:1/a/"),
            ("work=https://example.com/feed@Local/#SECRET", "work=https://example.com/feed@Local/"),
            ("https://example.com:1/@scope/", "https://example.com:1/@scope/"),
            ("me:SECRET@example.com:3128", "example.com:3128"),
            ("https://a:SECRET@example.com?b,direct", "https://example.com,direct"),
            (
                "http://SECRET@example.com\n http://example.org",
                "http://example.com\n http://example.org",
            ),
        ] {
            assert_eq!(without_credentials(given).as_deref(), Some(kept));
        }
    }

    #[test]
    fn an_ambiguous_url_is_dropped() {
        for given in [
            "https://me:SEC/RET@example.com",
            "https://me:123/SECRET@example.com",
            "https://me:123,SECRET@example.com",
            "https://me:SEC RET@example.com",
            "https://example.com?token=SEC@RET",
            "https://example.com/?token=SEC,RET",
        ] {
            assert_eq!(without_credentials(given), None, "{given}");
        }
    }
}
