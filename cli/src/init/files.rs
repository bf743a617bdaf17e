//! Saves files whole or not at all, and keeps backups of clients' configs.
//!
//! A client's config holds secrets and may lie in a repository, so its backups are not put beside it. They
//! go to the user's data folder, where only the user can read them.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use surecall::health::Timestamp;
use tempfile::NamedTempFile;

use super::client::Client;
use crate::exit::Failure;

/// In a client's folder of backups, the file that says which client it is.
const ORIGIN: &str = "origin";

/// Replaces the file at `path`, which keeps its permissions. A new one is private.
pub(super) fn save(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    let write = || -> io::Result<()> {
        let path = path.canonicalize().unwrap_or(path.into());
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
        if let Ok(old) = path.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(|failed| failed.error)
    };
    write().map_err(|error| Failure::failed(format!("cannot write {}: {error}", path.display())))
}

/// Backs `client` up, and then replaces it with `bytes`. Gives the backup's path.
pub(super) fn replace(client: &Client, bytes: &[u8]) -> Result<PathBuf, Failure> {
    let folder = folder_of(client)?;
    fs::create_dir_all(&folder).map_err(|error| {
        Failure::failed(format!("cannot make {} for the backup: {error}", folder.display()))
    })?;
    save(&folder.join(ORIGIN), client.path.to_string_lossy().as_bytes())?;
    let backup = folder.join(Timestamp::now().strftime("%Y%m%dT%H%M%S%.9fZ.bak").to_string());
    save(&backup, &client.bytes)?;
    save(&client.path, bytes).map(|()| backup)
}

/// What `client` held before each change, latest first.
pub(super) fn backups(client: &Client) -> Result<Vec<Client>, Failure> {
    let mut paths = listing(&folder_of(client)?);
    paths.retain(|path| !path.ends_with(ORIGIN));
    Ok(paths.iter().rev().filter_map(|path| client.holding(fs::read(path).ok()?).ok()).collect())
}

/// The clients' configs that have been changed, wherever they are.
pub(super) fn changed() -> Vec<PathBuf> {
    let folders = root().map(|root| listing(&root)).unwrap_or_default();
    folders
        .iter()
        .filter_map(|folder| fs::read_to_string(folder.join(ORIGIN)).ok())
        .map(PathBuf::from)
        .collect()
}

fn root() -> Result<PathBuf, Failure> {
    let folders = directories::ProjectDirs::from("", "", "surecall");
    Ok(folders
        .ok_or(Failure::failed("there is no home folder to keep backups in"))?
        .data_local_dir()
        .join("backups"))
}

fn folder_of(client: &Client) -> Result<PathBuf, Failure> {
    Ok(root()?.join(&blake3::hash(client.path.as_os_str().as_encoded_bytes()).to_hex()[..16]))
}

fn listing(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
