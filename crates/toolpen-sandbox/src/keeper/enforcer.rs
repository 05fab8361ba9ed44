//! Enforces `deny` and `protect` inside grants, for as long as the session lasts.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    ffi::OsString,
    fs::File,
    io, mem,
    path::{Path, PathBuf},
};

use rustix::fs::FileType;
use toolpen_policy::{Author, NetworkMode, Rule, resolve, text::short_list};

use super::{
    HostSockets, Recording,
    change_reporter::ChangeReporter,
    classifier::{Action, Classifier, Inherited, TraversableFolders},
    git_files::GitFiles,
    git_guard::GitGuard,
    git_settings::{self, is_only_kept_by_default},
    masks::Masks,
    messages::Reply,
    read_only,
    scan::{Scan, WatchState},
    secrets::{Secrets, Writer},
};

pub(super) struct Enforcer<'p> {
    pub classifier: Classifier<'p>,
    pub scan: Scan<'p>,
    secrets: Secrets<'p>,
    git_files: GitFiles<'p>,
    /// The version of the secrets that `git_files` has.
    excluded: Option<u64>,
    git_guard: GitGuard<'p>,
    reporter: ChangeReporter,
    host_sockets: Option<HostSockets>,
    /// Whether the broker stands in for all mounts.
    has_broker: bool,
    /// Under `run` one program runs throughout, so "during a call" says nothing.
    is_one_program: bool,
    calls: usize,
    has_had_a_call: bool,
    locked: HashSet<PathBuf>,
    /// What [`Reply::locked`] is yet to hold.
    locked_untold: Vec<(OsString, OsString)>,
    removable_untold: Vec<OsString>,
    warnings: Vec<String>,
    gaps_told: BTreeSet<String>,
    record_is_saved: bool,
    /// Whether the worker was last told that the masks are complete.
    was_complete: bool,
}

impl<'p> Enforcer<'p> {
    /// Masks the secrets, and locks the protected paths, that exist now. Without `masks` it can only
    /// keep git told, and report.
    pub(super) fn start(
        classifier: Classifier<'p>,
        masks: Option<Masks<'p>>,
        host_sockets: Option<HostSockets>,
        has_broker: bool,
        is_one_program: bool,
        scratch: &Path,
    ) -> io::Result<Self> {
        let mut scan = Scan::first(classifier, masks.as_ref().map(Masks::record));
        let found = mem::take(&mut scan.found);
        let absent = |grant: &&Rule| grant.author == Author::User && !grant.path().exists();
        let absent = classifier.policy.grants().iter().filter(absent);
        let own_folder = match &masks {
            Some(masks) => masks.own_folder()?,
            None => File::open(scratch)?.into(),
        };
        let mut enforcer = Self {
            classifier,
            excluded: None,
            git_guard: GitGuard::new(classifier.policy, &scan.git_directories),
            reporter: ChangeReporter::default(),
            scan,
            secrets: Secrets::new(classifier, masks),
            git_files: GitFiles::create(classifier.policy, own_folder)?,
            host_sockets,
            has_broker,
            is_one_program,
            calls: 0,
            has_had_a_call: false,
            locked: HashSet::new(),
            locked_untold: Vec::new(),
            removable_untold: Vec::new(),
            warnings: absent
                .map(|grant| format!("{grant} grants nothing: the path is missing, or denied"))
                .collect(),
            gaps_told: BTreeSet::new(),
            record_is_saved: true,
            was_complete: false,
        };
        enforcer.warnings.extend(enforcer.git_files.warning());
        enforcer.enforce_first_scan(found)?;
        enforcer.publish()?;
        Ok(enforcer)
    }

    fn enforce_first_scan(&mut self, mut found: BTreeMap<PathBuf, Action<'p>>) -> io::Result<()> {
        self.add_unknown_repositories(&mut found);
        self.leave_worktrees_removable(&mut found);
        let links = self.lock_behind_links(&mut found);
        found.retain(|path, action| !self.watch_instead_of_locking(path, *action));
        if self.has_mounts() {
            read_only::pin(self.classifier, &found)?;
        } else if !self.has_broker {
            self.name_the_exposed(&found);
        }
        for (path, action) in found {
            match action {
                Action::MakeReadOnly(_) => {
                    let name = links.get(&path).unwrap_or(&path);
                    self.locked_untold.push(((&path).into(), name.into()));
                    self.lock(path)?;
                }
                // A call may be running, but it has had no way to write here.
                Action::Mask(rule) => self.secrets.judge(&path, rule, Writer::User)?,
                action => self.apply(path, action)?,
            }
        }
        Ok(())
    }

