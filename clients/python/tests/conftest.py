"""The tests run against a real service: the program that LIDGATE_TEST_BINARY names, or the one on PATH."""

import contextlib
import json
import os
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest
from lidgate import Gate


class Service:
    def __init__(self, folder: Path) -> None:
        self.program = os.environ.get("LIDGATE_TEST_BINARY", "lidgate")
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "LIDGATE_HOME": str(folder / "state")}
        self.env |= {"TRACKER": str(folder / "tracker.db"), "LIDGATE_POLICY": str(Path(__file__).with_name("policy.yaml"))}
        self.url = ""

    def run(self, line: str) -> str:
        return subprocess.check_output([self.program, *line.split()], env=self.env, text=True)

    def gate(self, flags: str) -> Gate:
        return Gate(self.url, self.run("token issue " + flags))

    def pending(self, count: int) -> list[str]:
        limit = time.monotonic() + 120
        while len(lines := self.run("approvals --json").splitlines()) != count:
            assert time.monotonic() < limit, lines
            time.sleep(0.05)
        return [json.loads(line)["id"] for line in lines]


@pytest.fixture(scope="session")
def service(tmp_path_factory: pytest.TempPathFactory):
    s = Service(tmp_path_factory.mktemp("service"))
    with contextlib.closing(sqlite3.connect(s.env["TRACKER"])) as db:
        db.executescript("create table tasks (id integer, late integer); insert into tasks values (1, 0), (2, 5), (3, 5)")
    with subprocess.Popen(
        [s.program, "serve", "--json", "--listen", "127.0.0.1:0"], env=s.env, stdout=subprocess.PIPE
    ) as process:
        try:
            s.url = json.loads(process.stdout.readline())["url"]
            yield s
        finally:
            process.terminate()


@pytest.fixture
def gate(service: Service) -> Gate:
    return service.gate("--agent helper --role support")
