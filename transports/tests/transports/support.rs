use std::{convert::Infallible, sync::Arc, time::Duration};

use mockito::{Matcher, Mock, ServerGuard};
use serde_json::{Value, json};
use surecall_health_core::{
    Attempt, Call, Code, Delivery, Evidence, Fault, HttpStatus, Json, Message, Object, Signals,
};
use surecall_testkit::MockServer;
use surecall_transports::{Http, Stdio};
use tokio::{sync::mpsc, task::JoinHandle};
use tower::{Service, ServiceExt, util::BoxCloneSyncService};

pub(crate) const MODERN: &str = "2026-07-28";
/// Far longer than anything takes, so that a hang fails a test and a slow machine does not.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) type AnyTransport = BoxCloneSyncService<Call, Attempt, Infallible>;

pub(crate) trait Transport:
    Service<Call, Response = Attempt, Error = Infallible, Future: Send> + Clone + Send + 'static
{
    fn begin(&self, call: Call) -> JoinHandle<Attempt> {
        let sending = self.clone().oneshot(call);
        tokio::spawn(async { in_time(sending).await.unwrap() })
    }

    async fn send(&self, call: Call) -> Attempt {
        self.begin(call).await.unwrap()
    }
}

impl<S> Transport for S where
    S: Service<Call, Response = Attempt, Error = Infallible, Future: Send> + Clone + Send + 'static
{
}

pub(crate) async fn in_time<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it hangs")
}

pub(crate) async fn eventually(mut holds: impl FnMut() -> bool) {
    in_time(async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
}

/// Whether an attempt is as a test expects.
pub(crate) trait Seen {
    fn result(&self) -> Value;
    fn raw_result(&self) -> String;
    fn fault(&self) -> &Fault;
    fn status(&self) -> &HttpStatus;
    fn ending(&self) -> (Delivery, Code);
}

impl Seen for Attempt {
    #[track_caller]
    fn result(&self) -> Value {
        serde_json::from_str(&self.raw_result()).unwrap()
    }

    #[track_caller]
    fn raw_result(&self) -> String {
        let Evidence::Answer(Ok(result)) = &self.evidence else { panic!("no result: {self:?}") };
        result.to_json().to_string()
    }

    #[track_caller]
    fn fault(&self) -> &Fault {
        let Evidence::Fault(fault) = &self.evidence else { panic!("no fault: {self:?}") };
        fault
    }

    #[track_caller]
    fn status(&self) -> &HttpStatus {
        let Evidence::Http(status) = &self.evidence else { panic!("no HTTP status: {self:?}") };
        status
    }

    #[track_caller]
    fn ending(&self) -> (Delivery, Code) {
        (self.delivery, self.fault().code)
    }
}

pub(crate) fn object(value: Value) -> Object {
    Json::from(value).as_object().unwrap()
}

pub(crate) fn value(object: &Object) -> Value {
    object.to_json().decode().unwrap()
}

pub(crate) fn request(method: &'static str, params: Value) -> Call {
    Call::request(method, object(params))
}

pub(crate) fn echo() -> Call {
    Call::tool("echo", json!({"message": "hi"}))
}

pub(crate) fn create() -> Call {
    Call::tool("create_ticket", json!({"title": "Printer jams"}))
}

/// The call as a client of revision 2026-07-28 writes it.
pub(crate) fn modern(call: Call) -> Call {
    call.with_meta("io.modelcontextprotocol/protocolVersion", MODERN)
        .with_meta("io.modelcontextprotocol/clientInfo", json!({"name": "new-client", "version": "1"}))
        .with_meta("io.modelcontextprotocol/clientCapabilities", json!({"elicitation": {}}))
}

pub(crate) struct Heard(pub(crate) mpsc::UnboundedReceiver<Message>);

impl Heard {
    pub(crate) async fn next(&mut self) -> Value {
        serde_json::from_str(&in_time(self.0.recv()).await.unwrap().to_line()).unwrap()
    }
}

pub(crate) fn with_peer(call: Call) -> (Call, Heard) {
    let (tell, heard) = mpsc::unbounded_channel();
    (call.with_signals(Signals::to(Arc::new(move |message| _ = tell.send(message)))), Heard(heard))
}

pub(crate) async fn over_http(desk: &MockServer) -> Http {
    Http::new(&desk.listen().await).unwrap()
}

pub(crate) async fn over_stdio(desk: &MockServer) -> Stdio {
    let command = desk.command().await;
    Stdio::new(&command[0], &command[1..])
}

/// A server of its own behind each way of framing messages.
pub(crate) async fn each_wire(make: impl Fn() -> MockServer) -> Vec<(MockServer, AnyTransport)> {
    let (json, events, lines) = (make(), make().with_event_streams(), make());
    vec![
        (json.clone(), AnyTransport::new(over_http(&json).await)),
        (events.clone(), AnyTransport::new(over_http(&events).await)),
        (lines.clone(), AnyTransport::new(over_stdio(&lines).await)),
    ]
}

pub(crate) fn post(server: &mut ServerGuard, path: &str, method: &str) -> Mock {
    server.mock("POST", path).match_body(Matcher::PartialJson(json!({"method": method})))
}

pub(crate) fn answering(mock: Mock, result: Value) -> Mock {
    mock.with_body_from_request(move |request| {
        let request: Value = serde_json::from_slice(request.body().unwrap()).unwrap();
        json!({"jsonrpc": "2.0", "id": request["id"], "result": result}).to_string().into()
    })
}

/// A server that makes the legacy handshake at `path`. The request after it has the id 2.
pub(crate) async fn greeting_at(path: &str) -> ServerGuard {
    let mut server = mockito::Server::new_async().await;
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "m"}});
    let initialize = post(&mut server, path, "initialize").with_header("mcp-session-id", "s1");
    answering(initialize, hello).create_async().await;
    // An empty 200, where the specification asks for 202.
    post(&mut server, path, "notifications/initialized").create_async().await;
    server
}

#[cfg(unix)]
pub(crate) fn is_alive(pid_file: &std::path::Path) -> bool {
    let pid = std::fs::read_to_string(pid_file).unwrap();
    let state =
        std::process::Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
    state.trim_ascii().first().is_some_and(|state| *state != b'Z')
}
