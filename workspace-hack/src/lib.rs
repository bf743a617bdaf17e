//! Pins the features of shared dependencies while the crates are being laid out.
