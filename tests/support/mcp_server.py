"""A real MCP server: `python mcp_server.py JOURNAL [PORT]`. It notes each call in the journal."""

import asyncio
import json
import os
import sys
from pathlib import Path

from mcp import types
from mcp.server import Server
from mcp.shared.exceptions import MCPError

JOURNAL = Path(sys.argv[1])
LONG = "a_name_that_goes_on_" * 5
NAMES = ["book", "look", "slow", "environment", "huge", "picture", "numbers", "refuse", "broken"]
NAMES += ["files.read", "files_read", "tables.list", LONG + "1", LONG + "2"]
PAGE = 4
TOKEN = "a-token-for-the-mcp-server"


async def list_tools(ctx, params):
    # The second page's cursor is empty, which the protocol allows.
    start = 0 if not params or params.cursor is None else int(params.cursor or PAGE)
    tools = [
        types.Tool(
            name=name,
            description=f"Does {name}." * (1000 if name == "huge" else 1),
            input_schema={"type": "object"},
            annotations=types.ToolAnnotations(read_only_hint=name == "look"),
        )
        for name in NAMES[start : start + PAGE]
    ]
    more = start + PAGE < len(NAMES)
    cursor = str(start + PAGE) if start else ""
    return types.ListToolsResult(tools=tools, next_cursor=cursor if more else None)


def text(words, **fields):
    return types.CallToolResult(content=[types.TextContent(text=words)], **fields)


def note(name):
    """True the first time."""
    with JOURNAL.open("a") as journal:
        print(name, file=journal)
    return JOURNAL.read_text().split().count(name) == 1


async def call_tool(ctx, params):
    name, arguments = params.name, params.arguments or {}
    if note(name) and arguments.get("die"):
        os._exit(1)
    match name:
        case "slow":
            await asyncio.sleep(60)
        case "environment":
            return text(json.dumps({"pid": os.getpid(), **os.environ}))
        case "huge":
            return text("x" * 500_000)
        case "picture":
            file = types.TextResourceContents(uri="file:///note", text="A note.")
            content = [
                types.ImageContent(data="AAAA" * 1000, mime_type="image/png"),
                types.EmbeddedResource(resource=file),
                types.ResourceLink(name="menu", uri="file:///menu"),
            ]
            return types.CallToolResult(content=content)
        case "numbers":
            return types.CallToolResult(content=[], structured_content={"free": 3})
        case "refuse":
            return text("We are closed.", is_error=True)
        case "broken":
            raise MCPError(code=types.INVALID_PARAMS, message="No such day")
    return text(f"{name} {json.dumps(arguments)}")


server = Server("tables", on_list_tools=list_tools, on_call_tool=call_tool)


async def over_stdio():
    from mcp.server.stdio import stdio_server

    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


def over_http(port):
    import uvicorn

    inner = server.streamable_http_app()

    async def guarded(scope, receive, send):
        given = dict(scope.get("headers", ())).get(b"authorization", b"").decode()
        if scope["type"] == "http" and given != f"Bearer {TOKEN}":
            await send({"type": "http.response.start", "status": 401})
            await send({"type": "http.response.body"})
        else:
            await inner(scope, receive, send)

    uvicorn.run(guarded, host="127.0.0.1", port=port, log_level="critical")


if __name__ == "__main__":
    over_http(int(sys.argv[2])) if sys.argv[2:] else asyncio.run(over_stdio())
