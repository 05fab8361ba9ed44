//! The worker's part in a grant: new terms for this worker, or its shell's state for the next one.

use std::io;

use serde_json::{Value, json};
use toolpen_protocol::{Object, Reply};
use toolpen_sandbox::broker;

use super::work::failed;
use crate::{Widening, call::DeferredTask, session_state::SessionState, shell::Context};

pub(super) fn widen(session: &SessionState, widening: Value) -> io::Result<Object> {
    let Widening { grant, mut policy, has_mounts, mut env, injected, relays } =
        serde_json::from_value(widening)?;
    broker::widen(&policy, grant.path(), &relays);
    if !has_mounts {
        policy = policy
            .without_namespaces(session.scratch.clone())
            .with_own_temporaries(broker::is_own_temporary);
    }
    session.policy.set(policy);
    if let Some(injected) = injected {
        let count = session.shell.initial().var("GIT_CONFIG_COUNT");
        let taken = count.and_then(|it| it.to_str()?.parse().ok()).unwrap_or(0);
        env.extend(injected.install_later(&session.scratch, taken)?);
    }
    session.shell.set_variables(&env);
    Ok(Object::new())
}

/// Both states, since only what commands have changed suits a new sandbox.
pub(super) fn hand_over(session: &SessionState) -> Object {
    let jobs = session.jobs.all();
    let running = jobs.iter().filter(|job| job.is_running()).map(|job| &job.id);
    Object::from_iter([
        ("shell".to_owned(), json!([session.shell.initial(), session.shell.current()])),
        ("jobs".to_owned(), json!(running.collect::<Vec<_>>())),
    ])
}

pub(super) fn take_over(session: &SessionState, shell: Value) -> io::Result<Object> {
    let [initial, current]: [Context; 2] = serde_json::from_value(shell)?;
    session.shell.carry_over(&initial, current, drop);
    Ok(Object::new())
}

pub(super) fn reply(result: io::Result<Object>) -> (Reply, Vec<DeferredTask>) {
    match result {
        Ok(result) => (Reply { result, ..Reply::default() }, Vec::new()),
        Err(error) => failed(&error.to_string()),
    }
}
