//! A store of results by the hash of all that went into them.
//!
//! It can only cost time. An entry appears whole, by a rename, and carries a checksum; whatever
//! goes wrong in reading or writing one counts as a miss.

use super::fingerprint;
use crate::cli::options::{Options, SpeedOptions};
use crate::llvm::Llvm;
use crate::os::{self, paths};
use serde::{Serialize, de::DeserializeOwned};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

/// Its length counts the blocks in use, so that a link need not list the entries to know the size.
const LEDGER: &str = "usage";
const BLOCK_BYTES: u64 = 4096;

#[derive(Clone)]
pub struct Key(Xxh3);

impl Key {
    pub fn with(mut self, part: impl AsRef<[u8]>) -> Self {
        self.add(part);
        self
    }

    pub fn add(&mut self, part: impl AsRef<[u8]>) {
        self.0.update(&part.as_ref().len().to_le_bytes());
        self.0.update(part.as_ref());
    }

    fn file_name(&self) -> String {
        format!("{:032x}", self.0.digest128())
    }
}

pub struct Cache {
    directory: PathBuf,
    most_blocks: u64,
    base: Key,
}

impl Cache {
    pub fn location(options: &SpeedOptions) -> Option<PathBuf> {
        let named = options.cache_dir.clone().filter(|path| !path.as_os_str().is_empty());
        named.or_else(|| Some(dirs::cache_dir()?.join("ptx-link"))).filter(|_| !options.no_cache)
    }

    /// The directory of entries in `location`, if it is there or can be made, and is this user's alone.
    pub fn private_directory(location: &Path) -> Option<PathBuf> {
        let directory = location.join("entries");
        let is_private = os::ensure_private_directory(&directory);
        if !is_private {
            log::info!(
                "not caching: {} is not a directory that only this user can write",
                directory.display()
            );
        }
        is_private.then_some(directory)
    }

    /// `None` if the cache is off or cannot be trusted.
    pub fn open(options: &Options, llvm: &Llvm) -> Option<Self> {
        // Both of these are asked for to watch LLVM work.
        if options.inspect.save_temps
            || options.code.llvm_arg.iter().any(|argument| {
                ["print", "time-", "stats", "debug", "remarks"].iter().any(|word| argument.contains(word))
            })
        {
            return None;
        }
        let cache = Self::open_for([&*llvm.path], &options.speed)?;
        let settings = format!("{} {:?} {:?}", llvm.version, options.code, options.symbols.allow_undefined);
        Some(Self { base: cache.base.with(settings), ..cache })
    }

    /// The same store, for what this build of ptx-link makes with these builds of other programs.
    pub fn open_for<'p>(
        programs: impl IntoIterator<Item = &'p Path>,
        options: &SpeedOptions,
    ) -> Option<Self> {
        let directory = Self::private_directory(&Self::location(options)?)?;
        let mut base = Key(Xxh3::new()).with(env!("CARGO_PKG_VERSION"));
        base.add(fingerprint::of_program(&std::env::current_exe().ok()?)?.to_le_bytes());
        for program in programs {
            base.add(fingerprint::of_program(program)?.to_le_bytes());
        }
        Some(Self { directory, most_blocks: (u64::from(options.cache_size) << 20) / BLOCK_BYTES, base })
    }

    /// A key that already covers the programs' builds, and for a link the options for code.
    pub fn key(&self, kind: &str) -> Key {
        self.base.clone().with(kind)
    }

    pub fn get<Entry: DeserializeOwned>(&self, key: &Key) -> Option<Entry> {
        let mut file = File::open(self.directory.join(key.file_name())).ok()?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let (content, checksum) = bytes.split_last_chunk()?;
        if checksum_of(key, content) != *checksum {
            return None;
        }
        let _ = file.set_modified(SystemTime::now());
        postcard::from_bytes(content).ok()
    }

    pub fn put(&self, key: &Key, entry: &impl Serialize) {
        if let Err(error) = self.store(key, entry) {
            log::info!("cannot write to the cache in {}: {error}", self.directory.display());
        }
    }

    fn store(&self, key: &Key, entry: &impl Serialize) -> io::Result<()> {
        let mut bytes = postcard::to_stdvec(entry).map_err(io::Error::other)?;
        bytes.extend(checksum_of(key, &bytes));
        let blocks = (bytes.len() as u64).div_ceil(BLOCK_BYTES);
        let mut ledger = File::options().append(true).create(true).open(self.directory.join(LEDGER))?;
        ledger.write_all(&vec![0; blocks as usize])?;
        let mut file = tempfile::NamedTempFile::new_in(&self.directory)?;
        file.write_all(&bytes)?;
        file.persist(self.directory.join(key.file_name()))?;
        if ledger.metadata()?.len() > self.most_blocks {
            ledger.set_len(self.evict())?;
        }
        Ok(())
    }

    /// Keeps the most recently used entries that fit in three quarters of the cap. Returns their blocks.
    fn evict(&self) -> u64 {
        let is_ours = |name: &str| {
            name.starts_with(".tmp")
                || (name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit()))
        };
        let entries = paths::entries(&self.directory, is_ours).into_iter().filter_map(|path| {
            let found = path.metadata().ok()?;
            Some((found.modified().ok()?, found.len().div_ceil(BLOCK_BYTES), path))
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort();
        let mut kept = 0;
        for (_, blocks, path) in entries.into_iter().rev() {
            if kept + blocks <= self.most_blocks / 4 * 3 {
                kept += blocks;
            } else {
                let _ = fs::remove_file(path);
            }
        }
        kept
    }
}

/// It covers the key too, so that an entry under another's name is a miss.
fn checksum_of(key: &Key, content: &[u8]) -> [u8; 16] {
    (xxh3_128(content) ^ key.0.digest128()).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cache_of(directory: &tempfile::TempDir, most_blocks: u64) -> Cache {
        Cache { directory: directory.path().to_owned(), most_blocks, base: Key(Xxh3::new()) }
    }

    #[test]
    fn a_damaged_entry_is_a_miss() {
        let directory = tempfile::tempdir().unwrap();
        let cache = cache_of(&directory, 100);
        let (key, entry) = (cache.key("k"), vec!["some code".to_owned(); 5]);
        cache.put(&key, &entry);
        let path = directory.path().join(key.file_name());
        let stored = fs::read(&path).unwrap();
        for damaged in crate::fuzz::mutations(&stored) {
            fs::write(&path, &damaged).unwrap();
            assert_eq!(cache.get(&key), (damaged == stored).then(|| entry.clone()));
        }
    }

    #[test]
    fn eviction_keeps_what_was_used_last() {
        let directory = tempfile::tempdir().unwrap();
        let cache = cache_of(&directory, 8);
        let [favourite, forgotten] = ["favourite", "forgotten"].map(|name| cache.key(name));
        [&favourite, &forgotten].iter().for_each(|key| cache.put(key, &1u8));
        for number in 0..30 {
            cache.put(&cache.key(&number.to_string()), &1u8);
            assert_eq!(cache.get(&favourite), Some(1u8));
            assert!(directory.path().read_dir().unwrap().count() <= 9);
        }
        assert_eq!(cache.get::<u8>(&forgotten), None);
    }
}
