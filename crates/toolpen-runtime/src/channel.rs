//! The host's end of the line to one worker: requests out, replies matched up, and its death.

use std::{
    collections::{HashMap, VecDeque},
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWriteExt, BufReader},
    net::UnixStream,
    process::Child,
    sync::{mpsc, watch},
};
use toolpen_context::RuleFile;
use toolpen_protocol::{Job, Message, Notice, Reply, Request, Subcall, frame, tools::process};
use toolpen_tools::Setup;

use crate::{
    Error,
    network::Plan,
    warn::{warn, warn_once},
    worker::{self, describe_exit, read},
    workspace::PinnedWorkspace,
};

/// Notices that wait to be taken. Past this the oldest are dropped.
const MAX_NOTICES: usize = 100;

pub(crate) struct Channel {
    /// Frames to send. An empty one closes the line, and so does dropping this.
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
    calls: Arc<Mutex<Calls>>,
    next_id: AtomicU64,
    notices: tokio::sync::Mutex<mpsc::Receiver<Notice>>,
    reports: tokio::sync::Mutex<mpsc::Receiver<String>>,
    /// Why the worker is gone, once it and all that it started are.
    ended: watch::Receiver<Option<String>>,
    /// `None` on `local`, where each call finds the workspace by its path.
    workspace: Option<PinnedWorkspace>,
}

struct Calls {
    waiting: HashMap<u64, mpsc::UnboundedSender<Event>>,
    backlog: Backlog,
    /// `None` once the worker is gone.
    listener: Option<mpsc::Sender<Notice>>,
    /// Takes what the user should review. `None` for a session that only probes.
    reviewer: Option<mpsc::Sender<String>>,
}

/// What the worker says only once, and no result has carried to the model yet.
#[derive(Default)]
pub(crate) struct Backlog {
    pub rules: Vec<RuleFile>,
    pub reports: Vec<String>,
    pub notices: VecDeque<String>,
}

impl Backlog {
    fn push_notice(&mut self, text: String) {
        if self.notices.len() >= MAX_NOTICES {
            self.notices.pop_front();
        }
        self.notices.push_back(text);
    }

    fn take_from(&mut self, reply: &mut Reply) {
        self.rules.append(&mut reply.rules);
        self.reports.append(&mut reply.reports);
    }
}

/// What happens to a request.
pub(crate) enum Event {
    Subcall(Subcall),
    Done(Reply),
}

impl Channel {
    /// Starts the worker, and waits until it is set up. What this host lacks is said in a warning,
    /// and in the first result.
    pub(crate) async fn open(setup: &mut Setup) -> Result<(Self, Plan), Error> {
        let (mut channel, network) = Self::open_quietly(setup).await?;
        let (reviewer, reports) = mpsc::channel(MAX_NOTICES);
        channel.reports = reports.into();
        channel.calls.lock().reviewer = Some(reviewer);
        if setup.confined {
            let mut warnings = setup.findings.warnings(&setup.policy, false);
            warnings.extend_from_slice(&network.warnings);
            warnings.iter().for_each(|warning| warn_once(warning));
            channel.calls.lock().backlog.reports.extend(warnings);
        }
        Ok((channel, network))
    }

    /// Leaves what was found out about this host in `setup`, whether or not the worker starts.
    pub(crate) async fn open_quietly(setup: &mut Setup) -> Result<(Self, Plan), Error> {
        let workspace = setup.confined.then(|| PinnedWorkspace::new(setup.policy.workspace()));
        let ((stream, keeper, findings), network) = loop {
            let (network, gate) = Plan::make(setup)?;
            match worker::start(setup, gate).await {
                Err(Error::Setup(failure)) if setup.findings.learn_from(&failure) => {}
                outcome => break (outcome?, network),
            }
        };
        setup.findings = findings;
        let (outgoing, frames) = mpsc::unbounded_channel();
        let (end, ended) = watch::channel(None);
        let (listener, notices) = mpsc::channel(MAX_NOTICES);
        let calls = Calls {
            waiting: HashMap::new(),
            backlog: Backlog::default(),
            listener: Some(listener),
            reviewer: None,
        };
        let calls = Arc::new(Mutex::new(calls));
        tokio::spawn(attend(stream, keeper, frames, Arc::clone(&calls), end));
        let next_id = AtomicU64::new(1);
        let (notices, reports) = (notices.into(), mpsc::channel(1).1.into());
        Ok((Self { outgoing, calls, next_id, notices, reports, ended, workspace }, network))
    }