    /// Does for a new grant at `top` what the start did for the others. It runs on the stage, where
    /// only that grant's mounts count. Returns whether masks can cover all of it.
    pub(super) fn add_grant(&mut self, widened: Classifier<'p>, top: &Path) -> io::Result<bool> {
        self.classify_by(widened);
        let older = widened.layout.mounts_inside(top);
        let is_new =
            |path: &Path| path.starts_with(top) && !older.iter().any(|it| path.starts_with(it));
        let known = mem::take(&mut self.scan.git_directories);
        let masks = self.secrets.masks.as_ref();
        let is_complete = self.scan.add_grant(top, masks.map(Masks::record), is_new);
        let mut done = Ok(());
        if is_complete {
            let found = self.scan.found.extract_if(.., |path, _| is_new(path)).collect();
            self.scan.found.retain(|_, action| !matches!(action, Action::MakeUnreadable));
            let outside = self.scan.git_directories.extract_if(.., |path| !is_new(path));
            let outside: Vec<_> = outside.collect();
            self.git_guard.add(&self.scan.git_directories);
            done = self.enforce_first_scan(found).and_then(|()| self.close_host_sockets());
            self.scan.git_directories.extend(outside);
        }
        self.scan.git_directories.extend(known);
        done.map(|()| is_complete)
    }

    /// The new grant is in the real root. A link in it may have led to a path that the stage lacked.
    pub(super) fn settle_grant(&mut self) -> io::Result<()> {
        for (path, _) in self.locked_untold.clone() {
            self.lock(path.into())?;
        }
        self.catch_up()
    }

    /// The grant at `top` was not opened. What was there before is followed again.
    pub(super) fn take_grant_back(&mut self, before: Classifier<'p>, top: &Path) -> io::Result<()> {
        self.classify_by(before);
        self.scan.found.clear();
        self.scan.take_grant_back(top);
        self.catch_up()
    }

    fn classify_by(&mut self, classifier: Classifier<'p>) {
        (self.classifier, self.scan.classifier) = (classifier, classifier);
        self.secrets.classifier = classifier;
        self.secrets.masks.iter_mut().for_each(|masks| masks.classifier = classifier);
    }

    /// A call is about to run programs.
    pub(super) fn begin_call(&mut self) -> io::Result<Reply> {
        if mem::replace(&mut self.has_had_a_call, true)
            && matches!(self.scan.watching, WatchState::NotStarted)
        {
            self.start_watching()?;
        }
        self.close_host_sockets()?;
        self.update(true)?;
        if self.calls == 0 {
            self.secrets.forget_deleted();
        }
        self.calls += 1;
        let (locked, removable) =
            (mem::take(&mut self.locked_untold), mem::take(&mut self.removable_untold));
        Ok(Reply { locked, removable, ..self.reply() })
    }

    pub(super) fn end_call(&mut self) -> io::Result<Reply> {
        self.update(true)?;
        self.calls = self.calls.saturating_sub(1);
        if !self.is_one_program {
            self.secrets.report_agents_own();
        }
        self.warnings.extend(self.git_guard.worktrees.cut_off_redirected(true));
        let rebases = self.git_guard.survey(&self.scan.git_directories, &mut self.reporter);
        self.warnings.extend(self.reporter.report(rebases));
        self.warnings.extend(self.git_guard.lfs_warnings());
        Ok(self.reply())
    }

    pub(super) fn record_settings(&self, path: &Path, text: &[u8]) -> Recording {
        git_settings::record(self.classifier, self.has_mounts(), path, text)
    }

    /// The worker and all its programs have ended.
    pub(super) fn finish(&mut self) {
        if let Some(masks) = &mut self.secrets.masks {
            masks.finish(!self.scan.is_cut_short);
        }
    }

    pub(super) fn start_watching(&mut self) -> io::Result<()> {
        self.scan.start_watching();
        for path in self.secrets.readable() {
            self.scan.watch(path, false);
        }
        for path in self.git_guard.worktrees.files() {
            self.scan.watch(&path, false);
        }
        self.catch_up()
    }

