//! Verifying a file on this machine.

mod root;

use std::{
    fmt, io,
    path::{Path, PathBuf},
    time::Duration,
};

use futures_util::future::BoxFuture;
use sha2::{Digest, Sha256};
use surecall_health_core::{
    Finding, Json, JsonTemplate, Object, Pointer, Template, TemplateError, Timestamp,
};
use tokio::{fs, io::AsyncReadExt};

use crate::{
    Anchor, MAX_EVIDENCE, Probe, Source, Verifier,
    expect::squeeze,
    verifier::{Doubt, finding, present},
};

const METHOD: &str = "file";

/// Looks for a file or folder under a root, changed since the call began.
///
/// Neither `..` nor a symbolic link can lead it out of the root.
///
/// ```
/// # use surecall_verifiers::File;
/// let written = File::new("notes", "{/arguments/path}")?.content("{/arguments/content}")?;
/// # Ok::<(), surecall_health_core::TemplateError>(())
/// ```
#[derive(Clone)]
pub struct File {
    roots: Vec<PathBuf>,
    path: Template,
    state: State,
    content: Option<Template>,
    sha256: Option<Template>,
    includes: Option<JsonTemplate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Changed,
    There,
    Gone,
}

impl File {
    /// The file at `path`, which starts at `root` or is an absolute path inside it.
    pub fn new(root: impl Into<PathBuf>, path: impl Source<Template>) -> Result<Self, TemplateError> {
        let (content, sha256, includes) = Default::default();
        Ok(Self {
            roots: vec![root.into()],
            path: path.checked()?,
            state: State::Changed,
            content,
            sha256,
            includes,
        })
    }

    /// Allows paths inside `root` too.
    #[must_use]
    pub fn or_under(mut self, root: impl Into<PathBuf>) -> Self {
        self.roots.push(root.into());
        self
    }

    /// It must hold exactly this text.
    pub fn content(self, content: impl Source<Template>) -> Result<Self, TemplateError> {
        Ok(Self { content: Some(content.checked()?), ..self })
    }

    /// It must have this SHA-256 digest, in hex.
    pub fn sha256(self, digest: impl Source<Template>) -> Result<Self, TemplateError> {
        Ok(Self { sha256: Some(digest.checked()?), ..self })
    }

    /// It must contain this text, or each of this list of texts, whatever the spacing.
    pub fn includes(self, text: impl Source<JsonTemplate>) -> Result<Self, TemplateError> {
        Ok(Self { includes: Some(text.checked()?), ..self })
    }

    /// Ignores the modification time, which a move keeps. A file that was there before verifies nothing.
    #[must_use]
    pub fn any_age(self) -> Self {
        Self { state: State::There, ..self }
    }

    /// The outcome is that nothing is at the path.
    #[must_use]
    pub fn gone(self) -> Self {
        Self { state: State::Gone, ..self }
    }

    fn pointers(&self) -> impl Iterator<Item = &Pointer> {
        let texts = [Some(&self.path), self.content.as_ref(), self.sha256.as_ref()].into_iter().flatten();
        texts.flat_map(Template::pointers).chain(self.includes.iter().flat_map(JsonTemplate::pointers))
    }

    async fn inspect(&self, probe: &Probe) -> Result<Finding, Doubt> {
        let scope = probe.scope_for(self.pointers())?;
        // That would leave the folder around the file, which any other write changes too.
        let is_no_name =
            |name: &Json| name.as_text().is_some_and(|name| name.trim_matches(['.', '/']).is_empty());
        if let Some(name) =
            self.path.pointers().last().filter(|name| name.select(&scope).iter().any(is_no_name))
        {
            return Err(Doubt(format!("the value at {name} names no file")));
        }
        let path = match (root::resolve(&self.roots, &self.path.render(&scope)?).await?, self.state) {
            (None, State::Gone) => return Ok(present(METHOD)),
            (None, _) | (Some(_), State::Gone) => return Ok(Finding::Absent),
            (Some(path), _) => path,
        };
        let metadata = fs::metadata(&path).await.map_err(unreadable)?;
        if self.state == State::Changed && !changed_since(&metadata, probe.since)? {
            return Ok(Finding::Absent);
        }
        let reads = self.content.is_some() || self.sha256.is_some() || self.includes.is_some();
        // Opening a named pipe would never return.
        if reads && !metadata.is_file() {
            return Ok(Finding::Partial("what is at the path is not a regular file".into()));
        }
        let difference = self.difference(&path, metadata.len(), &scope).await?;
        Ok(difference.map_or_else(|| present(METHOD), |what| Finding::Partial(what.into())))
    }

