//! What a policy allows, what is risky in it, and what a change to it opens up.
//!
//! These modules serve the `toolpen policy` commands, whose JSON is the stable form. They read a
//! loaded [`toolpen_policy::Policy`], and no sandbox depends on what they find.
//!
//! ```
//! use std::path::Path;
//! use toolpen_policy::{Places, Policy};
//!
//! let places = Places::new("/srv/shop", "/home/dev");
//! let old = Policy::load("workspace", Path::new("/"), &places)?;
//! let new = Policy::load("online", Path::new("/"), &places)?;
//! assert_eq!(toolpen_review::diff::diff(&old, &new).widened[0].area, "network");
//! # Ok::<(), toolpen_policy::PolicyError>(())
//! ```
#![forbid(unsafe_code)]

pub mod check;
pub mod diff;
mod glob_index;
pub mod hosts;
pub mod inspect;
pub mod report;
mod repository;
pub mod suggest;
pub mod verify;
