//! Runs a command that is asynchronous.

use crate::error::Fatal;

pub(crate) fn block_on<T>(command: impl Future<Output = Result<T, Fatal>>) -> Result<T, Fatal> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let status = runtime.block_on(command);
    // A thread may still be blocked on standard input.
    runtime.shutdown_background();
    status
}
