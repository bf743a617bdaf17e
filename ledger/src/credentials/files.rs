//! Credentials in a state folder: one owner-only file each.
//!
//! They stay out of the database, so that it can be locked or damaged without signing anyone out, and
//! a copy of it holds no token.

use std::{
    fs::{self, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
};

use secrecy::{ExposeSecret, SecretString};
use surecall_oauth_refresh::{CredentialStore, StoreFuture, StoreLock};

use crate::{LedgerError, new_id, sqlite::private_file};

#[derive(Debug)]
pub(crate) struct Files(PathBuf);

impl Files {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self(folder)
    }

    /// Every key with its value.
    #[cfg(feature = "postgres")]
    pub(crate) fn all(&self) -> io::Result<Vec<(String, SecretString)>> {
        let mut all = Vec::new();
        for entry in if_found(fs::read_dir(&self.0))?.into_iter().flatten() {
            let entry = entry?;
            if let Some(key) = entry.file_name().to_str().filter(|name| is_key(name)) {
                all.push((key.to_owned(), fs::read_to_string(entry.path())?.into()));
            }
        }
        Ok(all)
    }

    /// Does `work` on the key's file, off the async threads.
    fn with_file<T, W>(&self, key: &str, work: W) -> StoreFuture<'static, T>
    where
        T: Send + 'static,
        W: FnOnce(&Path) -> io::Result<T> + Send + 'static,
    {
        let path = is_key(key).then(|| self.0.join(key));
        Box::pin(async move {
            let path = path.ok_or(LedgerError::Setting("a credential's key takes only a-z, 0-9 and `-`"))?;
            let done = tokio::task::spawn_blocking(move || work(&path)).await;
            Ok(done.map_err(|_| LedgerError::Stopped)?.map_err(LedgerError::from)?)
        })
    }
}

impl CredentialStore for Files {
    fn load<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<SecretString>> {
        self.with_file(key, |path| Ok(if_found(fs::read_to_string(path))?.map(SecretString::from)))
    }

    fn save<'a>(&'a self, key: &'a str, value: SecretString) -> StoreFuture<'a, ()> {
        self.with_file(key, move |path| {
            let draft = path.with_extension(new_id());
            replace(path, &draft, value.expose_secret()).inspect_err(|_| drop(fs::remove_file(&draft)))
        })
    }

    fn remove<'a>(&'a self, key: &'a str) -> StoreFuture<'a, ()> {
        self.with_file(key, |path| {
            // Drafts that a crash left behind hold tokens too.
            for entry in if_found(fs::read_dir(path.with_file_name("")))?.into_iter().flatten() {
                let file = entry?.path();
                if file.file_stem() == path.file_name() && file != lock_file(path) {
                    if_found(fs::remove_file(file))?;
                }
            }
            if_found(sync_folder_of(path)).map(drop)
        })
    }

    fn try_lock<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<StoreLock>> {
        self.with_file(key, |path| {
            let file = private_file(&lock_file(path))?;
            match file.try_lock() {
                Ok(()) => Ok(Some(StoreLock::new(file))),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(error)) => Err(error),
            }
        })
    }
}

fn is_key(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// It is never deleted: a process that had it open would lock a file that the next one cannot see.
fn lock_file(path: &Path) -> PathBuf {
    path.with_extension("lock")
}

fn replace(path: &Path, draft: &Path, text: &str) -> io::Result<()> {
    let mut file = private_file(draft)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    sync_folder_of(path)
}

/// Makes a rename or a removal outlive a power cut. Only Unix has, or needs, this step.
fn sync_folder_of(path: &Path) -> io::Result<()> {
    if cfg!(unix) { fs::File::open(path.with_file_name(""))?.sync_all() } else { Ok(()) }
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
