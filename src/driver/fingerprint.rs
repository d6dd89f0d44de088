//! Tells builds of a program apart by content, so that a copy or a fresh install shares the cache.

use crate::input::Contents;
use std::path::Path;
use xxhash_rust::xxh3::Xxh3;

/// Hashing all of a libLLVM would take twice as long as a small link, so a larger file is sampled.
const LARGEST_HASHED_WHOLE: usize = 8 << 20;
/// The start has the build ID, if there is one, and both ends have the addresses of the sections.
const END_BYTES: usize = 64 << 10;
/// The type and name of the ELF note that holds a hash of the whole program.
const BUILD_ID_NOTE: &[u8] = b"\x03\0\0\0GNU\0";
const SAMPLES: usize = 32;
const SAMPLE_BYTES: usize = 4 << 10;

/// `None` if the file cannot be read.
pub fn of_program(path: &Path) -> Option<u128> {
    let bytes = Contents::open(path).ok()?;
    let mut hash = Xxh3::with_seed(bytes.len() as u64);
    let has_build_id =
        || bytes[..SAMPLE_BYTES].windows(BUILD_ID_NOTE.len()).any(|part| part == BUILD_ID_NOTE);
    if bytes.len() <= SAMPLES * END_BYTES || (bytes.len() <= LARGEST_HASHED_WHOLE && !has_build_id()) {
        hash.update(&bytes);
    } else {
        hash.update(&bytes[..END_BYTES]);
        hash.update(&bytes[bytes.len() - END_BYTES..]);
        for part in bytes.chunks_exact(bytes.len() / SAMPLES) {
            hash.update(&part[..SAMPLE_BYTES]);
        }
    }
    Some(hash.digest128())
}
