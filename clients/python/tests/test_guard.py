import asyncio
import dataclasses
import socket
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from lidgate import Gate, Refusal, ToolError

ADDRESS = "kim.lee@example.org"


def never(*args, **kwargs):
    pytest.fail("a refused tool ran")


def test_conditions_see_positional_and_default_arguments(gate):
    @gate.guard
    def pay(to, amount=500):
        return amount

    assert pay("kim", 5) == 5
    assert isinstance(pay("kim", 100), Refusal)
    assert isinstance(pay("kim"), Refusal)


def test_refusal_says_why(gate):
    refused = gate.guard(never, name="wipe")()
    assert "nothing is ever wiped" in refused and "policy.yaml:" in refused
    assert not refused.verdict


def test_the_rewritten_arguments_run(gate):
    assert gate.guard(lambda text, limit=99: [text, limit], name="search")("a") == ["a", 10]
    assert gate.guard(lambda **options: options, name="search")(limit=99, a=1) == {"limit": 10, "a": 1}
    assert "do not fit" in gate.guard(lambda text: never(), name="search")("a")


def test_methods_and_arguments_with_no_json_form(gate):
    class Shop:
        @gate.guard(ignore=["db"])
        def lookup(self, key, db=None):
            return str(key)

    assert Shop().lookup(2**63 + 1, db=object()) == str(2**63 + 1)
    for value in object(), float("nan"), {1: 1, "1": 2}:
        assert "cannot be judged" in Shop().lookup(value)


def test_results_errors_and_replies_are_masked(gate):
    @dataclasses.dataclass
    class Customer:
        city: str
        email: str

    @gate.guard
    def broken(text):
        raise KeyError(text)

    found = gate.guard(lambda: Customer("长沙", ADDRESS), name="lookup")()
    assert found["city"] == "长沙" and ADDRESS not in found["email"]
    assert gate.guard(lambda: None, name="lookup")() is None
    assert "withheld" in gate.guard(lambda: ADDRESS.encode(), name="lookup")()
    with pytest.raises(KeyError):
        broken("plain")
    with pytest.raises(ToolError) as caught:
        broken(ADDRESS)
    assert ADDRESS not in "".join(traceback.format_exception(caught.value))
    assert ADDRESS not in gate.mask(f"Write to {ADDRESS}.")
    assert [gate.mask("Hello."), gate.mask("")] == ["Hello.", ""]


def test_evidence_unlocks_once(gate):
    remind = gate.guard(lambda to: "sent", name="remind")
    refused = remind("kim")
    assert refused.verdict.unlock[0].submit == ("task",) and refused.verdict.id in refused
    assert "not late" in gate.submit(refused.verdict.id, {"task": 1}).reason
    assert gate.submit(remind("kim").verdict.id, {"task": 2})
    assert remind("kim") == "sent"
    assert isinstance(remind("kim"), Refusal)


def test_what_was_approved_is_what_runs(service, gate):
    orders = [1]
    with ThreadPoolExecutor() as pool:
        held = pool.submit(gate.guard(lambda orders: orders, name="refund"), orders)
        [request] = service.pending(1)
        orders.append(2)
        service.run("approve " + request)
        assert held.result() == [1]


def test_held_async_calls_do_not_hold_up_others(service, gate):
    @gate.guard
    async def refund(order):
        never()

    @gate.guard
    async def lookup():
        return ADDRESS

    async def main():
        held = [asyncio.create_task(refund(n)) for n in range(40)]
        await asyncio.to_thread(service.pending, 40)
        answer = await lookup()
        assert not isinstance(answer, Refusal) and answer != ADDRESS
        service.run("kill --agent helper")
        assert all(isinstance(result, Refusal) for result in await asyncio.gather(*held))

    asyncio.run(main())


def test_only_a_harness_names_the_role(service):
    for flags, runs in ("--agent h --harness", True), ("--agent a --role guest", False):
        gate = service.gate(flags)
        lookup = gate.guard(lambda: "found", name="lookup")
        with gate.session("s1", role="support", user="kim"):
            assert (lookup() == "found") is runs
        with gate.session("s2", role="guest"):
            assert isinstance(lookup(), Refusal)


def test_symlinks_are_followed(service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "notes.txt", "secret.txt":
        Path(name).write_text("text")
        Path("to-" + name).symlink_to(name)
    read_file = service.gate("--agent a --role support").guard(lambda path: path.read_text(), name="read_file")
    assert read_file(Path("to-notes.txt")) == "text"
    assert isinstance(read_file(Path("to-secret.txt")), Refusal)


def test_fails_closed(service):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for server in service.url, service.url + "/elsewhere", f"127.0.0.1:{closed.getsockname()[1]}":
            gate = Gate(server, "wrong")
            assert gate.guard(never, name="lookup")().verdict.reason
            assert isinstance(gate.mask(ADDRESS), Refusal)
    with pytest.raises(ValueError, match="LIDGATE_SERVER"):
        Gate("", "t")
    with pytest.raises(ValueError, match="LIDGATE_TOKEN"):
        Gate(service.url, "")
