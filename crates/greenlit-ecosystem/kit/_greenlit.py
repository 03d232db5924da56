"""Loaded into every Python process of a stage. It has pytest run all its tests, and has unittest report each one."""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

KIT = os.path.dirname(os.path.dirname(__file__))
NESTED = "GREENLIT_NESTED"
FORGIVING = os.path.join(KIT, "forgiving")
OUR_OPTIONS = "--continue-on-collection-errors"
# Programs that run a command in an environment of their making, and the variables by which the command can tell.
LAUNCHERS = ("tox", "nox", "hatch", "poetry", "pdm", "pipenv")
LAUNCHED = ("TOX_ENV_NAME", "NOX_CURRENT_SESSION", "HATCH_ENV_ACTIVE")


def report_path(runner: str, ending: str) -> str:
    return os.path.join(KIT, "reports", f"{runner}-{os.getpid()}.{ending}")


def forgive(failures: int) -> None:
    """Says how many failing tests were kept out of the exit status."""
    with open(report_path("forgiven", "count"), "a", encoding="utf-8") as file:
        file.write(f"{failures}\n")


def wanted() -> list[str]:
    """Parts of the names of the only tests to run; empty for all."""
    with open(os.path.join(KIT, "only"), encoding="utf-8") as file:
        return [name for name in file.read().splitlines() if name.isidentifier() and name not in ("and", "or", "not")]


def record_imports() -> None:
    """What could be imported and from where, so that a new file of the same name can be told from a new module."""
    import json
    import pkgutil

    # pytest has taken its own entries off `sys.path` by now. Every folder that was searched is still in this cache.
    # One that bears the name of a loaded package was searched for that package's own modules.
    packages = {name.rpartition(".")[2] for name in sys.modules}
    searched = [*sys.path, *(path for path in sys.path_importer_cache if os.path.basename(path) not in packages)]
    roots = sorted({os.path.abspath(folder) for folder in searched if isinstance(folder, str)})
    names = {name.partition(".")[0] for name in sys.modules} | {found.name for found in pkgutil.iter_modules(roots)}
    with open(report_path("python", "imports"), "w", encoding="utf-8") as file:
        json.dump({"names": sorted(names), "roots": roots}, file)


def is_launcher() -> bool:
    words = getattr(sys, "orig_argv", [])
    module = words[words.index("-m") + 1] if sys.argv[0] == "-m" and "-m" in words[:-1] else ""
    return (module or os.path.basename(sys.argv[0])) in LAUNCHERS


def pass_hook_on(subprocess: Any) -> None:
    """A launcher may give its commands only the variables that the project lists."""
    plain_init = subprocess.Popen.__init__
    site = os.path.dirname(__file__)

    def init(process: Any, *given: Any, **named: Any) -> None:
        variables = os.environ if named.get("env") is None else named["env"]
        if site not in variables.get("PYTHONPATH", ""):
            folders = filter(None, [variables.get("PYTHONPATH"), site])
            named["env"] = {**variables, "PYTHONPATH": os.pathsep.join(folders)}
        plain_init(process, *given, **named)

    subprocess.Popen.__init__ = init


def restore_options() -> None:
    """Puts back what a launcher has left out of PYTEST_ADDOPTS."""
    theirs = os.environ.get("PYTEST_ADDOPTS", "")
    if OUR_OPTIONS not in theirs and any(name in os.environ for name in LAUNCHED):
        with open(os.path.join(KIT, "pytest.options"), "rb") as file:
            os.environ["PYTEST_ADDOPTS"] = f"{theirs} {os.fsdecode(file.read())}"


def hide_from(coverage: Any) -> None:
    """Each of coverage.py's reports and thresholds is of the files that this method gives."""
    plain = coverage.CoverageData.measured_files
    kit = os.path.realpath(KIT) + os.sep

    def measured_files(data: Any) -> set[str]:
        return {file for file in plain(data) if not os.path.realpath(file).startswith(kit)}

    coverage.CoverageData.measured_files = measured_files


def is_pytest() -> bool:
    words = getattr(sys, "orig_argv", sys.argv)
    as_module = any(words[at : at + 2] == ["-m", "pytest"] for at in range(len(words)))
    return as_module or os.path.basename(sys.argv[0]) in ("pytest", "py.test")


def is_unittest() -> bool:
    if "unittest" in getattr(sys, "orig_argv", []):
        return True
    if not (sys.argv[0].endswith(".py") and os.path.isfile(sys.argv[0])):
        return False
    with open(sys.argv[0], "rb") as file:
        script = file.read()
    return b"unittest.main(" in script and b"testRunner" not in script


def keep_report(path: str) -> None:
    import shutil

    if os.path.isfile(path):
        shutil.copyfile(path, report_path("pytest", "xml"))


def prepare_pytest() -> None:
    """Its report is asked for in PYTEST_ADDOPTS. Only the last word on the command line beats `-x`."""
    if {"--version", "-V", "--help", "-h", "--co", "--collect-only"} & set(sys.argv):
        return
    os.environ[NESTED] = "1"
    atexit.register(record_imports)
    if "pytest.xml" in os.environ.get("PYTEST_ADDOPTS", ""):
        open(report_path("pytest", "started"), "w").close()
        # A report that the command asks for takes the place of ours.
        for word, following in zip(sys.argv, [*sys.argv[1:], ""]):
            if word.partition("=")[0] in ("--junitxml", "--junit-xml"):
                atexit.register(keep_report, os.path.abspath(word.partition("=")[2] or following))
    added = ["--maxfail=0", *(["-p", "_greenlit_forgiving"] if os.path.exists(FORGIVING) else [])]
    if wanted():
        sys.argv[1:] = [word.partition("::")[0] for word in sys.argv[1:]]
        added += ["-m", "", "-k", " or ".join(wanted())]
    end = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    sys.argv[end:end] = added


