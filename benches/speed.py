"""Measures what greenlit costs around an attempt. Each figure is a ratio of two medians, whose samples take turns."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from world import FIX, TOOLS, World, table

# The stamp makes each candidate a new tree, so that no stored result stands in for its gate.
INSTANT = f"date +%s.%N >src/stamp; {FIX}"
CRATE = "globset-0.4.*"
# A line of the crate, and the same with a fault that its tests find.
SOUND, FAULTY = 'literal_separator: false,', 'literal_separator: true,'
BUSY = "    until = time.process_time() + 0.03\n    while time.process_time() < until:\n        pass\n"

Sample = Callable[[], tuple[float, ...]]


@dataclass
class Row:
    work: str
    beside: str
    ours: float
    theirs: float
    target: float
    unit: str = "s"

    def cells(self) -> list[str]:
        ratio, (ours, theirs) = self.ours / self.theirs, (f"{one:.3g} {self.unit}" for one in (self.ours, self.theirs))
        verdict = f"{self.target:g}×" + ("" if ratio <= self.target else ", missed")
        return [self.work, ours, self.beside, theirs, f"{ratio:.2f}×", verdict]


def medians(rounds: int, *samples: Sample) -> list[list[float]]:
    """The first round only warms up."""
    taken = [[sample() for sample in samples] for _ in range(rounds + 1)][1:]
    return [[statistics.median(values) for values in zip(*each)] for each in zip(*taken)]


def timed(world: World, *argv: str | Path, status: int = 0) -> tuple[float, float]:
    """Seconds, and the MB of its largest process."""
    record, began = world.root / "memory", time.perf_counter()
    world.run("/usr/bin/time", "-q", "-f", "%M", "-o", record, *argv, status=status)
    return time.perf_counter() - began, int(record.read_text()) / 1024


def attempt(world: World, job: Path, outcome: str = "green") -> tuple[float, float, float]:
    """The seconds from the command's start to the worker's, from the worker's end to the verdict, and of the gate."""
    began = time.time()
    run = world.greenlit("run", job, status=None)
    if run["outcome"] != outcome or any(stage["cached"] for stage in run["stages"]):
        raise SystemExit(f"expected a fresh {outcome}: {run}")
    at = {entry["type"]: datetime.fromisoformat(entry["at"]).timestamp() for entry in world.journal(run["run"])}
    worker = float(world.sh(f"git show {run['candidate']}:src/stamp"))
    return worker - began, at["judged"] - at["turn-ended"], at["judged"] - at["frozen"]


def tiny(new: Callable[[], World]) -> Iterator[Row]:
    ours, theirs = new(), new()
    job = ours.sign_job(INSTANT)
    result = {"type": "result", "result": "Done.", "usage": {"input_tokens": 1, "output_tokens": 1}}
    (theirs.bin / "claude").write_text(f"#!/bin/sh\n{INSTANT}; echo '{json.dumps(result)}'\n")
    (theirs.bin / "claude").chmod(0o755)
    theirs.tools("node", "which")
    ralphy = TOOLS / "bench/node_modules/.bin/ralphy"
    one, other = medians(21, lambda: timed(ours, ours.binary, "run", job), lambda: timed(theirs, ralphy, "fix it"))
    theirs.sh("test -s src/stamp")
    yield Row("A whole repeat run, in a tiny repository", "`ralphy-cli`", one[0], other[0], 0.5)
    yield Row("Its memory", "`ralphy-cli`", one[1], other[1], 0.3, "MB")


def with_files(world: World, count: int) -> Path:
    for number in range(count):
        file = world.repo / f"lib/part{number // 2500}/module{number // 50 % 50}/file{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"VALUE = {number}\n" * 20)
    # git looks at the content of a file that is as new as its index.
    world.sh("git add -A; git commit -qm files; git gc -q; sleep 2; git status -s")
    return world.sign_job(INSTANT)


def files(new: Callable[[], World]) -> Iterator[Row]:
    large, small = new(), new()
    job, small_job = with_files(large, 50_000), with_files(small, 5_000)

    def worktree() -> tuple[float, ...]:
        taken = timed(large, "git", "worktree", "add", "-q", "--detach", "../worktree")
        large.sh("git worktree remove --force ../worktree")
        os.sync()
        return taken

    samples = [lambda: attempt(large, job), lambda: attempt(small, small_job), lambda: timed(large, "git", "status")]
    ours, tenth, status, added = medians(7, *samples, worktree)
    yield Row("50,000 files: a repeat run, until the worker starts", "`git worktree add`", ours[0], added[0], 0.3)
    yield Row("50,000 files: one attempt's freeze and gate, without overlays", "`git status`", ours[1], status[0], 6)
    yield Row("50,000 files: both of those", "5,000 files", sum(ours[:2]), sum(tenth[:2]), 10)


