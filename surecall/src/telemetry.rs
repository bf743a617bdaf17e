//! OpenTelemetry traces and metrics.
