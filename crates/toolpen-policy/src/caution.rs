//! Says what a remedy would open, where that is more than the access which was refused.

use std::path::{Path, PathBuf};

use crate::{
    Author, Denial, Policy, RuleKind,
    refusal::{Addition, Cause, Refusal, Remedy},
};

/// Settings under home that are not on the blocklist, and yet often hold a registry's token.
const SETTINGS_WITH_TOKENS: &str = ".cargo/config.toml .cargo/config .config/pip/pip.conf \
    .pip/pip.conf .config/uv/uv.toml .config/go/env .config/pnpm/rc .config/pnpm/config.yaml \
    .config/mise/config.toml .yarnrc .bunfig.toml .condarc .gemrc .bundle/config \
    .gradle/init.gradle .gradle/init.gradle.kts .gradle/init.d .nuget/NuGet/NuGet.Config";

impl Policy {
    /// A refusal of this policy's in words, with a caution if its remedy needs one.
    #[doc(hidden)]
    pub fn put_in_words(&self, refusal: Refusal) -> Denial {
        let is_blocklisted =
            matches!(&refusal.cause, Cause::Restricted(rule) if rule.author == Author::Blocklist);
        let caution = match &refusal.remedy {
            Remedy::Add { additions, .. } => {
                additions.iter().find_map(|addition| self.caution(addition, is_blocklisted))
            }
            _ => None,
        };
        let mut denial = Denial::from(refusal);
        denial.remedy.extend(caution.into_iter().flat_map(|caution| ["; ", caution]));
        denial
    }

    fn caution(&self, addition: &Addition, is_blocklisted: bool) -> Option<&'static str> {
        let Addition::Path(kind, spelled) = addition else { return None };
        if *kind == RuleKind::Except {
            return is_blocklisted.then_some("that shows commands every secret in it");
        }
        let path = self.outside_the_workspace(spelled).filter(|_| kind.is_grant())?;
        let meets = |other: &Path| other.starts_with(&path) || path.starts_with(other);
        if *kind == RuleKind::Write && self.search_path().iter().any(|it| meets(it)) {
            return Some("that is on PATH, so commands could replace programs that the user runs");
        }
        let mut of_git = [".gitconfig", ".config/git/config"].into_iter();
        if *kind == RuleKind::Write && of_git.any(|usual| meets(&self.place_of(usual))) {
            return Some(
                "that lets commands choose programs that the user's git runs; without `--global`, \
                 git needs no grant",
            );
        }
        let mut settings = SETTINGS_WITH_TOKENS.split(' ').map(|usual| self.place_of(usual));
        settings.any(|file| meets(&file)).then_some("that shows commands any token in its settings")
    }

    fn outside_the_workspace(&self, spelled: &str) -> Option<PathBuf> {
        match spelled.strip_prefix('~') {
            Some(rest) => Some(self.home.join(rest.trim_start_matches('/'))),
            None => spelled.starts_with('/').then(|| spelled.into()),
        }
    }
}
