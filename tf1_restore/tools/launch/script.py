"""Runs a Python program in this process, as the `python` command would."""

from __future__ import annotations

import contextlib
import importlib.util
import multiprocessing
import os
import runpy
import sys
import sysconfig
import threading
import traceback
import zipfile
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Callable, Iterable, NamedTuple, NoReturn, Sequence

from tf1_restore.core.errors import UsageError
from tf1_restore.storage.fs.temporary import remove_temporary_folders

# A line in these is never the trainer's own.
_LIBRARIES = (
    "tensorflow tensorflow_core tensorflow_estimator tf_keras keras tf_slim absl six tf1_restore"
).split()


class Script(NamedTuple):
    """A file or a module to run as `__main__`, with its arguments."""

    name: str
    arguments: Sequence[str]
    is_module: bool = False

    @staticmethod
    def of(words: Sequence[str]) -> Script:
        """Takes `FILE ARGS...` or `-m MODULE ARGS...`, and refuses what does not exist."""
        if words[0] != "-m":
            if not os.path.exists(words[0]):
                raise UsageError(f"There is no script {words[0]}.")
            return Script(words[0], words[1:])
        name = "".join(words[1:2])
        package = name.partition(".")[0]  # to look for more than that would import it
        if not package or not (
            PathFinder.find_spec(package, [os.getcwd()]) or importlib.util.find_spec(package)
        ):
            raise UsageError(f"There is no module {name!r}.")
        return Script(name, words[2:], is_module=True)

    def run(self) -> None:
        """Returns when it and its threads have ended. Its exceptions pass, `SystemExit` too."""
        sys.argv[:] = [self.name, *self.arguments]
        sys.path[0] = (
            os.getcwd() if self.is_module else os.path.dirname(os.path.realpath(self.name))
        )
        try:
            self._run_as_main()
        except SystemExit as end:
            if end.code:
                raise
        for thread in threading.enumerate():
            if (
                not thread.daemon
                and thread is not threading.current_thread()
                and _is_its_own(thread)
            ):
                thread.join()

    def _run_as_main(self) -> None:
        """`runpy`'s public functions drop `__main__` at its last line, while its threads go on."""
        main = sys.modules["__main__"] = ModuleType("__main__")
        if self.is_module:
            runpy._run_module_as_main(self.name)  # type: ignore[attr-defined]
        elif os.path.isdir(self.name) or zipfile.is_zipfile(self.name):
            sys.path[0] = self.name
            runpy._run_module_as_main("__main__", alter_argv=False)  # type: ignore[attr-defined]
        else:
            main.__file__ = self.name
            exec(
                compile(Path(self.name).read_bytes(), self.name, "exec", dont_inherit=True),
                vars(main),
            )


def _is_its_own(thread: threading.Thread) -> bool:
    """The workers of a pool end only when Python does."""
    return not thread.name.startswith("ThreadPoolExecutor")


def after_importing_tensorflow(act: Callable[[], None]) -> None:
    """Waits for the script's own import, since it may first set what TensorFlow reads then."""
    if "tensorflow" in sys.modules:
        act()
    else:
        sys.meta_path.insert(0, _AfterImport(act))


class _AfterImport(MetaPathFinder):
    def __init__(self, act: Callable[[], None]) -> None:
        self._act, self._is_searching = act, False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != "tensorflow" or self._is_searching:
            return None
        self._is_searching = True
        spec = importlib.util.find_spec(name)
        self._is_searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                sys.meta_path.remove(self)
                execute(module)
                self._act()

            spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec


def trainers_line(frames: Iterable[Sequence[object]] | None = None) -> str:
    """The innermost `file:line` of a stack that is the trainer's own. By default it is this one."""
    modules = (sys.modules.get(name) for name in _LIBRARIES)
    paths = (getattr(each, "__file__", None) or "" for each in modules)
    libraries = tuple(
        p[: -len("__init__.py")] if p.endswith("__init__.py") else p for p in paths if p
    )
    standard = sysconfig.get_paths()["stdlib"]
    for file, line, *_ in reversed([tuple(each) for each in frames or traceback.extract_stack()]):
        path = str(file)
        is_standard = path.startswith(standard) and "-packages" not in path
        if not (is_standard or path.startswith((*libraries, "<"))):
            return f"{path}:{line}"
    return ""


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(Exception):  # the trainer may have put anything there
            stream.flush()  # type: ignore[union-attr]


def take_back_streams() -> None:
    """For our last words. A trainer's logger may lack what they need, or hide them in a file."""
    flush_streams()
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__


def end_process(status: int) -> NoReturn:
    """Ends it at once. An exception would not do: the trainer may catch it, and go on or save."""
    for child in multiprocessing.active_children():
        child.terminate()
    remove_temporary_folders()
    flush_streams()
    os._exit(status)
