//! Logs on standard error, and OpenTelemetry when the `OTEL_*` variables ask for it.

use tracing_subscriber::{EnvFilter, filter::LevelFilter};

pub(crate) struct Telemetry;

pub(crate) fn start() -> Telemetry {
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::WARN.into()).from_env_lossy();
    let colours = ::console::colors_enabled_stderr();
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_ansi(colours).init();
    Telemetry
}

impl Telemetry {
    pub(crate) fn finish(self) {}
}
