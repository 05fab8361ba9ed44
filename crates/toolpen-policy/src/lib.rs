//! Policy files, the blocklist, and the one decision that everything else asks.
//!
//! [`Policy::load`] reads a policy and all that it extends. [`Policy::decide`] gives a verdict with
//! the rule behind it, and [`Policy::check`] turns a refusal into a [`Denial`] that names the remedy.
//!
//! ```
//! use std::path::Path;
//! use toolpen_policy::{Access, Places, Policy, Target};
//!
//! let places = Places::new("/srv/shop", "/home/dev");
//! let policy = Policy::load("workspace", Path::new("/"), &places)?;
//! let may_write = |path| policy.decide(Access::Write, Target::file(Path::new(path))).is_allowed();
//! assert!(may_write("/srv/shop/main.py"));
//! assert!(!may_write("/srv/shop/.env"));
//! # Ok::<(), toolpen_policy::PolicyError>(())
//! ```
#![forbid(unsafe_code)]

mod access;
mod blocklist;
mod case;
mod caution;
mod check;
mod decide;
mod denial;
mod document;
mod environment;
mod error;
#[doc(hidden)]
pub mod floor;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
#[doc(hidden)]
pub mod git;
mod grant;
mod guarantee;
#[doc(hidden)]
pub mod internals;
mod limits;
mod listable;
mod load;
mod names;
pub mod network;
mod omit;
mod origin;
mod paths;
#[doc(hidden)]
mod pattern;
mod places;
mod policy;
#[doc(hidden)]
mod provenance;
#[doc(hidden)]
pub mod refusal;
#[doc(hidden)]
pub mod reveal;
mod rule;
#[doc(hidden)]
pub mod shortage;
#[doc(hidden)]
pub mod skipped;
mod source;
#[doc(hidden)]
pub mod stamp;
#[doc(hidden)]
pub mod text;
mod toolchains;

pub use access::{Access, Target};
pub use decide::{Decision, Reason};
pub use denial::Denial;
pub use environment::TOKEN_VARIABLE;
pub use error::PolicyError;
pub use grant::{Grant, GrantError, Widened, shell_word};
pub use guarantee::Guarantee;
pub use limits::{Limit, Limits};
pub use network::NetworkMode;
pub use origin::{Author, Origin};
pub use paths::{Link, name_as_asked, normalize, resolve};
pub use places::Places;
pub use policy::Policy;
pub use rule::{Rule, RuleKind};
