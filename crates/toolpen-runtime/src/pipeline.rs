//! The one path of every tool call, a script's included: log, validate, gate, checkpoint,
//! backend, checkpoint, log.

use std::{path::Path, sync::Arc};

use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::{Mutex, MutexGuard};
use rustix::io::Errno;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};
use toolpen_policy::Policy;
use toolpen_protocol::{
    Job, Object, Reply, Request, Signature, Subcall, add_blocked, programs,
    tools::{SIGNATURES, todo},
};
use toolpen_sandbox::Latest;

use crate::{
    TodoList,
    audit::{LoggedCall, Outcome},
    blocked::{Brevity, add_causes_on_the_host},
    channel::{Backlog, Channel, Event},
    checkpoints::Checkpoints,
    network::{ConnectionFailure, Recorder, UrlScope, drop_guesses, fetch_pages},
};

/// Calls that run at once. Further ones wait their turn.
const MAX_CONCURRENT_CALLS: u16 = 128;
/// Of the folders that one call has changed, those in which rule files are looked for.
const MAX_CHANGED_FOLDERS: usize = 500;
/// Hermes' newer names for two tools.
const ALIASES: [(&str, &str); 2] = [("todo_list", "todo"), ("process_manage", "process")];
/// What the log calls the expansion of a message's references.
const EXPAND: &str = "expand";
pub(crate) const TOOLS_THAT_RUN_PROGRAMS: [&str; 4] =
    ["terminal", "process", "execute_code", programs::EXEC];
const TOOLS_OF_SCRIPTS: [&str; 5] =
    ["terminal", "read_file", "write_file", "patch", "search_files"];

/// Who makes a call. Each has its own set of calls.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Caller {
    Model,
    Program,
}

pub(crate) struct Pipeline {
    pub channel: Latest<Channel>,
    pub recorder: Arc<Recorder>,
    pub checkpoints: Option<Checkpoints>,
    pub policy: Latest<Policy>,
    /// Whether the backend is `sandbox`.
    pub is_confined: bool,
    brevity: Brevity,
    todos: Mutex<TodoList>,
    turns: Semaphore,
}

impl Pipeline {
    pub(crate) fn new(
        policy: Policy,
        is_confined: bool,
        channel: Channel,
        recorder: Arc<Recorder>,
        checkpoints: Option<Checkpoints>,
    ) -> Self {
        Self {
            channel: channel.into(),
            recorder,
            checkpoints,
            policy: policy.into(),
            is_confined,
            brevity: Brevity::default(),
            todos: Mutex::default(),
            turns: Semaphore::new(MAX_CONCURRENT_CALLS.into()),
        }
    }