def crate(new: Callable[[], World]) -> Iterator[Row]:
    world, cargo_home = new(), Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
    shutil.copytree(max(cargo_home.glob(f"registry/src/*/{CRATE}")), world.repo, dirs_exist_ok=True)
    subprocess.run(["cargo", "fetch", "--quiet"], cwd=world.repo, check=True)
    toolchain = subprocess.run(["rustc", "--print", "sysroot"], capture_output=True, text=True, check=True).stdout.strip()
    world.tools("cc", "ld", "as", "wc", "basename", "sort", "find", "readlink", "chmod", "ln")
    world.env |= {"PATH": f"{world.bin}:{toolchain}/bin", "CARGO_HOME": str(cargo_home)}
    world.sh(f"sed -i 's/{SOUND}/{FAULTY}/' src/glob.rs; echo target >.gitignore; git add -A; git commit -qm crate")
    for outcome, line, target in [("escalated", FAULTY, 1.2), ("green", SOUND, 2.3)]:
        edit = f'date +%s.%N >src/stamp; sed -i "s|{FAULTY}|{line} // $(date +%N)|" src/glob.rs'
        job = world.sign_job(edit, "cargo test --offline", {"maxAttempts": 1})

        def by_hand(*more: str, edit: str = edit, status: int = 0 if line == SOUND else 101) -> tuple[float, ...]:
            world.sh(edit)
            taken = timed(world, "cargo", "test", "--offline", *more, status=status)
            world.sh("git checkout -q .; rm src/stamp")
            return taken

        def at_the_gate(job: Path = job, outcome: str = outcome) -> tuple[float, ...]:
            return attempt(world, job, outcome)

        ours, theirs, whole = medians(7, at_the_gate, by_hand, partial(by_hand, "--no-fail-fast"))
        work = f"`globset`: the gate after a one-line edit, {'green' if line == SOUND else 'red'}"
        yield Row(work, "`cargo test`", ours[2], theirs[0], target)
        if line == FAULTY:
            yield Row("The same", "`cargo test --no-fail-fast`", ours[2], whole[0], target)


def slow_suite(world: World) -> None:
    """40 modules of 10 tests, each of which computes for about 30 ms. One module has a fault that no test finds."""
    (world.repo / "tests").mkdir()
    (world.repo / "pytest.ini").write_text("[pytest]\npythonpath = src\n")
    (world.repo / ".gitignore").write_text("__pycache__/\n.pytest_cache/\n")
    for part in range(40):
        (world.repo / f"src/part{part}.py").write_text(f"def mean{part}(values):\n    return sum(values) // len(values)\n")
        test = f"\n\ndef test_mean{part}_of_{{0}}():\n{BUSY}    assert mean{part}([{{0}}, {{0}}]) == {{0}}\n"
        cases = "".join(test.format(number) for number in range(10))
        (world.repo / f"tests/test_part{part}.py").write_text(f"import time\n\nfrom part{part} import mean{part}\n{cases}")
    world.env["PATH"] += f":{TOOLS / 'python/bin'}"
    world.sh("git add -A; git commit -qm suite")


def fix(new: Callable[[], World]) -> Iterator[Row]:
    test = r"printf '\n\ndef test_of_two():\n    assert mean7([1, 2]) == 1.5\n' >>tests/test_part7.py"
    worker = shlex.join(["sh", "-c", f"sed -i 's|//|/|' src/part7.py; {test}"])

    def both() -> tuple[float, ...]:
        world = new()
        slow_suite(world)
        alone, began = timed(world, "pytest", "-q")[0], time.perf_counter()
        goal = ["run", "mean7 rounds down", "--yes", "--check", "pytest -q", "--setup", "", "--command", worker]
        held = set(world.greenlit(*goal)["stages"][0]["defences"])
        if not held >= {"guarded-run", "census", "canary", "neighbours", "wrong-answers", "real-test"}:
            raise SystemExit(f"some defences did not hold it: {held}")
        return time.perf_counter() - began, alone

    [[ours, theirs]] = medians(3, both)
    yield Row("A whole fix with a new test, from a goal and a green suite", "That suite, once", ours, theirs, 3)


def candidates(new: Callable[[], World]) -> Iterator[Row]:
    def running(*options: str) -> Sample:
        def sample() -> tuple[float, float]:
            world = new()
            return timed(world, world.binary, "run", world.sign_job(f"sleep 2; {INSTANT}"), *options)

        return sample

    first, ranked, one = medians(3, running("--best-of", "4"), running("--best-of", "4", "--rank"), running())
    yield Row("Best of 4, each a 2-second worker, until the first green", "One run", first[0], one[0], 1.5)
    yield Row("Best of 4, until all are ranked", "One run", ranked[0], one[0], 1.5)


def project(world: World, items: int, seconds: int) -> tuple[float]:
    world.write_job(f"sleep {seconds}; echo ok >src/$GREENLIT_ITEM", "test -e src/answer")
    lines = "".join(f"- [ ] item{number}: Write file {number}\n" for number in range(items))
    plan = world.root / "plan.md"
    plan.write_text(f"---\nid: p\njob: fix.json\nparallel: 8\n---\n## Round 1\n{lines}")
    world.greenlit("team", "set", "ci", "none")
    world.greenlit("project", "sign", plan, "--yes")
    taken = timed(world, world.binary, "project", "run", plan)[0]
    if len(world.sh("git ls-tree greenlit/project/p:src").splitlines()) != items + 1:
        raise SystemExit("not every item was merged")
    return (taken,)


