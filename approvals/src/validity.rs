//! How often, and for how long, a grant may be used.

use std::{fmt, num::NonZeroU32, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

/// The limits of a grant. Its life starts when it is approved.
///
/// ```
/// # use surecall_approvals::Validity;
/// let strictest = Validity::ONCE.and("10m".parse()?);
/// assert_eq!(strictest.to_string(), "once, within 10m");
/// # Ok::<(), surecall_approvals::ValidityError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Validity {
    /// How many operations may use it, if that is limited.
    pub uses: Option<NonZeroU32>,
    /// When it lapses.
    pub life: Duration,
}

/// Some text is not a validity.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a validity: write \"once\", a count such as 3, or a duration such as \"15m\"")]
pub struct ValidityError(String);

impl Validity {
    /// One operation, within an hour.
    pub const ONCE: Self = Self::times(NonZeroU32::MIN);

    /// This many operations, within an hour.
    pub const fn times(uses: NonZeroU32) -> Self {
        Self { uses: Some(uses), life: Duration::from_secs(3600) }
    }

    /// Any number of operations, for this long.
    pub const fn lasting(life: Duration) -> Self {
        Self { uses: None, life }
    }

    /// What both allow.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self { uses: self.uses.into_iter().chain(other.uses).min(), life: self.life.min(other.life) }
    }
}

impl FromStr for Validity {
    type Err = ValidityError;

    fn from_str(text: &str) -> Result<Self, ValidityError> {
        let text = text.trim();
        if text == "once" {
            return Ok(Self::ONCE);
        }
        // Upper case is refused, because "5M" would be five months.
        let is_sound = |life: &Duration| !life.is_zero() && !text.contains(char::is_uppercase);
        let life = || humantime::parse_duration(text).ok().filter(is_sound).map(Self::lasting);
        text.parse().ok().map(Self::times).or_else(life).ok_or_else(|| ValidityError(text.into()))
    }
}

impl fmt::Display for Validity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let life = humantime::format_duration(self.life);
        match self.uses.map(NonZeroU32::get) {
            Some(1) => write!(f, "once, within {life}"),
            Some(uses) => write!(f, "{uses} times, within {life}"),
            None => write!(f, "any number of times, within {life}"),
        }
    }
}
