//! Runs jobs on threads, within the build's jobserver.

use crate::llvm::process::STACK_BYTES;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, mpsc};

/// Returns the results in the order of `items`. The calling thread works too.
pub fn map_costliest_first<Item: Sync, Output: Send + Sync>(
    items: &[Item],
    cost: impl Fn(&Item) -> usize,
    threads: usize,
    jobserver: Option<&jobserver::Client>,
    work: impl Fn(usize, &Item) -> Output + Sync,
) -> Vec<Output> {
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
    let (grant, tokens) = mpsc::channel();
    let tokens = Mutex::new(tokens);
    std::thread::scope(|scope| {
        let requester = jobserver
            .and_then(|client| client.clone().into_helper_thread(move |token| drop(grant.send(token))).ok());
        for _ in 0..extra_threads {
            requester.iter().for_each(jobserver::HelperThread::request_token);
            let worker = || {
                let token = jobserver.map(|_| tokens.lock().ok()?.recv().ok()?.ok());
                if token.as_ref().is_none_or(Option::is_some) {
                    drain();
                }
            };
            // A thread that cannot start leaves its share to the others.
            let _ = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, worker);
        }
        drain();
        // This releases the threads that still wait for a token.
        drop(requester);
    });
    outputs.into_iter().filter_map(OnceLock::into_inner).collect()
}
