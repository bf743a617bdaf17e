//! What a process has used, as Linux reports it.

use std::{fs, time::Duration};

use crate::Result;

/// The unit of `/proc/PID/stat`, which is the same on every Linux.
const TICK: Duration = Duration::from_millis(10);

/// User and system time of all threads.
pub(crate) fn cpu(pid: u32) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, fields) = stat.rsplit_once(") ").ok_or("/proc/PID/stat has no command name")?;
    let ticks = fields.split(' ').skip(11).take(2).map(str::parse::<u32>).sum::<Result<u32, _>>()?;
    Ok(TICK * ticks)
}

/// The most memory that has been resident, in megabytes.
pub(crate) fn peak_memory(pid: u32) -> Result<f64> {
    megabytes(pid, "VmHWM:")
}

/// The memory that is resident now, in megabytes.
pub(crate) fn memory(pid: u32) -> Result<f64> {
    megabytes(pid, "VmRSS:")
}

fn megabytes(pid: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let value =
        status.lines().find_map(|line| line.strip_prefix(field)).ok_or("/proc has no memory figure")?;
    Ok(value.trim().trim_end_matches(" kB").parse::<f64>()? * 1024e-6)
}