    /// The tools that the policy leaves to the agent.
    pub(crate) fn tools(&self) -> impl Iterator<Item = &'static Signature> {
        SIGNATURES.iter().filter(|tool| self.policy.check_tool(tool.name).is_ok())
    }

    /// Waits until no call is with the worker, and holds later ones back.
    pub(crate) async fn pause(&self) -> Option<SemaphorePermit<'_>> {
        self.turns.acquire_many(MAX_CONCURRENT_CALLS.into()).await.ok()
    }

    /// Waits for `next` on each of the session's workers in turn, until the last one has ended.
    pub(crate) async fn on_any_worker<'p, T, F: Future<Output = Option<T>>>(
        &'p self,
        next: impl Fn(&'p Channel) -> F,
    ) -> Option<T> {
        loop {
            let channel = &*self.channel;
            if let Some(found) = next(channel).await {
                return Some(found);
            }
            let _after_a_pause = self.turns.acquire().await;
            if std::ptr::eq(channel, &*self.channel) {
                return None;
            }
        }
    }

    pub(crate) fn todos(&self) -> MutexGuard<'_, TodoList> {
        self.todos.lock()
    }

    pub(crate) async fn call(&self, caller: Caller, tool: &str, arguments: Value) -> Value {
        let mut result = self.call_in_full(caller, tool, arguments).await;
        if let (Caller::Model, Value::Object(result)) = (caller, &mut result) {
            self.brevity.shorten(result);
        }
        result
    }

    async fn call_in_full(&self, caller: Caller, tool: &str, arguments: Value) -> Value {
        let mut entry = match self.recorder.log.begin(canonical(tool), &arguments, None) {
            Ok(entry) => entry,
            Err(error) => return failure(error).result.into(),
        };
        let (tool, arguments) = match self.admit(caller, tool, arguments) {
            Ok(admitted) => admitted,
            Err(refusal) => return self.deliver(entry, None, *refusal),
        };
        let ignored = tool.ignored(&arguments);
        let mut reply = if tool.name == todo::NAME {
            self.todo(&arguments)
        } else {
            self.run_tracked(tool.name, arguments, &mut entry).await
        };
        reply.warnings.extend(ignored);
        if tool.name == programs::UPLOAD {
            // What waits for a result is kept for the call that uses the upload.
            record(entry, Some(tool.name), &mut reply);
            return with_warnings(reply).into();
        }
        self.deliver(entry, Some(tool.name), reply)
    }

    /// Runs a tool between two checkpoints. What it changed goes to the log, and brings rule files.
    async fn run_tracked(
        &self,
        tool: &str,
        arguments: Object,
        entry: &mut LoggedCall<'_>,
    ) -> Reply {
        let tracked = match &self.checkpoints {
            Some(checkpoints) => checkpoints.begin(tool, entry.id).await,
            None => None,
        };
        let mut reply = self.run_tool(tool, arguments, entry.id).await;
        let Some(tracked) = tracked else { return reply };
        let changes = tracked.end().await;
        entry.changed = changes.paths;
        reply.warnings.extend(changes.warnings);
        let is_new =
            |folder: &&str| !reply.touched.iter().any(|path| Path::new(path).starts_with(folder));
        let folders = changes.folders.iter().filter_map(|folder| folder.to_str());
        let folders =
            Vec::from_iter(folders.take(MAX_CHANGED_FOLDERS).filter(is_new).map(str::to_owned));
        if !folders.is_empty() {
            // In the backlog meanwhile, so that a cancellation here loses no rule file.
            self.channel.defer(&mut reply);
            if let Ok(mut found) = self.channel.ask(Job::FindRules(folders)).await {
                self.channel.defer(&mut found);
            }
        }
        reply
    }

    /// Adds the connections that were refused meanwhile to the result's `blocked`, and the causes
    /// that lie on the host.
    async fn run_tool(&self, tool: &str, arguments: Object, id: u64) -> Reply {
        let source = TOOLS_THAT_RUN_PROGRAMS.contains(&tool).then(|| source_of(&arguments));
        let network = self.policy.network();
        let has_routes = network.has_routes() || !network.credentials().is_empty();
        let watched = (source.is_some() && has_routes).then(|| self.recorder.failures.watch(id));
        let mut reply = self.run(Job::Tool { name: tool.to_owned(), arguments }, Some(id)).await;
        let Some(source) = source else { return reply };
        if let Some(watched) = watched {
            add_failures(&mut reply, &source, |texts| watched.claim(texts));
        }
        if self.is_confined {
            add_causes_on_the_host(&mut reply.result, &source, &self.policy);
        }
        reply
    }

    pub(crate) async fn expand(&self, message: &str, window: usize, scope: UrlScope) -> Value {
        let entry = match self.recorder.log.begin(EXPAND, &json!({ "message": message }), None) {
            Ok(entry) => entry,
            Err(error) => return failure(error).result.into(),
        };
        let pages =
            fetch_pages(message, window, (self.policy.network(), scope), &self.recorder).await;
        let mut reply =
            self.run(Job::Expand { text: message.to_owned(), window, pages }, None).await;
        // Only the rules belong with a user's message. The rest waits for a tool's result.
        let rules = std::mem::take(&mut reply.rules);
        self.channel.defer(&mut reply);
        reply.rules = rules;
        record(entry, Some(EXPAND), &mut reply);
        if !reply.rules.is_empty() {
            reply.result.insert("rules".to_owned(), json!(reply.rules));
        }
        reply.result.into()
    }

    /// Has the worker do `job`, and serves the tool calls that it makes meanwhile, which are logged
    /// under `logged_as`.
    pub(crate) async fn run(&self, job: Job, logged_as: Option<u64>) -> Reply {
        let _turn = self.turns.acquire().await;
        let run = async {
            let mut pending = self.channel.start(job)?;
            let mut subcalls = FuturesUnordered::new();
            loop {
                tokio::select! {
                    event = pending.next() => match event? {
                        Event::Done(reply) => return Ok(reply),
                        Event::Subcall(subcall) => subcalls.push(self.serve(subcall, logged_as)),
                    },
                    Some(()) = subcalls.next() => {}
                }
            }
        };
        run.await.unwrap_or_else(failure)
    }

    /// The result for the model, with all that is waiting to reach it.
    fn deliver(&self, entry: LoggedCall, tool: Option<&str>, mut reply: Reply) -> Value {
        let Backlog { rules, reports, notices } = self.channel.take_backlog();
        reply.rules.splice(..0, rules);
        reply.reports.splice(..0, reports);
        record(entry, tool, &mut reply);
        reply.warnings.append(&mut reply.reports);
        let rules = std::mem::take(&mut reply.rules);
        let mut result = with_warnings(reply);
        if !notices.is_empty() {
            result.insert("notifications".to_owned(), json!(notices));
        }
        if !rules.is_empty() {
            result.insert("rules".to_owned(), json!(rules));
        }
        result.into()
    }

    /// Validates and gates a call.
    fn admit(
        &self,
        caller: Caller,
        name: &str,
        arguments: Value,
    ) -> Result<(&'static Signature, Object), Box<Reply>> {
        let name = canonical(name);
        let refuse = |errno: Errno, message| {
            let mut refusal = failure(message);
            if caller == Caller::Program {
                refusal.result.insert("errno".to_owned(), errno.raw_os_error().into());
            }
            refusal
        };
        let calls = if caller == Caller::Model { &SIGNATURES[..] } else { &programs::SIGNATURES };
        let tool = calls.iter().find(|tool| tool.name == name).ok_or_else(|| {
            let (name, known) =
                (&name[..name.floor_char_boundary(60)], self.tools().map(|it| it.name));
            failure(format!(
                "unknown tool {name:?}; the tools are {}",
                known.collect::<Vec<_>>().join(", ")
            ))
        })?;
        let arguments = tool.validate(arguments).map_err(|why| refuse(Errno::INVAL, why))?;
        self.policy.check_tool(programs::twin(tool.name)).map_err(|denial| {
            let mut refusal = refuse(Errno::ACCESS, denial.to_string());
            refusal.result.insert("denied".to_owned(), json!(denial));
            refusal
        })?;
        Ok((tool, arguments))
    }

    /// It takes no turn of its own: the script has one, and waits for this.
    async fn serve(&self, Subcall { ticket, tool, arguments, .. }: Subcall, parent: Option<u64>) {
        let answer = |reply| {
            // The result came in a frame, so it fits one.
            let _ = self.channel.send(&Request::Answer { ticket, result: with_warnings(reply) });
        };
        let entry = match self.recorder.log.begin(&tool, &arguments, parent) {
            Ok(entry) => entry,
            Err(error) => return answer(failure(error)),
        };
        let mut admitted = None;
        let run = async {
            if !TOOLS_OF_SCRIPTS.contains(&tool.as_str()) {
                return Err(failure(format!(
                    "a script can call only {}",
                    TOOLS_OF_SCRIPTS.join(", ")
                )));
            }
            let (signature, arguments) =
                self.admit(Caller::Model, &tool, arguments).map_err(|it| *it)?;
            admitted = Some(signature.name);
            let watched = (TOOLS_THAT_RUN_PROGRAMS.contains(&signature.name))
                .then(|| (self.recorder.failures.watch(entry.id), source_of(&arguments)));
            let asked = self.channel.ask(Job::Tool { name: tool, arguments });
            let mut reply = asked.await.map_err(failure)?;
            if let Some((watched, source)) = watched {
                add_failures(&mut reply, &source, |texts| watched.share(parent, texts));
            }
            Ok(reply)
        };
        let mut reply = run.await.unwrap_or_else(|refusal| refusal);
        self.channel.defer(&mut reply);
        record(entry, admitted, &mut reply);
        answer(reply);
    }

    fn todo(&self, arguments: &Object) -> Reply {
        match self.todos().call(arguments) {
            Ok((result, warning)) => {
                Reply { result, warnings: Vec::from_iter(warning), ..Reply::default() }
            }
            Err(error) => failure(error),
        }
    }
}

