"""The official clients, through both fronts of the proxy, to server-filesystem."""

import json
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from harness import PEERS, RMCP_PEER, SURECALL, VERDICT, free_port, npm_server, python, run, serving

CLIENTS = {
    "python": python("python_client.py"),
    "typescript-1": ["node", str(PEERS / "typescript_client.js"), "1"],
    "typescript-2": ["node", str(PEERS / "typescript_client.js"), "2"],
    "rmcp": [RMCP_PEER],
}

Caller = Callable[..., Any]


@pytest.fixture
def config(tmp_path: Path) -> Path:
    path = tmp_path / "surecall.toml"
    path.write_text(f"""
        agent = "real-client"
        state = "state"

        [servers.files]
        command = {json.dumps(npm_server("filesystem", str(tmp_path)))}

        [[approvals]]
        server = "files"
        tools = ["write_file"]
        valid = "once"
    """)
    return path


@pytest.fixture(params=["stdio", "listen"])
def front(request: pytest.FixtureRequest, config: Path) -> Iterator[list[str]]:
    proxy = [SURECALL, "proxy", "--config", str(config)]
    if request.param == "stdio":
        yield proxy
    else:
        port = free_port()
        with serving([*proxy, "--listen", f"127.0.0.1:{port}"], port) as url:
            yield [url]


@pytest.fixture(params=CLIENTS)
def call(request: pytest.FixtureRequest, front: list[str]) -> Caller:
    return lambda tool, **arguments: run(*CLIENTS[request.param], tool, json.dumps(arguments), *front)


def test_a_client_lists_and_calls_tools(call: Caller, tmp_path: Path) -> None:
    (tmp_path / "note.txt").write_text("hello")
    seen = call("read_text_file", path=str(tmp_path / "note.txt"))
    assert {"read_text_file", "write_file"} <= set(seen["tools"])
    assert seen["result"]["structuredContent"] == {"content": "hello"}
    assert seen["result"]["_meta"][VERDICT]["status"] == "unverified"


def test_no_client_takes_a_pending_approval_for_success(call: Caller, config: Path, tmp_path: Path) -> None:
    note = tmp_path / "note.txt"
    pending = call("write_file", path=str(note), content="hello")["result"]
    verdict = pending["_meta"][VERDICT]
    assert pending["isError"] is True
    assert (verdict["status"], verdict["code"]) == ("waiting", "approval_pending")
    assert not note.exists()

    subprocess.run(
        [SURECALL, "approvals", "approve", verdict["approval"]["id"], "--config", config], check=True
    )
    approved = call("write_file", path=str(note), content="hello")["result"]
    assert not approved.get("isError")
    assert note.read_text() == "hello"
