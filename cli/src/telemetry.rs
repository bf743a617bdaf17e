//! Logs on standard error, and OpenTelemetry when the `OTEL_*` variables ask for it.

use tracing::Level;
use tracing_subscriber::{
    EnvFilter,
    filter::{FilterExt, LevelFilter, Targets},
    fmt,
    prelude::*,
};

pub(crate) struct Telemetry(surecall::telemetry::Telemetry);

pub(crate) fn start() -> Telemetry {
    let (telemetry, problem) = match surecall::telemetry::Telemetry::from_env() {
        Ok(telemetry) => (telemetry, None),
        Err(problem) => (Default::default(), Some(problem)),
    };
    let asked = EnvFilter::builder().with_default_directive(LevelFilter::WARN.into()).from_env_lossy();
    let log = fmt::layer().with_writer(std::io::stderr).with_ansi(::console::colors_enabled_stderr());
    // Below a warning, libraries log URLs, headers and SQL parameters, whatever those hold.
    let safe = Targets::new().with_target("surecall", Level::TRACE).with_default(Level::WARN);
    let spans =
        telemetry.layer().map(|it| it.with_filter(Targets::new().with_target("surecall", Level::INFO)));
    tracing_subscriber::registry().with(log.with_filter(asked.and(safe))).with(spans).init();

    // The variables may be meant for another program, so they stop no call.
    if let Some(problem) = problem {
        tracing::warn!("telemetry is off: {problem}");
    }
    Telemetry(telemetry)
}

impl Telemetry {
    /// Exports what is left.
    pub(crate) fn finish(self) {
        drop(self.0);
    }
}