    async fn difference(
        &self,
        path: &Path,
        size: u64,
        scope: &Object,
    ) -> Result<Option<&'static str>, Doubt> {
        if let Some(content) = &self.content {
            let content = content.render(scope)?;
            if size != content.len() as u64
                || digest(path).await.map_err(unreadable)?[..] != Sha256::digest(content)[..]
            {
                return Ok(Some("the file's content is not the requested one"));
            }
        }
        if let Some(wanted) = &self.sha256 {
            let wanted = wanted.render(scope)?;
            let wanted: [u8; 32] = hex::FromHex::from_hex(wanted.trim().trim_start_matches("sha256:"))
                .map_err(|_| Doubt::new("the digest to compare with is not 64 hex digits"))?;
            if digest(path).await.map_err(unreadable)? != wanted {
                return Ok(Some("the file has another digest"));
            }
        }
        if let Some(wanted) =
            self.includes.as_ref().map(|it| it.render_optional(scope)).transpose()?.flatten()
        {
            if size > MAX_EVIDENCE as u64 {
                return Err(Doubt(format!(
                    "the file is over {} MiB, too large to search",
                    MAX_EVIDENCE >> 20
                )));
            }
            let text = squeeze(&String::from_utf8_lossy(&fs::read(path).await.map_err(unreadable)?));
            let is_there =
                |piece: &Json| text.contains(&squeeze(&piece.as_text().unwrap_or(piece.raw().into())));
            if !wanted.as_array().unwrap_or(vec![wanted]).iter().all(is_there) {
                return Ok(Some("the file lacks some of the requested text"));
            }
        }
        Ok(None)
    }
}

/// File times come from a coarse clock, so a write can seem to predate its call by one tick. A file that
/// really was written within that tick is caught by the look before the write.
fn changed_since(metadata: &std::fs::Metadata, since: Timestamp) -> Result<bool, Doubt> {
    let modified = metadata.modified().map_err(unreadable)?;
    let modified =
        Timestamp::try_from(modified).map_err(|_| Doubt::new("the file's time is out of range"))?;
    let tick =
        if modified.subsec_nanosecond() == 0 { Duration::from_secs(2) } else { Duration::from_millis(50) };
    Ok(since.duration_since(modified).as_secs_f64() <= tick.as_secs_f64())
}

async fn digest(path: &Path) -> io::Result<[u8; 32]> {
    let (mut file, mut hasher, mut chunk) = (fs::File::open(path).await?, Sha256::new(), vec![0; 1 << 18]);
    loop {
        match file.read(&mut chunk).await? {
            0 => return Ok(hasher.finalize().into()),
            length => hasher.update(&chunk[..length]),
        }
    }
}

fn unreadable(error: io::Error) -> Doubt {
    Doubt(format!("the file cannot be read: {}", error.kind()))
}

impl Verifier for File {
    fn look<'a>(&'a self, probe: &'a Probe) -> BoxFuture<'a, Finding> {
        finding(self.inspect(probe))
    }

    fn anchor(&self, key: Option<&Pointer>) -> Anchor {
        if self.state == State::Gone { Anchor::None } else { Anchor::of(self.pointers(), key) }
    }
}

/// Leaves out the roots, which are paths of the user's data.
impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("File").field("state", &self.state).finish_non_exhaustive()
    }
}
