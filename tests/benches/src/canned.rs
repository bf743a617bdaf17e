//! The server that every contender calls. It does as little as a server can.

use std::{
    convert::Infallible,
    io::{BufRead, BufReader, BufWriter, Write},
};

use bytes::Bytes;
use futures_util::stream;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Empty, StreamBody, combinators::BoxBody};
use hyper::{
    body::{Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::json;
use surecall::health::{Answer, Json, Message, Object, RpcError};
use tokio::net::TcpListener;

use crate::{
    Result,
    workload::{MANY, Tool, definition},
};

/// Prints the server's origin, and serves it for ever.
pub(crate) async fn serve_http() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}", listener.local_addr()?);
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service_fn(respond)));
    }
}

pub(crate) fn serve_stdio() -> Result<()> {
    let (mut input, mut output) = (BufReader::new(std::io::stdin()), BufWriter::new(std::io::stdout()));
    let mut line = String::new();
    while input.read_line(&mut line)? > 0 {
        if let Some(parts) = reply(std::mem::take(&mut line).into(), 0) {
            parts.iter().try_for_each(|part| output.write_all(part))?;
            output.write_all(b"\n")?;
        }
        if input.buffer().is_empty() {
            output.flush()?;
        }
    }
    Ok(())
}

async fn respond(request: Request<Incoming>) -> Result<Response<BoxBody<Bytes, Infallible>>> {
    let bare = |status| Ok(Response::builder().status(status).body(Empty::new().boxed())?);
    let (head, body) = request.into_parts();
    let (content_type, [before, after], more_tools) = match head.uri.path() {
        "/mcp" => ("application/json", ["", ""], 0),
        "/many" => ("application/json", ["", ""], MANY),
        "/events" => ("text/event-stream", ["event: message\ndata: ", "\n\n"], 0),
        _ => return bare(StatusCode::NOT_FOUND),
    };
    if head.method != Method::POST {
        return bare(StatusCode::METHOD_NOT_ALLOWED);
    }
    let Some([start, data, end]) = reply(body.collect().await?.to_bytes(), more_tools) else {
        return bare(StatusCode::ACCEPTED);
    };
    let parts = [before.into(), start, data, end, after.into()];
    let response = Response::builder()
        .header(header::CONTENT_TYPE, content_type)
        .header(header::CONTENT_LENGTH, parts.iter().map(Bytes::len).sum::<usize>());
    Ok(response.body(StreamBody::new(stream::iter(parts.map(|part| Ok(Frame::data(part))))).boxed())?)
}

/// The answer to a request, in parts, so that the data is never copied.
fn reply(message: Bytes, more_tools: usize) -> Option<[Bytes; 3]> {
    let Ok(Message::Request { id, method, params }) = Message::parse(message) else { return None };
    if method != "tools/call" {
        let answer = answer(&method, &params, more_tools);
        return Some([Message::Response { id, answer }.to_line().into(), Bytes::new(), Bytes::new()]);
    }
    let name = params.text("name")?;
    let (tool, _) = Tool::ALL.into_iter().find(|(_, known)| *known == name)?;
    let sequence = params.get("arguments")?.get("sequence")?;
    let start = format!(
        r#"{{"jsonrpc":"2.0","id":{id},"result":{{"content":[{{"type":"text","text":"done"}}],"structuredContent":{{"data":"#
    );
    Some([start.into(), tool.data(), format!(r#","sequence":{sequence}}}}}}}"#).into()])
}

/// The answer to anything but a tool call.
pub(crate) fn answer(method: &str, params: &Object, more_tools: usize) -> Answer {
    match method {
        "initialize" => Ok(Object::new()
            .with("protocolVersion", params.get("protocolVersion").cloned().unwrap_or(Json::NULL))
            .with("capabilities", json!({"tools": {}}))
            .with("serverInfo", json!({"name": "canned", "version": "1"}))),
        "tools/list" => {
            let more = (0..more_tools).map(|number| definition(&format!("other-{number}"), false));
            let tools = more.chain(Tool::ALL.map(|(tool, _)| tool.definition()));
            Ok(Object::new().with("tools", tools.map(Json::from).collect::<Json>()))
        }
        "ping" => Ok(Object::new()),
        _ => Err(RpcError::new(RpcError::METHOD_NOT_FOUND, "Method not found")),
    }
}
