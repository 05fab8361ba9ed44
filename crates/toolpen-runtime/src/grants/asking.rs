//! The tool `request_access`: the agent's request becomes a question, and the answer a grant.

use std::{
    collections::{HashMap, HashSet},
    env,
    sync::Arc,
};

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use toolpen_policy::{Grant, Policy, Widened};
use toolpen_protocol::tools::{REQUEST_ACCESS, request_access};
use toolpen_review::check::{self, Finding, HostSettings};

use super::{Giver, GrantOutcome, Grants};
use crate::{audit::Outcome, network::random_token};

/// A person who is asked again and again ends up saying yes.
const MAX_REFUSALS: usize = 20;
const MAX_REASON_BYTES: usize = 300;

pub(crate) type Approver = Arc<dyn Fn(AccessRequest) -> BoxFuture<'static, bool> + Send + Sync>;

/// The agent's request for a grant, which the policy would let through.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AccessRequest {
    /// With the real path, or with the host in its usual form.
    #[serde(flatten)]
    pub grant: Grant,
    /// The agent's own words. Do not trust them.
    pub reason: String,
    /// What `toolpen policy check` would find because of this grant.
    pub findings: Vec<String>,
    /// Whether the grant needs a new sandbox, which ends the background jobs.
    pub ends_jobs: bool,
    /// All of this as a question for a person.
    pub prompt: String,
    /// Names it in the answer.
    #[doc(hidden)]
    pub id: String,
}

#[derive(Default)]
pub(super) struct Requests {
    /// A request counts as refused from when it is asked, so that no answer is a no.
    refused: HashSet<Grant>,
    /// By id, each with whether its question said that jobs would end.
    open: HashMap<String, (Grant, bool)>,
}

impl Grants {
    /// Logs a call of the tool. The error is its result, if there is nothing to ask.
    pub(crate) async fn consider(&self, arguments: Value) -> Result<AccessRequest, Value> {
        let log = &self.pipeline.recorder.log;
        let entry = log.begin(request_access::NAME, &arguments, None).map_err(refusal)?;
        let considered = self.question(arguments).await;
        let result =
            considered.as_ref().err().and_then(Value::as_object).cloned().unwrap_or_default();
        let tool = Some(request_access::NAME);
        let _ = entry.finish(&Outcome {
            tool,
            result: &result,
            touched: &[],
            rules: &[],
            reports: &[],
        });
        considered
    }

    /// The tool's result. Each request takes one answer.
    pub(crate) async fn answer(self: &Arc<Self>, id: &str, is_approved: bool) -> Value {
        let Some((grant, ends_jobs)) = self.requests.lock().open.remove(id) else {
            return refusal("no request with that id is waiting for an answer".to_owned());
        };
        if !is_approved {
            let _ = self.log(&grant, Giver::Prompt, "refused", &self.pipeline.policy, None);
            return refusal(refused(&grant));
        }
        // A link may have been swapped in since the question was put.
        let widened = self.pipeline.policy.with_grant(&grant, self.config.places());
        if matches!(widened, Ok(Some(Widened { grant: now, .. })) if now != grant) {
            return refusal(format!("{grant} has become a link, so it was not granted"));
        }
        match self.add(grant.clone(), Giver::Prompt, ends_jobs).await {
            Ok(GrantOutcome::Granted(_)) => {
                self.requests.lock().refused.remove(&grant);
                approval(format!("The user has granted {grant} for this session."))
            }
            Ok(GrantOutcome::NeedsNewSandbox(_)) => refusal(format!(
                "{grant} needs a new sandbox, which would end the background jobs; the user can \
                 grant it with `toolpen allow`"
            )),
            Err(error) => refusal(error.to_string()),
        }
    }

    /// Takes back a request that could be put to nobody. Returns the tool's result.
    pub(crate) fn withdraw(&self, request: &AccessRequest) -> Value {
        let mut requests = self.requests.lock();
        requests.open.remove(&request.id);
        requests.refused.remove(&request.grant);
        let program = self.pipeline.policy.grant_program().unwrap_or("toolpen");
        let command = request.grant.command(program).unwrap_or(format!("{program} allow"));
        refusal(format!("this client cannot ask the user; the user can run `{command}`"))
    }

