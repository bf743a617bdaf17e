//! Keeps a path that a model or a server chose inside the folders that the user chose.

use std::{
    io::ErrorKind,
    path::{Component, Path, PathBuf},
};

use tokio::fs;

use crate::verifier::Doubt;

/// Where `path` really is, or `None` if there is nothing there. A relative one starts at the first root.
///
/// A path that leads outside the roots gets one answer whether or not it exists.
pub(super) async fn resolve(roots: &[PathBuf], path: &str) -> Result<Option<PathBuf>, Doubt> {
    let outside = || Doubt::new("the path leads outside its root folder");
    let mut real_roots = Vec::new();
    for root in roots {
        real_roots.push(fs::canonicalize(root).await.ok());
    }
    let path = match (Path::new(path).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ if Path::new(path).is_absolute() => path.into(),
        _ => real_roots[0].as_ref().ok_or(Doubt::new("its root folder does not exist"))?.join(path),
    };

    for known in path.ancestors() {
        match fs::symlink_metadata(known).await {
            Ok(_) => {}
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => continue,
            Err(error) => return Err(super::unreadable(error)),
        }
        let real = fs::canonicalize(known).await.map_err(|_| outside())?;
        let rest = path.strip_prefix(known).map_err(|_| outside())?;
        let climbs = rest.components().any(|step| step == Component::ParentDir);
        if climbs || !real_roots.iter().flatten().any(|root| real.starts_with(root)) {
            break;
        }
        return Ok((known == path).then_some(real));
    }
    Err(outside())
}
