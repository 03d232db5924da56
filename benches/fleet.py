"""Measures a fleet on this one machine: how its throughput grows, and what each run costs its owner."""

from __future__ import annotations

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from world import FIX, TOOLS, World, free_port, size_of, table, wait_until

SLEEP_SECONDS = 5
RUNS_A_MACHINE = 6
JOBS = 100
WINDOW_SECONDS = 30


def cpu_seconds(process: subprocess.Popen[bytes]) -> float:
    """With that of the programs which it has waited for."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def held(process: subprocess.Popen[bytes]) -> tuple[int, int]:
    """Its memory in bytes, and its open files."""
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE"), len(os.listdir(f"/proc/{process.pid}/fd"))


class Fleet:
    def __init__(self, binary: Path, stack: ExitStack) -> None:
        self.binary, self.stack = binary, stack
        self.root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.owner, port = World(binary, self.root / "owner"), str(free_port())
        self.address, self.route = f"127.0.0.1:{port}", f"127.0.0.1:{free_port()}"
        program = TOOLS / "fleet/conda/bin/temporal"
        self.temporal = self.keep(self.owner, [program, "server", "start-dev", "--headless", "--port", port], "temporal")
        count: list[str | Path] = [program, "workflow", "count", "--address", self.address]
        wait_until("Temporal is up", lambda: "Total" in self.owner.run(*count, status=None))
        self.machines = 0

    def keep(self, world: World, argv: list[str | Path], log: str) -> subprocess.Popen[bytes]:
        process = world.start(argv, log)
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process

    def serve(self) -> subprocess.Popen[bytes]:
        args = ["serve", "--port", "0", "--temporal", self.address, "--fleet-listen", self.route]
        serving = self.keep(self.owner, [self.binary, *args], "serve")
        wait_until("it serves", lambda: "url" in self.owner.greenlit("panel", status=None))
        return serving

    def add_machine(self, slots: int) -> None:
        self.machines += 1
        machine = World(self.binary, self.root / f"machine-{self.machines}")
        key = machine.greenlit(*self.owner.greenlit("fleet", "invite", self.route)["command"].split()[1:])["key"]
        self.owner.greenlit("fleet", "trust", machine.root.name, key)
        self.keep(machine, [self.binary, "fleet", "work", "--temporal", self.address, "--slots", str(slots)], "work")
        wait_until("it works", lambda: "Working as" in (machine.root / "work.log").read_text())

    def runs_a_minute(self, job: Path, count: int) -> float:
        began = time.monotonic()
        runs = [self.owner.start([self.binary, "run", job], "run") for _ in range(count)]
        if any(run.wait() for run in runs):
            raise SystemExit((self.owner.root / "run.log").read_text())
        return count / (time.monotonic() - began) * 60

    def count(self, sql: str) -> int:
        with closing(sqlite3.connect(self.owner.state / "tasks.db", timeout=60)) as store:
            return int(store.execute(sql).fetchone()[0])


def throughput(binary: Path) -> str:
    rates: dict[int, float] = {}
    with ExitStack() as stack:
        fleet = Fleet(binary, stack)
        job = fleet.owner.sign_job(f"sleep {SLEEP_SECONDS}; {FIX}")
        fleet.serve()
        for machines in (1, 8):
            while fleet.machines < machines:
                fleet.add_machine(1)
            # So that each has its copy of the repository, and a warm workspace.
            fleet.runs_a_minute(job, machines)
            rates[machines] = fleet.runs_a_minute(job, machines * RUNS_A_MACHINE)
    rows = [[str(machines), f"{rate:.1f}", f"{rate / rates[1]:.2f}×"] for machines, rate in rates.items()]
    return table(["Fleet processes", "Runs a minute", "Throughput"], rows)


def costs(binary: Path) -> str:
    with ExitStack() as stack:
        fleet = Fleet(binary, stack)
        owner, latch = fleet.owner, fleet.root / "latch"
        latch.mkdir()
        owner.greenlit("team", "set", "ci", "none")
        serving = fleet.serve()
        fleet.add_machine(JOBS)

        def meters() -> list[float]:
            return [cpu_seconds(serving), cpu_seconds(fleet.temporal)]

        def rates() -> list[float]:
            before = meters()
            time.sleep(WINDOW_SECONDS)
            return [(now - then) / WINDOW_SECONDS for now, then in zip(meters(), before)]

        def at_work() -> int:
            return sum("turn-started" in file.read_text() for file in owner.state.glob("runs/*/journal.jsonl"))

        idle, (idle_bytes, idle_files), disk = rates(), held(serving), size_of(owner.state) + size_of(owner.repo)
        before, began = meters(), time.monotonic()
        for number in range(JOBS):
            more = {"job": f"job-{number}", "cadence": {"unit": "day", "every": 1}, "read": [str(latch)]}
            job = owner.write_job(f"until [ -e {latch}/open ]; do sleep 2; done; {FIX}", more=more)
            owner.greenlit("job", "add", job, "--yes")
        wait_until("all are at work", lambda: at_work() == JOBS, 1)
        time.sleep(5)
        waited, busy, (busy_bytes, busy_files) = meters(), rates(), held(serving)
        waited = [now - then for now, then in zip(meters(), waited)]
        (latch / "open").touch()
        done = "SELECT count(*) FROM schedule WHERE body ->> '$.proposal' IS NOT NULL AND body ->> '$.run' IS NULL"
        wait_until("each has its pull request", lambda: fleet.count(done) == JOBS, 1)
        working = time.monotonic() - began - WINDOW_SECONDS
        whole = [(now - then - wait - rate * working) / JOBS for now, then, wait, rate in zip(meters(), before, waited, idle)]
        standing = [(one - other) / JOBS for one, other in zip(busy, idle)]
        rows = [
            ["Processor time for a run, from its start to its pull request", *(f"{cost * 1000:.0f} ms" for cost in whole)],
            ["Processor time for each second that it is in flight", *(f"{cost * 1000:.2f} ms" for cost in standing)],
            ["Memory while it is in flight", f"{(busy_bytes - idle_bytes) / JOBS / 1024:.0f} KiB", ""],
            ["Open files while it is in flight", f"{(busy_files - idle_files) / JOBS:.1f}", ""],
            ["Disk that it leaves used", f"{(size_of(owner.state) + size_of(owner.repo) - disk) / JOBS / 1024:.0f} KiB", ""],
        ]
    return table(["For each run", "The owner", "Temporal"], rows)


if __name__ == "__main__":
    for measure in (throughput, costs):
        print(measure(Path(sys.argv[1]).resolve()), flush=True)
