"""What the examples share: a scratch folder, a database, a local server and the lidgate program."""

import json
import os
import shutil
import sqlite3
import sys
import threading
from collections.abc import Callable
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any


def lidgate() -> str:
    """Find the program: the one built in this checkout, or else the one installed."""
    built = Path(__file__).resolve().parents[1] / "bin"
    found = shutil.which("lidgate", path=os.pathsep.join([str(built), os.environ.get("PATH", "")]))
    return found or sys.exit("lidgate is not installed; run `make build` first")


def database(path: Path, script: Path) -> str:
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script.read_text())
    return str(path)


def serve(answer: Callable[[Any], Any]) -> str:
    """Answer each POST of JSON on a free loopback port, and return the server's URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.dumps(answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://localhost:{server.server_port}"
