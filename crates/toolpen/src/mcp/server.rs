//! Answers one client's MCP requests from the server's sessions.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CompleteRequestParams, CompleteResult,
        CompletionInfo, CustomRequest, CustomResult, ErrorCode, GetPromptRequestParams,
        GetPromptResponse, Implementation, InitializeRequestParams, InitializeResult,
        ListPromptsResult, ListResourcesResult, ListToolsResult, PaginatedRequestParams,
        ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult, Resource,
        ResourceContents, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toolpen_runtime::TodoList;

use super::{
    McpArgs, checkpoints,
    grants::{self, Asked},
    http::Exchange,
    pool::{InUse, PooledSession, SessionChoice, SessionPool},
    prompts,
    tools::{CLOSE, HANDLE, OPEN, Style},
    waiting::{Level, attend, forward_notices},
};

const CONTEXT_URI: &str = "toolpen://context";
const TODO_URI: &str = "toolpen://todo";
/// The key in a request's `_meta` that carries a handle.
const HANDLE_IN_META: &str = "toolpen/session";
/// The first revision with output schemas.
const STRUCTURED_SINCE: &str = "2025-06-18";
/// The first revision with no handshake. Its every result says what type it is.
const STATELESS_SINCE: &str = "2026-07-28";

pub(super) type Context = RequestContext<RoleServer>;
type Page = Option<PaginatedRequestParams>;

pub(super) struct Server {
    pool: Arc<SessionPool>,
    style: Style,
    /// The session that a handshake over HTTP has opened. It ends with this client.
    own: OnceLock<Arc<PooledSession>>,
    /// The log level that the client has asked for.
    least_level: Arc<Mutex<Level>>,
}

impl Server {
    pub(super) fn new(pool: Arc<SessionPool>, args: &McpArgs) -> Self {
        Self { pool, style: Style::new(args), own: OnceLock::new(), least_level: Arc::default() }
    }

    pub(super) fn for_another_client(&self) -> Self {
        let (pool, style) = (Arc::clone(&self.pool), self.style);
        Self { pool, style, own: OnceLock::new(), least_level: Arc::default() }
    }

    /// A header or `_meta` comes from the client itself, and so beats what its model has written.
    fn session(&self, context: &Context, argument: Option<&Value>) -> Result<InUse, ErrorData> {
        let given = argument
            .filter(|it| !it.is_null() && it.as_str().is_none_or(|it| !it.trim().is_empty()));
        let given = given.map(|it| it.as_str().unwrap_or_default());
        // A client that works only by handle is still there.
        let usual = InUse::new(Arc::clone(self.usual()));
        match pinned(context).or(given) {
            Some(handle) => self.pool.find(handle).map_err(invalid),
            None => Ok(usual),
        }
    }

    fn usual(&self) -> &Arc<PooledSession> {
        self.own.get().unwrap_or(&self.pool.default)
    }

    fn style(&self, context: &Context) -> Style {
        let mut style = self.style;
        let revision = context.protocol_version();
        style.is_structured &= revision.is_some_and(|it| it.as_str() >= STRUCTURED_SINCE);
        style.lists_handles &= pinned(context).is_none();
        style
    }

