//! Standard input and output as an MCP transport.
//!
//! rmcp's own drops a line that is not JSON in silence, and reads on however many answers wait to
//! be written. This one answers with the cause, and stops reading until the client catches up.

mod streams;
mod unanswered;

use std::{io, sync::Arc};

use futures_util::future::{Either, FutureExt, ready};
use rmcp::{
    RoleServer,
    model::{
        ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcMessage,
        ServerJsonRpcMessage,
    },
    transport::Transport,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    sync::{Mutex, mpsc},
};

use self::{
    streams::{Input, Output},
    unanswered::{Line, Unanswered},
};
use super::messages::{BATCH_REVISION, INVALID_REQUEST, error_for, parse, split_batch};
use crate::limits::MAX_REQUEST_BYTES;

type Writer = Arc<Mutex<Output>>;

pub(super) struct Stdio {
    incoming: mpsc::Receiver<ClientJsonRpcMessage>,
    unanswered: Arc<Unanswered>,
    writer: Writer,
}

impl Stdio {
    /// It reads no further while `most_unanswered` requests lack a written answer.
    pub(super) fn open(most_unanswered: u32) -> io::Result<Self> {
        let writer = Arc::new(Mutex::new(streams::output()?));
        let unanswered = Arc::new(Unanswered::new(most_unanswered));
        let (messages, incoming) = mpsc::channel(16);
        let reader = Reader {
            messages,
            unanswered: Arc::clone(&unanswered),
            writer: Arc::clone(&writer),
            takes_batches: false,
        };
        tokio::spawn(reader.read(streams::input()?));
        Ok(Self { incoming, unanswered, writer })
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let id = match &message {
            JsonRpcMessage::Response(response) => Some(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        let line = id.and_then(|id| self.unanswered.remove(id)).unwrap_or_default();
        line.answer(&message);
        let mut writing = Box::pin(write_if_whole(Arc::clone(&self.writer), line));
        match (&mut writing).now_or_never() {
            Some(written) => Either::Left(ready(written)),
            // A task of its own, since a send that is given up must not leave half a line.
            None => Either::Right(tokio::spawn(writing).map(|written| written?)),
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let message = self.incoming.recv().await?;
        // rmcp never answers a request once it has seen this.
        if let JsonRpcMessage::Notification(it) = &message
            && let ClientNotification::CancelledNotification(cancelled) = &it.notification
            && let Some(id) = &cancelled.params.request_id
            && let Some(line) = self.unanswered.remove(id)
        {
            tokio::spawn(write_if_whole(Arc::clone(&self.writer), line));
        }
        Some(message)
    }

    async fn close(&mut self) -> io::Result<()> {
        self.writer.lock().await.flush().await
    }
}

/// Writes the answer to `line`, unless some part of it is still to come.
async fn write_if_whole(writer: Writer, line: Arc<Line>) -> io::Result<()> {
    let Some((text, _room)) = Arc::into_inner(line).and_then(Line::into_answer) else {
        return Ok(());
    };
    let mut writer = writer.lock().await;
    writer.write_all(&text).await?;
    writer.flush().await
}

struct Reader {
    messages: mpsc::Sender<ClientJsonRpcMessage>,
    unanswered: Arc<Unanswered>,
    writer: Writer,
    takes_batches: bool,
}

impl Reader {
    async fn read(mut self, input: Input) -> io::Result<()> {
        let mut input = BufReader::with_capacity(32 << 10, input);
        let mut in_oversized_line = false;
        loop {
            let mut line = Vec::new();
            let length =
                (&mut input).take(MAX_REQUEST_BYTES as u64).read_until(b'\n', &mut line).await?;
            if length == 0 {
                return Ok(());
            }
            let is_cut = length == MAX_REQUEST_BYTES && !line.ends_with(b"\n");
            let text = toolpen_policy::text::bytes_without_bom(&line).trim_ascii();
            if std::mem::replace(&mut in_oversized_line, is_cut) || text.is_empty() {
                continue;
            }
            let (parsed, is_batch) = if is_cut {
                let why = format!("a request may be {} MiB at most", MAX_REQUEST_BYTES >> 20);
                (vec![Err(error_for(text, INVALID_REQUEST, &why))], false)
            } else {
                match split_batch(text, self.takes_batches) {
                    None => (vec![parse(text)], false),
                    Some(Err(refusal)) => (vec![Err(refusal)], false),
                    Some(Ok(all)) => (all.iter().map(|it| parse(it.as_bytes())).collect(), true),
                }
            };
            drop(line);
            self.pass_on(parsed, is_batch, length).await?;
        }
    }

    async fn pass_on(
        &mut self,
        parsed: Vec<Result<ClientJsonRpcMessage, serde_json::Value>>,
        is_batch: bool,
        bytes: usize,
    ) -> io::Result<()> {
        let requests = parsed.iter().filter(|it| matches!(it, Ok(JsonRpcMessage::Request(_))));
        let line = self.unanswered.admit(requests.count(), bytes, is_batch).await?;
        for message in parsed {
            match message.and_then(|message| self.note(message, &line)) {
                Ok(message) => self.messages.send(message).await.map_err(io::Error::other)?,
                Err(refusal) => line.answer(&refusal),
            }
        }
        write_if_whole(Arc::clone(&self.writer), line).await
    }

    fn note(
        &mut self,
        message: ClientJsonRpcMessage,
        line: &Arc<Line>,
    ) -> Result<ClientJsonRpcMessage, serde_json::Value> {
        if let JsonRpcMessage::Request(it) = &message {
            self.unanswered.insert(&it.id, line)?;
            if let ClientRequest::InitializeRequest(hello) = &it.request {
                self.takes_batches = hello.params.protocol_version.as_str() == BATCH_REVISION;
            }
        }
        Ok(message)
    }
}