/// What a call runs, as text in which a host may be named.
fn source_of(arguments: &Object) -> String {
    let source = ["command", "code", "argv"].iter().find_map(|key| arguments.get(*key));
    source.map_or_else(String::new, |it| it.as_str().map_or_else(|| it.to_string(), str::to_owned))
}

/// Adds the failed connections that `find` takes for this call's, going by its source and output.
fn add_failures(
    reply: &mut Reply,
    source: &str,
    find: impl FnOnce(&[&str]) -> Vec<ConnectionFailure>,
) {
    let said = |key| reply.result.get(key).and_then(Value::as_str).unwrap_or_default();
    let failures = find(&[source, said("output"), said("error")]);
    drop_guesses(&mut reply.result, &failures);
    for failure in failures {
        match failure {
            ConnectionFailure::Refused(denial) => add_blocked(&mut reply.result, &denial),
            ConnectionFailure::Failed(why) => reply.warnings.push(why),
        }
    }
}

fn canonical(name: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, name)| name)
}

/// `tool` is `None` for a call that was not let through.
fn record(entry: LoggedCall, tool: Option<&str>, reply: &mut Reply) {
    let Reply { result, touched, rules, reports, warnings, .. } = reply;
    warnings.extend(entry.finish(&Outcome { tool, result, touched, rules, reports }).err());
}

fn with_warnings(Reply { mut result, warnings, .. }: Reply) -> Object {
    if !warnings.is_empty() {
        result.insert("_warning".to_owned(), warnings.join("\n").into());
    }
    result
}

fn failure(error: String) -> Reply {
    Reply { result: Object::from_iter([("error".to_owned(), error.into())]), ..Reply::default() }
}
