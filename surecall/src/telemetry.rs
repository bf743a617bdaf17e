//! OpenTelemetry traces and metrics, named as its conventions for MCP say.
//!
//! Each call runs in a `tracing` span with or without this module. [`Telemetry`] exports those spans, and
//! [`Metrics`], over OTLP when the standard `OTEL_*` variables ask for it.
//!
//! ```
//! use surecall::telemetry::Telemetry;
//! use tracing_subscriber::prelude::*;
//!
//! let telemetry = Telemetry::from_env()?;
//! tracing_subscriber::registry().with(telemetry.layer()).init();
//! // Build and use `Surecall`s. Dropping `telemetry` exports what is left.
//! # Ok::<(), surecall::telemetry::TelemetryError>(())
//! ```

mod context;
mod metrics;

use std::sync::OnceLock;

use opentelemetry::{metrics::MeterProvider, trace::TracerProvider};
use opentelemetry_otlp::{ExporterBuildError, MetricExporter, SpanExporter};
use opentelemetry_sdk::{Resource, metrics::SdkMeterProvider, trace::SdkTracerProvider};
use surecall_health_core::event::Sink;
use tracing::Subscriber;
use tracing_subscriber::{Layer, registry::LookupSpan};

pub(crate) use self::context::propagate;
pub use self::metrics::Metrics;

const NAME: &str = "surecall";

/// The metrics of the process's [`Telemetry`], which every stack that is built afterwards feeds.
static INSTALLED: OnceLock<Metrics> = OnceLock::new();

/// The OTLP exporters of this process. Dropping it exports what is left, and waits for that.
#[derive(Debug, Default)]
pub struct Telemetry {
    traces: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
}

/// Why the `OTEL_*` variables cannot be followed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TelemetryError {
    /// They ask for another protocol than the one that is built in.
    #[error(
        "only OTLP over `http/protobuf` is supported: change {0}, and use the collector's HTTP port (4318)"
    )]
    Protocol(String),
    /// An endpoint or a header is malformed. The source may quote it.
    #[error("the OTLP exporter cannot be set up: check the OTEL_EXPORTER_OTLP_* variables")]
    Exporter(#[from] ExporterBuildError),
}

impl Telemetry {
    /// Exports each signal that has an OTLP endpoint, or `otlp` as its exporter, in the environment.
    /// With no such variable it does nothing, and costs nothing. Call it once, before building any stack.
    pub fn from_env() -> Result<Self, TelemetryError> {
        let mut telemetry = Self::default();
        if is_wanted("TRACES")? {
            let provider = SdkTracerProvider::builder().with_resource(resource());
            telemetry.traces =
                Some(provider.with_batch_exporter(SpanExporter::builder().with_http().build()?).build());
        }
        if is_wanted("METRICS")? {
            let provider = SdkMeterProvider::builder().with_resource(resource());
            let provider =
                provider.with_periodic_exporter(MetricExporter::builder().with_http().build()?).build();
            INSTALLED.get_or_init(|| Metrics::new(&provider.meter(NAME)));
            telemetry.metrics = Some(provider);
        }
        Ok(telemetry)
    }

    /// The `tracing` layer that exports spans, if traces are wanted.
    pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> Option<impl Layer<S> + use<S>> {
        let layer = tracing_opentelemetry::layer().with_tracer(self.traces.as_ref()?.tracer(NAME));
        // A location is a path on the machine that built the program.
        Some(layer.with_location(false).with_threads(false))
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        let ended =
            [self.traces.as_ref().map(|it| it.shutdown()), self.metrics.as_ref().map(|it| it.shutdown())];
        if ended.iter().flatten().any(Result::is_err) {
            tracing::warn!("the last telemetry was not exported: check that the OTLP collector is up");
        }
    }
}

pub(crate) fn installed_metrics() -> Option<Box<dyn Sink>> {
    Some(Box::new(INSTALLED.get()?.clone()))
}

fn is_wanted(signal: &str) -> Result<bool, TelemetryError> {
    // The variable of the one signal comes before that of all.
    let otlp = |setting: &str| {
        let names =
            [format!("OTEL_EXPORTER_OTLP_{signal}_{setting}"), format!("OTEL_EXPORTER_OTLP_{setting}")];
        names.into_iter().find_map(|name| Some((variable(&name)?, name)))
    };
    let wanted = match variable(&format!("OTEL_{signal}_EXPORTER")) {
        _ if variable("OTEL_SDK_DISABLED").is_some_and(|it| it == "true") => false,
        Some(exporters) => exporters.split(',').any(|exporter| exporter.trim() == "otlp"),
        None => otlp("ENDPOINT").is_some(),
    };
    match otlp("PROTOCOL") {
        Some((protocol, name)) if wanted && protocol != "http/protobuf" => {
            Err(TelemetryError::Protocol(name))
        }
        _ => Ok(wanted),
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_lowercase()).filter(|value| !value.is_empty())
}

fn resource() -> Resource {
    let named = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|it| it.contains("service.name="));
    if named { Resource::builder().build() } else { Resource::builder().with_service_name(NAME).build() }
}
