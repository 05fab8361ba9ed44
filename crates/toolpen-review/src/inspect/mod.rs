//! Reading a policy: what it holds, why it decides as it does, and whether its own cases pass.

mod cases;
mod catalog;
mod commands;
mod connection;
mod effective;
mod explain;
mod explanation;
mod question;
mod request;

pub(crate) use cases::cases_of;
pub use cases::{Outcome, test};
pub use catalog::{description, schema, shipped};
pub use commands::{Enforcement, ForCommands};
pub(crate) use effective::rules;
pub use effective::{Effective, Setting, ShownFloor, ShownRule, show, show_own};
pub use explain::explain;
pub use explanation::Explanation;
