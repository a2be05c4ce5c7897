from __future__ import annotations

import asyncio
import contextvars
import http.client
import json
import socket
import ssl
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar
from urllib.parse import urlsplit

from ._verdict import Verdict, read_verdict

T = TypeVar("T")

CONNECT_TIMEOUT = 10.0


class _UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: str) -> None:
        super().__init__("lidgate")
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(self._path)


class Service:
    """Calls the API. It follows no redirect and uses no proxy, so the token goes nowhere else."""

    def __init__(self, address: str, token: str, timeout: float) -> None:
        self._timeout = timeout
        self._headers = {"Content-Type": "application/json"}
        self._socket = address.removeprefix("unix:") if address.startswith("unix:") else ""
        self._url = urlsplit("http://lidgate" if self._socket else address if "://" in address else "http://" + address)
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise ValueError("give the service's http(s) URL as server, or set LIDGATE_SERVER")
        if not self._socket:
            if not (token and token.isascii() and token.isprintable()):
                raise ValueError("give a token from `lidgate token issue` as token, or set LIDGATE_TOKEN")
            self._headers["Authorization"] = "Bearer " + token
        self._tls = ssl.create_default_context() if self._url.scheme == "https" else None

    def _connection(self) -> http.client.HTTPConnection:
        if self._socket:
            return _UnixConnection(self._socket)
        if self._tls:
            return http.client.HTTPSConnection(self._url.netloc, timeout=CONNECT_TIMEOUT, context=self._tls)
        return http.client.HTTPConnection(self._url.netloc, timeout=CONNECT_TIMEOUT)

    def post(self, path: str, body: object, headers: dict[str, str] | None = None) -> Verdict:
        """Return the service's verdict, or one that denies and says what went wrong. Nothing is sent twice."""
        try:
            status, data = self._exchange(path, json.dumps(body, allow_nan=False).encode(), self._headers | (headers or {}))
        except (OSError, ValueError, http.client.HTTPException) as error:
            return Verdict(reason=f"the service cannot be reached: {error}")
        try:
            answer = json.loads(data)
            return read_verdict(answer) if status == 200 and answer["verdict"] else Verdict(reason=answer["error"])
        except (ValueError, TypeError, KeyError):
            return Verdict(reason=f"the service answered HTTP {status} with no verdict")

    def _exchange(self, path: str, body: bytes, headers: dict[str, str]) -> tuple[int, bytes]:
        connection = self._connection()
        try:
            connection.connect()
            connection.sock.settimeout(self._timeout)
            connection.request("POST", self._url.path.rstrip("/") + path, body, headers)
            answer = connection.getresponse()
            return answer.status, answer.read()
        finally:
            connection.close()


async def in_thread(work: Callable[..., T], *args: Any) -> T:
    """Unlike asyncio.to_thread, this has no pool for held calls to fill."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work(*args))
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(future)
