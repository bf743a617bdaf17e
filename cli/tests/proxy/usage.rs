//! What a process holds, as Linux tells it.

#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    /// Resident memory without the program's code, which in a debug build would hide the rest.
    pub(crate) kilobytes: usize,
    pub(crate) descriptors: usize,
    pub(crate) children: usize,
}

impl Usage {
    pub(crate) fn of(pid: u32) -> Self {
        let read = |file: &str| std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
        let status = read("status");
        let heap = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB"));
        Self {
            kilobytes: heap.expect("the process is alive").parse().unwrap(),
            descriptors: std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count(),
            children: read(&format!("task/{pid}/children")).split_whitespace().count(),
        }
    }
}
