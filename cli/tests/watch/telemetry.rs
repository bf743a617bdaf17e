use std::sync::Arc;

use axum::{Router, body::Bytes, extract::Path, routing::post};
use opentelemetry_proto::tonic::{
    collector::{metrics::v1::ExportMetricsServiceRequest, trace::v1::ExportTraceServiceRequest},
    common::v1::{KeyValue, any_value::Value},
    metrics::v1::{Metric, metric::Data},
    trace::v1::{Span, span::SpanKind, status::StatusCode},
};
use parking_lot::Mutex;
use prost::Message;
use serde_json::json;
use surecall_testkit::{Client, MockServer, Script};
use tokio::net::TcpListener;

use crate::Site;

const TRACE: &str = "0123456789abcdef0123456789abcdef";
const PARENT: &str = "00000000000000aa";

/// Takes OTLP over HTTP.
pub(crate) struct Collector {
    pub(crate) url: String,
    posts: Arc<Mutex<Vec<(String, Bytes)>>>,
}

impl Collector {
    pub(crate) async fn start() -> Self {
        let posts = Arc::<Mutex<Vec<_>>>::default();
        let kept = posts.clone();
        let take = async move |Path(signal): Path<String>, body: Bytes| kept.lock().push((signal, body));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().route("/v1/{signal}", post(take))).into_future());
        Self { url, posts }
    }

    pub(crate) fn bodies(&self, signal: &str) -> Vec<Bytes> {
        self.posts.lock().iter().filter(|post| post.0 == signal).map(|post| post.1.clone()).collect()
    }

    fn spans(&self) -> Vec<Span> {
        let requests =
            self.bodies("traces").into_iter().map(|body| ExportTraceServiceRequest::decode(body).unwrap());
        requests
            .flat_map(|it| it.resource_spans)
            .flat_map(|it| it.scope_spans)
            .flat_map(|it| it.spans)
            .collect()
    }

    fn metrics(&self) -> Vec<Metric> {
        let request = ExportMetricsServiceRequest::decode(self.bodies("metrics").pop().unwrap()).unwrap();
        request
            .resource_metrics
            .into_iter()
            .flat_map(|it| it.scope_metrics)
            .flat_map(|it| it.metrics)
            .collect()
    }
}

fn text<'a>(attributes: &'a [KeyValue], key: &str) -> Option<&'a str> {
    match attributes.iter().find(|it| it.key == key)?.value.as_ref()?.value.as_ref()? {
        Value::StringValue(text) => Some(text),
        _ => None,
    }
}

/// Calls `echo` through the proxy as part of a trace, and returns the `traceparent` that the server got.
async fn traced_call(site: &Site, desk: &MockServer) -> String {
    let client = Client::connect(&mut site.command(&["proxy"])).await;
    let meta = json!({"traceparent": format!("00-{TRACE}-{PARENT}-01")});
    client.request("tools/call", json!({"name": "echo", "_meta": meta})).await;
    assert!(client.close().await.success());
    desk.requests("echo").pop().unwrap().params.object("_meta").unwrap().text("traceparent").unwrap().into()
}

#[tokio::test]
async fn a_call_joins_its_callers_trace_and_hands_it_on() {
    let (desk, collector) = (MockServer::help_desk(), Collector::start().await);
    let mut site = Site::new(&format!("servers.desk.url = '{}'", desk.listen().await));
    site.variables = vec![("RUST_LOG", "info".into())];
    assert_eq!(
        traced_call(&site, &desk).await,
        format!("00-{TRACE}-{PARENT}-01"),
        "untouched without an exporter"
    );

    site.variables = vec![("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.clone())];
    let handed_on = traced_call(&site, &desk).await;
    let [span] = &collector.spans()[..] else { panic!("{:?}", collector.spans()) };
    assert_eq!((&*span.name, span.kind()), ("tools/call echo", SpanKind::Client));
    assert_eq!([hex::encode(&span.trace_id), hex::encode(&span.parent_span_id)], [TRACE, PARENT]);
    assert_eq!(handed_on, format!("00-{TRACE}-{}-01", hex::encode(&span.span_id)));
    let keys =
        ["mcp.method.name", "gen_ai.operation.name", "gen_ai.tool.name", "surecall.status", "error.type"];
    let expected = [Some("tools/call"), Some("execute_tool"), Some("echo"), Some("unverified"), None];
    assert_eq!(keys.map(|key| text(&span.attributes, key)), expected);
}

#[tokio::test]
async fn a_failure_has_its_error_type_on_the_span_and_the_metric() {
    for (script, error) in [
        (Script::tool_error("no"), "tool_error"),
        (Script::rpc_error(-32602, "no"), "-32602"),
        (Script::http(504), "504"),
    ] {
        let (desk, collector) = (MockServer::help_desk(), Collector::start().await);
        let mut site = Site::new(&format!("servers.desk.url = '{}'", desk.listen().await));
        site.variables = vec![("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.clone())];
        desk.once("create_ticket", script);
        site.run(&["call", "create_ticket"]).await;

        let span = collector.spans().pop().unwrap();
        assert_eq!(
            (span.status.unwrap().code(), text(&span.attributes, "error.type")),
            (StatusCode::Error, Some(error))
        );
        let duration =
            collector.metrics().into_iter().find(|it| it.name == "mcp.client.operation.duration").unwrap();
        let Some(Data::Histogram(histogram)) = duration.data else { panic!("not a histogram") };
        let point = &histogram.data_points[0];
        assert_eq!(
            (&*duration.unit, point.count, text(&point.attributes, "error.type")),
            ("s", 1, Some(error))
        );
    }
}

#[tokio::test]
async fn the_standard_variables_turn_signals_off_and_stop_no_call() {
    let desk = MockServer::help_desk();
    let mut site = Site::new(&format!("servers.desk.url = '{}'", desk.listen().await));
    for (name, value, traces, metrics) in [
        ("OTEL_SDK_DISABLED", "true", false, false),
        ("OTEL_METRICS_EXPORTER", "none", true, false),
        ("OTEL_TRACES_EXPORTER", "none", false, true),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", false, false),
    ] {
        let collector = Collector::start().await;
        site.variables = vec![("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.clone()), (name, value.into())];
        site.text(&["call", "echo"]).await;
        assert_eq!(
            ["traces", "metrics"].map(|it| !collector.bodies(it).is_empty()),
            [traces, metrics],
            "{name}"
        );
    }
}
