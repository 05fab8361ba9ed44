//! The worker process: it takes requests from the host, and runs each on a thread.

mod grants;
mod inbox;
mod thread_pool;
mod work;

use std::{
    fs::File,
    io,
    os::{fd::AsFd, unix::net::UnixStream},
    process::exit,
    sync::Arc,
    thread,
};

use rustix::{
    fs::{FileType, fstat},
    process::{Resource, Rlimit, getrlimit, setrlimit},
};
use toolpen_context::NestedRules;
use toolpen_protocol::frame;
use toolpen_sandbox::{Mechanism, broker::is_own_temporary, launch};

use self::{inbox::Inbox, thread_pool::ThreadPool, work::Worker};
use crate::{
    files::FileState,
    host::{Host, Notices},
    session_state::SessionState,
    setup::{Setup, Started},
    shell::ShellState,
};

/// Serves the host at the other end of standard input, a socket. Call it before any thread starts.
pub fn main() -> ! {
    match start() {
        Ok(pool) => {
            pool.serve();
            // Other threads carry on, and one of them ends the process.
            loop {
                thread::park();
            }
        }
        Err(error) => {
            let _ = io::Write::write_all(&mut io::stderr(), format!("{error}\n").as_bytes());
            exit(1)
        }
    }
}

fn start() -> io::Result<Arc<ThreadPool>> {
    let host = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // Standard output is the gate, if the sandbox has one.
    let gate = io::stdout().as_fd().try_clone_to_owned()?;
    let gate = FileType::from_raw_mode(fstat(&gate)?.st_mode).is_socket().then_some(gate);
    let null = File::options().read(true).write(true).open("/dev/null")?;
    nix::unistd::dup2_stdin(&null).and_then(|()| nix::unistd::dup2_stdout(null))?;
    let setup: Setup = frame::read(&host)?;
    if let current @ Some(_) = setup.open_files {
        setrlimit(Resource::Nofile, Rlimit { current, ..getrlimit(Resource::Nofile) })?;
    }
    let launched = launch(setup.spec(false), host.as_fd(), gate);
    let Setup { mut policy, confined, findings, cwd, env, settings, known_rules, .. } = setup;
    let started: Started = launched.as_ref().map(|it| it.findings.clone()).map_err(Clone::clone);
    frame::write(&host, &started)?;
    let inside = launched.map_err(io::Error::other)?;
    if findings.mechanism() != Mechanism::Mounts {
        policy = policy
            .without_namespaces(inside.scratch.clone())
            .with_own_temporaries(is_own_temporary);
    }
    let workspace = policy.workspace().to_owned();
    let shell = ShellState::new(cwd, workspace.clone(), [inside.variables, env].concat());
    let (scratch, files) = (inside.scratch, FileState::default());
    let inbox = Inbox::new(host.try_clone()?)?;
    let host = Arc::new(Host::new(host));
    let notices = Notices(Arc::clone(&host));
    let worker = Worker {
        session: SessionState {
            policy: policy.into(),
            settings,
            scratch,
            shell,
            jobs: Default::default(),
            output_files: Default::default(),
            files,
            uploads: Default::default(),
            notices,
            spare_bash: Default::default(),
            spare_python: Default::default(),
            confined,
            missing: inside.missing,
            watchdog: inside.watchdog,
        },
        keeper: inside.keeper,
        rules: NestedRules::new(workspace, known_rules),
        leftovers: Default::default(),
        host,
        file_work: Default::default(),
    };
    Ok(ThreadPool::new(worker, inbox))
}
