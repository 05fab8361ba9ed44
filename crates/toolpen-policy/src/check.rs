//! Finds the cause of a refused file access or tool call, and its remedy.

use std::path::Path;

use crate::{
    Access, Author, Denial, Policy, Reason, RuleKind, Target,
    refusal::{Addition, Cause, Refusal, Remedy},
};

impl Policy {
    /// [`Policy::decide`], with a refusal put into words.
    pub fn check(&self, access: Access, target: Target<'_>) -> Result<(), Denial> {
        self.refusal(access, target).map_or(Ok(()), |refusal| Err(self.put_in_words(refusal)))
    }

    /// [`Policy::decide`], with a refusal's cause and remedy as data.
    #[doc(hidden)]
    pub fn refusal(&self, access: Access, target: Target<'_>) -> Option<Refusal> {
        let cause = match self.decide(access, target).reason {
            Reason::Restricted(rule) => Cause::Restricted(Box::new(rule.clone())),
            Reason::NotGranted => Cause::NotGranted { policy: self.name.clone(), access },
            _ => return None,
        };
        let remedy = self.remedy(access, target);
        let access = if access == Access::Read { "read" } else { "write" };
        Some(Refusal { access, target: target.path.display().to_string(), cause, remedy })
    }

    fn remedy(&self, access: Access, target: Target<'_>) -> Remedy {
        if self.floor_refuses(access, target) {
            return Remedy::ChangeFloor;
        }
        let mut additions = Vec::new();
        for rule in self.restrictions_on(access, target) {
            if rule.author == Author::Toolpen {
                return Remedy::OwnFile;
            }
            let lift =
                if rule.kind == RuleKind::Deny { RuleKind::Except } else { RuleKind::Unprotect };
            additions.push(Addition::Path(lift, self.spell(target.path)));
        }
        additions.dedup();
        if target.path.starts_with("/proc") {
            return Remedy::OwnProc;
        }
        if matches!(self.permission(access, target), Reason::NotGranted) {
            let grant = if access == Access::Read { RuleKind::Read } else { RuleKind::Write };
            additions.push(Addition::Path(grant, self.spell(self.path_to_grant(access, target))));
        }
        self.remedy_of(additions)
    }

    /// Refuses a tool that `[tools] deny` names.
    pub fn check_tool(&self, tool: &str) -> Result<(), Denial> {
        let Some((tool, origin)) = self.denied_tools.iter().find(|(name, _)| name == tool) else {
            return Ok(());
        };
        let cause = Cause::DeniedTool { tool: tool.clone(), origin: origin.clone() };
        let remedy = Remedy::Remove { entry: tool.clone(), origin: origin.clone() };
        Err(Refusal { access: "call", target: tool.clone(), cause, remedy }.into())
    }

    /// A write grant must exist, so for a file that may be new it is the folder, short of all home.
    fn path_to_grant<'t>(&self, access: Access, target: Target<'t>) -> &'t Path {
        let is_new_file = access == Access::Write && !target.is_folder;
        let folder =
            target.path.parent().filter(|folder| is_new_file && !self.home.starts_with(folder));
        folder.unwrap_or(target.path)
    }

    #[doc(hidden)]
    pub fn place_to_edit(&self) -> String {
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
