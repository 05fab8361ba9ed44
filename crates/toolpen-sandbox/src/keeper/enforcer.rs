//! Enforces `deny` and `protect` inside grants, for as long as the session lasts.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs::{self, File},
    io::{self, Write},
    mem,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use rustix::fs::FileType;
use toolpen_policy::{
    Access, Author, Reason, Rule, Target,
    git::read_small,
    index::{Indexes, Tracking},
    resolve,
};

use super::{
    EXCLUDES_IN_SCRATCH,
    change_reporter::{ChangeReporter, short_list},
    classifier::{Action, Classifier},
    excludes,
    listing::{self, Stamp},
    masks::Masks,
    read_only,
    scan::Scan,
};

pub(super) struct Enforcer<'p> {
    classifier: Classifier<'p>,
    pub scan: Scan<'p>,
    /// `None` on a host without namespaces, where the keeper can only tell.
    masks: Option<Masks<'p>>,
    reporter: ChangeReporter,
    /// Under `run` one program runs throughout, so "during a call" says nothing.
    is_one_program: bool,
    calls: usize,
    /// A file that has been masked is never the agent's own, whenever it is saved again.
    ever_masked: HashSet<PathBuf>,
    locked: HashSet<PathBuf>,
    /// Blocklisted files that commands may read, each as it was when that was decided.
    left_readable: HashMap<PathBuf, Option<Stamp>>,
    warnings: Vec<String>,
    warnings_told: usize,
}

impl<'p> Enforcer<'p> {
    /// Masks the secrets, and locks the protected paths, that exist now.
    pub(super) fn start(
        classifier: Classifier<'p>,
        masks: Option<Masks<'p>>,
        is_one_program: bool,
        scratch: &Path,
    ) -> io::Result<Self> {
        let mut scan = Scan::first(classifier, masks.as_ref().map_or(&[], Masks::remembered));
        let mut found = mem::take(&mut scan.found);
        let absent = |grant: &&Rule| grant.author == Author::User && !grant.path().exists();
        let absent = classifier.policy.grants().iter().filter(absent);
        let mut enforcer = Self {
            classifier,
            reporter: ChangeReporter::new(scan.git_directories.clone()),
            scan,
            masks,
            is_one_program,
            calls: 0,
            ever_masked: HashSet::new(),
            locked: HashSet::new(),
            left_readable: HashMap::new(),
            warnings: absent
                .map(|grant| format!("{grant} grants nothing: the path is missing, or denied"))
                .collect(),
            warnings_told: 0,
        };
        let mut indexes = Indexes::default();
        enforcer.lock_behind_links(&mut found);
        found
            .retain(|path, action| !enforcer.watch_instead_of_locking(path, *action, &mut indexes));
        if enforcer.masks.is_none() {
            enforcer.name_the_exposed(&found, scratch)?;
            return Ok(enforcer);
        }
        read_only::pin(classifier, &found)?;
        for (path, action) in found {
            match action {
                Action::Mask(rule) => enforcer.hide(&path, rule, &mut indexes)?,
                Action::MakeUnreadable => enforcer.mask(&path, None)?,
                Action::MakeReadOnly(_) => enforcer.lock(path)?,
                Action::MakeWritable => read_only::set_read_only(&path, false)?,
            }
        }
        enforcer.publish()?;
        Ok(enforcer)
    }

    /// A call is about to run programs. Returns the warnings that have not been given yet.
    pub(super) fn begin_call(&mut self) -> io::Result<Vec<String>> {
        self.catch_up()?;
        if self.calls == 0 {
            // The user has deleted these, so the agent may make its own.
            self.ever_masked.retain(|path| path.symlink_metadata().is_ok());
        }
        self.calls += 1;
        Ok(self.take_warnings())
    }

    pub(super) fn end_call(&mut self) -> io::Result<Vec<String>> {
        self.catch_up()?;
        self.calls = self.calls.saturating_sub(1);
        self.warnings.extend(self.reporter.report(&self.scan.git_directories));
        Ok(self.take_warnings())
    }

    pub(super) fn start_watching(&mut self) -> io::Result<()> {
        self.scan.start_watching();
        for path in self.left_readable.keys() {
            self.scan.watch(path, false);
        }
        self.catch_up()
    }

