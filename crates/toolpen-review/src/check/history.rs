//! Denied files that git still holds, read from its index and objects: git is never run.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    error::Error,
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread,
    time::{Duration, Instant},
};

use gix_hash::ObjectId;
use gix_object::{Find, FindExt};

use super::{Finding, Kind};
use toolpen_git::{read_index, work_trees};
use toolpen_policy::{
    Access, Origin, Policy, Reason, Rule, Target,
    git::{common_directory, git_directory, read_small},
};

const MAX_REFS: usize = 100_000;
const MAX_OBJECT_BYTES: usize = 64 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(5);

type Failure = Box<dyn Error>;
/// Files not sent before, relative to the work tree, or why the search ended early.
type SearchUpdate = Result<Vec<PathBuf>, String>;

pub(super) fn findings(policy: &Policy) -> Vec<Finding> {
    let inside = policy.workspace().join(".git");
    let Some(top) = work_trees(&inside).next() else { return Vec::new() };
    let objects = common_directory(&git_directory(top)).join("objects");
    if !policy.decide(Access::Read, Target::folder(&objects)).is_allowed() {
        return Vec::new();
    }
    let (files, failure) = held_files(top);
    let mut found = denied_among(policy, top, &files);
    found.extend(failure.map(|why| {
        Kind::HISTORY_UNREAD.at(
            &Origin::whole(policy.name()),
            ".git",
            format!("the repository at {top:?} was not fully searched for denied files: {why}"),
            "repair the repository; if it is only large, search it another way and accept this",
        )
    }));
    found
}

fn denied_among(policy: &Policy, top: &Path, files: &BTreeSet<PathBuf>) -> Vec<Finding> {
    let mut by_rule: BTreeMap<&str, (&Rule, &Path, usize)> = BTreeMap::new();
    let mut verdicts = HashMap::new();
    for file in files {
        let mut may_restrict =
            |name| *verdicts.entry(name).or_insert_with(|| policy.may_restrict_name(name));
        if !file.iter().any(&mut may_restrict) {
            continue;
        }
        let path = top.join(file);
        if let Reason::Restricted(rule) = policy.decide(Access::Read, Target::file(&path)).reason {
            by_rule.entry(&rule.text).or_insert((rule, file, 0)).2 += 1;
        }
    }
    let findings = by_rule.into_values().map(|(rule, example, count)| {
        let more = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
        Kind::IN_HISTORY.about(
            rule,
            &format!("covers {example:?}{more}, which an agent can still read from git"),
            "replace any secret in it and remove it from history, or deny \".git\"",
        )
    });
    findings.collect()
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The files found in time, and why there may be more.
fn held_files(top: &Path) -> (BTreeSet<PathBuf>, Option<String>) {
    // An agent can leave a FIFO among git's files, and opening one never returns.
    let (sender, receiver) = mpsc::channel::<SearchUpdate>();
    let top = top.to_owned();
    let search = thread::spawn(move || {
        let _ = search(&top, &sender).map_err(|error| sender.send(Err(error.to_string())));
    });
    let (mut files, end) = (BTreeSet::new(), Instant::now() + TIME_LIMIT);
    let failure = loop {
        let left = end.checked_duration_since(Instant::now()).ok_or(RecvTimeoutError::Timeout);
        match left.and_then(|left| receiver.recv_timeout(left)) {
            Ok(Ok(more)) => files.extend(more),
            Ok(Err(why)) => break Some(why),
            Err(RecvTimeoutError::Timeout) => break Some(format!("it took over {TIME_LIMIT:?}")),
            Err(RecvTimeoutError::Disconnected) => {
                break search.join().err().map(|_| "its files are damaged".to_owned());
            }
        }
    };
    (files, failure)
}

/// Sends the index's files, then those of each commit. It ends once nobody listens.
fn search(top: &Path, sender: &Sender<SearchUpdate>) -> Result<(), Failure> {
    if let Some(index) = read_index(top)? {
        let staged = index.entries().iter().map(|entry| as_path(entry.path(&index)).to_owned());
        sender.send(Ok(staged.collect()))?;
    }
    let own = git_directory(top);
    let common = common_directory(&own);
    search_commits(tips(&own, &common), &common, sender)
}

/// What `HEAD`, the branches, the tags and the stash point to.
fn tips(own: &Path, common: &Path) -> VecDeque<ObjectId> {
    let (mut tips, mut seen) = (VecDeque::new(), 0);
    let mut places =
        VecDeque::from([own.join("HEAD"), common.join("packed-refs"), common.join("refs")]);
    while let Some(place) = places.pop_front().filter(|_| seen < MAX_REFS) {
        seen += 1;
        let inside = fs::read_dir(&place).into_iter().flatten().flatten();
        let room = MAX_REFS.saturating_sub(places.len());
        places.extend(inside.take(room).map(|entry| entry.path()));
        let text = read_small(&place).unwrap_or_default();
        let words = text.split(u8::is_ascii_whitespace);
        tips.extend(words.filter_map(|word| ObjectId::from_hex(word).ok()));
    }
    tips
}

fn search_commits(
    mut commits: VecDeque<ObjectId>,
    common: &Path,
    sender: &Sender<SearchUpdate>,
) -> Result<(), Failure> {
    let Some(hash) = commits.front().map(|id| id.kind()) else { return Ok(()) };
    let options = gix_odb::store::init::Options {
        alloc_limit_bytes: Some(MAX_OBJECT_BYTES),
        ..Default::default()
    };
    let objects = gix_odb::at_opts(common.join("objects"), hash, None, options)?;
    let (mut seen, mut seen_trees, mut buffer) = (HashSet::new(), HashSet::new(), Vec::new());
    let mut names_by_folder: HashMap<PathBuf, HashSet<Vec<u8>>> = HashMap::new();
    while let Some(id) = commits.pop_front() {
        if id.kind() != hash || !seen.insert(id) {
            continue;
        }
        // A shallow clone lacks its oldest commits' parents.
        let object = objects.try_find(&id, &mut buffer).map_err(|error| error.to_string())?;
        let Some(object) = object else { continue };
        let mut trees = Vec::new();
        // Commits and tags both open with the ids that they point to.
        for line in object.data.split(|byte| *byte == b'\n') {
            let mut words = line.split(|byte| *byte == b' ');
            match (words.next(), words.next().and_then(|hex| ObjectId::from_hex(hex).ok())) {
                (Some(b"tree"), Some(tree)) => trees.push((tree, PathBuf::new())),
                (Some(b"parent" | b"object"), Some(next)) => commits.push_back(next),
                _ => break,
            }
        }
        while let Some((id, folder)) = trees.pop() {
            if id.kind() != hash || !seen_trees.insert((id, folder.clone())) {
                continue;
            }
            // So may a partial clone lack trees.
            let Ok(tree) = objects.find_tree(&id, &mut buffer) else { continue };
            let (names, mut files) = (names_by_folder.entry(folder.clone()).or_default(), vec![]);
            for entry in tree.entries {
                let name: &[u8] = entry.filename;
                if entry.mode.is_tree() {
                    trees.push((entry.oid.to_owned(), folder.join(as_path(name))));
                } else if !names.contains(name) {
                    names.insert(name.to_owned());
                    files.push(folder.join(as_path(name)));
                }
            }
            sender.send(Ok(files))?;
        }
    }
    Ok(())
}
