//! `surecall proxy`, through the real binary.

mod agents;
mod input;
mod listen;
mod messages;
mod site;
mod tasks;
mod upkeep;
mod web;
