//! The worker's threads: as many as there are calls, and one more that listens.

use std::{
    any::Any,
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    process::exit,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use parking_lot::Mutex;
use toolpen_protocol::{Job, Message, Reply, Request};

use super::{
    inbox::Inbox,
    work::{Worker, failed},
};
use crate::cancel::Cancel;

/// Threads that stay when there is nothing to do: one to take a call, one to listen meanwhile.
const IDLE_THREADS: usize = 2;

pub(super) struct ThreadPool {
    worker: Worker,
    inbox: Inbox,
    running: Mutex<HashMap<u64, Arc<Cancel>>>,
    idle_threads: AtomicUsize,
}

type AcceptedJob = (u64, Job, nix::Result<Arc<Cancel>>);

impl ThreadPool {
    pub(super) fn new(worker: Worker, inbox: Inbox) -> Arc<Self> {
        Arc::new(Self { worker, inbox, running: Mutex::default(), idle_threads: 1.into() })
    }

    /// The thread that reads a request also runs it, so a call waits for no hand-over.
    pub(super) fn serve(self: &Arc<Self>) {
        loop {
            let (id, job, cancel) = self.next_job();
            if self.idle_threads.fetch_sub(1, Relaxed) == 1 {
                self.add_thread();
            }
            let (reply, deferred) = match cancel {
                Ok(cancel) => catch_unwind(AssertUnwindSafe(|| self.worker.work(id, job, &cancel)))
                    .unwrap_or_else(|panic| failed(&crash_report(&*panic))),
                Err(error) => failed(&format!("the worker cannot take another call: {error}")),
            };
            self.running.lock().remove(&id);
            let stays = self.idle_threads.fetch_add(1, Relaxed) < IDLE_THREADS;
            self.send(Reply { id, ..reply });
            deferred.into_iter().for_each(|task| task(&self.worker.session));
            let one_fewer = |idle: usize| (idle > IDLE_THREADS).then(|| idle - 1);
            if !stays && self.idle_threads.try_update(Relaxed, Relaxed, one_fewer).is_ok() {
                return;
            }
        }
    }

    fn add_thread(self: &Arc<Self>) {
        self.idle_threads.fetch_add(1, Relaxed);
        let pool = Arc::clone(self);
        if thread::Builder::new().spawn(move || pool.serve()).is_err() {
            // Requests then wait their turn.
            self.idle_threads.fetch_sub(1, Relaxed);
        }
    }

    fn next_job(&self) -> AcceptedJob {
        loop {
            match self.inbox.take(|request| self.sort(request)) {
                Ok(Some(accepted)) => return accepted,
                Ok(None) => {}
                Err(_) => {
                    self.running.lock().values().for_each(|cancel| cancel.request());
                    let _no_write_is_under_way = self.worker.file_work.write();
                    exit(0)
                }
            }
        }
    }

    /// Deals at once with a request that is not a job.
    fn sort(&self, request: Request) -> Option<AcceptedJob> {
        match request {
            Request::Start { id, job } => {
                let cancel = Cancel::new().map(Arc::new);
                self.running.lock().extend(cancel.iter().map(|cancel| (id, Arc::clone(cancel))));
                return Some((id, job, cancel));
            }
            Request::Cancel(id) => {
                self.running.lock().get(&id).into_iter().for_each(|cancel| cancel.request());
            }
            Request::Answer { ticket, result } => self.worker.host.answer(ticket, result),
        }
        None
    }

    fn send(&self, reply: Reply) {
        let (id, host) = (reply.id, &self.worker.host);
        if let Err(too_large) = host.send(&Message::Reply(reply)) {
            let (reply, _) = failed(&format!("{too_large}; ask for less at once"));
            let _ = host.send(&Message::Reply(Reply { id, ..reply }));
        }
    }
}

fn crash_report(panic: &(dyn Any + Send)) -> String {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let cause = formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    format!("the tool crashed ({cause}); this is a bug in toolpen")
}