    async fn open(&self, mut arguments: Value) -> Result<Value, String> {
        if let Some(arguments) = arguments.as_object_mut() {
            arguments.retain(|_, value| !value.is_null() && value != "");
        }
        let choice = serde_json::from_value(arguments).map_err(|error| {
            let error = error.to_string();
            format!("{OPEN}: {error:.300}. The policy and the backend are the operator's to choose")
        })?;
        let pooled = self.pool.open(choice).await?;
        Ok(json!({ HANDLE: pooled.handle, "context": pooled.session.context().text }))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let (Some(pooled), Ok(runtime)) =
            (self.own.take(), tokio::runtime::Handle::try_current())
        {
            let pool = Arc::clone(&self.pool);
            runtime.spawn(async move { pool.close(&pooled.handle).await });
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_completions()
            .enable_prompts()
            .enable_resources()
            .enable_tools();
        let mut info = ServerConfig::new(capabilities.build())
            .with_server_info(Implementation::new("toolpen", env!("CARGO_PKG_VERSION")));
        // Notices are sent as log messages.
        info.capabilities.logging = Some(Default::default());
        info.instructions = Some(self.usual().session.context().text.clone());
        info.instructions.take_if(|text| text.is_empty());
        info
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: Context,
    ) -> Result<InitializeResult, ErrorData> {
        let mut result = self.negotiate_initialize(&request)?;
        if let Some(exchange) =
            Exchange::of(&context.extensions).filter(|_| self.own.get().is_none())
        {
            let pooled = match &exchange.handle {
                Some(handle) => Arc::clone(&self.pool.find(handle).map_err(invalid)?.0),
                None => {
                    let opened = self.pool.open(SessionChoice::default()).await;
                    let pooled = opened.map_err(|why| ErrorData::internal_error(why, None))?;
                    Arc::clone(self.own.get_or_init(|| pooled))
                }
            };
            let _ = exchange.opened.set(pooled);
        }
        let pooled = Arc::clone(&self.session(&context, None)?.0);
        result.instructions =
            Some(pooled.session.context().text.clone()).filter(|it| !it.is_empty());
        context.peer.set_peer_info(request);
        tokio::spawn(forward_notices(pooled, context.peer, Arc::clone(&self.least_level)));
        Ok(result)
    }

    async fn list_tools(&self, _: Page, context: Context) -> Result<ListToolsResult, ErrorData> {
        let (session, style) = (&self.usual().session, self.style(&context));
        let mut tools = session.tools();
        tools.extend(style.asks.then(|| session.request_tool()).flatten());
        Ok(ListToolsResult::with_all_items(style.list(tools)))
    }

    async fn call_tool(
        &self,
        mut request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let mut arguments = request.arguments.take().unwrap_or_default();
        let session = self.session(&context, arguments.shift_remove(HANDLE).as_ref())?;
        let result = match &*request.name {
            OPEN | CLOSE if pinned(&context).is_some() => {
                json!({ "error": "this request is pinned to one session, and can open or close none" })
            }
            OPEN => self.open(arguments.into()).await.unwrap_or_else(|why| json!({ "error": why })),
            CLOSE if Arc::ptr_eq(&session.0, self.usual()) => {
                json!({ "error": format!("send the handle from {OPEN} as `{HANDLE}`") })
            }
            CLOSE => {
                self.pool.close(&session.0.handle).await;
                json!({ "closed": true })
            }
            grants::TOOL if self.style.asks => {
                request.arguments = Some(arguments);
                match grants::request_access(&session, request, &context).await? {
                    Asked::Result(result) => result,
                    Asked::Question(question) => return Ok(question.into()),
                }
            }
            tool => attend(&context, session.call(tool, arguments.into())).await?,
        };
        Ok(self.style(&context).wrap(result).into())
    }

    async fn list_resources(&self, _: Page, _: Context) -> Result<ListResourcesResult, ErrorData> {
        let context = Resource::new(CONTEXT_URI, "context")
            .with_description(
                "The project's rules and the profile's SOUL.md, as loaded at the start",
            )
            .with_mime_type("text/plain");
        let todo = Resource::new(TODO_URI, "todo")
            .with_description("The task list")
            .with_mime_type("text/markdown");
        Ok(ListResourcesResult::with_all_items(vec![context, todo]))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let session = self.session(&context, None)?;
        let text = match request.uri.as_str() {
            CONTEXT_URI => session.context().text.clone(),
            TODO_URI => session.todos().markdown(),
            uri => {
                let known = format!("the resources are {CONTEXT_URI} and {TODO_URI}");
                return Err(ErrorData::resource_not_found(known, Some(json!({ "uri": uri }))));
            }
        };
        Ok(ReadResourceResult::new(vec![ResourceContents::text(text, request.uri)]).into())
    }

    async fn list_prompts(&self, _: Page, _: Context) -> Result<ListPromptsResult, ErrorData> {
        Ok(ListPromptsResult::with_all_items(vec![prompts::describe()]))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        context: Context,
    ) -> Result<GetPromptResponse, ErrorData> {
        if request.name != prompts::EXPAND {
            return Err(invalid("the only prompt is `expand`".to_owned()));
        }
        let arguments = Value::from(request.arguments.unwrap_or_default());
        let (message, window) = prompts::arguments(&arguments)?;
        let session = self.session(&context, None)?;
        prompts::messages(attend(&context, session.expand(message, window)).await?).map(Into::into)
    }

    async fn complete(
        &self,
        request: CompleteRequestParams,
        context: Context,
    ) -> Result<CompleteResult, ErrorData> {
        if request.r#ref.as_prompt_name() != Some(prompts::EXPAND)
            || request.argument.name != "message"
        {
            return Ok(CompleteResult::default());
        }
        let values = self.session(&context, None)?.complete(&request.argument.value).await;
        let completion =
            CompletionInfo::new(values).map_err(|why| ErrorData::internal_error(why, None))?;
        Ok(CompleteResult::new(completion))
    }

    #[expect(deprecated, reason = "clients on the `initialize` handshake still set a level")]
    async fn set_level(
        &self,
        request: rmcp::model::SetLevelRequestParams,
        _: Context,
    ) -> Result<(), ErrorData> {
        use rmcp::model::LoggingLevel::{Debug, Info, Notice, Warning};
        *self.least_level.lock() = match request.level {
            Debug | Info | Notice => Level::Notice,
            Warning => Level::Warning,
            _ => Level::Error,
        };
        Ok(())
    }

    async fn on_custom_request(
        &self,
        request: CustomRequest,
        context: Context,
    ) -> Result<CustomResult, ErrorData> {
        let (session, params) = (self.session(&context, None)?, request.params.unwrap_or_default());
        let is_stateless =
            context.protocol_version().is_some_and(|it| it.as_str() >= STATELESS_SINCE);
        let mut result = match request.method.as_str() {
            "toolpen/compressed" => json!({ "todo": session.compressed().await }),
            "toolpen/restore_todos" => {
                session.restore_todos(TodoList::from_result(&params).map_err(invalid)?);
                json!({})
            }
            "toolpen/expand" => {
                let (message, window) = prompts::arguments(&params)?;
                attend(&context, session.expand(message, window)).await?
            }
            "toolpen/exec" | "toolpen/read_bytes" | "toolpen/write_bytes" | "toolpen/upload" => {
                let name = request.method.trim_start_matches("toolpen/");
                attend(&context, session.call_for_program(name, params)).await?
            }
            "toolpen/checkpoint" | "toolpen/changes" | "toolpen/restore" => {
                attend(&context, checkpoints::serve(&session, &request.method, &params)).await??
            }
            method @ ("toolpen/allow" | "toolpen/request_access" | "toolpen/answer") => {
                if !self.style.takes_grants {
                    let why =
                        "a client cannot add a grant unless the server's operator passes --ask";
                    json!({ "error": why })
                } else {
                    attend(&context, grants::for_program(&session, method, params)).await?
                }
            }
            "toolpen/context" => json!(session.context()),
            "toolpen/audit" => {
                json!({ "log": session.audit_log().to_string_lossy(), "head": session.audit_head() })
            }
            removed @ ("initialize" | "logging/setLevel" | "ping") if is_stateless => {
                return Err(no_method(removed));
            }
            other => return Err(not_understood(other, params)),
        };
        // rmcp adds this to the results of the standard methods only.
        if is_stateless {
            result["resultType"] = "complete".into();
        }
        Ok(CustomResult::new(result))
    }
}

/// rmcp takes a standard request whose parameters it cannot read for a custom one.
fn not_understood(method: &str, params: Value) -> ErrorData {
    fn fault<Params: DeserializeOwned>(params: Value) -> String {
        let read =
            serde_json::from_value::<Params>(if params.is_null() { json!({}) } else { params });
        read.err().map_or("they do not fit the method".to_owned(), |error| error.to_string())
    }
    let fault = match method {
        "initialize" => fault::<InitializeRequestParams>(params),
        "tools/call" => fault::<CallToolRequestParams>(params),
        "resources/read" => fault::<ReadResourceRequestParams>(params),
        "prompts/get" => fault::<GetPromptRequestParams>(params),
        "completion/complete" => fault::<CompleteRequestParams>(params),
        "logging/setLevel" => "`level` must be a log level, such as \"notice\"".to_owned(),
        "tools/list"
        | "prompts/list"
        | "resources/list"
        | "resources/templates/list"
        | "ping"
        | "server/discover" => fault::<PaginatedRequestParams>(params),
        _ => return no_method(method),
    };
    invalid(format!("bad parameters for {method}: {}", shortened(&fault)))
}

fn no_method(method: &str) -> ErrorData {
    let message = format!("there is no method {:?}", shortened(method));
    ErrorData::new(ErrorCode::METHOD_NOT_FOUND, message, None)
}

/// An error must not repeat all of a huge request.
fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(200)]
}

/// The handle that the client itself has put on a request.
fn pinned(context: &Context) -> Option<&str> {
    let in_header = Exchange::of(&context.extensions).and_then(|it| it.handle.as_deref());
    let in_meta = context.meta.get(HANDLE_IN_META).filter(|it| !it.is_null());
    in_header.or(in_meta.map(|it| it.as_str().unwrap_or_default()))
}

fn invalid(why: String) -> ErrorData {
    ErrorData::invalid_params(why, None)
}
