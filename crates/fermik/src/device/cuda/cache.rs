//! Compiled kernels kept on disk between runs.
//!
//! An entry is named by the digest of its key. It holds the content, then a digest of its name and
//! content. Entries appear by an atomic rename, so processes need no lock, and any fault in reading
//! or writing costs only a recompile.

use std::io::Write;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::Result;

const DIGEST_BYTES: usize = 32;

pub(super) struct Cache {
    folder: Option<PathBuf>,
}

impl Cache {
    /// The cache in `FERMIK_CACHE_DIR`, or else in the user's cache folder.
    pub fn for_user() -> Self {
        let chosen = std::env::var_os("FERMIK_CACHE_DIR").filter(|folder| !folder.is_empty());
        Self { folder: chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("fermik"))) }
    }

    /// The content stored under `key`, or else what `make` returns, which is then stored.
    pub fn get_or_make(&self, key: &[&str], make: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        let Some(folder) = &self.folder else { return make() };
        let name = format!("{:x}", Sha256::digest(key.join("\0")));
        if let Some(content) = read(folder, &name) {
            return Ok(content);
        }
        let content = make()?;
        let _ = write(folder, &name, &content);
        Ok(content)
    }
}

fn seal(name: &str, content: &[u8]) -> [u8; DIGEST_BYTES] {
    Sha256::new().chain_update(name).chain_update(content).finalize().into()
}

fn read(folder: &Path, name: &str) -> Option<Vec<u8>> {
    let mut content = std::fs::read(folder.join(name)).ok()?;
    let stored = content.split_off(content.len().checked_sub(DIGEST_BYTES)?);
    (stored == seal(name, &content)).then_some(content)
}

fn write(folder: &Path, name: &str, content: &[u8]) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.write_all(&seal(name, content))?;
    file.persist(folder.join(name))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fetch(folder: &Path, key: &[&str], content: &[u8]) -> Vec<u8> {
        Cache { folder: Some(folder.into()) }.get_or_make(key, || Ok(content.to_vec())).unwrap()
    }

    #[test]
    fn every_part_of_the_key_counts() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(fetch(folder.path(), &["ab", "c"], b"first"), b"first");
        assert_eq!(fetch(folder.path(), &["ab", "c"], b"second"), b"first");
        assert_eq!(fetch(folder.path(), &["a", "bc"], b"third"), b"third");
    }

    #[test]
    fn a_damaged_entry_is_made_again() {
        let folder = tempfile::tempdir().unwrap();
        fetch(folder.path(), &["key"], b"content");
        let entry = std::fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
        let whole = std::fs::read(&entry).unwrap();
        for damaged in [&[][..], &whole[..whole.len() - 1], &[b"C", &whole[1..]].concat()] {
            std::fs::write(&entry, damaged).unwrap();
            assert_eq!(fetch(folder.path(), &["key"], b"fresh"), b"fresh");
            assert_eq!(fetch(folder.path(), &["key"], b"unused"), b"fresh");
        }
    }

    #[test]
    fn a_folder_that_cannot_be_written_costs_only_the_work() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(fetch(&file.path().join("below a file"), &["key"], b"content"), b"content");
    }

    #[test]
    fn writers_that_start_together_all_get_whole_entries() {
        let folder = tempfile::tempdir().unwrap();
        let content = vec![7; 1 << 18];
        std::thread::scope(|scope| {
            for _ in 0..16 {
                scope.spawn(|| {
                    for key in ["a", "b", "c", "a", "b", "c"] {
                        assert_eq!(fetch(folder.path(), &[key], &content), content);
                    }
                });
            }
        });
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 3);
    }
}
