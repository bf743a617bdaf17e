//! The state folder: the database, and the file locks by which its processes know of each other.
//!
//! The system releases a file lock when its holder dies, however that happens, so a death is seen at
//! once and a process id that is used again misleads nobody.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::{OnceLock, atomic::AtomicBool},
};

use surecall_health_core::operation::Owner;

use crate::credentials::Files;

const DATABASE: &str = "ledger.db";
const CREDENTIALS: &str = "credentials";
const OWNERS: &str = "owners";

pub(crate) struct Folder {
    path: PathBuf,
    presence: OnceLock<Presence>,
    /// Set unless the last sync of the log is known to have worked.
    pub(super) log_in_doubt: AtomicBool,
}

/// The locked file that shows this process to be alive.
struct Presence {
    path: PathBuf,
    _lock: File,
}

impl Drop for Presence {
    fn drop(&mut self) {
        // One that stays behind is swept up by the next process.
        let _ = fs::remove_file(&self.path);
    }
}

impl Folder {
    pub(crate) fn new(path: &Path) -> Self {
        // The folder must stay the same if the process changes its directory.
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        Self { path, presence: OnceLock::new(), log_in_doubt: false.into() }
    }

    /// The path of the database, which is created empty if need be. SQLite gives its side files the
    /// same permissions.
    pub(crate) fn database(&self) -> io::Result<PathBuf> {
        let path = self.path.join(DATABASE);
        // Closing a database file drops every lock that SQLite holds on it in this process. So only
        // a new one is opened here, and no other thread gets to it before it is closed.
        static CREATING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        let _creating = CREATING.lock();
        if !path.try_exists()? {
            private_file(&path)?;
        }
        Ok(path)
    }

    /// The write-ahead log of a database that is open. It lies beside the file that a link leads to.
    pub(crate) fn log(&self) -> io::Result<File> {
        let mut path = self.path.join(DATABASE).canonicalize()?.into_os_string();
        path.push("-wal");
        OpenOptions::new().write(true).open(path)
    }

    pub(crate) fn announce(&self, me: &Owner) -> io::Result<()> {
        if self.presence.get().is_some() {
            return Ok(());
        }
        // Only the state's one writer gets here, so no sweep can come between creating and locking.
        let path = self.owner_file(me);
        let lock = private_file(&path)?;
        lock.lock()?;
        self.presence.get_or_init(|| Presence { path, _lock: lock });

        for entry in fs::read_dir(self.path.join(OWNERS))?.flatten() {
            if matches!(is_locked(&entry.path()), Ok(false)) {
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }

    pub(crate) fn is_alive(&self, owner: &Owner) -> io::Result<bool> {
        is_locked(&self.owner_file(owner))
    }

    /// Whether there is a state here at all.
    #[cfg(feature = "postgres")]
    pub(crate) fn exists(&self) -> io::Result<bool> {
        self.path.join(DATABASE).try_exists()
    }

    /// Whether any process that has begun a write here is still alive.
    #[cfg(feature = "postgres")]
    pub(crate) fn is_in_use(&self) -> bool {
        let owners = fs::read_dir(self.path.join(OWNERS)).into_iter().flatten().flatten();
        owners.map(|entry| is_locked(&entry.path())).any(|locked| locked.unwrap_or(true))
    }

    pub(crate) fn credentials(&self) -> Files {
        Files::new(self.path.join(CREDENTIALS))
    }

    fn owner_file(&self, owner: &Owner) -> PathBuf {
        self.path.join(OWNERS).join(&owner.0)
    }
}

fn is_locked(path: &Path) -> io::Result<bool> {
    match File::open(path).map(|file| file.try_lock_shared()) {
        Ok(Ok(())) => Ok(false),
        Ok(Err(TryLockError::WouldBlock)) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) | Ok(Err(TryLockError::Error(error))) => Err(error),
    }
}

/// Opens a file, creating it and its folders for their owner alone.
pub(crate) fn private_file(path: &Path) -> io::Result<File> {
    let (mut folders, mut file) = (DirBuilder::new(), OpenOptions::new());
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        folders.mode(0o700);
        file.mode(0o600);
    }
    if let Some(parent) = path.parent() {
        folders.recursive(true).create(parent)?;
    }
    file.write(true).create(true).truncate(false).open(path)
}
