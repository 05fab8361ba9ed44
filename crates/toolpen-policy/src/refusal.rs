//! Puts a refusal into words, with the line that would allow it.

use std::path::Path;

use crate::{Access, Author, Denial, Policy, Reason, RuleKind, Target};

impl Policy {
    /// [`Policy::decide`], with a refusal put into words.
    pub fn check(&self, access: Access, target: Target<'_>) -> Result<(), Denial> {
        let restriction = match self.decide(access, target).reason {
            Reason::Restricted(rule) => Some(rule),
            Reason::NotGranted => None,
            _ => return Ok(()),
        };
        let line = |key: &str, path| format!("{key} = [{:?}]", self.spell(path));
        let mut lines = Vec::new();
        if let Some(rule) = restriction {
            let key = if rule.kind == RuleKind::Deny { "except" } else { "unprotect" };
            lines.push(line(key, target.path));
        }
        if matches!(self.permission(access, target), Reason::NotGranted) {
            lines.push(line(&access.to_string(), self.path_to_grant(access, target)));
        }
        let remedy = if restriction.is_some_and(|rule| rule.author == Author::Toolpen) {
            "no policy can allow it: the user has to make this change".to_owned()
        } else if target.path.starts_with("/proc") {
            "no policy can allow it: a command can read the sandbox's own /proc".to_owned()
        } else {
            let (lines, place) = (lines.join("` and `"), self.place_to_edit());
            format!("to allow it, the user can add `{lines}` under [filesystem] in {place}")
        };
        let ungranted =
            || format!("default (the policy {:?} has no {access} grant for it)", self.name);
        Err(Denial {
            access: access.to_string(),
            target: target.path.display().to_string(),
            rule: restriction.map_or_else(ungranted, ToString::to_string),
            remedy,
        })
    }

    /// Refuses a tool that `[tools] deny` names.
    pub fn check_tool(&self, tool: &str) -> Result<(), Denial> {
        match self.denied_tools.iter().find(|(name, _)| name == tool) {
            None => Ok(()),
            Some((_, origin)) => Err(Denial {
                access: "call".to_owned(),
                target: tool.to_owned(),
                rule: format!("tools.deny {tool:?} ({origin})"),
                remedy: format!("to allow it, the user can remove {tool:?} from {origin}"),
            }),
        }
    }

    /// A write grant must exist, so for a file that may be new it is the folder, short of all home.
    fn path_to_grant<'t>(&self, access: Access, target: Target<'t>) -> &'t Path {
        let is_new_file = access == Access::Write && !target.is_folder;
        let folder =
            target.path.parent().filter(|folder| is_new_file && !self.home.starts_with(folder));
        folder.unwrap_or(target.path)
    }

    pub(crate) fn place_to_edit(&self) -> String {
        if self.is_shipped {
            format!("a --policy file that extends {:?}", self.name)
        } else {
            self.name.clone()
        }
    }

    /// A path as a policy would write it.
    #[doc(hidden)]
    pub fn spell(&self, path: &Path) -> String {
        let under = |root: &Path, name: &str| {
            let rest = path.strip_prefix(root).ok()?;
            Some(format!("{name}/{}", rest.display()).trim_end_matches('/').to_owned())
        };
        under(&self.workspace, "$WORKSPACE")
            .or_else(|| under(&self.home, "~"))
            .unwrap_or_else(|| path.display().to_string())
    }
}
