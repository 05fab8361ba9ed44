//! A session: what an agent's loop holds, and calls.

use std::{path::Path, sync::Arc};

use serde_json::Value;
use toolpen_context::StartupContext;
use toolpen_policy::{Grant, GrantError, NetworkMode};
use toolpen_protocol::{Job, Notice, tools::REQUEST_ACCESS};
use toolpen_tools::Setup;

use crate::{
    AccessRequest, Config, Error, GrantOutcome, Granted, TodoList, ToolSpec,
    audit::Opening,
    channel::Channel,
    checkpoints::Checkpoints,
    grants::{Approver, Control, Giver, Grants},
    network::{Recorder, UrlScope},
    pipeline::{Caller, Pipeline, TOOLS_THAT_RUN_PROGRAMS},
    warn::warn_once,
};

/// One worker, with its directory, variables and processes. Dropping it ends them.
///
/// It needs a tokio runtime with I/O and time enabled, for as long as it lives.
pub struct Session {
    context: StartupContext,
    window: usize,
    pipeline: Arc<Pipeline>,
    grants: Arc<Grants>,
    control: Option<Control>,
    approver: Option<Approver>,
}

impl Session {
    /// Starts the worker. If any step of set-up fails, nothing runs.
    pub async fn open(config: &Config) -> Result<Self, Error> {
        let config = config.offering_grants();
        let (setup, context) = (config.setup()?, config.context());
        let mut setup = Setup { known_rules: context.known(), ..setup };
        let folder = config.audit_folder()?;
        let (channel, plan) = Channel::open(&mut setup).await?;
        let policy_hash = config.policy.hash();
        let opening =
            Opening { setup: &setup, policy_hash, foreground: false, context: Some(&context) };
        let (recorder, network_thread) = Recorder::start(&folder, &opening, plan)?;
        let checkpoints = config.tracker(recorder.log.path()).map(Checkpoints::new);
        let pipeline =
            Pipeline::new(config.policy.clone(), setup.confined, channel, recorder, checkpoints);
        let (pipeline, window, is_listed) =
            (Arc::new(pipeline), config.tuning.window.value, config.is_listed);
        let grants = Grants::new(config, Arc::clone(&pipeline), setup, network_thread.into());
        let control = is_listed.then(|| Control::open(&grants)).transpose().unwrap_or_else(|error| {
            warn_once(&format!("`toolpen allow` cannot reach this session: no socket can be made in {:?}: {error}", folder.path()));
            None
        });
        Ok(Self { context, window, pipeline, grants, control, approver: None })
    }

    /// The start-up context, for the system prompt.
    pub fn context(&self) -> &StartupContext {
        &self.context
    }

    /// The tools that the policy leaves to the agent.
    pub fn tools(&self) -> Vec<ToolSpec> {
        let network = self.pipeline.policy.network();
        let has_network = !self.pipeline.is_confined
            || network.has_routes()
            || network.mode() == NetworkMode::Host;
        let reaches_network = |tool| has_network && TOOLS_THAT_RUN_PROGRAMS.contains(tool);
        let tools = self.pipeline.tools().map(|it| ToolSpec::new(it, reaches_network(&it.name)));
        tools.chain(self.approver.as_ref().and_then(|_| self.request_tool())).collect()
    }

    /// Adds a host, a host port or a path to this session, for its next call.
    ///
    /// It lifts no deny or protect. A grant that needs a new sandbox, such as a path on a host
    /// without namespaces, waits for the running calls and ends the background jobs.
    pub async fn allow(&self, grant: Grant) -> Result<Granted, GrantError> {
        match self.grants.add(grant, Giver::Program, true).await? {
            GrantOutcome::Granted(granted) => Ok(granted),
            GrantOutcome::NeedsNewSandbox(_) => {
                Err(GrantError::Failed("it needs a new sandbox".to_owned()))
            }
        }
    }