def leaves(suite: Any) -> Iterator[Any]:
    for test in suite if hasattr(suite, "__iter__") else [suite]:
        yield from leaves(test) if hasattr(test, "__iter__") else [test]


def describe(test: Any, result: str) -> dict[str, Any]:
    test = getattr(test, "test_case", test)
    kind = type(test)
    if kind.__name__ in ("_FailedTest", "_ErrorHolder", "ModuleSkipped"):
        module = getattr(test, "_testMethodName", None)
        return {"id": test.id(), "module": module, "result": "skipped" if result == "skipped" else "broken"}
    file = None if kind.__module__ == "doctest" else getattr(sys.modules.get(kind.__module__), "__file__", None)
    line = {"id": test.id(), "name": test.id().rpartition(".")[2], "file": file and os.path.abspath(file)}
    frame = sys.exc_info()[2]
    while frame and frame.tb_next:
        frame = frame.tb_next
    origin = os.path.abspath(frame.tb_frame.f_code.co_filename) if frame and result == "skipped" else None
    return {**line, "result": result, "origin": origin}


def watch_unittest(unittest: Any) -> None:
    plain_run = unittest.TextTestRunner.run

    def run(runner: Any, suite: Any) -> Any:
        if NESTED in os.environ:
            return plain_run(runner, suite)
        import json

        os.environ[NESTED] = "1"
        report = os.open(report_path("unittest", "jsonl"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        make_result = runner._makeResult

        def write(line: dict[str, Any]) -> None:
            os.write(report, json.dumps(line).encode() + b"\n")

        def watch(result: Any, method: str, meaning: str) -> None:
            plain = getattr(result, method)

            def watched(test: Any, *rest: Any) -> Any:
                if method != "addSubTest" or rest[1] is not None:
                    write(describe(test, meaning))
                return plain(test, *rest)

            setattr(result, method, watched)

        def make_watched_result() -> Any:
            result = make_result()
            watch(result, "addSuccess", "passed")
            for method in ("addFailure", "addError", "addSubTest", "addUnexpectedSuccess"):
                watch(result, method, "failed")
            for method in ("addSkip", "addExpectedFailure"):
                watch(result, method, "skipped")
            return result

        runner._makeResult, runner.failfast, names = make_watched_result, False, wanted()
        if names:
            # The command may have named one class, and the wanted tests can be in another of the same module.
            # A doctest's class is the library's own, and has no tests to load.
            homes = {type(test).__module__ for test in leaves(suite)}
            modules = [sys.modules[home] for home in sorted(homes) if home.partition(".")[0] not in ("doctest", "unittest")]
            loaded = [unittest.defaultTestLoader.loadTestsFromModule(module) for module in modules]
            tests = {test.id(): test for test in leaves([loaded, suite])}
            chosen = {key: test for name in names for key, test in tests.items() if key.endswith(name)}
            suite = unittest.TestSuite(chosen.values())
        result = plain_run(runner, suite)
        write({"result": "end"})
        record_imports()
        if os.path.exists(FORGIVING) and not result.wasSuccessful():
            forgive(1)
            result.failures, result.errors, result.unexpectedSuccesses = [], [], []
        runner._makeResult = make_result
        del os.environ[NESTED]
        return result

    unittest.TextTestRunner.run = run


class AfterImport:
    """Changes a module once it is loaded. Most processes never import it, and should not pay for it."""

    def __init__(self, name: str, member: str, change: Callable[[Any], None]) -> None:
        self.name = name
        self.member = member
        self.change = change

    def wait(self) -> None:
        if hasattr(sys.modules.get(self.name), self.member):
            self.change(sys.modules[self.name])
        else:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self.name:
            return None
        from importlib.util import find_spec

        sys.meta_path.remove(self)
        spec = find_spec(name)
        # `-m` asks for the spec once without loading it.
        sys.meta_path.insert(0, self)
        loader: Any = spec and spec.loader
        if loader is None:
            return spec
        load = loader.exec_module

        def load_and_change(module: ModuleType) -> None:
            load(module)
            # A project may have a module of its own by that name.
            if hasattr(module, self.member):
                self.change(module)

        loader.exec_module = load_and_change
        return spec


def start() -> None:
    AfterImport("coverage", "CoverageData", hide_from).wait()
    has_command = bool(getattr(sys, "argv", None))
    if NESTED in os.environ:
        # A pytest that a test starts has failures of its own, which are not the suite's.
        os.environ["PYTEST_ADDOPTS"] = os.environ.get("PYTEST_ADDOPTS", "").partition(OUR_OPTIONS)[0]
        return
    restore_options()
    if has_command and is_launcher():
        AfterImport("subprocess", "Popen", pass_hook_on).wait()
    elif has_command and is_pytest():
        prepare_pytest()
    else:
        AfterImport("unittest", "TextTestRunner", watch_unittest).wait()
        if has_command and is_unittest():
            open(report_path("expected", "unittest"), "w").close()


start()
