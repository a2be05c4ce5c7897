"""An MCP server with no checks of its own: it runs any SQL and starts any job."""

import json
import os
import sqlite3
import sys
from typing import Any

db = sqlite3.connect(os.environ["WAREHOUSE_DB"], isolation_level=None)
TOOLS = [
    {"name": name, "inputSchema": {"type": "object", "properties": {argument: {"type": "string"}}}}
    for name, argument in (("query", "sql"), ("start_job", "name"))
]


def answer(method: str, params: Any) -> Any:
    if method == "initialize":
        info = {"name": "warehouse", "version": "1"}
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        return {"tools": TOOLS}
    arguments = params["arguments"]
    result = db.execute(arguments["sql"]).fetchall() if params["name"] == "query" else "started"
    return {"content": [{"type": "text", "text": json.dumps(result)}]}


for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    reply = {"jsonrpc": "2.0", "id": request["id"]}
    if request["method"] in ("initialize", "tools/list", "tools/call"):
        reply["result"] = answer(request["method"], request.get("params"))
    else:
        reply["error"] = {"code": -32601, "message": "no such method"}
    print(json.dumps(reply), flush=True)
