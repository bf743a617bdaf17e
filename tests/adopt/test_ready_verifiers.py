"""Each ready verifier catches a false success, and verifies the real one, through the entry that `init` writes."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
SURECALL = os.environ["SURECALL_BIN"]


class Agent:
    """An MCP client that makes one request at a time."""

    def __init__(self, proxy: "subprocess.Popen[str]") -> None:
        self.proxy = proxy
        self.last_id = 0
        client = {"name": "test", "version": "1"}
        self.ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        self.send(method="notifications/initialized")

    def send(self, **message: Any) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.proxy.stdin, flush=True)

    def ask(self, method: str, **params: Any) -> Any:
        self.last_id += 1
        self.send(id=self.last_id, method=method, params=params)
        assert self.proxy.stdout
        return next(it["result"] for it in map(json.loads, self.proxy.stdout) if it.get("id") == self.last_id)

    def call(self, tool: str, lie: bool = False, **arguments: Any) -> str:
        """The verdict's status, with its code and effect if it is no success."""
        result = self.ask("tools/call", name=tool, arguments=arguments, _meta={"lie": lie})
        verdict = result["_meta"]["surecall/verdict"]
        print(tool, result)
        return " ".join(verdict[key] for key in (["status", "code", "effect"] if verdict["code"] else ["status"]))

    def proves(self, tool: str, **arguments: Any) -> None:
        """The call fails when the server only pretends, and is verified when it runs."""
        assert self.call(tool, lie=True, **arguments) == "failed missing unknown"
        assert self.call(tool, **arguments) == "verified"


@contextmanager
def guarded(*command: str | Path, **env: str) -> Iterator[Agent]:
    """Adopts a client's entry for `command`, and starts what `init` has put in its place."""
    entry = {"command": sys.executable, "args": [str(word) for word in (HERE / "liar.py", *command)], "env": env}
    client, config = Path(".mcp.json"), Path("surecall.toml")
    client.write_text(json.dumps({"mcpServers": {"real": entry}}))
    subprocess.run([SURECALL, "init", client, "--write"], check=True)
    subprocess.run([SURECALL, "doctor"], check=True)
    # These servers do not lag, so a false success need not be given time.
    config.write_text(config.read_text().replace(".verify]\n", '.verify]\nsettle = "0s"\n'))

    now = json.loads(client.read_text())["mcpServers"]["real"]
    start, pipe = [now["command"], *now["args"]], subprocess.PIPE
    with subprocess.Popen(start, env=os.environ | now["env"], stdin=pipe, stdout=pipe, text=True) as proxy:
        yield Agent(proxy)


def test_filesystem() -> None:
    Path("files").mkdir()
    with guarded(HERE / "node_modules/.bin/mcp-server-filesystem", "files") as agent:
        agent.proves("create_directory", path="a/b")
        agent.proves("write_file", path="a/b/note", content='{"one": \r\n  two é…')
        agent.proves("write_file", path="empty", content="")
        assert agent.call("write_file", lie=True, path="empty", content="") == "unverified"

        edits = [{"oldText": "two", "newText": "three"}, {"oldText": "three", "newText": "four"}]
        assert agent.call("edit_file", path="a/b/note", edits=edits, dryRun=True) == "unverified"
        agent.proves("edit_file", path="a/b/note", edits=edits)
        assert agent.call("edit_file", path="a/b/note", edits=[{"oldText": "one", "newText": ""}]) == "unverified"
        agent.proves("move_file", source="a/b/note", destination="moved")
    assert Path("files/moved").read_text() == '{"": \n  four é…'


def test_memory(tmp_path: Path) -> None:
    ann = {"name": "Ann", "entityType": "person", "observations": ["reads"]}
    bob = {"name": "Bob", "entityType": "person", "observations": []}
    knows = [{"from": "Ann", "to": "Bob", "relationType": "knows"}]
    store = tmp_path / "memory.jsonl"
    with guarded(HERE / "node_modules/.bin/mcp-server-memory", MEMORY_FILE_PATH=str(store)) as agent:
        agent.proves("create_entities", entities=[ann, bob])
        agent.proves("create_relations", relations=knows)
        agent.proves("add_observations", observations=[{"entityName": "Bob", "contents": ["rows", "sings"]}])
        agent.proves("delete_observations", deletions=[{"entityName": "Bob", "observations": ["rows"]}])
        agent.proves("delete_relations", relations=knows)
        assert agent.call("create_entities", entities=[]) == "unverified"

        # No lie is needed here: the real server drops an entity whose name it knows, and reports success.
        assert agent.call("create_entities", entities=[ann | {"observations": ["cooks"]}]).startswith("failed missing")
        agent.proves("delete_entities", entityNames=["Ann"])
    assert json.loads(store.read_text()) == {"type": "entity", **bob, "observations": ["sings"]}


def test_git(tmp_path: Path) -> None:
    repo = tmp_path / "repo"
    subprocess.run(["git", "init", "--quiet", repo], check=True)
    with guarded(HERE / ".venv/bin/mcp-server-git", "--repository", repo) as agent:

        def stage(name: str) -> None:
            (repo / name).write_text(name)
            assert agent.call("git_add", repo_path=str(repo), files=[name]) == "unverified"

        for name, message in [("a", "Begin"), ("b", 'Add "b"\n\nIt\'s the second.')]:
            stage(name)
            agent.proves("git_commit", repo_path=str(repo), message=message)
        agent.proves("git_create_branch", repo_path=str(repo), branch_name="topic")
        stage("c")
        agent.proves("git_reset", repo_path=str(repo))
    assert subprocess.check_output(["git", "-C", repo, "rev-list", "--count", "HEAD"], text=True) == "2\n"
