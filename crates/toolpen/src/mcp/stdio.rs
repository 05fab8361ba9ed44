//! Standard input and output as an MCP transport.
//!
//! rmcp's own drops a line that is not JSON in silence. This one answers with the cause.

use std::{
    fs::File,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::FileTypeExt,
    },
    sync::Arc,
};

use futures_util::future::{Either, FutureExt, ready};
use rmcp::{
    RoleServer,
    model::{CallToolRequest, ClientJsonRpcMessage, JsonRpcRequest, ServerJsonRpcMessage},
    transport::Transport,
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::{UnixStream, unix::pipe},
    sync::{Mutex, mpsc},
};

use super::MAX_REQUEST_BYTES;

const PARSE_ERROR: i32 = -32700;
pub(super) const INVALID_REQUEST: i32 = -32600;

type Reader = Box<dyn AsyncRead + Send + Unpin>;
type Writer = Arc<Mutex<Box<dyn AsyncWrite + Send + Unpin>>>;

pub(super) struct Stdio {
    incoming: mpsc::Receiver<ClientJsonRpcMessage>,
    writer: Writer,
}

impl Stdio {
    /// Pipes and sockets are polled directly. tokio's own stdio costs two thread switches a message.
    pub(super) fn open() -> io::Result<Self> {
        let reader: Reader = match Stream::of(io::stdin())? {
            Stream::Pipe(fd) => Box::new(pipe::Receiver::from_owned_fd(fd)?),
            Stream::Socket(socket) => Box::new(socket),
            Stream::Other => Box::new(tokio::io::stdin()),
        };
        let writer: Writer = Arc::new(Mutex::new(match Stream::of(io::stdout())? {
            Stream::Pipe(fd) => Box::new(pipe::Sender::from_owned_fd(fd)?),
            Stream::Socket(socket) => Box::new(socket),
            Stream::Other => Box::new(tokio::io::stdout()),
        }));
        let (messages, incoming) = mpsc::channel(16);
        tokio::spawn(read_messages(reader, messages, Arc::clone(&writer)));
        Ok(Self { incoming, writer })
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let mut writing = Box::pin(write_line(Arc::clone(&self.writer), message));
        match (&mut writing).now_or_never() {
            Some(written) => Either::Left(ready(written)),
            // A task of its own, since a send that is given up must not leave half a line.
            None => Either::Right(tokio::spawn(writing).map(|written| written?)),
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.writer.lock().await.flush().await
    }
}

async fn write_line(writer: Writer, message: impl serde::Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(&message)?;
    line.push(b'\n');
    let mut writer = writer.lock().await;
    writer.write_all(&line).await?;
    writer.flush().await
}

async fn read_messages(
    reader: Reader,
    messages: mpsc::Sender<ClientJsonRpcMessage>,
    writer: Writer,
) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(32 << 10, reader);
    let mut in_oversized_line = false;
    loop {
        let mut line = Vec::new();
        let length =
            (&mut reader).take(MAX_REQUEST_BYTES as u64).read_until(b'\n', &mut line).await?;
        if length == 0 {
            return Ok(());
        }
        let is_cut = length == MAX_REQUEST_BYTES && !line.ends_with(b"\n");
        let text = toolpen_policy::text::bytes_without_bom(&line).trim_ascii();
        if std::mem::replace(&mut in_oversized_line, is_cut) || text.is_empty() {
            continue;
        }
        let too_large = || format!("a request may be {} MiB at most", MAX_REQUEST_BYTES >> 20);
        match if is_cut {
            Err(error_for(text, INVALID_REQUEST, &too_large()))
        } else {
            diagnose(text)
        } {
            Ok(message) => messages.send(message).await.map_err(io::Error::other)?,
            Err(answer) => write_line(Arc::clone(&writer), answer).await?,
        }
    }
}

/// The message, or the answer that says why it is none.
pub(super) fn diagnose(text: &[u8]) -> Result<ClientJsonRpcMessage, Value> {
    // rmcp would try thirteen other kinds of request first, and word an error for each.
    if let Ok(JsonRpcRequest::<CallToolRequest> { id, request, .. }) = serde_json::from_slice(text)
    {
        return Ok(ClientJsonRpcMessage::request(request.into(), id));
    }
    serde_json::from_slice(text).map_err(|error| match error.is_data() {
        true => error_for(text, INVALID_REQUEST, "not a JSON-RPC 2.0 message"),
        false => error_for(text, PARSE_ERROR, &format!("not valid JSON: {error}")),
    })
}

fn error_for(request: &[u8], code: i32, cause: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id_of(request), "error": { "code": code, "message": cause } })
}

/// The id of a broken request, if it stands before the fault, so that its caller does not wait on.
fn id_of(line: &[u8]) -> Value {
    struct FirstId<'a>(&'a mut Value);
    impl<'de> serde::de::Visitor<'de> for FirstId<'_> {
        type Value = ();

        fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
            out.write_str("a request")
        }

        fn visit_map<M: serde::de::MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
            while map.next_key::<String>()?.is_some_and(|key| key != "id") {
                map.next_value::<serde::de::IgnoredAny>()?;
            }
            map.next_value().map(|id| *self.0 = id)
        }
    }
    let mut id = Value::Null;
    let _ = serde::Deserializer::deserialize_map(
        &mut serde_json::Deserializer::from_slice(line),
        FirstId(&mut id),
    );
    if id.is_string() || id.is_number() { id } else { Value::Null }
}

enum Stream {
    Pipe(OwnedFd),
    Socket(UnixStream),
    Other,
}

impl Stream {
    fn of(stream: impl AsFd) -> io::Result<Self> {
        let file = File::from(stream.as_fd().try_clone_to_owned()?);
        let kind = file.metadata()?.file_type();
        if kind.is_socket() {
            let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
            socket.set_nonblocking(true)?;
            return UnixStream::from_std(socket).map(Self::Socket);
        }
        Ok(if kind.is_fifo() { Self::Pipe(file.into()) } else { Self::Other })
    }
}
