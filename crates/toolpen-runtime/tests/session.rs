//! The Rust API, in a program that is its own worker. That takes its own `main`, so no harness.

use std::{fs, sync::mpsc, thread, time::Duration};

use serde_json::json;
use tokio::runtime::{Builder, Runtime};
use toolpen_runtime::{Backend, ChangeKind, Exec, Options, Session};

fn main() {
    toolpen_runtime::serve_if_worker();
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let (sender, warnings) = mpsc::channel();
    toolpen_runtime::set_warning_handler(move |warning| sender.send(warning.to_owned()).unwrap());
    let run = |test: fn(&Runtime, &Options), backend| {
        let scratch = tempfile::tempdir().unwrap();
        let mut options = Options::default();
        options.home = Some(scratch.path().join("profiles"));
        options.workspace = Some(scratch.path().to_owned());
        options.backend = Some(backend);
        test(&runtime, &options);
    };
    let tests = [
        a_session_outlives_the_thread_that_opened_it,
        dropping_a_call_ends_its_command,
        programs_get_exact_bytes_and_errnos,
        a_restore_resets_the_workspace,
    ];
    for backend in [Backend::Local, Backend::Sandbox] {
        for test in tests {
            run(test, backend);
        }
    }
    run(only_an_approved_request_opens_a_folder, Backend::Sandbox);
    let about_local: Vec<_> =
        warnings.try_iter().filter(|it| it.contains("local backend")).collect();
    assert_eq!(about_local.len(), 1, "several local sessions give the handler one warning");
}

fn a_session_outlives_the_thread_that_opened_it(runtime: &Runtime, options: &Options) {
    let open = async {
        let session = Session::open(&options.resolve().unwrap()).await.unwrap();
        let job =
            session.call("terminal", json!({ "command": "sleep 300", "background": true })).await;
        (session, job)
    };
    let (session, job) =
        thread::scope(|scope| scope.spawn(|| runtime.block_on(open)).join().unwrap());
    runtime.block_on(async {
        let poll = json!({ "action": "poll", "session_id": job["session_id"] });
        assert_eq!(session.call("process", poll).await["status"], "running");
        assert_eq!(session.call("terminal", json!({ "command": "echo on" })).await["output"], "on");
        session.close().await;
        let error = session.call("read_file", json!({ "path": "a" })).await;
        assert_eq!(error["error"], "the session is closed");
    });
}

fn dropping_a_call_ends_its_command(runtime: &Runtime, options: &Options) {
    runtime.block_on(async {
        let session = Session::open(&options.resolve().unwrap()).await.unwrap();
        let terminal =
            |command: &str| session.call("terminal", json!({ "command": command, "timeout": 60 }));
        tokio::select! {
            _ = terminal("echo $$ > pid; sleep 300") => panic!("the command ended by itself"),
            _ = terminal("until test -s pid; do sleep 0.01; done") => {}
        }
        let gone = terminal("while kill -0 $(cat pid); do sleep 0.01; done");
        let gone =
            tokio::time::timeout(Duration::from_secs(50), gone).await.expect("it never ended");
        assert_eq!(gone["exit_code"], 0);
        session.close().await;
    });
}

fn a_restore_resets_the_workspace(runtime: &Runtime, options: &Options) {
    runtime.block_on(async {
        let session = Session::open(&options.resolve().unwrap()).await.unwrap();
        session.write_bytes("a", b"work").await.unwrap();
        let mark = session.checkpoint().await.unwrap();
        session.call("terminal", json!({ "command": "mv a b" })).await;
        let changes = session.changes(Some(&mark)).await.unwrap().changes;
        let listed = Vec::from_iter(changes.iter().map(|it| (&*it.path, it.kind)));
        assert_eq!(listed, [("a", ChangeKind::Deleted), ("b", ChangeKind::Added)]);
        assert_eq!(session.restore(&mark).await.unwrap().restored.len(), 2);
        assert_eq!(
            session.call("terminal", json!({ "command": "cat a*" })).await["output"],
            "work"
        );
        session.close().await;
    });
}

fn programs_get_exact_bytes_and_errnos(runtime: &Runtime, options: &Options) {
    runtime.block_on(async {
        let session = Session::open(&options.resolve().unwrap()).await.unwrap();
        // More than one piece.
        let data: Vec<u8> = (0..=250).cycle().take((4 << 20) + 5).collect();
        session.write_bytes("api/AGENTS.md", b"Use tabs.").await.unwrap();
        session.write_bytes("a.bin", &data).await.unwrap();
        assert!(session.read_bytes("a.bin").await.unwrap().data == data);

        let mut exec = Exec::new(["sh", "-c", "cmp - a.bin && printf '\\377 ' >&2; exit 3"]);
        exec.stdin = data;
        let done = session.exec(exec).await.unwrap();
        assert_eq!((done.exit_code, &*done.stdout, &*done.stderr), (3, &b""[..], &b"\xff "[..]));

        session.compressed().await;
        let missing = session.read_bytes("api/none").await.unwrap_err();
        assert_eq!((missing.errno, &*missing.notes.rules[0].path), (Some(2), "api/AGENTS.md"));
        assert!(missing.path.unwrap().ends_with("api/none"));
        let refused = session.read_bytes(".env").await.unwrap_err();
        assert_eq!((refused.errno, &*refused.denied.unwrap().access), (Some(13), "read"));
        session.close().await;
    });
}

fn only_an_approved_request_opens_a_folder(runtime: &Runtime, options: &Options) {
    runtime.block_on(async {
        let mut session = Session::open(&options.resolve().unwrap()).await.unwrap();
        session.on_access_request(|request| async move { request.reason == "good" });
        for (reason, is_approved) in [("bad", false), ("good", true)] {
            let folder = tempfile::tempdir().unwrap();
            fs::write(folder.path().join("a"), "data").unwrap();
            let cat = json!({ "command": format!("cat {:?}", folder.path().join("a")) });
            assert_ne!(session.call("terminal", cat.clone()).await["output"], "data");
            let request = json!({ "access": "read", "target": folder.path(), "reason": reason });
            assert_eq!(session.call("request_access", request).await["granted"], is_approved);
            assert_eq!(session.call("terminal", cat).await["output"] == "data", is_approved);
        }
        session.close().await;
    });
}
