//! All that a sign-off rests on, as one HTML page or one JSON object.

mod contents;
mod html;
mod origin;
mod page;
mod probes;
mod verdicts;

pub use self::contents::{HostFacts, Report};
