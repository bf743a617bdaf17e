"""Fixtures, and the closing line that CI reads."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import PEERS, free_port, npm_server, serving


@pytest.fixture(autouse=True)
def isolated(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Keeps each test's state out of the user's, and the servers off the network."""
    monkeypatch.setenv("SURECALL_STATE", str(tmp_path / "state"))
    monkeypatch.setenv("FASTMCP_CHECK_FOR_UPDATES", "off")


@pytest.fixture(scope="session")
def everything_url() -> Iterator[str]:
    """server-everything over HTTP. It has a tool that shows its environment, so it gets none."""
    port = free_port()
    node = ["node", "--import", str(PEERS / "on_loopback.js")]
    bare = ["env", "-i", f"PATH={os.environ['PATH']}", f"PORT={port}"]
    with serving([*bare, *node, *npm_server("everything", "streamableHttp")], port) as url:
        yield url


def pytest_unconfigure(config: pytest.Config) -> None:
    """Prints `N passed, N failed`."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is not None:
        passed, failed, errors = (len(reporter.stats.get(kind, [])) for kind in ("passed", "failed", "error"))
        print(f"{passed} passed, {failed + errors} failed")
