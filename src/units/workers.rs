//! Runs jobs on threads, within the build's jobserver.

use crate::cli::options::SpeedOptions;
use crate::os::{self, STACK_BYTES, jobs};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, mpsc};

/// Under a limit on addresses, another thread must not take those that the link needs to succeed at all.
const BYTES_PER_THREAD: u64 = 4 << 30;

#[derive(Clone, Copy)]
pub struct Workers<'a> {
    pub threads: usize,
    pub jobserver: Option<&'a jobserver::Client>,
}

impl<'a> Workers<'a> {
    pub fn new(options: &SpeedOptions, jobserver: Option<&'a jobserver::Client>) -> Self {
        let threads =
            options.jobs.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from);
        let affordable =
            os::address_space_limit().map_or(usize::MAX, |bytes| 1 + (bytes / BYTES_PER_THREAD) as usize);
        Self { threads: threads.min(affordable), jobserver }
    }

    /// Returns the results in the order of `items`. The calling thread works too. `work` must not call this again.
    pub fn map_costliest_first<Item: Sync, Output: Send + Sync>(
        self,
        items: &[Item],
        cost: impl Fn(&Item) -> usize,
        work: impl Fn(usize, &Item) -> Output + Sync,
    ) -> Vec<Output> {
        let Self { threads, jobserver } = self;
        let mut order: Vec<_> = (0..items.len()).collect();
        order.sort_by_key(|&index| std::cmp::Reverse(cost(&items[index])));
        let outputs: Vec<_> = items.iter().map(|_| OnceLock::new()).collect();
        let taken = AtomicUsize::new(0);
        let drain = || {
            while let Some(&index) = order.get(taken.fetch_add(1, Relaxed)) {
                outputs[index].get_or_init(|| work(index, &items[index]));
            }
        };
        let extra_threads = threads.min(items.len()).saturating_sub(1);
        let (grant, grants) = mpsc::channel();
        let grants = Mutex::new(grants);
        let on_token = move |token: std::io::Result<_>| {
            if let Ok(token) = token {
                jobs::hold_token(token);
                let _ = grant.send(());
            }
        };
        let worker = || {
            if jobserver.is_none() {
                drain();
            } else if grants.lock().is_ok_and(|grants| grants.recv().is_ok()) {
                drain();
                jobs::release_token();
            }
        };
        std::thread::scope(|scope| {
            let requester = jobserver
                .filter(|_| extra_threads > 0)
                .and_then(|client| client.clone().into_helper_thread(on_token).ok());
            for _ in 0..extra_threads {
                requester.iter().for_each(jobserver::HelperThread::request_token);
                // A thread that cannot start leaves its share to the others.
                let _ = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, worker);
            }
            drain();
            // This releases the threads that still wait for a token.
            drop(requester);
        });
        jobs::release_all_tokens();
        outputs.into_iter().filter_map(OnceLock::into_inner).collect()
    }
}
