import asyncio
import re
from typing import Annotated

import pytest
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, Tool, ToolException, tool
from lidgate.langchain import evidence_tool, guard_tools

ADDRESS = "kim.lee@example.org"


def call(**args):
    return {"type": "tool_call", "id": "call-1", "name": "any", "args": args}


def test_allowed_and_denied(gate):
    ran = []

    @tool
    def lookup(order: int, config: RunnableConfig, db: Annotated[object, InjectedToolArg]) -> str:
        """Find an order."""
        return f"order {order} of {ADDRESS}"

    @tool
    def wipe(table: str) -> None:
        """Empty a table."""
        ran.append(table)

    schema = lookup.tool_call_schema.model_json_schema()
    guard_tools(gate, [lookup, wipe])  # the list that it returns is not needed
    assert lookup.tool_call_schema.model_json_schema() == schema
    found = lookup.invoke(call(order=7, db=object()))
    assert found.status == "success" and "order 7" in found.content and ADDRESS not in found.content
    for refused in wipe.invoke(call(table="t")), asyncio.run(wipe.model_copy().ainvoke(call(table="t"))):
        assert (refused.status, refused.tool_call_id) == ("error", "call-1")
        assert "nothing is ever wiped" in refused.content
    with pytest.raises(ToolException):
        wipe.func("t")
    assert not ran


def test_every_sort_of_tool_is_judged_once(gate, monkeypatch):
    class Pay(BaseTool):
        name: str = "pay"
        description: str = "Pay."

        def _run(self, amount: int, run_manager=None) -> str:
            return "paid"

    @tool("pay", response_format="content_and_artifact")
    async def pay_async(amount: int) -> tuple[str, int]:
        """Pay."""
        return "paid", amount

    asked, decide = [], gate.decide
    monkeypatch.setattr(gate, "decide", lambda **action: asked.append(action["args"]) or decide(**action))
    for pay in guard_tools(gate, guard_tools(gate, [Pay(), pay_async, Tool("pay", lambda amount: "paid", "Pay.")])):
        assert asyncio.run(pay.ainvoke(call(amount=5))).content == "paid"
        assert asyncio.run(pay.ainvoke(call(amount=500))).status == "error"
    assert asked == [{"amount": 5}, {"amount": 500}] * 3


def test_other_errors_are_handled_as_before(gate):
    def broken(text: str) -> str:
        """Fail."""
        raise ToolException(text)

    raising, handling = tool(broken), tool(broken)
    handling.handle_tool_error = "try later"
    guard_tools(gate, [raising, handling])
    with pytest.raises(ToolException, match="no luck"):
        raising.invoke("no luck")
    assert handling.invoke("no luck") == "try later"
    assert ADDRESS not in raising.invoke(ADDRESS)


def test_the_model_submits_evidence(gate):
    [remind] = guard_tools(gate, [Tool("remind", lambda to: "sent", "Remind.")])
    refusal_id = re.search(r"the id (\S+),", remind.invoke("lee"))[1]
    assert "is accepted" in evidence_tool(gate).invoke({"id": refusal_id, "evidence": {"task": 3}})
    assert remind.invoke("lee") == "sent"
