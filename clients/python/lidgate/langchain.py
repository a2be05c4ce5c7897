"""Guard LangChain tools. Each is changed in place, so a list that is built again from the same tools is guarded too."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, get_type_hints

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException

from . import Gate, Refusal, ToolError

__all__ = ["evidence_tool", "guard_tools"]

_MARK = "_lidgate_gate"


class _Refused(ToolException):
    """LangChain turns this into a tool message whose status is error."""


def guard_tools(gate: Gate, tools: Iterable[BaseTool]) -> list[BaseTool]:
    """Guard the function inside each tool, under the tool's name, and return the same tools."""
    tools = list(tools)
    for tool in tools:
        if isinstance(tool, StructuredTool | Tool):
            slots = ["func", "coroutine"]
        else:  # the default _arun calls _run
            slots = ["_run"] + ["_arun"] * (type(tool)._arun is not BaseTool._arun)
        for slot in slots:
            function = getattr(tool, slot)
            if function is not None and getattr(function, _MARK, None) is not gate:
                object.__setattr__(tool, slot, _guard(gate, tool, function))
        tool.handle_tool_error = functools.partial(_answer, tool.handle_tool_error)
    return tools


def evidence_tool(gate: Gate) -> BaseTool:
    """Return a tool with which the model can submit evidence for a refusal."""

    def submit_evidence(id: str, evidence: dict[str, str | int]) -> str:
        """Submit the evidence that a refusal asked for, with that refusal's id."""
        verdict = gate.submit(id, evidence)
        return "The evidence is accepted. Repeat the same call." if verdict.runs else f"It is not accepted: {verdict.reason}"

    return StructuredTool.from_function(submit_evidence)


def _answer(before: Any, error: ToolException) -> str:
    """Hand a refusal to the model, and treat any other error as the tool did before."""
    if isinstance(error, _Refused) or before is True:
        return str(error)
    if not before:
        raise error
    return str(before(error) if callable(before) else before)


def _injected(tool: BaseTool, function: Callable[..., Any]) -> set[str]:
    """Name the parameters that LangChain fills in. One that the model can supply is never among them."""
    schema = tool.tool_call_schema
    visible = set(schema.get("properties", {}) if isinstance(schema, dict) else schema.model_fields)
    names = {"callbacks", "run_manager"}.intersection(inspect.signature(function).parameters) | set(tool._injected_args_keys)
    if tool.args_schema is not None and not isinstance(tool.args_schema, dict):
        names |= set(getattr(tool.args_schema, "model_fields", ()))
    try:
        hints = get_type_hints(function.func if isinstance(function, functools.partial) else function)
    except (NameError, TypeError):  # then LangChain finds no config parameter either
        hints = {}
    return (names | {name for name, hint in hints.items() if hint is RunnableConfig}) - visible


def _guard(gate: Gate, tool: BaseTool, function: Callable[..., Any]) -> Callable[..., Any]:
    guarded = gate.guard(function, name=tool.name, ignore=_injected(tool, function))

    def outcome(result: Any) -> Any:
        if isinstance(result, Refusal):
            raise _Refused(str(result))
        if tool.response_format != "content_and_artifact":
            return result
        return (result, None) if isinstance(result, str) else tuple(result)  # JSON has no tuples

    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            return outcome(guarded(*args, **kwargs))
        except ToolError as error:
            raise _Refused(str(error)) from None

    async def run_async(*args: Any, **kwargs: Any) -> Any:
        try:
            return outcome(await guarded(*args, **kwargs))
        except ToolError as error:
            raise _Refused(str(error)) from None

    wrapper = functools.wraps(function)(run_async if inspect.iscoroutinefunction(function) else run)
    setattr(wrapper, _MARK, gate)
    return wrapper