    async fn question(&self, mut arguments: Value) -> Result<AccessRequest, Value> {
        // Models send a port as a number.
        if let Some(port) = arguments.get_mut("target").filter(|it| it.is_number()) {
            *port = port.to_string().into();
        }
        let arguments = REQUEST_ACCESS.validate(arguments).map_err(refusal)?;
        let text = |key| arguments.get(key).and_then(Value::as_str).unwrap_or_default();
        let before = &*self.pipeline.policy;
        let widened = Grant::parse(text("access"), text("target"))
            .and_then(|grant| before.with_grant(&grant, self.config.places()));
        let Some(Widened { policy, grant }) = widened.map_err(|it| refusal(it.to_string()))? else {
            return Err(approval("The policy allows that already.".to_owned()));
        };
        let ends_jobs = match self.sandbox.lock().await.as_ref() {
            Some(sandbox) => {
                !sandbox.can_take(&grant).await.map_err(|it| refusal(it.to_string()))?
            }
            None => return Err(refusal("the session is closed".to_owned())),
        };
        let id = random_token().map_err(|error| refusal(error.to_string()))?;
        self.requests.lock().open(&id, &grant, ends_jobs).map_err(refusal)?;
        let (workspace, before) = (before.workspace().to_owned(), before.clone());
        let findings = spawn_blocking(move || new_findings(&before, &policy)).await;
        let findings = findings.map_err(|error| refusal(error.to_string()))?;
        let reason = text("reason").trim();
        let reason = reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].to_owned();

        let mut lines = vec![format!(
            "The agent in {workspace:?} asks to {}, until its session ends.",
            in_words(&grant)
        )];
        lines.extend(findings.iter().map(|finding| format!("Warning: {finding}")));
        lines.extend(
            ends_jobs.then(|| "This starts its sandbox anew, and ends its jobs.".to_owned()),
        );
        // Quoted and escaped, so that it cannot pass for a line of ours.
        lines.push(format!("The agent's own words, which nobody has checked: {reason:?}"));
        Ok(AccessRequest { grant, reason, findings, ends_jobs, prompt: lines.join("\n"), id })
    }
}

impl Requests {
    fn open(&mut self, id: &str, grant: &Grant, ends_jobs: bool) -> Result<(), String> {
        if self.refused.len() >= MAX_REFUSALS {
            return Err("the user has refused too many requests, so no more are asked".to_owned());
        } else if !self.refused.insert(grant.clone()) {
            return Err(refused(grant));
        }
        self.open.insert(id.to_owned(), (grant.clone(), ends_jobs));
        Ok(())
    }
}

fn new_findings(before: &Policy, after: &Policy) -> Vec<String> {
    let host =
        HostSettings { variables: env::vars_os().collect(), local: None, is_fresh_clone: false };
    let describe = |it: Finding| format!("{} [{}, {}]", it.message, it.id, it.severity.name());
    let known: HashSet<_> = check::findings(before, &host).into_iter().map(describe).collect();
    let found = check::findings(after, &host).into_iter().map(describe);
    found
        .filter(|finding| !known.contains(finding))
        .map(|it| it.replace(char::is_control, " "))
        .collect()
}

fn in_words(grant: &Grant) -> String {
    let target = grant.target();
    match grant {
        Grant::Port(_) => format!("connect to port {target} on this machine"),
        Grant::Read(_) => format!("read {target:?}"),
        Grant::Write(_) => format!("read and write {target:?}"),
        _ => format!("connect to {target:?}"),
    }
}

fn refused(grant: &Grant) -> String {
    format!(
        "the user has not granted {grant}, and will not be asked for it again; go on without it"
    )
}

fn approval(message: String) -> Value {
    json!(request_access::Output { granted: true, message })
}

fn refusal(error: String) -> Value {
    json!({ "granted": false, "error": error })
}
