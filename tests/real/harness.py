"""Where the programs under test are, and how to run them."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
PEERS = HERE / "peers"
SURECALL = os.environ["SURECALL_BIN"]
RMCP_PEER = os.environ["RMCP_PEER"]
VERDICT = "surecall/verdict"
PATIENCE = 90


def npm_server(name: str, *args: str) -> list[str]:
    """The command of one of the reference servers."""
    return [str(HERE / "node_modules" / ".bin" / f"mcp-server-{name}"), *args]


def python(script: str) -> list[str]:
    """The command of one of the Python peers."""
    return [sys.executable, str(PEERS / script)]


def run(*command: str | Path, exit_code: int = 0) -> Any:
    """The JSON that a command prints."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert done.returncode == exit_code, done.stdout + done.stderr
    return json.loads(done.stdout)


def free_port() -> int:
    """A loopback port that nothing listens on."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def serving(command: Sequence[str], port: int) -> Iterator[str]:
    """Runs an HTTP server, and gives the URL of its MCP endpoint."""
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + PATIENCE
            while not _listens(port):
                assert server.poll() is None, "the server exited"
                assert time.monotonic() < deadline, "the server did not listen"
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            server.terminate()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
