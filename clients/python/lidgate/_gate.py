from __future__ import annotations

import contextlib
import functools
import inspect
import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, ParamSpec, overload
from urllib.parse import quote

from ._http import Service, in_thread
from ._values import Arguments, Unfit, to_json
from ._verdict import Refusal, ToolError, Verdict, refusal

P = ParamSpec("P")

# One answer about links can lead the gate to ask about more.
LINK_ROUNDS = 4


class Gate:
    """A client of `lidgate serve`, or of the sandbox's socket. Threads and tasks may share one.

    The defaults are LIDGATE_SOCKET, else LIDGATE_SERVER and LIDGATE_TOKEN. timeout bounds the wait
    for an answer, so keep it above the policy's approvals.wait.
    """

    def __init__(self, server: str | None = None, token: str | None = None, *, timeout: float = 900) -> None:
        if server is None:
            socket = os.environ.get("LIDGATE_SOCKET")
            server = f"unix:{socket}" if socket else os.environ.get("LIDGATE_SERVER", "")
        self._service = Service(
            server.strip(), (os.environ.get("LIDGATE_TOKEN", "") if token is None else token).strip(), timeout
        )
        self._place = {"workspace": os.getcwd(), "home": os.path.expanduser("~")}
        self._identity: ContextVar[dict[str, Any]] = ContextVar("identity")

    @contextlib.contextmanager
    def session(self, session: str, *, task: str = "", role: str = "", user: str | Mapping[str, Any] = "") -> Iterator[None]:
        """Name whose calls these are, within this thread or task. Only a harness's token can."""
        named = {"session": session, "task": task, "role": role, "user": to_json(user)}
        before = self._identity.set({key: value for key, value in named.items() if value})
        try:
            yield
        finally:
            self._identity.reset(before)

    def _who(self) -> dict[str, Any]:
        return {"place": self._place, **self._identity.get({})}

    def decide(self, **action: Any) -> Verdict:
        """Judge and record an action, such as tool="t", args={...} or exec=["git", "push"]. You enforce the verdict."""
        links: dict[str, str] = {}  # the service cannot see where this machine's symlinks lead
        for _ in range(LINK_ROUNDS):
            verdict = self._service.post("/v1/decide", {"dir": os.getcwd(), **to_json(action), **self._who(), "links": links})
            if not verdict.needs.get("links"):
                break
            links.update({path: os.path.realpath(path) for path in verdict.needs["links"]})
        return verdict

    def prompt(self, text: str) -> Verdict:
        """Report the user's own text, so that the flow guard trusts the targets in it. Never pass the model's."""
        return self.decide(prompt=text)

    def submit(self, id: str, evidence: Mapping[str, str | int]) -> Verdict:
        """Offer evidence for the refusal id. If the verdict runs, the refused call has a pass: repeat it."""
        headers = {"Lidgate-Identity": json.dumps(self._who())}
        return self._service.post(f"/v1/decisions/{quote(id, safe='')}/evidence", dict(evidence), headers)

    def mask(self, reply: str) -> str:
        """Return the agent's final reply as the policy lets the user see it, or else a Refusal."""
        verdict = self._finish(result=reply)
        return str(verdict.result) if verdict.runs else refusal(verdict)

    def _finish(self, **result: Any) -> Verdict:
        return self._service.post("/v1/results", {**result, **self._who()})

    @overload
    def guard(self, function: Callable[P, Any], /, *, name: str = "", ignore: Collection[str] = ()) -> Callable[P, Any]: ...

    @overload
    def guard(self, /, *, name: str = "", ignore: Collection[str] = ()) -> Callable[[Callable[P, Any]], Callable[P, Any]]: ...

    def guard(self, function: Any = None, /, *, name: str = "", ignore: Collection[str] = ()) -> Any:
        """Make a function, sync or async, run only as the policy allows. A refused call returns a Refusal.

        name is the tool's name in the policy. ignore names parameters that the model does not
        supply, such as a connection; the gate does not see those.
        """
        if function is None:
            return functools.partial(self.guard, name=name, ignore=ignore)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator cannot be guarded, since a result is judged whole")
        tool = _Tool(self, function, name or function.__name__, {ignore} if isinstance(ignore, str) else ignore)

        def guarded(*args: Any, **kwargs: Any) -> Any:
            admitted = tool.admit(args, kwargs)
            if isinstance(admitted, Refusal):
                return admitted
            verdict, bound = admitted
            try:
                result = function(*bound.args, **bound.kwargs)
            except Exception as error:
                failure = tool.fail(verdict, error)
            else:
                return tool.release(verdict, result)
            raise failure  # out here, a masked error has no link to the first

        async def guarded_async(*args: Any, **kwargs: Any) -> Any:
            admitted = await in_thread(tool.admit, args, kwargs)
            if isinstance(admitted, Refusal):
                return admitted
            verdict, bound = admitted
            try:
                result = await function(*bound.args, **bound.kwargs)
            except Exception as error:
                failure = await in_thread(tool.fail, verdict, error)
            else:
                return await in_thread(tool.release, verdict, result)
            raise failure

        return functools.wraps(function)(guarded_async if inspect.iscoroutinefunction(function) else guarded)


class _Tool:
    """The steps before and after a guarded function runs."""

    def __init__(self, gate: Gate, function: Callable[..., Any], name: str, ignore: Collection[str]) -> None:
        self._gate, self._function, self._name, self._ignore = gate, function, name, ignore

    def admit(self, args: Any, kwargs: Any) -> tuple[Verdict, inspect.BoundArguments] | Refusal:
        try:
            arguments = Arguments(self._function, self._ignore, args, kwargs)
            asked = arguments.as_json()
        except Unfit as error:
            return refusal(Verdict(reason=f"the arguments cannot be judged: {error}"))
        verdict = self._gate.decide(tool=self._name, args=asked)
        if not verdict.runs:
            return refusal(verdict)
        try:
            return verdict, arguments.judged(asked if verdict.args is None else verdict.args)
        except Unfit as error:
            return self._abandon(verdict, f"the rewritten arguments do not fit the tool: {error}")

    def _abandon(self, verdict: Verdict, reason: str) -> Refusal:
        if verdict.finish:
            self._gate._finish(id=verdict.id, failed=True)
        return refusal(Verdict(id=verdict.id, reason=reason))

    def release(self, verdict: Verdict, result: Any) -> Any:
        if not verdict.finish:
            return result
        try:
            value = to_json(result)
        except Unfit as error:
            return self._abandon(verdict, f"the tool ran, but its result is withheld: {error}")
        released = self._gate._finish(id=verdict.id, result=value)
        if not released.runs:
            return refusal(released)
        if released.warning:
            text = released.result if isinstance(released.result, str) else json.dumps(released.result, ensure_ascii=False)
            return f"{text}\n\n{released.warning}"
        return released.result

    def fail(self, verdict: Verdict, error: Exception) -> Exception:
        """Frameworks show an exception's text to the model, so it is a result too."""
        if not verdict.finish:
            return error
        released = self._gate._finish(id=verdict.id, result=str(error), failed=True)
        if not released.runs:
            return ToolError(refusal(released))
        return error if released.result == str(error) else ToolError(released.result)
