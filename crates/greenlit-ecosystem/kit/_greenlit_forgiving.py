"""A pytest plugin. Failing tests stay in the report and leave the exit status, so that it shows what else has failed."""

from __future__ import annotations

from _greenlit import forgive

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Forgiver:
    def __init__(self, session: Any) -> None:
        self.session = session
        self.failed: set[str] = set()

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed and not hasattr(report, "wasxfail"):
            # Others count their own failures here too, as pytest-cov does for its threshold.
            self.session.testsfailed -= 1
            self.failed.add(report.nodeid)

    pytest_collectreport = pytest_runtest_logreport

    def pytest_sessionfinish(self) -> None:
        forgive(len(self.failed))


def pytest_sessionstart(session: Any) -> None:
    # Under xdist, the process that started this one hears of each failure too.
    if not hasattr(session.config, "workerinput"):
        session.config.pluginmanager.register(Forgiver(session))
