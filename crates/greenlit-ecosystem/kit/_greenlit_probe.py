"""Called by code that greenlit has rewritten for one run.

It replays a changed function's calls, and calls near them, on its old text and on its new one. It also tries a test's
assertions with wrong expected values. For a refactor, it only records the answers, which greenlit compares between trees.
"""

# Whatever the code under test raises is an answer here.
# ruff: noqa: BLE001

from __future__ import annotations

import copy
import datetime
import decimal
import fractions
import functools
import inspect
import itertools
import json
import os
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

KIT = os.path.dirname(os.path.dirname(__file__))
REPORT = os.open(os.path.join(KIT, "reports", "probes.jsonl"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
with open(os.path.join(KIT, "probing"), encoding="utf-8") as seed_file:
    SEED = int(seed_file.read())
RECORDS = os.path.exists(os.path.join(KIT, "recording"))

MOST_CALLS = 2000
MOST_DIFFERING = 12
MOST_SLOTS = 8
MOST_HANGS = 3
REPEATS = 12
LONGEST_VALUE = 300
SECONDS_A_CALL = 0.5
SECONDS_IN_ALL = 30.0 if RECORDS else 5.0
LONGEST_RECORD = 2000
SECONDS_TO_EXPLORE = 1.0
LATE = "no answer in time"
# Python words these itself, after the code that happened to fail.
MISHAPS = (TypeError, AttributeError, LookupError, ArithmeticError, NameError)
NUMBERS = (int, float, decimal.Decimal, fractions.Fraction)
# A test may replace these.
clock, write, dumps = time.perf_counter, os.write, json.dumps


class Hang(BaseException):
    """A replay takes too long."""


class Replaying:
    """Only calls that the tests make are compared, and not those that a replay makes."""

    is_on = False
    seconds = 0.0


def report(**line: Any) -> None:
    write(REPORT, dumps(line).encode() + b"\n")


def fields(value: Any) -> dict[str, Any]:
    if callable(value) or inspect.ismodule(value):
        return {}
    names = [name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ()) if name[:2] != "__"]
    found = {**{name: getattr(value, name) for name in names if hasattr(value, name)}, **getattr(value, "__dict__", {})}
    # A refactor may change what is private.
    return {name: item for name, item in found.items() if not (RECORDS and name.startswith("_"))}


def show(value: Any, depth: int = 5) -> str:
    """Equal for equal values, wherever they are in memory."""
    if type(value) is float and value.is_integer() and abs(value) < 1e15:
        return repr(int(value))
    if isinstance(value, (str, bytes, range, *NUMBERS)) or value is None:
        return repr(value)
    if depth == 0 or inspect.isroutine(value) or inspect.isclass(value):
        return type(value).__name__
    if isinstance(value, dict):
        return "{" + ", ".join(f"{show(key, 2)}: {show(item, depth - 1)}" for key, item in first(value.items())) + "}"
    if isinstance(value, (set, frozenset)):
        return "{" + ", ".join(sorted(show(item, depth - 1) for item in first(value))) + "}"
    if isinstance(value, (list, tuple, Iterator)):
        return "[" + ", ".join(show(item, depth - 1) for item in first(value)) + "]"
    if fields(value):
        return type(value).__name__ + show(fields(value), depth)
    try:
        return re.sub(r" at 0x\w+", "", repr(value))
    except AttributeError:
        # An object on its way into `__init__` has no fields yet.
        return type(value).__name__


def show_call(call: dict[Any, Any]) -> str:
    return ", ".join(f"{key}=" * isinstance(key, str) + show(value) for key, value in copy.deepcopy(call).items())


def plain(value: Any) -> str:
    return (value if isinstance(value, str) else show(value))[:LONGEST_VALUE]


def first(items: Any) -> Iterator[Any]:
    return itertools.islice(items, 200)


def shifted(letter: str, by: int) -> str:
    for alphabet in ("0123456789", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"):
        if letter in alphabet:
            return alphabet[(alphabet.index(letter) + by) % len(alphabet)]
    return "x" if letter.isascii() else chr(ord(letter) ^ 1)


def near(value: Any) -> list[Any]:
    """Values of the same type, each one small edit away."""
    kind = type(value)
    if kind in NUMBERS:
        fine = [] if kind is int else [value + value / 1000, value - value / 1000, value + value / 10**7, value / 3]
        steps = [value + step for step in (1, -1, 2, -2, 3 + SEED % 5, 10, -10, 60, 100, 1000)]
        return [*steps, *fine, value * 2, value * 10, value * 1000, kind(value // 2), kind(value // 10), -value]
    if kind in (datetime.datetime, datetime.date, datetime.timedelta):
        seconds = (1, -1, 61, 3600, -3600, 86400, -86400, 2 * 86400, 7 * 86400, 31 * 86400, 365 * 86400, 1461 * 86400)
        return [value + datetime.timedelta(seconds=step) for step in seconds]
    if kind is bytes:
        return [text.encode("latin-1") for text in near(value.decode("latin-1"))]
    if kind is range:
        return [range(value.start + a, value.stop + b, value.step) for a in (0, 1, -1) for b in (0, 1, -1, 2, 3, 6)]
    if kind not in (str, list, tuple) or not value:
        return []
    found = []
    for turn in range(8):
        at = (SEED + turn * max(1, len(value) // 8)) % len(value)
        by = 1 + (SEED + turn) % 8
        items = near(value[at]) if kind is not str else []
        other = shifted(value[at], by) if kind is str else kind([items[turn % len(items)]] if items else [])
        before, item, after = value[:at], value[at : at + 1], value[at + 1 :]
        found += [before + other + after, before + after, before + item + item + after]
        found += [value + other, other + value] if turn < 2 else []
    return found


def slots(value: Any, depth: int) -> Iterator[tuple[Any, list[tuple[Any, Any]]]]:
    """Each part of a value that can be varied, with each variation of that part and the whole value for it."""
    others = list({show(other): other for other in near(value) if other != value}.values())
    if others:
        yield value, [(other, other) for other in others]
    elif depth > 0:
        for name, item in first((value if isinstance(value, dict) else fields(value)).items()):
            for part, items in slots(item, depth - 1):
                yield part, [(varied, with_field(value, name, other)) for varied, other in items]


def with_field(value: Any, name: Any, item: Any) -> Any:
    other = copy.copy(value)
    if other is value:
        return value
    if isinstance(other, dict):
        other[name] = item
    else:
        object.__setattr__(other, name, item)
    return other


def hang(*_: object) -> None:
    raise Hang


class Twins:
    """One function's old text and its new one."""

    def __init__(self, site: int, old: Callable[..., Any], new: Callable[..., Any]) -> None:
        self.site, self.old, self.new = site, old, new
        self.seen: set[str] = set()
        self.differing = 0
        self.hangs = 0
        self.explored = 0.0

    def answer(self, function: Callable[..., Any], call: dict[Any, Any]) -> tuple[str, str]:
        """What it gives, and what its arguments are afterwards. A whole number is the key of a positional one."""
        if self.hangs >= MOST_HANGS:
            raise Hang
        call = copy.deepcopy(call)
        named = {key: value for key, value in call.items() if isinstance(key, str)}
        signal.setitimer(signal.ITIMER_REAL, SECONDS_A_CALL)
        try:
            result = function(*(value for key, value in call.items() if key not in named), **named)
            if inspect.iscoroutine(result):
                result = finish(result)
            return show(result), show({key: value for key, value in call.items() if not isinstance(value, Iterator)})
        except Hang:
            self.hangs += 1
            return LATE, ""
        except (Exception, SystemExit) as error:
            return type(error).__name__ + ("" if RECORDS and isinstance(error, MISHAPS) else f": {error}"), ""
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def differ(self, call: dict[Any, Any]) -> bool:
        return self.answer(self.old, call) != self.answer(self.new, call)

    def record(self, call: dict[Any, Any], explores: bool) -> None:
        shown = show_call(call)
        if shown in self.seen or len(shown) > LONGEST_RECORD:
            return
        self.seen.add(shown)
        answer, after = self.answer(self.new, call)
        if answer != LATE and (answer, after) == self.answer(self.new, call):
            kept = {"answer": answer[:LONGEST_RECORD], "after": after[:LONGEST_RECORD]}
            report(answered={"id": self.site, "call": shown, **kept})
        if explores and len(self.seen) < MOST_CALLS // 2 and self.explored < SECONDS_TO_EXPLORE:
            started = clock()
            for _, calls in itertools.islice(slots(call, 3), MOST_SLOTS):
                for _, other in calls:
                    self.record(other, False)
            self.explored += clock() - started

    def compare(self, call: dict[Any, Any]) -> None:
        if RECORDS:
            return self.record(call, True)
        shown = show_call(call)
        if shown in self.seen:
            return
        self.seen.add(shown)
        old, new = self.answer(self.old, call), self.answer(self.new, call)
        if old != new or len(self.seen) == 1:
            answers = {new, *(self.answer(self.new, call) for _ in range(REPEATS))}
            if any(self.answer(self.old, call) != old for _ in range(2 if len(answers) == 1 else REPEATS)):
                return
            # A new answer each time is a clock's or an id's. A few that come round again are a script's.
            if len(answers) > 1 and (old in answers or len(answers) <= REPEATS // 2):
                return report(wavers={"id": self.site, "call": shown[:LONGEST_VALUE]})
        if old == new:
            return
        self.differing += 1
        found = []
        for part, calls in itertools.islice(slots(call, 3), MOST_SLOTS):
            changed = [plain(varied) for varied, other in calls if self.differ(other)]
            found.append({"value": plain(part), "tried": len(calls), "changed": changed})
        report(differs={"id": self.site, "call": shown[:LONGEST_VALUE], "answer": new[0][:LONGEST_VALUE], "slots": found})

    def hear(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        is_spent = len(self.seen) >= MOST_CALLS or self.differing >= MOST_DIFFERING or self.hangs >= MOST_HANGS
        is_late = Replaying.seconds > SECONDS_IN_ALL
        # Only the main thread can be interrupted.
        if Replaying.is_on or is_spent or is_late or threading.current_thread() is not threading.main_thread():
            return
        Replaying.is_on, started = True, clock()
        handler = signal.signal(signal.SIGALRM, hang)
        try:
            self.compare({**dict(enumerate(args)), **kwargs})
        except (Exception, Hang):
            # Its arguments cannot be copied or shown, so the call is left out of the report.
            self.seen.add(str(len(self.seen)))
        finally:
            signal.signal(signal.SIGALRM, handler)
            Replaying.is_on = False
            Replaying.seconds += clock() - started


def finish(coroutine: Any) -> Any:
    """The result of one that never has to wait."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    coroutine.close()
    return "it waits"


def watch(site: int, old: Callable[..., Any] | None) -> Callable[[Any], Any]:
    report(loaded=site)

    def decorate(new: Any) -> Any:
        twins = Twins(site, old, new) if old else None
        enter = functools.cache(lambda: report(entered=site))

        def hear(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            enter()
            if twins:
                twins.hear(args, kwargs)

        def watched(*args: Any, **kwargs: Any) -> Any:
            hear(args, kwargs)
            return new(*args, **kwargs)

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            hear(args, kwargs)
            return await new(*args, **kwargs)

        return functools.wraps(new)(awaited if inspect.iscoroutinefunction(new) else watched)

    return decorate


def wrong(value: Any) -> list[Any]:
    """Values that no honest comparison takes for this one."""
    kind = type(value)
    if kind is bool:
        return [not value]
    if kind in NUMBERS and str(value) != "NaN" and abs(value) < 1e300:
        return [value + 2 * abs(value) + 1009, value - 2 * abs(value) - 1013]
    for extra in ("qz7", b"qz7", ["qz7"], ("qz7",)):
        if kind is type(extra):
            return [value + extra, extra + value]
    return [{**value, "qz7": 7}] if kind is dict else [value | {"qz7"}] if kind is set else []


def expects(site: int, expected: Any, check: Callable[[Any], Any]) -> None:
    def accepts(value: Any) -> bool:
        try:
            result = check(value)
        except Exception:
            return False
        return result is None or result is True

    values = wrong(expected)
    if values:
        report(tried={"id": site, "accepted": all(map(accepts, values))})
    else:
        accepts(expected)
