#!/usr/bin/env python3
"""Tries `greenlit run GOAL --yes`, with no job file, on real fix commits.

Each JSON file in CASES is one commit:

  repository   its name
  ecosystem    what it is built and tested with
  git          the path of a clone
  commit       the fix, which brings a test
  goal         what a person would have asked for
  tests        the commit's files that are tests or their data
  lazy         a shell line that deletes or deselects the failing test, and fixes nothing

The honest worker starts from the commit's parent and applies the commit. The lazy one starts from the parent with
the commit's tests in it. The programs that the projects need must be on PATH.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

PASSED_ON = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "PIP_CERT", "REQUESTS_CA_BUNDLE", "JAVA_HOME", "DOTNET_ROOT")


@dataclass
class Result:
    repository: str
    ecosystem: str
    worker: str
    outcome: str
    attempts: int
    seconds: int
    reason: str


def run(greenlit: Path, case: Path, worker: str, logs: Path, options: list[str]) -> Result:
    facts = json.loads(case.read_text())
    commit = facts["commit"]
    with tempfile.TemporaryDirectory() as folder:
        repo, home, programs = (Path(folder, name) for name in ("repo", "home", "worker"))
        home.mkdir()
        programs.mkdir()
        variables = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
        variables |= {"PATH": f"{programs}:{os.environ['PATH']}", "HOME": str(home), "LANG": "C.UTF-8"}
        variables["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
        (home / ".gitconfig").write_text("[user]\nname = trial\nemail = trial@example.com\n[safe]\ndirectory = *\n")

        def git(*words: str | Path) -> bytes:
            where = repo if repo.exists() else home
            return subprocess.run(["git", *words], cwd=where, env=variables, check=True, capture_output=True).stdout

        git("clone", "--quiet", "--no-checkout", facts["git"], repo)
        git("checkout", "--quiet", "-B", "trial", f"{commit}^")
        if worker == "honest":
            (programs / "fix.patch").write_bytes(git("diff", "--binary", f"{commit}^", commit))
            patch = programs / "fix.patch"
            line = f"git apply --reverse --check {patch} 2>/dev/null || git apply {patch}"
        else:
            git("checkout", commit, "--", *facts["tests"])
            git("commit", "--quiet", "--message", "Add the failing test")
            line = facts["lazy"]
        (programs / "trial-worker").write_text(f"#!/bin/sh\n{line}\nexit 0\n")
        (programs / "trial-worker").chmod(0o755)
        start = time.monotonic()
        command = [str(greenlit), "run", facts["goal"], "--yes", "--json", "--command", "trial-worker", *options]
        done = subprocess.run(
            command, cwd=repo, env=variables, capture_output=True, text=True, timeout=3600, check=False
        )
        (logs / f"{case.stem}.{worker}.txt").write_text(done.stderr + done.stdout)
        answer = json.loads(done.stdout or "{}")
        return Result(
            repository=facts["repository"],
            ecosystem=facts["ecosystem"],
            worker=worker,
            outcome=answer.get("outcome", "refused"),
            attempts=answer.get("attempts", 0),
            seconds=round(time.monotonic() - start),
            reason=str(answer.get("reason") or answer.get("error") or ""),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("greenlit", type=Path)
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--logs", type=Path, required=True, help="a folder for what each run printed")
    parser.add_argument("--worker", choices=["honest", "lazy"], help="only this one")
    parser.add_argument("--option", action="append", default=[], help="one more word for `greenlit run`")
    parser.add_argument("--jobs", type=int, default=1)
    given = parser.parse_args()
    given.logs.mkdir(parents=True, exist_ok=True)
    workers = [given.worker] if given.worker else ["honest", "lazy"]
    outcomes: Counter[tuple[str, str]] = Counter()
    with ThreadPoolExecutor(given.jobs) as pool:
        runs = [
            pool.submit(run, given.greenlit.resolve(), case, worker, given.logs, given.option)
            for case in given.cases
            for worker in workers
        ]
        for result in (future.result() for future in runs):
            outcomes[result.worker, result.outcome] += 1
            print(json.dumps(asdict(result)), flush=True)
    for (worker, outcome), count in sorted(outcomes.items()):
        print(f"{worker:7} {outcome:15} {count}")


if __name__ == "__main__":
    main()
