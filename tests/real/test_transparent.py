"""Each answer through the proxy equals the direct one, but for the verdict."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest

from harness import RMCP_PEER, SURECALL, VERDICT, npm_server, python
from wire import STATELESS, Json, Request, converse

AWKWARD = 'naïve "quotes" \\ \n\t \u2028 😀'
BEYOND_A_DOUBLE = 2**53 + 1
SESSIONS = ["2025-03-26", "2025-06-18", "2025-11-25"]


def call(tool: str, /, **arguments: Any) -> Request:
    return "tools/call", {"name": tool, "arguments": arguments}


COMMON: list[Request] = [
    ("ping", {}),
    ("tools/list", {}),
    ("resources/list", {}),
    ("resources/templates/list", {}),
    ("prompts/list", {}),
    ("vendor/unheard-of", {"a": 1}),
    call("no-such-tool"),
]


def assert_transparent(server: Sequence[str], revision: str, requests: list[Request], data: Path) -> None:
    """Holds the same conversation directly and through the proxy, each from an empty `data` folder."""

    def conversation(command: Sequence[str]) -> list[list[Json]]:
        shutil.rmtree(data, ignore_errors=True)
        data.mkdir()
        return converse(command, revision, COMMON + requests)

    direct, proxied = conversation(server), conversation([SURECALL, "proxy", "--", *server])
    assert "result" in direct[0][-1], "the server speaks this revision"
    assert proxied[0] == direct[0]
    for request, expected, got in zip(COMMON + requests, direct[1:], proxied[1:], strict=True):
        if request[0] == "tools/call":
            verdict = take_verdict(got[-1])
            failed = "error" in expected[-1] or expected[-1]["result"].get("isError")
            assert verdict["status"] == ("failed" if failed else "unverified"), request
        assert got == expected, request


def take_verdict(response: Json) -> Any:
    """Removes the verdict, and the text that explains a failure to the model."""
    body, key = (response["error"], "data") if "error" in response else (response["result"], "_meta")
    verdict = body[key].pop(VERDICT)
    if not body[key]:
        del body[key]
    if body.get("isError"):
        body["content"].pop()
    return verdict


@pytest.fixture
def data(tmp_path: Path) -> Path:
    return tmp_path / "data"


@pytest.mark.parametrize("revision", SESSIONS)
def test_server_everything(revision: str, data: Path) -> None:
    document = {"uri": "demo://resource/static/document/architecture.md"}
    completion = {"ref": {"type": "ref/prompt", "name": "completable-prompt"}}
    requests: list[Request] = [
        call("echo", message=AWKWARD),
        call("echo"),
        call("get-sum", a=0.1, b=0.2),
        call("get-tiny-image"),
        call("get-annotated-message", messageType="error", includeImage=True),
        call("get-resource-links", count=2),
        call("get-structured-content", location="Chicago"),
        call("trigger-long-running-operation", duration=0.2, steps=2),
        call("trigger-sampling-request", prompt="What is the answer?"),
        call("trigger-elicitation-request"),
        call("get-roots-list"),
        ("resources/read", document),
        ("resources/read", {"uri": "demo://nothing"}),
        ("resources/subscribe", document),
        ("resources/unsubscribe", document),
        ("prompts/get", {"name": "args-prompt", "arguments": {"city": "Oslo"}}),
        ("completion/complete", {**completion, "argument": {"name": "department", "value": "E"}}),
        ("logging/setLevel", {"level": "error"}),
    ]
    assert_transparent(npm_server("everything"), revision, requests, data)


def test_server_filesystem(data: Path) -> None:
    first, second = str(data / "first.txt"), str(data / "folder" / "second.txt")
    requests = [
        call("write_file", path=first, content=AWKWARD + "\nline" * 50_000),
        call("read_text_file", path=first),
        call("edit_file", path=first, edits=[{"oldText": "naïve", "newText": "wise"}]),
        call("create_directory", path=str(data / "folder")),
        call("move_file", source=first, destination=second),
        call("move_file", source=first, destination=second),
        call("directory_tree", path=str(data)),
        call("read_text_file", path=first),
    ]
    assert_transparent(npm_server("filesystem", str(data)), SESSIONS[-1], requests, data)


def test_server_memory(data: Path) -> None:
    people = [{"name": name, "entityType": "person", "observations": [AWKWARD]} for name in ("Ada", "Bo")]
    requests = [
        call("create_entities", entities=people),
        call("create_entities", entities=people),
        call("create_relations", relations=[{"from": "Ada", "to": "Bo", "relationType": "knows"}]),
        call("add_observations", observations=[{"entityName": "Nobody", "contents": ["x"]}]),
        call("search_nodes", query="Ada"),
        call("delete_entities", entityNames=["Bo"]),
        call("read_graph"),
    ]
    server = ["env", f"MEMORY_FILE_PATH={data / 'memory.jsonl'}", *npm_server("memory")]
    assert_transparent(server, SESSIONS[-1], requests, data)


@pytest.mark.parametrize("revision", [SESSIONS[-1], STATELESS])
def test_fastmcp(revision: str, data: Path) -> None:
    requests: list[Request] = [
        call("add", a=BEYOND_A_DOUBLE, b=2**70),
        call("add", a="one"),
        call("note", text=AWKWARD),
        call("note", text=AWKWARD),
        call("refuse"),
        call("count", to=3),
        ("resources/read", {"uri": "notes://0"}),
        ("prompts/get", {"name": "summarize", "arguments": {"topic": "printers"}}),
    ]
    assert_transparent(python("fastmcp_server.py"), revision, requests, data)


@pytest.mark.parametrize("revision", [SESSIONS[-1], STATELESS])
def test_rmcp(revision: str, data: Path) -> None:
    requests = [
        call("add", a=BEYOND_A_DOUBLE, b=0),
        call("add", a="one"),
        call("divide", a=6, b=3),
        call("divide", a=1, b=0),
        call("crash"),
    ]
    assert_transparent([RMCP_PEER], revision, requests, data)
