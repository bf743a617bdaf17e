"""The official Python SDK's client: `TOOL ARGUMENTS (URL | COMMAND...)`."""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters


async def main(tool: str, arguments: str, target: str, *rest: str) -> None:
    child = StdioServerParameters(command=target, args=list(rest))
    async with Client(target if target.startswith("http://") else child) as client:
        tools = [listed.name for listed in (await client.list_tools()).tools]
        result = await client.call_tool(tool, json.loads(arguments))
    written = result.model_dump(mode="json", by_alias=True, exclude_none=True)
    print(json.dumps({"tools": tools, "result": written}))


asyncio.run(main(*sys.argv[1:]))
