"""A FastMCP server on stdio, with a little of everything."""

from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError

server = FastMCP("notes", instructions="Keeps notes.")
notes: list[str] = []


@server.tool(annotations={"readOnlyHint": True})
def add(a: int, b: int) -> int:
    """Adds two integers."""
    return a + b


@server.tool
def note(text: str) -> dict[str, list[str]]:
    """Keeps a note, and returns them all."""
    notes.append(text)
    return {"notes": notes}


@server.tool
def refuse() -> str:
    """Always fails."""
    raise ToolError("not today")


@server.tool
async def count(to: int, context: Context) -> str:
    """Reports progress."""
    for done in range(to):
        await context.report_progress(done + 1, to)
    return "counted"


@server.resource("notes://{index}")
def read(index: int) -> str:
    """One note."""
    return notes[index]


@server.prompt
def summarize(topic: str) -> str:
    """Asks for a summary."""
    return f"Summarize the notes on {topic}."


server.run(show_banner=False)
