//! Warnings for the user, who does not read the results.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use parking_lot::Mutex;
use toolpen_policy::text::tell;

type Handler = Arc<dyn Fn(&str) + Send + Sync>;

static HANDLER: Mutex<Option<Handler>> = Mutex::new(None);

/// Sends a session's warnings to `handler`, in place of standard error.
///
/// They say, for example, that the backend is `local`, or which guarantees this host lacks; each
/// such text is given once in a process. Later ones say what the user should review, such as a new
/// git hook. The handler runs on the session's thread, so it should not block. A later call replaces it.
///
/// ```
/// toolpen_runtime::set_warning_handler(|warning| println!("sandbox: {warning}"));
/// ```
pub fn set_warning_handler(handler: impl Fn(&str) + Send + Sync + 'static) {
    *HANDLER.lock() = Some(Arc::new(handler));
}

/// Says `text` once in this process. A server that said it for every session would fill a standard
/// error that nobody reads, and then stall.
pub(crate) fn warn_once(text: &str) {
    static SAID: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
    let is_new = SAID.lock().insert(BuildHasherDefault::<DefaultHasher>::new().hash_one(text));
    if is_new {
        warn(text);
    }
}

pub(crate) fn warn(text: &str) {
    let handler = HANDLER.lock().clone();
    handler.map_or_else(|| tell(text), |handler| handler(text));
}
