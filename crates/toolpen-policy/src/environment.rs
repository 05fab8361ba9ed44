//! The variables that commands get: an allow list, and fixed values.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use serde::{Deserialize, Serialize};

use crate::{
    PolicyError, document::Env, network::MIN_SECRET_BYTES, pattern::Segment, source::Source,
};

/// Holds the token of toolpen's HTTP server. No policy passes it to a command.
pub const TOKEN_VARIABLE: &str = "TOOLPEN_TOKEN";
const FALLBACK_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Environment {
    pass: Vec<Segment>,
    pub set: BTreeMap<String, String>,
    /// The host's variables that hold the secrets of credentials.
    pub withheld: Vec<String>,
}

impl Environment {
    pub(crate) fn merge(&mut self, env: Env, source: &Source) -> Result<(), PolicyError> {
        let is_name = |name: &str| !name.is_empty() && !name.contains(['=', '$', ' ', '\0']);
        for entry in env.pass {
            let name = Segment::new(entry.get_ref());
            if !is_name(entry.get_ref()) || name.validate().is_err() {
                return Err(source.origin(entry.span()).error(
                    format!("{:?} is not a variable's name", entry.get_ref()),
                    "write a name such as \"RUST_LOG\" or a glob such as \"APP_*\"; values go in `set`",
                ));
            }
            self.pass.push(name);
        }
        for (name, value) in env.set {
            let origin = source.origin(value.span());
            if name == "HOME" {
                let problem = "HOME cannot be set, since commands and the policy share one `~`";
                return Err(origin.error(problem, "start toolpen with that HOME instead"));
            }
            if !is_name(&name) || value.get_ref().contains('\0') {
                let problem = format!("the variable {name:?} cannot be set");
                return Err(origin.error(problem, "use a plain name, and a value without NUL"));
            }
            self.set.insert(name, value.into_inner());
        }
        Ok(())
    }

    pub(crate) fn filter(
        &self,
        home: &Path,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Vec<(OsString, OsString)> {
        let Self { pass, set, withheld } = self;
        let (secrets, variables): (Vec<_>, Vec<_>) =
            variables.into_iter().partition(|(name, _)| withheld.iter().any(|it| *name == **it));
        let holds_a_secret = |value: &OsStr| {
            let mut secrets = secrets.iter().filter_map(|(_, it)| Some(it.to_str()?.trim()));
            secrets.any(|it| it.len() >= MIN_SECRET_BYTES && value.to_string_lossy().contains(it))
        };
        let passes = |name: &OsStr| pass.iter().any(|glob| glob.matches(name.as_bytes(), false));
        let mut kept: BTreeMap<_, _> = variables
            .into_iter()
            .filter(|(name, value)| {
                passes(name) && name != TOKEN_VARIABLE && !holds_a_secret(value)
            })
            .collect();
        kept.entry("PATH".into()).or_insert_with(|| FALLBACK_PATH.into());
        kept.insert("HOME".into(), home.into());
        kept.extend(set.iter().map(|(name, value)| (name.into(), value.into())));
        kept.into_iter().collect()
    }
}
