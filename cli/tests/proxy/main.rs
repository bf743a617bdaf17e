//! `surecall proxy`, through the real binary.

mod agents;
mod input;
#[cfg(target_os = "linux")]
mod limits;
mod listen;
mod messages;
mod site;
#[cfg(target_os = "linux")]
mod soak;
mod tasks;
mod upkeep;
#[cfg(target_os = "linux")]
mod usage;
mod web;
