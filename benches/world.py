"""A user of greenlit in a temporary folder, with nothing of this machine's but its programs."""

from __future__ import annotations

import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

PROGRAMS = "sh git bwrap cat cp cut date dirname env grep head ls mkdir mv rm sed seq sleep tail touch tr uname yes"
TOOLS = Path(__file__).resolve().parent.parent / ".tools"
CHECK = "grep -qx 42 src/answer"
FIX = "echo 42 >src/answer"


class World:
    def __init__(self, binary: Path, root: Path) -> None:
        self.binary, self.root = binary, root
        self.repo, self.home, self.state, self.bin = (root / name for name in ("repo", "home", "state", "bin"))
        for folder in (self.repo / "src", self.home, self.bin):
            folder.mkdir(parents=True)
        self.tools(*PROGRAMS.split())
        self.env = {"HOME": str(self.home), "GREENLIT_HOME": str(self.state), "PATH": str(self.bin), "LANG": "C.UTF-8"}
        self.env["GIT_CONFIG_NOSYSTEM"] = "1"
        (self.home / ".gitconfig").write_text("[user]\nname = A User\nemail = user@example.test\n[gc]\nauto = 0\n")
        self.sh("git init -q -b main; echo 0 >src/answer; git add -A; git commit -qm first")

    def tools(self, *programs: str) -> None:
        for program in programs:
            found = shutil.which(program)
            if found is None:
                raise SystemExit(f"`{program}` is missing; run scripts/install-tools")
            (self.bin / program).symlink_to(found)

    def run(self, *argv: str | Path, status: int | None = 0) -> str:
        done = subprocess.run(
            argv, cwd=self.repo, env=self.env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )
        if status is not None and done.returncode != status:
            raise SystemExit(f"{argv} ended with {done.returncode}\n{done.stdout}{done.stderr}")
        return done.stdout

    def sh(self, line: str) -> str:
        return self.run("/bin/sh", "-ec", line).strip()

    def greenlit(self, *args: str | Path, status: int | None = 0) -> Any:
        return json.loads(self.run(self.binary, *args, "--json", status=status))

    def start(self, argv: Sequence[str | Path], log: str) -> subprocess.Popen[bytes]:
        with (self.root / f"{log}.log").open("ab") as to:
            return subprocess.Popen(argv, cwd=self.repo, env=self.env, stdin=subprocess.DEVNULL, stdout=to, stderr=to)

    def write_job(self, worker: str, check: str = CHECK, more: Mapping[str, object] | None = None) -> Path:
        job: dict[str, object] = {"schema": "job-v1", "job": "fix", "goal": "Make the check pass.", "budgetUsd": 1}
        job |= {"provider": "command", "command": ["sh", "-c", worker], "close": [{"name": "suite", "cmd": check}]}
        job |= more or {}
        file = self.root / f"{job['job']}.json"
        file.write_text(json.dumps(job))
        return file

    def sign_job(self, worker: str, check: str = CHECK, more: Mapping[str, object] | None = None) -> Path:
        file = self.write_job(worker, check, more)
        self.greenlit("sign", file, "--yes")
        return file

    def journal(self, run: str) -> list[Any]:
        return [json.loads(line) for line in (self.state / "runs" / run / "journal.jsonl").read_text().splitlines()]


def wait_until(what: str, is_so: Callable[[], object], pause: float = 0.2) -> None:
    deadline = time.monotonic() + 600
    while not is_so():
        if time.monotonic() > deadline:
            raise SystemExit(f"gave up waiting until {what}")
        time.sleep(pause)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def size_of(folder: Path) -> int:
    return sum(os.lstat(Path(at, name)).st_size for at, _, names in os.walk(folder) for name in names)


def table(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [titles, ["---"] * len(titles), *rows]).replace(" --- ", "---")