    /// Has the worker start on `job`. An error says why it cannot.
    pub(crate) fn start(&self, job: Job) -> Result<Pending<'_>, String> {
        // Jobs can still be looked at, and ended.
        if !matches!(&job, Job::Tool { name, .. } if name == process::NAME) {
            self.workspace.iter().try_for_each(PinnedWorkspace::check)?;
        }
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (sender, events) = mpsc::unbounded_channel();
        let mut calls = self.calls.lock();
        if calls.listener.is_some() {
            calls.waiting.insert(id, sender);
        }
        drop(calls);
        self.send(&Request::Start { id, job }).map_err(|too_large| {
            self.calls.lock().waiting.remove(&id);
            format!("{too_large}; send less at once")
        })?;
        Ok(Pending { channel: self, id, events })
    }

    /// Has the worker do a job that calls no tool, and waits for its reply.
    pub(crate) async fn ask(&self, job: Job) -> Result<Reply, String> {
        match self.start(job)?.next().await? {
            Event::Done(reply) => Ok(reply),
            Event::Subcall(_) => Err("only a script can call tools".to_owned()),
        }
    }

    /// Fails only if the message is too large.
    pub(crate) fn send(&self, request: &Request) -> io::Result<()> {
        let _ = self.outgoing.send(frame::encode(request)?);
        Ok(())
    }

    /// Keeps what `reply` has for the model until a result can carry it.
    pub(crate) fn defer(&self, reply: &mut Reply) {
        self.calls.lock().backlog.take_from(reply);
    }

    /// Tells the model something with the next result.
    pub(crate) fn notify(&self, text: String) {
        self.calls.lock().backlog.push_notice(text);
    }

    /// Takes over what an `earlier` worker of this session has left untold.
    pub(crate) fn follow(&self, earlier: &Self) {
        self.calls.lock().backlog = earlier.take_backlog();
    }

    pub(crate) fn take_backlog(&self) -> Backlog {
        std::mem::take(&mut self.calls.lock().backlog)
    }

    /// `None` once the worker is gone.
    pub(crate) async fn next_notice(&self) -> Option<Notice> {
        self.notices.lock().await.recv().await
    }

    pub(crate) async fn next_report(&self) -> Option<String> {
        self.reports.lock().await.recv().await
    }

    /// Ends the worker, and waits until all that it started is gone.
    pub(crate) async fn close(&self) {
        let _ = self.outgoing.send(Vec::new());
        self.ended().await;
    }

    async fn ended(&self) -> String {
        let mut ended = self.ended.clone();
        let reason = ended.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone());
        reason.unwrap_or_else(|| "the runtime that served this session's worker is gone".to_owned())
    }
}

/// A request under way. Dropping it cancels the request.
pub(crate) struct Pending<'a> {
    channel: &'a Channel,
    id: u64,
    events: mpsc::UnboundedReceiver<Event>,
}

impl Pending<'_> {
    /// An error says why there will be no reply.
    pub(crate) async fn next(&mut self) -> Result<Event, String> {
        match self.events.recv().await {
            Some(event) => Ok(event),
            None => Err(self.channel.ended().await),
        }
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let mut calls = self.channel.calls.lock();
        self.events.close();
        while let Ok(event) = self.events.try_recv() {
            if let Event::Done(mut reply) = event {
                calls.backlog.take_from(&mut reply);
            }
        }
        if calls.waiting.contains_key(&self.id) {
            let _ = self.channel.send(&Request::Cancel(self.id));
        }
    }
}

/// Carries frames both ways until either side ends, and then fails every call that is waiting.
async fn attend(
    mut stream: UnixStream,
    keeper: Child,
    mut frames: mpsc::UnboundedReceiver<Vec<u8>>,
    calls: Arc<Mutex<Calls>>,
    end: watch::Sender<Option<String>>,
) {
    let (reader, mut writer) = stream.split();
    let send = async {
        while let Some(frame) = frames.recv().await.filter(|frame| !frame.is_empty()) {
            writer.write_all(&frame).await?;
        }
        Ok(())
    };
    let outcome = tokio::select! {
        outcome = send => outcome,
        outcome = receive(reader, &calls) => outcome,
    };
    drop(stream);
    let reason = describe_exit(
        keeper,
        outcome.as_ref().err().unwrap_or(&io::ErrorKind::UnexpectedEof.into()),
    )
    .await;
    end.send_replace(Some(if outcome.is_ok() {
        "the session is closed".to_owned()
    } else {
        reason
    }));
    let mut calls = calls.lock();
    (calls.listener, calls.reviewer) = (None, None);
    calls.waiting.clear();
}

async fn receive(reader: impl AsyncRead + Unpin, calls: &Mutex<Calls>) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(64 << 10, reader);
    loop {
        let message = read(&mut reader).await?;
        calls
            .lock()
            .route(message)
            .ok_or_else(|| io::Error::other("it spoke of a call that was never made"))?;
    }
}

impl Calls {
    fn route(&mut self, message: Message) -> Option<()> {
        match message {
            Message::Reply(reply) => {
                if let Some(reviewer) = &self.reviewer {
                    for report in &reply.reports {
                        warn(report);
                        let _ = reviewer.try_send(report.clone());
                    }
                }
                let sent = self.waiting.remove(&reply.id)?.send(Event::Done(reply));
                if let Err(mpsc::error::SendError(Event::Done(mut unclaimed))) = sent {
                    self.backlog.take_from(&mut unclaimed);
                }
            }
            Message::Subcall(subcall) => {
                drop(self.waiting.get(&subcall.parent)?.send(Event::Subcall(subcall)))
            }
            Message::Notice(notice) => {
                self.backlog.push_notice(notice.text.clone());
                let _ = self.listener.as_ref()?.try_send(notice);
            }
        }
        Some(())
    }
}