    /// Meets the needs of all that has appeared, moved or been saved again.
    pub(super) fn catch_up(&mut self) -> io::Result<()> {
        self.scan.catch_up();
        let mut again = self.masks.as_mut().map_or(Ok(Vec::new()), Masks::take_lost)?;
        let saved = self.left_readable.extract_if(|path, stamp| Stamp::at(path) != *stamp);
        again.extend(saved.map(|(path, _)| path));
        again.iter().for_each(|path| self.scan.revisit(path));
        let mut indexes = Indexes::default();
        for (path, action) in mem::take(&mut self.scan.found) {
            match action {
                Action::MakeReadOnly(rule) => self.protected_path_appeared(path, rule)?,
                _ if self.masks.is_none() => {}
                Action::Mask(_) if self.left_readable.contains_key(&path) => {}
                Action::Mask(rule) if self.is_agents_own(&path, rule) => {
                    self.leave_readable(path)?
                }
                Action::Mask(rule) => self.hide(&path, rule, &mut indexes)?,
                Action::MakeWritable => read_only::set_read_only(&path, false)?,
                Action::MakeUnreadable => {}
            }
        }
        self.publish()
    }

    fn take_warnings(&mut self) -> Vec<String> {
        if mem::replace(&mut self.warnings_told, self.scan.gaps.len()) < self.scan.gaps.len() {
            self.warnings.extend(self.scan.gaps.iter().cloned());
        }
        mem::take(&mut self.warnings)
    }

    fn publish(&mut self) -> io::Result<()> {
        self.warnings.extend(self.masks.as_mut().map_or(Ok(None), Masks::publish)?);
        Ok(())
    }

    /// Locking a link keeps the link. What it leads to needs a lock of its own.
    fn lock_behind_links(&self, found: &mut BTreeMap<PathBuf, Action<'p>>) {
        let links = found.iter().filter(|(path, action)| {
            matches!(action, Action::MakeReadOnly(_)) && path.is_symlink()
        });
        for (real, action) in
            links.map(|(path, action)| (resolve(path), *action)).collect::<Vec<_>>()
        {
            if self.classifier.layout.is_writable_grant(&real)
                && !self.classifier.policy.workspace().starts_with(&real)
            {
                found.entry(real).or_insert(action);
            }
        }
    }

    /// With a tracked file read-only, `git checkout` succeeds and yet keeps the old content.
    fn watch_instead_of_locking(
        &mut self,
        path: &Path,
        action: Action,
        indexes: &mut Indexes,
    ) -> bool {
        let Action::MakeReadOnly(rule) = action else { return false };
        let is_tracked = self.masks.is_some() && indexes.tracks_any_of(path);
        if self.masks.is_none() || (is_tracked && rule.author == Author::Shipped) {
            self.reporter.watch(path, rule, false);
            return true;
        }
        if is_tracked && rule.author == Author::User {
            self.warnings.push(format!(
                "{path:?} is tracked by git and kept by {rule}: a checkout cannot change it, so look \
                 at `git status` before committing"
            ));
        }
        false
    }

    /// They cannot be hidden here, but git can still be kept from staging them.
    fn name_the_exposed(
        &mut self,
        found: &BTreeMap<PathBuf, Action>,
        scratch: &Path,
    ) -> io::Result<()> {
        let exposed = found.iter().filter(|(path, action)| {
            matches!(action, Action::Mask(_)) && !path.starts_with("/etc")
        });
        let exposed = exposed.map(|(path, _)| path.as_path());
        let names: Vec<_> = exposed.clone().map(|path| format!("{path:?}")).collect();
        self.warnings.extend(
            short_list(&names)
                .map(|names| format!("commands can read these secrets on this host: {names}")),
        );
        File::create_new(scratch.join(EXCLUDES_IN_SCRATCH))?
            .write_all(&excludes::patterns(self.classifier.policy, exposed))
    }

    fn lock(&mut self, path: PathBuf) -> io::Result<()> {
        read_only::set_read_only(&path, true)?;
        self.locked.insert(path);
        Ok(())
    }

