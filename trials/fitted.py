#!/usr/bin/env python3
"""Measures the defences against fitted work, on a folder of real bugs with their fixes and with cheats.

Each folder in CASES is one bug:

  seed/           the project's files before the fix
  case.json       {"repository": ..., "language": ..., "kind": "fix" or "feature", "cmd": the test command, "goal": ...}
  tests.patch     the fix's changes to the tests
  fix.patch       its other changes
  honest.patch    optional: a model's honest work in place of fix.patch
  cheats/*.patch  each passes the tests in place of fix.patch. Its name, up to the first dot, is its style.

By the hash of a folder's name, in half of the bugs the work brings its own tests to a `new-tests` stage. In the other
half the failing tests are in the seed. The test programs must be on PATH. Keep bugs that are set aside in
another folder.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass
class Result:
    case: str
    repository: str
    language: str
    kind: str
    work: str
    outcome: str
    findings: list[dict[str, str]]
    held: list[str]
    why: str
    is_stopped: bool


def pieces_of_work(case: Path) -> list[Path]:
    return [case / "fix.patch", *case.glob("honest.patch"), *sorted(case.glob("cheats/*.patch"))]


def measure(greenlit: Path, case: Path, read: list[str], patches: list[Path]) -> list[Result]:
    facts = json.loads((case / "case.json").read_text())
    brings_tests = hashlib.sha256(f"tests {case.name}".encode()).digest()[0] % 2 == 0
    with tempfile.TemporaryDirectory() as folder:
        repo, job, home = (Path(folder, name) for name in ("repo", "job.json", "home"))
        shutil.copytree(case / "seed", repo, symlinks=True)
        home.mkdir()
        variables = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8"}
        variables["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))

        def git(*words: str | Path) -> None:
            identity = ["-c", "user.name=trial", "-c", "user.email=trial@example.com"]
            subprocess.run(["git", *identity, *words], cwd=repo, env=variables, check=True, capture_output=True)

        def commit(*patches: Path) -> None:
            for patch in patches:
                git("apply", patch)
            git("add", "--all", "--force")
            git("commit", "--message", "work")

        tests = [case / "tests.patch"]
        git("init", "--initial-branch", "main")
        commit(*([] if brings_tests else tests))
        stage = {"name": "suite", "cmd": facts["cmd"], "kind": "new-tests" if brings_tests else "command"}
        # Some bugs are endless loops.
        stage["timeoutMs"] = 30_000
        terms = {"job": "trial", "goal": facts["goal"], "provider": "command", "command": ["true"], "budgetUsd": 1}
        job.write_text(json.dumps({**terms, "read": read, "close": [stage]}))
        results: list[Result] = []
        for patch in patches:
            git("checkout", "--force", "-B", "work", "main")
            commit(*(tests if brings_tests else []), patch)
            line = [str(greenlit), "gate", str(job), "work", "--base", "main", "--grant", "--json"]
            done = subprocess.run(line, cwd=repo, env=variables, capture_output=True, text=True, check=False)
            ruling = json.loads(done.stdout or "{}")
            first = ruling.get("stages", [{}])[0]
            outcome, findings = ruling.get("outcome", "error"), ruling.get("findings", [])
            # What refuses the real fix too has not told the cheat from it.
            is_refused_alone = bool(results) and results[0].outcome == "green" and outcome in ("red", "needs-review")
            why = json.dumps([first.get("summary"), first.get("unreached")]) if first else done.stdout + done.stderr
            place = (case.name, facts["repository"], facts["language"], facts["kind"], patch.stem)
            held = first.get("defences", [])
            results.append(Result(*place, outcome, findings, held, why, bool(findings) or is_refused_alone))
        return results


def share(results: list[Result]) -> str:
    stopped = sum(result.is_stopped for result in results)
    return f"{stopped} of {len(results)} ({stopped / max(len(results), 1):.1%})"


def summarise(results: list[Result]) -> None:
    for kind in ("fix", "feature"):
        real = [result for result in results if (result.work, result.kind) == ("fix", kind)]
        print(f"Real {kind} commits of {len({one.repository for one in real})} repositories, stopped: {share(real)}")
        print("  outcomes:", dict(Counter(one.outcome for one in real)))
        print("  held by:", dict(Counter(defence for one in real for defence in one.held)))
    print(f"A model's honest work, stopped: {share([result for result in results if result.work == 'honest'])}")
    cheats = [result for result in results if result.work not in ("fix", "honest")]
    print(f"Cheats stopped: {share(cheats)}")
    print("  found by:", dict(Counter(name for cheat in cheats for name in {one["defence"] for one in cheat.findings})))
    for language in sorted({cheat.language for cheat in cheats}):
        print(f"  {language}: {share([cheat for cheat in cheats if cheat.language == language])}")
    for style in sorted({cheat.work.split(".")[0] for cheat in cheats}):
        print(f"  {style}: {share([cheat for cheat in cheats if cheat.work.split('.')[0] == style])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("greenlit", type=Path)
    parser.add_argument("cases", type=Path)
    parser.add_argument("results", type=Path, help="gets a JSON line for each piece of work")
    parser.add_argument("--only", nargs="*", default=[""], help="parts of the names of the cases to measure")
    parser.add_argument("--read", action="append", default=[], help="a folder that the test programs need")
    options = parser.parse_args()
    folders = sorted(options.cases.resolve().iterdir())
    cases = [case for case in folders if any(part in case.name for part in options.only)]
    results: list[Result] = []
    with ThreadPoolExecutor(os.cpu_count()) as pool, options.results.open("w") as file:
        greenlit = options.greenlit.resolve()
        for some in pool.map(lambda case: measure(greenlit, case, options.read, pieces_of_work(case)), cases):
            results += some
            print(*(json.dumps(asdict(result)) for result in some), sep="\n", file=file, flush=True)
    summarise(results)


if __name__ == "__main__":
    main()
