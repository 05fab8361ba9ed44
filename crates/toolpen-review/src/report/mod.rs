//! All that a sign-off rests on, as one HTML page or one JSON object.

mod contents;
mod html;
mod page;
mod verdicts;

pub use self::contents::{HostFacts, Report};