    /// Acts on all that has appeared, moved or been saved again.
    pub(super) fn catch_up(&mut self) -> io::Result<()> {
        self.update(false)
    }

    fn update(&mut self, is_start_or_end: bool) -> io::Result<()> {
        self.scan.catch_up();
        let changes = mem::take(&mut self.scan.changes);
        if let Some(masks) = &mut self.secrets.masks {
            masks.find_moved(&changes, &self.scan)?.iter().for_each(|path| self.scan.revisit(path));
        }
        self.secrets.take_note_of(changes);
        let git_directories = &mut self.scan.git_directories;
        self.warnings.extend(self.git_guard.check_worktrees(self.calls > 0, git_directories));
        for (path, action) in mem::take(&mut self.scan.found) {
            self.apply(path, action)?;
        }
        self.warnings.extend(self.git_guard.check_late_settings(self.calls > 0));
        self.secrets.recheck(self.writer(), is_start_or_end)?;
        self.publish()
    }

    fn apply(&mut self, path: PathBuf, action: Action<'p>) -> io::Result<()> {
        match (action, &mut self.secrets.masks) {
            (Action::Mask(rule), _) => self.secrets.judge(&path, rule, self.writer()),
            (Action::MakeReadOnly(rule), _) => self.protected_path_appeared(path, rule),
            (Action::MakeUnreadable, Some(masks)) => masks.make_unreadable(&path),
            (Action::MakeWritable, Some(_)) => read_only::set_read_only(&path, false),
            (_, None) => Ok(()),
        }
    }

    fn has_mounts(&self) -> bool {
        self.secrets.masks.is_some()
    }

    fn writer(&self) -> Writer {
        match self.calls {
            0 => Writer::User,
            _ if self.is_one_program => Writer::Either,
            _ => Writer::Agent,
        }
    }

    fn reply(&mut self) -> Reply {
        let mut warnings = mem::take(&mut self.warnings);
        warnings.append(&mut self.secrets.warnings);
        let gaps = mem::take(&mut self.scan.gaps).into_iter();
        warnings.extend(gaps.filter(|gap| self.gaps_told.insert(gap.clone())));
        let masks_are_complete = self.has_mounts()
            && self.record_is_saved
            && !self.scan.is_cut_short
            && !self.scan.has_untrusted_filesystem;
        if mem::replace(&mut self.was_complete, masks_are_complete) && !masks_are_complete {
            let warning = "masks no longer cover every place, so a program that was started before \
                           now may reach a secret or a protected path that has none";
            warnings.push(warning.to_owned());
        }
        let hidden_keys = self.secrets.new_hidden_keys();
        Reply { warnings, masks_are_complete, hidden_keys, ..Reply::default() }
    }

    /// Tells git, inotify and the profile what has changed.
    fn publish(&mut self) -> io::Result<()> {
        // A write before the watch is caught by the stamp, which is compared before each call.
        for path in mem::take(&mut self.secrets.to_watch) {
            self.scan.watch(&path, false);
        }
        if self.excluded.replace(self.secrets.version()) != self.excluded {
            self.git_files.exclude(self.secrets.to_exclude().cloned().collect())?;
        }
        let Some(masks) = &mut self.secrets.masks else { return Ok(()) };
        let saved = masks.save()?;
        self.record_is_saved = saved.is_ok();
        self.scan.gaps.extend(saved.err().map(|error| {
            format!(
                "the profile cannot be written ({error}), so the next session will search every \
                 folder for secrets"
            )
        }));
        Ok(())
    }

    fn close_host_sockets(&mut self) -> io::Result<()> {
        let Some(sockets) = &mut self.host_sockets else { return Ok(()) };
        let classifier = self.classifier;
        // On the host's network the table lists the agent's own servers too.
        let shares_table = classifier.policy.network().mode() == NetworkMode::Host;
        for path in sockets.in_sight()? {
            let (above, folders) = (Inherited::default(), &mut TraversableFolders::new());
            if let (Some(action), _) = classifier.classify(&path, FileType::Socket, above, folders)
                && !(shares_table && classifier.takes_writes(&path))
            {
                self.apply(path, action)?;
            }
        }
        Ok(())
    }

