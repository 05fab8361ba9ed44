//! `search_files`: finds lines by regex, or files by glob.
//!
//! A parallel walk only counts. The files of the wanted page are then read again for their lines,
//! so totals are true, the order is stable, and memory does not grow with the matches.

mod content;
mod glob;
mod pattern;
mod scanner;
mod walk;

use std::{
    cmp::Reverse,
    path::{Path, PathBuf},
};

use toolpen_policy::{Access, normalize, resolve};
use toolpen_protocol::tools::search_files::{self, Args, Failed, Output, OutputMode, Target};

use self::{
    glob::{Glob, Start},
    pattern::Pattern,
    walk::{Found, Walk},
};
use crate::{
    call::Call,
    files::{AccessError, Located, locate, lookalike, open_for_read, stat_walked},
    outcome::{Failure, Outcome},
    tool::Tool,
};

const MAX_PATTERN_BYTES: usize = 16 << 10;
const MAX_CONTEXT: usize = 50;

pub(crate) struct SearchFiles;

impl Tool for SearchFiles {
    const NAME: &'static str = search_files::NAME;

    type Args = Args;
    type Output = Output;

    fn run(args: Args, call: &Call) -> Outcome<Output> {
        let asked = args.path.as_deref().unwrap_or(".");
        let path = call.absolute(asked);
        let root = locate(&call.session.policy, Access::Read, &path);
        let touched =
            vec![root.as_ref().map_or_else(|_| resolve(&path), |it| it.real_path.clone())];
        let result = root
            .map_err(|error| match (&error, lookalike(&call.session.policy, &path)) {
                (AccessError::NotFound, Some(twin)) => Failure::new(format!(
                    "cannot search {path:?}: {error}; \"{}\" looks the same, but is spelled otherwise",
                    twin.display()
                )),
                _ => error.into_failure("search", &path),
            })
            .and_then(|root| Search { args: &args, call, asked, root }.run(&path))
            .map_err(|failure| failure.with(Failed::default()));
        Outcome { result, touched }
    }
}

struct Search<'a> {
    args: &'a Args,
    call: &'a Call<'a>,
    asked: &'a str,
    root: Located,
}

