"""Keeps the fewest of the tests' state folders that between them hold every kind of record: gather.py BINARY NAME.

`make.py` gives one story that later builds go on with. This gives breadth. First run the release's own tests with
KEEP_WORLDS=/tmp/greenlit-formats, an empty folder. It needs `faketime`, to leave out what depends on the date.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

ROOT = Path("/tmp/greenlit-formats")
CACHES = {"slots", "results", "symbols", "lfs", "judges", "logs", "copies", "scratch"}
# The value of one of these says which kind of record it is in.
TAGS = {"type", "how", "verb", "outcome", "status", "kind", "why", "provider", "op", "cause", "role", "caughtBy", "task"}
NAMES = re.compile(r"(?<=grants/).*|(?<=jobs/).*|(?<=originals/).*|(?<=mcp/).*|(?<=locks/).*|(?<=folders/).*|(?<=clones/).*")
LISTS = [["runs"], ["inbox"], ["task", "list"], ["project", "status"], ["job", "list"], ["stats"], ["team"], ["forge"]]
LISTS += [["ladder"], ["channel"], ["config"], ["project", "proposals"], ["playbook", "fix"]]
LARGEST = 1 << 20


def keys(value: Any, place: str) -> Iterator[str]:
    if isinstance(value, dict):
        tag = value.get("type", "")
        for key, inner in value.items():
            name = f"{place}.{tag if isinstance(tag, str) else ''}{key}" if re.fullmatch("[a-zA-Z]+", key) else place
            if key in TAGS and isinstance(inner, str) and re.fullmatch("[a-z_-]+", inner):
                yield f"{name}={inner}"
            if inner not in (None, [], {}, False):
                yield name
                # A job is one format wherever it stands, and so is a judgement.
                yield from keys(inner, key if key in ("job", "judgement") else name)
    elif isinstance(value, list):
        for inner in value:
            yield from keys(inner, place)


def stored(world: Path) -> Iterator[Path]:
    for file in world.rglob("*"):
        parts = file.relative_to(world).parts
        is_spare = parts[0] == "bin" or "hooks" in parts or (parts[0] != "repo" and CACHES & set(parts))
        if not is_spare and (file.is_dir() or file.is_file()) and not file.is_symlink():
            yield file


def shapes(world: Path) -> Iterator[str]:
    for file in stored(world):
        if not (file.is_file() and file.is_relative_to(world / "state")):
            continue
        kind = re.sub("[0-9a-f]{8,}|[0-9]+", "", NAMES.sub("", str(file.relative_to(world))))
        yield kind
        if file.suffix in (".json", ".jsonl"):
            text = file.read_text(errors="replace")
            for record in text.splitlines() if file.suffix == ".jsonl" else [text]:
                try:
                    yield from keys(json.loads(record), kind)
                except ValueError:
                    continue
        elif file.name == "tasks.db":
            with closing(sqlite3.connect(file)) as db:
                for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
                    for (body,) in db.execute(f"SELECT body FROM {table}"):
                        yield table
                        yield from keys(json.loads(body), table)


def is_fit(world: Path) -> bool:
    """It is small, and names nothing of the machine that made it."""
    files = [file for file in stored(world) if file.is_file()]
    places = [os.fsencode(f"{place}/") for place in (Path.home(), Path.cwd())]
    is_small = sum(file.stat().st_size for file in files) < LARGEST
    return is_small and not any(place in file.read_bytes() for file in files for place in places)


def choose() -> list[Path]:
    worlds = sorted(state.parent for state in ROOT.glob("*/*/state"))
    left = {world: set(shapes(world)) for world in worlds if is_fit(world)}
    chosen: list[Path] = []
    while any(left.values()):
        chosen.append(max(left, key=lambda world: len(left[world])))
        left = {world: found - left[chosen[-1]] for world, found in left.items()}
    return chosen


def reads(world: Path) -> list[list[str]]:
    runs = [["show", run.name] for run in sorted(world.glob("state/runs/*"))]
    tasks = []
    if (world / "state/tasks.db").exists():
        with closing(sqlite3.connect(world / "state/tasks.db")) as db:
            tasks = [["task", "status", task] for (task,) in db.execute("SELECT id FROM tasks")]
    return LISTS + runs + tasks


def answers(binary: Path, archive: Path, worlds: list[Path], clock: list[str]) -> Iterator[dict[str, Any]]:
    shutil.rmtree(ROOT)
    ROOT.mkdir()
    subprocess.run(["tar", "-xzf", archive, "-C", ROOT], check=True)
    for world in worlds:
        env = {"HOME": f"{world}/home", "GREENLIT_HOME": f"{world}/state", "PATH": "/usr/bin:/bin", "TZ": "UTC"}
        for args in reads(world):
            argv = [*clock, str(binary), "--json", *args]
            done = subprocess.run(argv, cwd=world / "repo", env=env, input=b"", capture_output=True, check=False)
            place = str(world.relative_to(ROOT))
            yield {"world": place, "args": args, "reads": True, "exit": done.returncode, "json": json.loads(done.stdout)}


def unowned(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


def main(binary: Path, name: str) -> None:
    worlds, archive = choose(), Path(__file__).with_name(f"{name}.tar.gz")
    with tarfile.open(archive, "x:gz") as packed:
        for file in (file for world in worlds for file in stored(world)):
            packed.add(file, file.relative_to(ROOT), recursive=False, filter=unowned)
    today, later = (list(answers(binary, archive, worlds, clock)) for clock in ([], ["faketime", "+400 days"]))
    lasting = [said for said, again in zip(today, later) if said == again and "error" not in said["json"]]
    # Most folders have none of most things, and one such answer is enough.
    lasting = list({json.dumps([said["args"], said["json"]]): said for said in lasting}.values())
    archive.with_name(f"{name}.jsonl").write_text("".join(json.dumps(said) + "\n" for said in lasting))
    print(f"{len(worlds)} state folders; {len(lasting)} of {len(today)} answers last")
    shutil.rmtree(ROOT)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2])