    /// Gives the agent the tool `request_access`. `ask` puts each request to a person, and returns
    /// whether to grant it. A request that was refused, or never answered, is not asked again.
    pub fn on_access_request<F>(&mut self, ask: impl Fn(AccessRequest) -> F + Send + Sync + 'static)
    where
        F: Future<Output = bool> + Send + 'static,
    {
        self.approver = Some(Arc::new(move |request| Box::pin(ask(request))));
    }

    /// `request_access`, unless the policy forbids grants.
    #[doc(hidden)]
    pub fn request_tool(&self) -> Option<ToolSpec> {
        self.pipeline.policy.grant_program().map(|_| ToolSpec::new(&REQUEST_ACCESS, false))
    }

    /// The first half of `request_access`. The error is its result, if there is nothing to ask.
    #[doc(hidden)]
    pub async fn consider_request(&self, arguments: Value) -> Result<AccessRequest, Value> {
        self.grants.consider(arguments).await
    }

    /// The second half, which gives the result.
    #[doc(hidden)]
    pub async fn answer_request(&self, id: &str, is_approved: bool) -> Value {
        self.grants.answer(id, is_approved).await
    }

    /// In place of the second half, if there is nobody to ask.
    #[doc(hidden)]
    pub fn withdraw_request(&self, request: &AccessRequest) -> Value {
        self.grants.withdraw(request)
    }

    /// Runs a tool, and returns its result object. A failure is a result with a non-empty `error`.
    ///
    /// Calls may run concurrently. Dropping the future cancels the call, and ends its command.
    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        let Some(ask) = self.approver.as_ref().filter(|_| tool == REQUEST_ACCESS.name) else {
            return self.pipeline.call(Caller::Model, tool, arguments).await;
        };
        match self.consider_request(arguments).await {
            Ok(request) => self.answer_request(&request.id.clone(), ask(request).await).await,
            Err(result) => result,
        }
    }

    /// One of the calls for programs, in the JSON that MCP carries.
    #[doc(hidden)]
    pub async fn call_for_program(&self, name: &str, arguments: Value) -> Value {
        self.pipeline.call(Caller::Program, name, arguments).await
    }

    /// Attaches what a user's `message` names with `@`, within a budget taken from `window` tokens.
    ///
    /// The result object has `message`, `warnings` and `blocked`, among other keys, or `error`.
    /// Nothing else ever expands a reference: not a tool's arguments, nor its result.
    /// `@url` follows the policy's `[network]`, and dropping the future stops its fetches.
    pub async fn expand(&self, message: &str, window: Option<usize>) -> Value {
        self.pipeline.expand(message, window.unwrap_or(self.window), UrlScope::Policy).await
    }

    /// As [`Session::expand`], but `@url` may fetch from any public host, whatever the policy.
    ///
    /// It is only for a message that the machine's own user has typed.
    pub async fn expand_trusted(&self, message: &str, window: Option<usize>) -> Value {
        self.pipeline.expand(message, window.unwrap_or(self.window), UrlScope::AnyPublicHost).await
    }

    /// The ways to finish a half-typed reference at the end of `message`. None names a blocked file.
    pub async fn complete(&self, message: &str) -> Vec<String> {
        let mut reply = self.pipeline.run(Job::Complete(message.to_owned()), None).await;
        serde_json::from_value(reply.result.remove("completions").unwrap_or_default())
            .unwrap_or_default()
    }

    /// Says that the conversation was compressed, so that nested rules are delivered afresh.
    /// Returns the message that carries the open tasks over, if there are any.
    pub async fn compressed(&self) -> Option<String> {
        // If the worker is gone, the next call says so.
        self.pipeline.run(Job::ForgetRules, None).await;
        self.pipeline.todos().reinjection()
    }

    /// The task list as it stands.
    pub fn todos(&self) -> TodoList {
        self.pipeline.todos().clone()
    }

    /// Replaces the task list, such as with [`TodoList::from_result`] when a conversation resumes.
    pub fn restore_todos(&self, todos: TodoList) {
        *self.pipeline.todos() = todos;
    }

    /// Waits for news of a background job, or returns `None` when the session is over.
    /// The next result carries the same text under `notifications`, whether or not this is called.
    pub async fn next_notice(&self) -> Option<Notice> {
        self.pipeline.on_any_worker(Channel::next_notice).await
    }

    /// The next thing that the user should review, which the warning handler has had too.
    #[doc(hidden)]
    pub async fn next_report(&self) -> Option<String> {
        self.pipeline.on_any_worker(Channel::next_report).await
    }

    /// The session's [audit log](crate::audit).
    pub fn audit_log(&self) -> &Path {
        self.pipeline.recorder.log.path()
    }

    /// The hash of the log's latest record. Kept elsewhere, it shows later tampering up to there.
    pub fn audit_head(&self) -> String {
        self.pipeline.recorder.log.head()
    }

    pub(crate) fn checkpoints(&self) -> Option<&Checkpoints> {
        self.pipeline.checkpoints.as_ref()
    }

    /// Ends the session, waits until its processes are gone, and closes its log.
    pub async fn close(&self) {
        self.control.iter().for_each(Control::close);
        self.grants.close().await;
        self.pipeline.recorder.log.close();
        if let Some(checkpoints) = self.checkpoints() {
            checkpoints.close().await;
        }
    }
}