def items(new: Callable[[], World]) -> Iterator[Row]:
    [[ours]] = medians(3, lambda: project(new(), 32, 2))
    yield Row("32 items, each a 2-second worker, 8 at once, until all are merged", "The ideal", ours, 8, 1.5)
    [many], [few] = medians(1, lambda: project(new(), 160, 0), lambda: project(new(), 16, 0))
    yield Row("A project of 160 items", "16 items", many, few, 10)


def output(new: Callable[[], World]) -> Iterator[Row]:
    def printing(size: str) -> Sample:
        world = new()
        job = world.sign_job(f"yes 'a line of output, about as long as a compiler makes them' | head -c {size}; {INSTANT}")
        return lambda: timed(world, world.binary, "run", job)

    much, little = medians(3, printing("1G"), printing("1M"))
    yield Row("A worker that prints 1 GB", "1 MB", much[1], little[1], 1.2, "MB")


def with_runs(world: World, count: int) -> World:
    """Ten wait at their doors. The others are copies of one that was rejected, an hour apart."""
    job = world.sign_job(INSTANT)
    first = world.greenlit("run", job)["run"]
    world.greenlit("reject", first, "-m", "no")
    text, started = (world.state / "runs" / first / "journal.jsonl").read_text(), world.journal(first)[0]["at"]
    for number in range(1, count - 10):
        folder, then = world.state / "runs" / f"{number:010x}", datetime.fromisoformat(started) - timedelta(hours=number)
        folder.mkdir()
        copy = text.replace(first, folder.name).replace(started, then.strftime("%Y-%m-%dT%H:%M:%SZ"), 1)
        (folder / "journal.jsonl").write_text(copy)
    for index in world.state.glob("greenlit.db*"):
        index.unlink()
    for _ in range(10):
        world.greenlit("run", job)
    if len(world.greenlit("runs", "--limit", str(count))) != count:
        raise SystemExit("some runs are not listed")
    return world


def stored(new: Callable[[], World]) -> Iterator[Row]:
    many, few = with_runs(new(), 100_000), with_runs(new(), 100)
    for command in ("runs", "inbox"):

        def ask(world: World, command: str = command) -> Sample:
            return lambda: timed(world, world.binary, command)

        ours, theirs = medians(11, ask(many), ask(few))
        yield Row(f"`{command}`, with 100,000 runs stored", "100 runs", ours[0], theirs[0], 2)


def tests(new: Callable[[], World]) -> Iterator[Row]:
    def suite(count: int) -> Sample:
        world = new()
        cases = f"seq {count} | sed 's|.*|<testcase classname=\"suite\" name=\"test_&\"/>|'"
        cmd = f"{{ echo '<testsuite>'; {cases}; echo '</testsuite>'; }} >report.xml; grep -qx 42 src/answer"
        job = world.sign_job(INSTANT, more={"close": [{"name": "suite", "cmd": cmd, "report": "report.xml"}]})
        return lambda: timed(world, world.binary, "run", job)

    many, few = medians(5, suite(100_000), suite(10_000))
    yield Row("A run whose suite reports 100,000 tests", "10,000 tests", many[0], few[0], 10)


def events(new: Callable[[], World]) -> Iterator[Row]:
    def watching(count: int) -> Sample:
        world = new()
        run = world.greenlit("run", world.sign_job(INSTANT))["run"]
        entries = world.journal(run)
        at = next(number for number, entry in enumerate(entries) if entry["type"] == "turn-ended")
        head: dict[str, Any] = {key: entries[at][key] for key in ("v", "seq", "at", "elapsedMs")}
        entries[at:at] = [head | {"type": "progress", "text": f"line {number}"} for number in range(count)]
        lines = (json.dumps(entry | {"seq": seq}, separators=(",", ":")) for seq, entry in enumerate(entries, 1))
        (world.state / "runs" / run / "journal.jsonl").write_text("\n".join(lines) + "\n")
        return lambda: timed(world, world.binary, "watch", run)

    many, few = medians(5, watching(200_000), watching(20_000))
    yield Row("`watch` of a journal with 200,000 events", "20,000 events", many[0], few[0], 10)


def main(binary: Path, names: list[str]) -> None:
    rows: list[Row] = []
    for measure in (tiny, files, crate, fix, candidates, items, output, stored, tests, events):
        if measure.__name__ in names or not names:
            with tempfile.TemporaryDirectory() as root:
                for row in measure(lambda: World(binary, Path(tempfile.mkdtemp(dir=root)))):
                    print(*row.cells(), sep="  ", file=sys.stderr, flush=True)
                    rows.append(row)
    rows.sort(key=lambda row: row.target == 10)
    print(table(["Work", "Takes", "Beside", "Takes", "Ratio", "Target"], [row.cells() for row in rows]))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