    /// The policy's own search for repositories is short, and the scan's is not.
    fn add_unknown_repositories(&mut self, found: &mut BTreeMap<PathBuf, Action<'p>>) {
        let policy = self.classifier.policy;
        let Some(rule) = policy.git_hooks_rule() else { return };
        let pointers = found.keys().filter(|path| path.ends_with(".git"));
        let places = pointers.chain(&self.scan.git_directories);
        let unknown = places.filter(|place| !policy.knows_repository(place));
        let paths: Vec<_> = unknown.flat_map(|it| policy.git_paths_without_rule(it)).collect();
        for path in paths.into_iter().filter(|it| self.classifier.layout.is_writable_grant(it)) {
            if path.exists() {
                found.entry(path).or_insert(Action::MakeReadOnly(rule));
            } else {
                self.reporter.await_path(&path, rule, false);
            }
        }
    }

    fn leave_worktrees_removable(&mut self, found: &mut BTreeMap<PathBuf, Action<'p>>) {
        for path in self.git_guard.worktrees.files().collect::<Vec<_>>() {
            if let Some(&Action::MakeReadOnly(rule)) = found.get(&path)
                && is_only_kept_by_default(self.classifier, &path)
                && !path.is_symlink()
            {
                found.remove(&path);
                self.git_guard.follow_settings(&path);
                self.reporter.watch(&path, rule, false);
                self.removable_untold.push(path.into());
            }
        }
    }

    /// Locking a link keeps the link. What it leads to needs a lock of its own.
    /// Returns the link to each such place.
    fn lock_behind_links(
        &self,
        found: &mut BTreeMap<PathBuf, Action<'p>>,
    ) -> BTreeMap<PathBuf, PathBuf> {
        let mut added = BTreeMap::new();
        let links = found.iter().filter(|(path, action)| {
            matches!(action, Action::MakeReadOnly(_)) && path.is_symlink()
        });
        for (real, link, action) in
            links.map(|(path, it)| (resolve(path), path.clone(), *it)).collect::<Vec<_>>()
        {
            if self.classifier.layout.is_writable_grant(&real)
                && !self.classifier.policy.workspace().starts_with(&real)
                && !found.contains_key(&real)
            {
                found.insert(real.clone(), action);
                added.insert(real, link);
            }
        }
        added
    }

    /// With a tracked file read-only, `git checkout` succeeds and yet keeps the old content.
    fn watch_instead_of_locking(&mut self, path: &Path, action: Action) -> bool {
        let Action::MakeReadOnly(rule) = action else { return false };
        let can_lock = self.has_mounts() || self.has_broker;
        let is_tracked = can_lock && self.secrets.indexes.tracks_any_of(path);
        if !can_lock || (is_tracked && rule.author == Author::Shipped) {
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

    fn name_the_exposed(&mut self, found: &BTreeMap<PathBuf, Action>) {
        let exposed = found.iter().filter(|(path, action)| {
            matches!(action, Action::Mask(_)) && !path.starts_with("/etc")
        });
        let names: Vec<_> = exposed.map(|(path, _)| format!("{path:?}")).collect();
        self.warnings.extend(
            short_list(&names)
                .map(|names| format!("commands can read these secrets on this host: {names}")),
        );
    }

    fn lock(&mut self, path: PathBuf) -> io::Result<()> {
        if self.has_mounts() {
            read_only::set_read_only(&path, true)?;
        }
        self.locked.insert(path);
        Ok(())
    }

    /// The shipped protects are only reported, or `git clone` and `git init` would fail half-way.
    fn protected_path_appeared(&mut self, path: PathBuf, rule: &Rule) -> io::Result<()> {
        if let Some(folder) =
            path.parent().filter(|_| self.calls == 0 && git_settings::is_git_settings(&path))
        {
            // The user may have pointed git to other programs.
            self.git_guard.resolve(folder, &mut self.reporter, false);
        }
        if self.locked.contains(&path) {
            return self.lock(path);
        }
        if !self.reporter.is_watching(&path)
            && let Some(warning) = self.git_guard.appeared(&path)
        {
            self.warnings.push(warning);
            return Ok(());
        }
        self.reporter.watch(&path, rule, true);
        if rule.author == Author::Shipped || !self.has_mounts() { Ok(()) } else { self.lock(path) }
    }
}
