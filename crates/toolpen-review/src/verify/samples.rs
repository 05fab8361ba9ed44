//! Chooses, on the host, the paths on both sides of each rule.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    fs::{self, FileType},
    path::{Path, PathBuf},
};

use toolpen_policy::{Access, Policy, Reason, Rule, Target};

/// Entries searched for matches in the workspace, and in each place that a user's rule names.
const MAX_ENTRIES: usize = 200_000;
/// The same for each shipped grant of the system, where no mask is promised.
const MAX_SYSTEM_ENTRIES: usize = 50;
const MAX_MATCHES: usize = 500;
/// Entries of a folder from which a neighbour, or something inside, is picked.
const MAX_CANDIDATES: usize = 256;

type ListedFile = (PathBuf, FileType);

/// The paths to probe.
pub struct Samples<'p> {
    /// Real paths, with no link in them. None if the rule matches nothing.
    pub(super) by_rule: Vec<(&'p Rule, BTreeSet<PathBuf>)>,
    /// Where the protected links lead.
    pub(super) behind_links: Vec<PathBuf>,
    /// Where the search for matches stopped.
    pub warnings: Vec<String>,
}

impl<'p> Samples<'p> {
    /// Looks at the disk for what each rule matches.
    pub fn gather(policy: &'p Policy) -> Self {
        let named = |rule: &'p Rule| {
            let path = Some(rule.path()).filter(|_| !rule.is_glob());
            (rule, path.map(Path::to_owned).into_iter().collect())
        };
        let by_rule = policy.filesystem_rules().map(named).collect();
        let mut samples = Self { by_rule, behind_links: Vec::new(), warnings: Vec::new() };
        samples.find_matches(policy);
        let mut listings = Listings::default();
        for (rule, paths) in &mut samples.by_rule {
            for path in std::mem::take(paths) {
                let Ok(real) = path.canonicalize() else { continue };
                let reason = policy.decide(Access::Write, Target::file(&path)).reason;
                if real != path && matches!(reason, Reason::Restricted(_)) {
                    samples.behind_links.push(real.clone());
                }
                paths.extend(listings.inside(&real));
                paths.extend(listings.outside(rule, &real));
                paths.insert(real);
            }
        }
        samples
    }

    /// Each path once.
    pub fn paths(&self) -> Vec<PathBuf> {
        let paths: BTreeSet<_> = self.by_rule.iter().flat_map(|(_, paths)| paths).collect();
        paths.into_iter().cloned().collect()
    }

    fn find_matches(&mut self, policy: &Policy) {
        let (system, own): (Vec<_>, Vec<_>) =
            policy.grants().iter().partition(|it| it.is_system_grant());
        let pointing = policy.restrictions().filter(|rule| rule.is_glob() && !rule.goes_by_name());
        let own: BTreeSet<_> = own.into_iter().chain(pointing).map(Rule::path).collect();
        let mut listed = HashSet::new();
        // Inner ones first, so that a wide grant does not use up their share.
        for top in [policy.workspace()].into_iter().chain(own.into_iter().rev()) {
            if !self.search(policy, top, MAX_ENTRIES, &mut listed) {
                self.warnings.push(format!(
                    "the search for matches in {top:?} stopped after {MAX_ENTRIES} entries"
                ));
            }
        }
        for grant in system {
            self.search(policy, grant.path(), MAX_SYSTEM_ENTRIES, &mut listed);
        }
        let crowded = self.by_rule.iter().filter(|(_, paths)| paths.len() == MAX_MATCHES);
        self.warnings.extend(
            crowded.map(|(rule, _)| format!("only {MAX_MATCHES} matches of {rule} were probed")),
        );
    }

    /// Shares no filter with the keeper's scan, and skips no folder. Tells whether it saw all.
    fn search(
        &mut self,
        policy: &Policy,
        top: &Path,
        mut budget: usize,
        listed: &mut HashSet<PathBuf>,
    ) -> bool {
        let mut pending = VecDeque::from([top.to_owned()]);
        while let Some(folder) = pending.pop_front() {
            if is_kernels(&folder) || !listed.insert(folder.clone()) {
                continue;
            }
            let rules = self.by_rule.iter_mut();
            let mut rules: Vec<_> =
                rules.filter(|(rule, _)| rule.is_glob() && rule.reaches_into(&folder)).collect();
            let is_granted = policy.grants().iter().any(|it| folder.starts_with(it.path()));
            for (path, kind) in list(&folder, budget) {
                budget -= 1;
                let matching = rules.iter_mut().filter(|(rule, paths)| {
                    paths.len() < MAX_MATCHES && rule.covers(Target::new(&path, kind.is_dir()))
                });
                matching.for_each(|(_, paths)| paths.extend([path.clone()]));
                let is_pointed_at = |rule: &Rule| !rule.goes_by_name() && rule.reaches_into(&path);
                if kind.is_dir() && (is_granted || rules.iter().any(|it| is_pointed_at(it.0))) {
                    pending.push_back(path);
                }
            }
            if budget == 0 {
                return false;
            }
        }
        true
    }
}

#[derive(Default)]
struct Listings(HashMap<PathBuf, Vec<ListedFile>>);

impl Listings {
    /// A file and a folder in `folder`, of those that are wanted.
    fn pick(&mut self, folder: &Path, is_wanted: impl Fn(&ListedFile) -> bool) -> Vec<PathBuf> {
        let entries =
            self.0.entry(folder.to_owned()).or_insert_with(|| list(folder, MAX_CANDIDATES));
        let first = |is_kind: fn(&FileType) -> bool| {
            entries.iter().find(|it| is_kind(&it.1) && !is_kernels(&it.0) && is_wanted(it))
        };
        let picked = [first(FileType::is_file), first(FileType::is_dir)];
        picked.into_iter().flatten().map(|(path, _)| path.clone()).collect()
    }

    /// Two levels deep.
    fn inside(&mut self, path: &Path) -> Vec<PathBuf> {
        let mut picked = self.pick(path, |_| true);
        picked.extend(picked.last().map(|last| self.pick(last, |_| true)).unwrap_or_default());
        picked
    }

    /// The folder above, and neighbours that the rule does not cover.
    fn outside(&mut self, rule: &Rule, path: &Path) -> Vec<PathBuf> {
        let Some(above) = path.parent().filter(|it| !is_kernels(it)) else { return Vec::new() };
        let mut picked =
            self.pick(above, |(path, kind)| !rule.covers(Target::new(path, kind.is_dir())));
        picked.push(above.to_owned());
        picked
    }
}

/// A sandbox has its own of these, whatever the policy says.
fn is_kernels(path: &Path) -> bool {
    path.starts_with("/proc") || path == Path::new("/dev")
}

fn list(folder: &Path, limit: usize) -> Vec<ListedFile> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().take(limit);
    let mut entries: Vec<_> =
        entries.filter_map(|it| Some((it.path(), it.file_type().ok()?))).collect();
    entries.sort_by(|left, right| left.0.as_os_str().cmp(right.0.as_os_str()));
    entries
}
