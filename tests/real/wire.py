"""A client that sees a stdio server's messages exactly as they are written."""

import json
import subprocess
import threading
from collections.abc import Iterator, Sequence
from typing import IO, Any

from harness import PATIENCE

Json = dict[str, Any]
Request = tuple[str, Json]

STATELESS = "2026-07-28"
INFO = {"name": "wire", "version": "1"}
CAPABILITIES: Json = {"roots": {}, "sampling": {}, "elicitation": {"form": {}}}
ANSWERS: Json = {
    "roots/list": {"roots": []},
    "sampling/createMessage": {
        "role": "assistant",
        "model": "fixed",
        "content": {"type": "text", "text": "42"},
    },
    "elicitation/create": {"action": "accept", "content": {"name": "Ada"}},
}


def converse(command: Sequence[str], revision: str, requests: Sequence[Request]) -> list[list[Json]]:
    """For the opening and then each request: the progress that came, and last the response."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as child:
        assert child.stdin and child.stdout
        watchdog = threading.Timer(PATIENCE, child.kill)
        watchdog.start()
        try:
            return list(_exchanges(child.stdin, child.stdout, revision, requests))
        finally:
            watchdog.cancel()
            child.terminate()


def _exchanges(
    to: IO[str], back: IO[str], revision: str, requests: Sequence[Request]
) -> Iterator[list[Json]]:
    def send(**message: Any) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=to, flush=True)

    def exchange(request_id: str, method: str, params: Json) -> Iterator[Json]:
        send(id=request_id, method=method, params=params)
        for message in map(json.loads, back):
            if "method" not in message:
                yield message
                return
            if "id" in message:
                send(id=message["id"], result=ANSWERS[message["method"]])
            elif message["method"] == "notifications/progress":
                yield message
        raise EOFError(f"no answer to {method}")

    hello = {"protocolVersion": revision, "clientInfo": INFO}
    meta: Json = {}
    if revision == STATELESS:
        hello["clientCapabilities"] = CAPABILITIES
        meta = {f"io.modelcontextprotocol/{key}": value for key, value in hello.items()}
        yield list(exchange("opening", "server/discover", {"_meta": meta}))
    else:
        yield list(exchange("opening", "initialize", {**hello, "capabilities": CAPABILITIES}))
        send(method="notifications/initialized")
    for number, (method, params) in enumerate(requests):
        own = {**meta, "progressToken": f"progress-{number}"}
        yield list(exchange(f"request-{number}", method, {**params, "_meta": own}))
