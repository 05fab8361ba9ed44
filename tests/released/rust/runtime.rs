//! All of `toolpen-runtime`.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value, json};
use toolpen_policy::{Denial, Guarantee, Policy, PolicyError};
use toolpen_runtime::{
    Backend, Config, Diagnosis, Entry, Error, Gap, GuaranteeReport, Notice, Options, Profile,
    Profiles, SavedCaches, Session, Sourced, StartupContext, Status, TodoList, ToolSpec,
    audit::{self, Ending, Verdict},
    diagnose,
    verify::{self, Probe, Verification},
};

type Outcome = Result<(), Box<dyn std::error::Error>>;

pub(crate) fn use_all(home: &Path) -> Outcome {
    let mut options = Options::default();
    options.home = Some(home.join("profiles"));
    options.profile = Some("work".to_owned());
    options.backend = Some(Backend::Sandbox);
    options.policy = Some("workspace".to_owned());
    options.workspace = Some(home.join("shop"));
    options.cwd = Some(home.join("shop"));
    options.entry = Entry::Cron;
    options.workdir = Some(home.join("shop"));
    options.context_length = Some(64_000usize);
    assert_eq!(["cli", "gateway"].map(str::parse), [Ok(Entry::Cli), Ok(Entry::Gateway)]);
    assert_eq!("local".parse(), Ok(Backend::Local));

    assert_eq!(cause(options.resolve().unwrap_err()), "config");
    profiles(&options)?;
    let config: Config = options.resolve()?.without_published_ports();
    settings(&config);
    // Before any thread starts.
    let status: i32 = config.run(&["sh", "-c", "exit 3"].map(OsString::from))?;
    assert_eq!(status, 3);

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (log, head) = runtime.block_on(sendable(session(&config)))?;
    audit_log(&options, &log, &head)?;
    diagnosis(runtime.block_on(sendable(diagnose()))?);
    verification(runtime.block_on(verify::verify(&config))?);
    Ok(caches(&config)?)
}

/// A program may hand this future to `tokio::spawn`.
fn sendable<F: Future + Send>(future: F) -> F {
    future
}

fn cause(error: Error) -> &'static str {
    match error {
        Error::Config(text) if !String::is_empty(&text) => "config",
        Error::Worker(text) if !String::is_empty(&text) => "worker",
        Error::Policy(PolicyError { .. }) => "policy",
        Error::Setup(setup) => {
            let _: [String; 3] = [setup.step.to_string(), setup.cause, setup.remedy];
            "set-up"
        }
        _ => "another",
    }
}

fn profiles(options: &Options) -> Result<(), Error> {
    let profiles: Profiles = Profiles::find(options)?;
    let Profile { name, path, .. } = profiles.create("work")?;
    let (name, path): (String, PathBuf) = (name, path);
    assert_eq!(profiles.activate(&name)?.path, path);
    let Sourced { value, source, .. }: Sourced<Profile> = profiles.select(None::<&str>)?;
    assert!(value.name == "work" && String::as_str(&source).contains("active_profile"));
    let all: Vec<Profile> = profiles.list();
    assert_eq!(all.len(), 2);
    Ok(())
}

fn settings(config: &Config) {
    let policy: &Policy = config.policy();
    let status: Status = config.status();
    let texts: [Sourced<String>; 4] = [status.profile, status.entry, status.backend, status.policy];
    assert_eq!(texts.map(|it| it.value), ["work", "cron", "sandbox", "workspace"]);
    let [home, cwd, workspace]: [Sourced<PathBuf>; 3] = [status.home, status.cwd, status.workspace];
    assert!(home.value.ends_with("profiles") && workspace.value == policy.workspace());
    assert_eq!(status.context_directory.value, Some(cwd.value));
    assert_eq!([status.timeout.value, status.code_timeout.value], [180u64, 300]);
    assert_eq!((status.context_length.value, status.notes), (64_000usize, Vec::<String>::new()));

    let context: StartupContext = config.context();
    assert_eq!(context.known().len(), 1);
    let StartupContext { text, warnings, max_chars, files, .. } = context;
    let (text, warnings, max_chars): (String, Vec<String>, usize) = (text, warnings, max_chars);
    assert!(text.contains("Run make.") && warnings.is_empty() && max_chars > 0);
    assert_eq!(files[0].path, policy.workspace().join("AGENTS.md"));
    assert_eq!(json!(files[0].status)["status"], "loaded");
}

