//! Percentiles in bounded memory.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Each doubling of a duration is cut into `2^PRECISION` buckets.
const PRECISION: u32 = 4;

/// A histogram of durations in microseconds. Its percentiles are within about 3% of the true ones.
///
/// ```
/// let mut latency = surecall_health_core::event::Latency::default();
/// (1..=100).for_each(|micros| latency.add(micros));
/// assert_eq!(latency.percentile(25), Some(25));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Latency(BTreeMap<u16, u64>);

impl Latency {
    /// Counts one duration.
    pub fn add(&mut self, micros: u64) {
        let shift = micros.max(1).ilog2().saturating_sub(PRECISION);
        let bucket = (u64::from(shift) << PRECISION) + (micros >> shift);
        *self.0.entry(bucket as u16).or_default() += 1;
    }

    /// Counts all of `other`.
    pub fn merge(&mut self, other: &Self) {
        for (&bucket, count) in &other.0 {
            *self.0.entry(bucket).or_default() += count;
        }
    }

    /// The duration that `percent` of those counted do not exceed.
    pub fn percentile(&self, percent: u8) -> Option<u64> {
        let rank = (self.0.values().sum::<u64>() * u64::from(percent)).div_ceil(100);
        let mut seen = 0;
        let (&bucket, _) = self.0.iter().find(|&(_, count)| {
            seen += count;
            seen >= rank
        })?;
        let shift = (u32::from(bucket) >> PRECISION).saturating_sub(1);
        let lowest = u64::from(u32::from(bucket) - (shift << PRECISION)).checked_shl(shift)?;
        Some(lowest + (1 << shift) / 2)
    }
}
