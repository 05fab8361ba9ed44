//! What it takes to explain a background job, long after the call that started it.

use toolpen_policy::{Denial, Guarantee, Policy};
use toolpen_sandbox::broker::Refusals;

use super::{attempt::Attempt, from_output::explain_under};
use crate::{
    session_state::SessionState,
    shell::{Context, Touches, add_command_paths},
};

const MAX_COMMAND_BYTES: usize = 16 * 1024;

pub(crate) struct JobExplainer {
    policy: Policy,
    missing: Vec<Guarantee>,
    command: String,
    context: Context,
    touches: Touches,
}

impl JobExplainer {
    /// None on `local`, which blocks nothing.
    pub(crate) fn new(command: &str, context: &Context, session: &SessionState) -> Option<Self> {
        session.confined.then(|| {
            let mut touches = Touches::default();
            add_command_paths(command, context, &mut touches);
            Self {
                policy: session.policy.clone(),
                missing: session.missing.clone(),
                command: command[..command.floor_char_boundary(MAX_COMMAND_BYTES)].to_owned(),
                context: context.clone(),
                touches,
            }
        })
    }

    pub(crate) fn explain(
        &self,
        output: &str,
        failed: bool,
        refusals: Option<Refusals>,
    ) -> Vec<Denial> {
        let Self { policy, missing, command, context, touches } = self;
        let attempt = Attempt { source: command, context, touches, output, failed, refusals };
        explain_under(&attempt, policy, missing)
    }
}
