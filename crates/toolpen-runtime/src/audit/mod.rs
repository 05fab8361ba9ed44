//! The audit log: one file of chained JSON records for each session.
//!
//! Sessions write it themselves. [`read`] gives the records of a file back, and checks their chain.

mod chain;
mod folder;
mod log;
mod mask;
mod reader;
mod records;

use std::path::{Path, PathBuf};

use toolpen_policy::Denial;

pub use self::reader::{Ending, Verdict, read};
pub(crate) use self::{
    folder::{Folder, Retention},
    log::{Log, LoggedCall},
    records::{Opening, Outcome},
};
use crate::{Error, Options, Profiles};

/// The format's version, which stands in a log's first record.
const VERSION: u64 = 1;

/// The log of the profile's latest session.
pub fn newest(options: &Options) -> Result<PathBuf, Error> {
    let profile = Profiles::find(options)?.select(options.profile.as_deref())?;
    let folder = Folder::of(&profile.value.path);
    folder.logs().pop().ok_or_else(|| {
        let remedy = "run a session first, or name a log";
        Error::Config(format!("there is no audit log in {:?}; {remedy}", folder.path()))
    })
}

/// All that the policy refused in a logged session. A broken chain is an error.
pub fn refusals(log: &Path) -> Result<Vec<Denial>, Error> {
    let mut refusals = Vec::new();
    let verdict = read(log, None, |mut record| {
        let listed = record.remove("refusals").unwrap_or_default();
        refusals.extend(serde_json::from_value::<Vec<Denial>>(listed).unwrap_or_default());
    })?;
    match verdict.problem {
        Some(problem) => Err(Error::Config(format!("{log:?} cannot be trusted: {problem}"))),
        None => Ok(refusals),
    }
}
