//! What a tool has to provide.

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    call::Call,
    outcome::{Failure, Outcome},
};

/// The work of one tool. Its arguments and results are in [`toolpen_protocol::tools`].
pub(crate) trait Tool {
    const NAME: &'static str;
    /// Whether it runs the agent's own programs, which the kernel alone holds back.
    const RUNS_PROGRAMS: bool = false;

    type Args: DeserializeOwned;
    type Output: Serialize;

    fn run(args: Self::Args, call: &Call) -> Outcome<Self::Output>;

    /// The failure for arguments that do not fit `Args`.
    fn invalid(message: String) -> Failure {
        Failure::new(message)
    }
}