impl Search<'_> {
    fn run(&self, path: &Path) -> Result<Output, Failure> {
        let Self { args, call, root, .. } = self;
        let policy = &call.session.policy;
        let refusal = match root.check(policy, Access::Read, path) {
            // A refused folder may still hold a grant.
            Err(denial) if root.metadata.is_dir() && policy.may_allow_beneath(&root.real_path) => {
                Some(denial)
            }
            // A file is judged as it is opened, below.
            Err(_) if !root.metadata.is_dir() => None,
            checked => checked.map(|()| None)?,
        };
        if !root.metadata.is_dir() {
            // A walk would only count a file that it cannot open.
            open_for_read(policy, path).map_err(|error| error.into_failure("search", path))?;
        }
        if args.pattern.len().max(args.file_glob.as_ref().map_or(0, String::len))
            > MAX_PATTERN_BYTES
        {
            return Err(Failure::new(format!(
                "the pattern or glob is over the limit of {MAX_PATTERN_BYTES} bytes; send a part of it"
            )));
        }
        let walk = Walk::new(call, &root.real_path);
        let globs = self.globs(path)?;
        let mut output = match args.target {
            Target::Files => self.find_files(&walk, &globs),
            Target::Content => self.find_content(&walk, &globs)?,
        };
        if call.cancel.is_requested() {
            return Err(Failure::new("the search was cancelled"));
        }
        if let Some(denial) = refusal.filter(|_| !walk.met_an_allowed_file()) {
            return Err(denial.into());
        }
        output.omitted = walk.omitted();
        output.truncated = output.next_offset.is_some() || walk.timed_out();
        output.limit_reason = walk.timed_out().then_some("search_timeout");
        output.hint = if walk.timed_out() {
            Some("time ran out, so these results are partial; narrow `path` or the glob".into())
        } else if let Some(next) = output.next_offset {
            Some(format!("there are more results; use offset={next} to go on"))
        } else {
            (output.total_count == 0).then(|| {
                "binary and git-ignored files and links are skipped; give an ignored folder or a \
                 link as `path` to search it"
                    .into()
            })
        };
        Ok(output)
    }

    /// The globs that a file must match.
    fn globs(&self, path: &Path) -> Result<Vec<Glob>, Failure> {
        let Args { pattern, target, file_glob, .. } = self.args;
        let start = Start {
            real_path: &self.root.real_path,
            is_folder: self.root.metadata.is_dir(),
            typed: normalize(path),
            cwd: self.call.cwd(),
        };
        let names = matches!(target, Target::Files).then(|| Glob::for_names(pattern, &start));
        names.into_iter().chain(file_glob.iter().map(|glob| Glob::new(glob, &start))).collect()
    }

    fn find_files(&self, walk: &Walk, globs: &[Glob]) -> Output {
        let mut found = walk.run(globs, || |path: &Path| Ok(stat_walked(path)?.modified().ok()));
        found.sort_by_key(|file| Reverse(file.value));
        let (page, next_offset) = self.page_of(&found);
        let files = Some(page.map(|(path, _)| path).collect());
        Output { total_count: found.len(), files, next_offset, ..Output::default() }
    }

    fn find_content(&self, walk: &Walk, globs: &[Glob]) -> Result<Output, Failure> {
        let Args { pattern, output_mode, .. } = self.args;
        let pattern = Pattern::new(pattern)?;
        let enough = if *output_mode == OutputMode::FilesOnly { 1 } else { usize::MAX };
        let found = walk.run(globs, || content::counter(&pattern, walk, enough));

        let total_count = found.iter().map(|file| file.value).sum();
        let mut output = Output { total_count, ..Output::default() };
        let (page, next_offset) = self.page_of(&found);
        output.next_offset = next_offset;
        match output_mode {
            OutputMode::FilesOnly => output.files = Some(page.map(|(path, _)| path).collect()),
            OutputMode::Count => {
                output.counts = Some(page.map(|(path, &count)| (path, count.into())).collect());
            }
            OutputMode::Content => {
                let mut page = content::Page::new(
                    self.offset(),
                    self.limit(),
                    at_least(0, self.args.context).min(MAX_CONTEXT),
                    self.call.session.settings.max_read_chars,
                );
                for file in &found {
                    let stop = || self.call.cancel.is_requested();
                    page.add(&pattern, file, || self.spell(&file.path), &stop);
                }
                output.next_offset = Some(page.next_offset()).filter(|&next| next < total_count);
                output.matches = page.into_rows();
            }
        }
        Ok(output)
    }

    /// The wanted page of a list of files, and where the next one starts.
    fn page_of<'f, T>(
        &self,
        found: &'f [Found<T>],
    ) -> (impl Iterator<Item = (String, &'f T)>, Option<usize>) {
        let (mut page, mut chars) = (Vec::new(), 0);
        for file in found.iter().skip(self.offset()).take(self.limit()) {
            if chars > self.call.session.settings.max_read_chars {
                break;
            }
            let path = self.spell(&file.path);
            chars += path.len();
            page.push((path, &file.value));
        }
        let next = Some(self.offset() + page.len()).filter(|&next| next < found.len());
        (page.into_iter(), next)
    }

    fn offset(&self) -> usize {
        at_least(0, self.args.offset)
    }

    fn limit(&self) -> usize {
        at_least(1, self.args.limit)
    }

    /// A found path, starting as `path` was given.
    fn spell(&self, real_path: &Path) -> String {
        let below = real_path.strip_prefix(&self.root.real_path).unwrap_or(real_path);
        let mut path = PathBuf::from(self.asked);
        path.extend(below);
        path.to_string_lossy().into_owned()
    }
}

fn at_least(least: usize, number: i64) -> usize {
    usize::try_from(number).unwrap_or(least).max(least)
}
