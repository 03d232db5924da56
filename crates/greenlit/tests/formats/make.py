"""Has a build of greenlit fill a state folder, and keeps that with what the build said of it: make.py BINARY NAME.

Every later build must say the same. Make one for each release that changes a format, and never make one again.
The keys in it are made for it, and sign nothing else.
"""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

# A state folder knows a repository by its path, so the test unpacks it at the same one.
ROOT = Path("/tmp/greenlit-formats")
PROGRAMS = ["sh", "git", "bwrap", "cat", "dirname", "env", "grep", "sed", "tail"]
WORKER = """prompt=$(cat); echo 'GREENLIT_RULE: The answer is in src/answer.'
case $prompt in *"Write src/"*) echo ok >src/${GREENLIT_ITEM:-task};; esac; echo 42 >src/answer"""
PLAN = """---
id: p
job: fix.json
autoAdvance: off
---
## Round 1
- [ ] a: Write src/a
  - check: `grep -q ok src/a`
## Round 2
- [ ] b: Write src/b
"""
ENV = {"HOME": f"{ROOT}/home", "GREENLIT_HOME": f"{ROOT}/state", "PATH": f"{ROOT}/bin", "TZ": "UTC"}


def call(*argv: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(argv, cwd=ROOT / "repo", env=ENV, input="", capture_output=True, text=True, check=False)


def greenlit(*args: str) -> Any:
    done = call("greenlit", "--json", *args)
    answer = json.loads(done.stdout)
    if isinstance(answer, dict) and "error" in answer and "outcome" not in answer:
        raise SystemExit(f"{args}: {done.stderr}")
    return answer


def sign(name: str, **more: object) -> str:
    close = [{"name": "suite", "cmd": "sh check.sh"}, {"name": "unseen", "cmd": "sh unseen.sh", "holdout": "held"}]
    job = {"schema": "job-v1", "job": name, "goal": "Make the check pass.", "budgetUsd": 1, "close": close}
    file = ROOT / "jobs" / f"{name}.json"
    file.write_text(json.dumps(job | {"provider": "command", "command": ["sh", "-c", WORKER]} | more))
    greenlit("sign", str(file), "--yes")
    return str(file)


def fill(binary: Path) -> tuple[list[list[str]], list[list[str]]]:
    """Gives the commands that only read, and those that go on with what is there."""
    for folder in ("home", "repo/src", "jobs/held", "bin"):
        (ROOT / folder).mkdir(parents=True)
    (ROOT / "bin/greenlit").symlink_to(binary)
    for program in PROGRAMS:
        (ROOT / "bin" / program).symlink_to(shutil.which(program) or program)
    (ROOT / "home/.gitconfig").write_text("[user]\nname = A User\nemail = user@example.test\n")
    (ROOT / "repo/check.sh").write_text("grep -qx 42 src/answer\n")
    (ROOT / "repo/src/answer").write_text("0\n")
    (ROOT / "jobs/held/unseen.sh").write_text("test $(cat src/answer) -gt 41 # which the worker never sees\n")
    (ROOT / "jobs/plan.md").write_text(PLAN)
    call("sh", "-c", "git init -q -b main --template= && git add -A && git commit -qm first")
    fix, plan = sign("fix"), f"{ROOT}/jobs/plan.md"
    red = greenlit("run", sign("red", command=["sh", "-c", "echo 7 >src/answer"], maxAttempts=1))["run"]
    review = greenlit("run", sign("review", command=["sh", "-c", "echo >check.sh"], close=[{"name": "s", "cmd": "sh check.sh"}]))["run"]
    stopped = greenlit("run", sign("stopped", setup="test -e /nowhere"))["run"]
    rejected, green = (greenlit("run", fix)["run"] for _ in range(2))
    greenlit("reject", rejected, "-m", "Not this one.")
    greenlit("team", "set", "ci", "none")
    greenlit("team", "token", "dev", "helper")
    task = greenlit("task", "new", "Write src/task", "--job", fix)["task"]
    greenlit("task", "run", task)
    greenlit("project", "sign", plan, "--yes")
    greenlit("project", "run", plan)
    greenlit("job", "add", sign("nightly", cadence={"cron": "0 0 29 2 *"}), "--yes")
    greenlit("job", "pause", "nightly")
    greenlit("budget", "set", "--monthly", "100")
    greenlit("config", "set", "npm-registry", "https://registry.example.test")
    greenlit("channel", "add", "command", "--", "cat")
    signer = greenlit("export", fix, f"{ROOT}/bundle")["signer"]
    reads = [["runs"], *(["show", run] for run in (red, review, stopped, rejected, green)), ["inbox"], ["check", fix]]
    reads += [["task", "list"], ["task", "status", task], ["project", "status"], ["project", "next"], ["team"]]
    reads += [["playbook", "fix"], ["stats"], ["job", "list"], ["config"], ["channel"]]
    acts = [["budget"], ["verify", green], ["gate", fix, f"greenlit/fix/{green}"], ["run", fix], ["resume", stopped]]
    acts += [["run", f"{ROOT}/bundle", "--signer", signer], ["rerun", red, "-m", "Again."], ["approve", review]]
    acts += [["pause", review], ["project", "check", plan], ["project", "run", plan], ["accept", green]]
    acts += [["task", "approve", task], ["task", "claim", task], ["sign", fix, "--yes"], ["tick"], ["gc"], ["show", "none"]]
    return reads, acts


def without_caches(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return None if entry.name in ("state/slots", "state/results") else entry


def main(binary: Path, name: str) -> None:
    shutil.rmtree(ROOT, ignore_errors=True)
    reads, acts = fill(binary)
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.gz"), "x:gz") as archive:
        for folder in ("home", "repo", "jobs", "state", "bundle"):
            archive.add(ROOT / folder, folder, filter=without_caches)
    with Path(__file__).with_name(f"{name}.jsonl").open("x") as record:
        for args in reads + acts:
            done = call("greenlit", "--json", *args)
            said = {"args": args, "reads": args in reads, "exit": done.returncode, "json": json.loads(done.stdout)}
            record.write(json.dumps(said) + "\n")
    shutil.rmtree(ROOT)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2])
