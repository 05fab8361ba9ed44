//! What passes between a client and the server while one waits: progress, cancellation and notices.

use std::{future::pending, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rmcp::{
    ErrorData, Peer, RoleServer,
    model::{CustomNotification, ProgressNotificationParam},
};
use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{pool::PooledSession, server::Context};

/// Well inside the 60 s after which many clients give up on a silent call.
const PROGRESS_EVERY: Duration = Duration::from_secs(2);

/// The log levels that the server uses, from the least severe.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Level {
    /// News of a background job.
    #[default]
    Notice,
    /// What the user should review.
    Warning,
    Error,
}

/// The next result carries each message too, so a client that does not listen loses nothing.
pub(super) async fn forward_notices(
    pooled: Arc<PooledSession>,
    client: Peer<RoleServer>,
    least_level: Arc<Mutex<Level>>,
) {
    loop {
        let (level, data) = tokio::select! {
            biased;
            Some(text) = pooled.session.next_report() => (Level::Warning, json!({ "text": text })),
            notice = pooled.session.next_notice() => match notice {
                Some(notice) => (Level::Notice, json!(notice)),
                None => return,
            },
        };
        if level >= *least_level.lock() {
            let message = json!({ "level": level, "logger": "toolpen", "data": data });
            let notification = CustomNotification::new("notifications/message", Some(message));
            if client.send_notification(notification.into()).await.is_err() {
                return;
            }
        }
    }
}

/// Does `work` for as long as the client wants it. Dropping it ends its command.
///
/// Hanging up cancels a stateless request. The revisions with a handshake say that it does not.
pub(super) async fn attend<T>(
    context: &Context,
    work: impl Future<Output = T>,
) -> Result<T, ErrorData> {
    tokio::select! {
        biased;
        result = work => return Ok(result),
        () = context.ct.cancelled() => {}
        () = report_progress(context) => {}
    }
    Err(ErrorData::internal_error("the request was cancelled", None))
}

/// Never ends. The progress is in seconds, and has no total.
async fn report_progress(context: &Context) {
    let Some(token) = context.meta.get_progress_token() else { return pending().await };
    let started = Instant::now();
    loop {
        sleep(PROGRESS_EVERY).await;
        let seconds = started.elapsed().as_secs_f64().floor();
        let progress = ProgressNotificationParam::new(token.clone(), seconds);
        let progress = progress.with_message(format!("running for {seconds} s"));
        let _ = context.peer.notify_progress(progress).await;
    }
}
