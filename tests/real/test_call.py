"""`surecall call` against the reference servers."""

import json
import shutil
from pathlib import Path

import pytest

from harness import HERE, SURECALL, run

HI = '{"message":"hi"}'


@pytest.fixture
def example(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """A copy of the example, in a folder where npx finds the pinned servers."""
    folder = tmp_path / "filesystem"
    shutil.copytree(
        HERE.parent.parent / "examples" / "filesystem", folder, ignore=shutil.ignore_patterns("state")
    )
    for name in ("node_modules", "package.json"):
        (tmp_path / name).symlink_to(HERE / name)
    monkeypatch.chdir(tmp_path)
    return folder


def test_a_written_file_is_verified(example: Path) -> None:
    arguments = json.dumps({"path": "hello.txt", "content": "Hello.\n"})
    verdict = run(SURECALL, "call", "write_file", arguments, "--json", "--config", example / "surecall.toml")
    assert (verdict["status"], verdict["verification"]["method"]) == ("verified", "file")
    assert (example / "files" / "hello.txt").read_text() == "Hello.\n"


def test_a_write_that_the_server_refuses_fails(example: Path) -> None:
    arguments = json.dumps({"path": "no/such/folder.txt", "content": "Hello.\n"})
    config = example / "surecall.toml"
    reply = run(SURECALL, "call", "write_file", arguments, "--json", "--config", config, exit_code=1)
    assert reply["layer"] == "execution"


@pytest.mark.usefixtures("example")
def test_a_stdio_server_needs_no_config() -> None:
    reply = run(
        SURECALL, "call", "echo", HI, "--json", "--", "npx", "-y", "@modelcontextprotocol/server-everything"
    )
    assert reply["result"]["content"][0]["text"] == "Echo: hi"


def test_an_http_server_needs_no_config(everything_url: str) -> None:
    reply = run(SURECALL, "call", "echo", HI, "--json", "--url", everything_url)
    assert reply["result"]["content"][0]["text"] == "Echo: hi"
