//! A session: what an agent's loop holds, and calls.

use std::path::Path;

use serde_json::Value;
use toolpen_context::StartupContext;
use toolpen_policy::NetworkMode;
use toolpen_protocol::{Job, Notice};
use toolpen_tools::Setup;

use crate::{
    Config, Error, TodoList, ToolSpec,
    audit::Opening,
    channel::Channel,
    checkpoints::Checkpoints,
    network::{NetworkThread, Recorder, UrlScope},
    pipeline::{Caller, Pipeline, TOOLS_OF_PROGRAMS},
};

/// One worker, with its directory, variables and processes. Dropping it ends them.
///
/// It needs a tokio runtime with I/O and time enabled, for as long as it lives.
pub struct Session {
    context: StartupContext,
    window: usize,
    has_network: bool,
    network_thread: NetworkThread,
    pipeline: Pipeline,
}

impl Session {
    /// Starts the worker. If any step of set-up fails, nothing runs.
    pub async fn open(config: &Config) -> Result<Self, Error> {
        let (setup, context) = (config.setup()?, config.context());
        let mut setup = Setup { known_rules: context.known(), ..setup };
        let folder = config.audit_folder()?;
        let (channel, plan) = Channel::open(&mut setup).await?;
        let policy_hash = config.policy.hash();
        let opening =
            Opening { setup: &setup, policy_hash, foreground: false, context: Some(&context) };
        let (recorder, network_thread) = Recorder::start(&folder, &opening, plan)?;
        let network = config.policy.network();
        let has_network =
            !setup.confined || network.has_routes() || network.mode() == NetworkMode::Host;
        let checkpoints = config.tracker(recorder.log.path()).map(Checkpoints::new);
        let pipeline =
            Pipeline::new(config.policy.clone(), setup.confined, channel, recorder, checkpoints);
        Ok(Self {
            context,
            window: config.tuning.window.value,
            has_network,
            network_thread,
            pipeline,
        })
    }

    /// The start-up context, for the system prompt.
    pub fn context(&self) -> &StartupContext {
        &self.context
    }

    /// The tools that the policy leaves to the agent.
    pub fn tools(&self) -> Vec<ToolSpec> {
        let reaches_network = |tool| self.has_network && TOOLS_OF_PROGRAMS.contains(tool);
        self.pipeline.tools().map(|it| ToolSpec::new(it, reaches_network(&it.name))).collect()
    }

    /// Runs a tool, and returns its result object. A failure is a result with a non-empty `error`.
    ///
    /// Calls may run concurrently. Dropping the future cancels the call, and ends its command.
    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        self.pipeline.call(Caller::Model, tool, arguments).await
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
        self.pipeline.channel.next_notice().await
    }

    /// The next thing that the user should review, which the warning handler has had too.
    #[doc(hidden)]
    pub async fn next_report(&self) -> Option<String> {
        self.pipeline.channel.next_report().await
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
        self.pipeline.channel.close().await;
        self.network_thread.stop();
        self.pipeline.recorder.log.close();
        if let Some(checkpoints) = self.checkpoints() {
            checkpoints.close().await;
        }
    }
}
