//! Fetches the page that an `@url` names, as text. Each hop is a connection of the [`Dialer`]'s.

mod content;
mod exchange;
mod markdown;
mod outline;

use std::time::Duration;

use tokio::{task::spawn_blocking, time::timeout};
use toolpen_policy::{Denial, network::Endpoint};
use url::Url;

use self::exchange::Answer;
use crate::{Dialer, Route, tls::Tls};

/// For all the hops of one URL, and its conversion.
const TIME_LIMIT: Duration = Duration::from_secs(20);
const MAX_REDIRECTS: usize = 5;
const MAX_URL_BYTES: usize = 8 << 10;

/// Fetches what a [`Dialer`] allows.
pub struct Fetcher {
    dialer: Dialer,
    tls: Tls,
}

impl Fetcher {
    /// The host's certificates are not read until a connection needs them.
    pub fn new(dialer: Dialer) -> Self {
        Self { dialer, tls: Tls::default() }
    }

    /// The text at `url`, or why there is none. Dropping the future closes its connection.
    pub async fn fetch(&self, url: &str) -> Result<String, String> {
        let late = |_| Err(format!("it timed out after {} seconds", TIME_LIMIT.as_secs()));
        timeout(TIME_LIMIT, self.follow(url)).await.unwrap_or_else(late)
    }

    async fn follow(&self, url: &str) -> Result<String, String> {
        let mut url = Url::parse(url).map_err(|why| {
            format!("it is not a URL ({why}); write it whole, as in @url:https://example.com/")
        })?;
        let mut from = None;
        for _ in 0..=MAX_REDIRECTS {
            let is_redirected = from.is_some();
            let answer = self.hop(&url, &mut from).await.map_err(|why| {
                if is_redirected { format!("after a redirect, {why}") } else { why }
            })?;
            drop_login(&mut url);
            match answer {
                Answer::Moved(location) => {
                    let next = url.join(&location);
                    url = next.map_err(|why| format!("it redirects to a bad URL ({why})"))?;
                    drop_login(&mut url);
                }
                Answer::Page(page) => {
                    let text = spawn_blocking(move || page.into_text(url)).await;
                    return text.map_err(|_| "the page cannot be converted to text")?;
                }
            }
        }
        Err(format!("it redirects more than {MAX_REDIRECTS} times"))
    }

    /// `last` is where the hop before went, and then where this one did.
    async fn hop(&self, url: &Url, last: &mut Option<Endpoint>) -> Result<Answer, String> {
        let to = endpoint(url)?;
        let from = last.replace(to.clone());
        if to.host.is_loopback() && from.is_some_and(|from| !from.host.is_loopback()) {
            let denial = Denial {
                access: "connect".to_owned(),
                target: to.to_string(),
                rule: "@url (another host never redirects to this one's loopback)".to_owned(),
                remedy: "if that page is wanted, name its own URL".to_owned(),
            };
            self.dialer.observer.refused(Route::Url, &denial);
            return Err(denial.to_string());
        }
        exchange::get(&self.dialer, &self.tls, url, &to).await
    }
}

fn endpoint(url: &Url) -> Result<Endpoint, String> {
    match (url.scheme(), url.host_str(), url.port_or_known_default()) {
        _ if url.as_str().len() > MAX_URL_BYTES => {
            Err(format!("the URL is over {} KiB", MAX_URL_BYTES >> 10))
        }
        ("http" | "https", Some(host), Some(port)) => Ok(Endpoint { host: host.parse()?, port }),
        _ => Err("only http:// and https:// URLs are fetched".to_owned()),
    }
}

fn drop_login(url: &mut Url) {
    // These fail only for a URL that can have none.
    let _ = (url.set_username(""), url.set_password(None));
}
