//! Fetches what a message names with `@url`. The host side does it, on either backend.

use std::sync::Arc;

use futures_util::future::join_all;
use toolpen_context::references::{self, Pages};
use toolpen_net::{Dialer, Fetcher};
use toolpen_policy::{NetworkMode, network::Network};

use super::Recorder;

/// The hosts that `@url` may fetch from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum UrlScope {
    /// Those of `[network]`, since the message may be anyone's.
    Policy,
    /// Every public one too.
    AnyPublicHost,
}

pub(crate) async fn fetch_pages(
    message: &str,
    window: usize,
    (network, scope): (&Network, UrlScope),
    recorder: &Arc<Recorder>,
) -> Pages {
    let urls = references::urls(message);
    if urls.is_empty() {
        return Pages::new();
    }
    // The mode `host` opens private addresses to commands, but not to whoever sends a message.
    let network = match (scope, network.mode()) {
        (UrlScope::AnyPublicHost, _) | (_, NetworkMode::Host) => {
            network.clone().with_any_public_host()
        }
        _ => network.clone(),
    };
    let fetcher = Fetcher::new(Dialer::new(network, recorder.clone()));
    let texts = join_all(urls.iter().map(|url| fetcher.fetch(url))).await;
    references::pages(urls.into_iter().zip(texts).collect(), window)
}
