//! Replaces texts in a body while it streams, wherever its pieces are cut.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use hyper::body::{Body, Bytes, Frame, Incoming};
use memchr::memmem;
use tokio::time::{Sleep, sleep};

use super::secret::is_printable;

/// After this long without a piece, only what may begin one of the texts is still held back.
const PAUSE: Duration = Duration::from_millis(5);

/// Texts in printable ASCII, each with what replaces it, in order.
pub(super) struct Replacements(pub Vec<(String, String)>);

impl Replacements {
    pub(super) fn apply(&self, bytes: &mut Vec<u8>) {
        for (text, replacement) in &self.0 {
            let (mut replaced, mut done) = (Vec::new(), 0);
            for at in memmem::find_iter(bytes, text) {
                replaced.extend_from_slice(&bytes[done..at]);
                replaced.extend_from_slice(replacement.as_bytes());
                done = at + text.len();
            }
            bytes.splice(..done, replaced);
        }
    }

    /// How many of the last bytes could begin any text of such a length.
    ///
    /// It does not depend on what the texts say. If it did, a command that can have its guesses
    /// echoed could read the secret off the places where the reply is cut.
    fn unfinished(&self, bytes: &[u8]) -> usize {
        let longest = self.0.iter().map(|(text, _)| text.len() - 1).max().unwrap_or(0);
        bytes.iter().rev().take(longest).take_while(|it| is_printable(**it)).count()
    }

    /// How many of the last bytes do begin one of the texts.
    fn begun(&self, bytes: &[u8]) -> usize {
        let begins = |end: &[u8]| self.0.iter().any(|(text, _)| text.as_bytes().starts_with(end));
        (0..bytes.len()).find(|at| begins(&bytes[*at..])).map_or(0, |at| bytes.len() - at)
    }
}

/// A body with its replacements made, and without trailers.
pub(super) struct Rewritten<B = Incoming> {
    /// `None` once it has ended.
    body: Option<B>,
    replacements: Replacements,
    held: Vec<u8>,
    pause: Option<Pin<Box<Sleep>>>,
}

impl<B> Rewritten<B> {
    pub(super) fn new(body: B, replacements: Replacements) -> Self {
        Self { body: Some(body), replacements, held: Vec::new(), pause: None }
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for Rewritten<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let Self { body, replacements, held, pause } = self.get_mut();
        while let Some(source) = body {
            let keep = match Pin::new(&mut *source).poll_frame(context)? {
                Poll::Ready(Some(frame)) => {
                    held.extend_from_slice(&frame.into_data().unwrap_or_default());
                    replacements.apply(held);
                    let keep =
                        if source.is_end_stream() { 0 } else { replacements.unfinished(held) };
                    *pause = (keep > 0).then(|| Box::pin(sleep(PAUSE)));
                    keep
                }
                Poll::Ready(None) => {
                    *body = None;
                    0
                }
                Poll::Pending => {
                    let Some(timer) = pause else { return Poll::Pending };
                    ready!(timer.as_mut().poll(context));
                    *pause = None;
                    replacements.begun(held)
                }
            };
            if held.len() > keep {
                let rest = held.split_off(held.len() - keep);
                return Poll::Ready(Some(Ok(Frame::data(std::mem::replace(held, rest).into()))));
            }
        }
        Poll::Ready(None)
    }

    fn is_end_stream(&self) -> bool {
        self.held.is_empty() && self.body.as_ref().is_none_or(Body::is_end_stream)
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures_util::{StreamExt, stream};
    use http_body_util::{BodyExt, StreamBody};

    use super::*;

    /// The pieces that come out, up to `count` of them. A body that `stalls` has no end.
    async fn pieces(given: &[&str], stalls: bool, count: usize) -> Vec<String> {
        let frame = |it: &&str| Ok::<_, Infallible>(Frame::data(Bytes::from(it.to_string())));
        let stall = stream::pending().take(stalls.into());
        let body = StreamBody::new(stream::iter(given.iter().map(frame)).chain(stall));
        let pairs = [("far/", "nearby/"), ("sesame", "******")];
        let replacements = Replacements(pairs.map(|(a, b)| (a.into(), b.into())).into());
        let out = Rewritten::new(body, replacements).into_data_stream().take(count);
        out.map(|it| String::from_utf8(it.unwrap().into()).unwrap()).collect().await
    }

    #[tokio::test]
    async fn a_text_is_replaced_wherever_the_body_is_cut() {
        let whole = "sesesamesesame far/\nfarsesam";
        for first in 0..=whole.len() {
            for second in first..=whole.len() {
                let given = [&whole[..first], &whole[first..second], &whole[second..]];
                let out = pieces(&given, false, 9).await.concat();
                assert_eq!(out, "se************ nearby/\nfarsesam", "{given:?}");
            }
        }
    }

    #[tokio::test]
    async fn a_stalled_body_holds_back_only_the_start_of_a_text() {
        assert_eq!(pieces(&["data: sesa\n"], true, 1).await, ["data: sesa\n"]);
        assert_eq!(pieces(&["first word"], true, 2).await, ["first", " word"]);
        assert_eq!(pieces(&["open: ses"], true, 2).await, ["open", ": "]);
    }

    #[tokio::test]
    async fn a_right_guess_is_cut_like_a_wrong_one() {
        assert_eq!(pieces(&["guess ses"], false, 9).await, ["gues", "s ses"]);
        assert_eq!(pieces(&["guess set"], false, 9).await, ["gues", "s set"]);
    }
}