async fn session(config: &Config) -> Result<(PathBuf, String), Error> {
    let session: Session = Session::open(config).await?;
    let context: &StartupContext = session.context();
    assert!(context.text.contains("Run make."));
    let tools: Vec<ToolSpec> = session.tools();
    let tool = tools.iter().find(|it| it.name == "read_file").unwrap();
    let _: [&'static str; 2] = [tool.name, tool.description];
    let schemas: [&Map<String, Value>; 2] = [&tool.parameters, &tool.result];
    assert!(schemas.iter().all(|it| it.contains_key("properties")));
    assert!(tool.is_read_only && !tool.is_destructive && !tool.reaches_network);

    let refused: Value = session.call("read_file", json!({ "path": ".env" })).await;
    assert_eq!(refused["denied"]["access"], "read");
    let expanded: Value = session.expand("@file:src/a.py", Some(9000usize)).await;
    assert_eq!(expanded["expanded"], true);
    assert_eq!(session.expand_trusted("@file:src/a.py", None).await["expanded"], true);
    let completions: Vec<String> = session.complete("@file:src/").await;
    assert_eq!(completions, ["@file:src/a.py"]);

    let todos = json!({ "todos": [{ "id": "1", "content": "Fix it", "status": "pending" }] });
    let list: Result<TodoList, String> = TodoList::from_result(&todos);
    session.restore_todos(list.unwrap());
    let (list, carried): (TodoList, Option<String>) = (session.todos(), session.compressed().await);
    assert!(
        [list.tree(), list.markdown(), carried.unwrap()].iter().all(|it| it.contains("Fix it"))
    );

    let job = json!({ "command": "true", "background": true, "notify_on_complete": true });
    let job = session.call("terminal", job).await;
    let Notice { session_id, text, .. } = session.next_notice().await.unwrap();
    let [session_id, text]: [String; 2] = [session_id, text];
    assert!(job["session_id"] == session_id && !text.is_empty());

    let (log, head): (&Path, String) = (session.audit_log(), session.audit_head());
    let () = session.close().await;
    Ok((log.to_owned(), head))
}

fn audit_log(options: &Options, log: &Path, head: &str) -> Result<(), Error> {
    let newest: PathBuf = audit::newest(options)?;
    assert_eq!(newest, log);
    let refusals: Vec<Denial> = audit::refusals(log)?;
    assert!(refusals[0].target.ends_with(".env"));
    let mut count = 0u64;
    let verdict: Verdict = audit::read(log, Some(head), |_: Map<String, Value>| count += 1)?;
    let (last, head_at, problem): (String, Option<u64>, Option<String>) =
        (verdict.head, verdict.head_at, verdict.problem);
    assert!(last != head && head_at.is_some() && problem.is_none());
    assert_eq!((verdict.status, verdict.records), (Ending::Closed, count));
    let others = [Ending::Open, Ending::CutShort, Ending::Broken];
    assert_eq!(json!(others), json!(["open", "cut-short", "broken"]));
    Ok(())
}

fn diagnosis(found: Diagnosis) {
    let _: (String, Option<u32>) = (found.kernel, found.landlock_abi);
    let _: [Option<String>; 2] = [found.upstream_proxy, found.failure];
    let limits: BTreeMap<&'static str, &'static str> = found.limits;
    assert!(found.sandbox && limits.contains_key("memory"));
    let reports: Vec<GuaranteeReport> = found.guarantees;
    assert!(reports.iter().any(|it| it.name == Guarantee::Files && !it.optional));
    for GuaranteeReport { met_by, missing, .. } in reports {
        let (met_by, missing): (Option<&'static str>, Option<Gap>) = (met_by, missing);
        assert_ne!(met_by.is_some(), missing.is_some());
        if let Some(Gap { guarantee, leaves_open, cause, remedy, needs_linux, .. }) = missing {
            let _: (Guarantee, [&'static str; 2]) = (guarantee, [leaves_open, needs_linux]);
            let _: [String; 2] = [cause, remedy];
        }
    }
}

fn verification(found: Verification) {
    let _: (Option<String>, Vec<String>) = (found.omitted, found.warnings);
    let probes: Vec<Probe> = found.probes;
    assert!(found.passed && !probes.is_empty());
    for Probe { rule, access, target, expected, observed, status, note, .. } in probes {
        let _: ([String; 2], Option<String>) = ([rule, target], note);
        let _: [&'static str; 3] = [access, expected, observed];
        match status {
            verify::Status::Enforced | verify::Status::Watched | verify::Status::Untested => {}
            verify::Status::Mismatch => panic!("a verification with a mismatch has passed"),
        }
    }
}

fn caches(config: &Config) -> io::Result<()> {
    let all: Vec<SavedCaches> = SavedCaches::of_profile(config)?;
    // A host without namespaces saves none.
    let own: Option<SavedCaches> = SavedCaches::of_workspace(config);
    assert_eq!(all.len(), own.iter().len());
    if let Some(saved) = own {
        let _: (&Option<String>, &String, u64) = (&saved.workspace, &saved.path, saved.bytes());
        saved.clear()?;
    }
    assert!(SavedCaches::of_workspace(config).is_none());
    Ok(())
}