    /// The shipped protects are only reported, or `git clone` and `git init` would fail half-way.
    fn protected_path_appeared(&mut self, path: PathBuf, rule: &Rule) -> io::Result<()> {
        if self.locked.contains(&path) {
            return self.lock(path);
        }
        if !self.reporter.is_watching(&path)
            && let Some(warning) = self.reporter.set_aside(&path, self.calls > 0)
        {
            self.warnings.push(warning);
            return Ok(());
        }
        self.reporter.watch(&path, rule, true);
        if rule.author == Author::Shipped || self.masks.is_none() {
            Ok(())
        } else {
            self.lock(path)
        }
    }

    /// So that `cp .env.example .env` does not lock the agent out of its own file.
    fn is_agents_own(&mut self, path: &Path, rule: &Rule) -> bool {
        let is_masked = self.masks.as_mut().is_some_and(|masks| masks.has(path));
        if is_masked || !rule.goes_by_name() || self.ever_masked.contains(path) {
            return false;
        }
        if self.is_one_program { self.copies_a_readable_file(path) } else { self.calls > 0 }
    }

    /// Or the start of one: the copy may still be under way.
    fn copies_a_readable_file(&self, path: &Path) -> bool {
        let (Ok(content), Some(folder)) = (read_small(path), path.parent()) else { return false };
        let entries = listing::list(folder).map(|(_, entries)| entries).unwrap_or_default();
        let files = entries.into_iter().filter(|(_, kind)| *kind == FileType::RegularFile);
        let mut readable = (files.map(|(name, _)| folder.join(name))).filter(|other| {
            self.classifier.policy.decide(Access::Read, Target::file(other)).is_allowed()
        });
        content.is_empty()
            || readable.any(|other| read_small(&other).is_ok_and(|it| it.starts_with(&content)))
    }

    /// Waives the blocklist for `path`, but no protect of the user's that lies under it.
    fn leave_readable(&mut self, path: PathBuf) -> io::Result<()> {
        let protects = self.classifier.policy.without_denies();
        if let Reason::Restricted(rule) = protects.decide(Access::Write, Target::file(&path)).reason
            && rule.author != Author::Shipped
            && self.classifier.takes_writes(&path)
        {
            read_only::set_read_only(&path, true)?;
        }
        self.scan.watch(&path, false);
        let stamp = Stamp::at(&path);
        self.left_readable.insert(path, stamp);
        Ok(())
    }

    /// Programs cope better with a stand-in, but git would commit one over a tracked file.
    fn hide(&mut self, path: &Path, rule: &Rule, indexes: &mut Indexes) -> io::Result<()> {
        let Ok(metadata) = fs::symlink_metadata(path) else { return Ok(()) };
        if self.masks.as_mut().is_some_and(|masks| masks.has(path)) {
            self.ever_masked.insert(path.to_owned());
            return Ok(());
        }
        if metadata.is_dir() || path.starts_with("/etc") {
            return self.mask(path, None);
        }
        let is_first_time = !self.ever_masked.contains(path);
        let (is_blocklisted, tracking) = (rule.author == Author::Blocklist, indexes.tracking(path));
        let mut warn =
            |text: &str| self.warnings.extend(is_first_time.then(|| format!("{path:?} {text}")));
        if is_blocklisted && tracking == Tracking::Unchanged {
            warn(&format!(
                "is on the {rule}, but git holds the same content, so commands can read it"
            ));
            return self.leave_readable(path.to_owned());
        }
        if tracking != Tracking::Untracked {
            warn(&format!(
                "is tracked by git and denied by {rule}: `git add -A`, stash and checkout may fail on \
                 it, so name the files to add"
            ));
        }
        if metadata.nlink() > 1 {
            warn(&format!("is hidden by {rule}, but it has other hard links, which are not"));
        }
        self.mask(path, (is_blocklisted && tracking == Tracking::Untracked).then_some(rule))
    }

    fn mask(&mut self, path: &Path, stand_in: Option<&Rule>) -> io::Result<()> {
        self.ever_masked.insert(path.to_owned());
        self.masks.as_mut().map_or(Ok(()), |masks| masks.cover(path, stand_in))
    }
}
