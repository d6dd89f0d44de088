//! The jobserver of cargo or make, which limits the threads of a whole build.

use jobserver::{Acquired, Client};
use std::sync::Mutex;

/// Kept here, and not by the threads that use them, so that a crash can give them back.
static TOKENS: Mutex<Vec<Acquired>> = Mutex::new(Vec::new());

/// Call it before any file is opened.
pub fn inherited_jobserver() -> Option<Client> {
    // SAFETY: nothing is open yet that a stale descriptor number could name, and it checks for a pipe.
    unsafe { Client::from_env_ext(true) }.client.ok()
}

pub fn hold_token(token: Acquired) {
    TOKENS.lock().expect("a panic ends the process").push(token);
}

pub fn release_token() {
    TOKENS.lock().expect("a panic ends the process").pop();
}

/// Gives back every token. A crash handler may call it: it never waits long for the lock.
pub fn release_all_tokens() {
    for _ in 0..1000 {
        if let Ok(mut tokens) = TOKENS.try_lock() {
            return tokens.clear();
        }
        std::thread::yield_now();
    }
}
