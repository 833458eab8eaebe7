"""jobmeter's markers for Python. They do nothing unless the program runs under jobmeter.

    with jobmeter.region("solve"):
        ...

    @jobmeter.region("step")
    def step(): ...
"""
from __future__ import annotations

import contextlib
import ctypes
import inspect
import os
import sys
from typing import Any, Callable, TypeVar

__all__ = ["begin", "end", "region"]

_SONAME = "libjobmeter.so.0"
_Function = TypeVar("_Function", bound=Callable[..., Any])
_Marker = Callable[[bytes], None]


def _ignore(name: bytes) -> None:
    pass


def _load_markers() -> tuple[_Marker, _Marker]:
    installed = os.path.normpath(os.path.join(os.path.realpath(__file__), "../../../..", _SONAME))
    # An extension's own copy comes first, since two copies would keep two stacks of regions.
    for path, mode in (_SONAME, os.RTLD_NOLOAD), (installed, os.RTLD_LOCAL), (_SONAME, os.RTLD_LOCAL):
        with contextlib.suppress(OSError):
            library = ctypes.PyDLL(path, mode)  # keeps the interpreter's lock, so that a marker never waits for it
            library.jobmeter_begin.restype = library.jobmeter_end.restype = None
            return library.jobmeter_begin, library.jobmeter_end
    if os.environ.get("JOBMETER_RANK", "").endswith((":", "/0")):
        print(f"jobmeter: Python cannot find {_SONAME}, so its markers do nothing\n"
              "  remedy: add jobmeter's lib folder to LD_LIBRARY_PATH", file=sys.stderr)
    return _ignore, _ignore


_begin, _end = _load_markers()


def _encode(name: str) -> bytes:
    # A zero would end the name early, and a lone surrogate must not raise an error in the job.
    return name.replace("\0", "\\x00").encode("utf-8", "backslashreplace")


def begin(name: str) -> None:
    """Enters a region, nested in those that are open."""
    _begin(_encode(name))


def end(name: str) -> None:
    """Leaves the region of this name that the same thread entered."""
    _end(_encode(name))


class region(contextlib.ContextDecorator):
    """A region that lasts for a `with` block, or for each call of the function that it decorates."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError('a region needs a name: write jobmeter.region("name")')
        self._name = _encode(name)

    def __enter__(self) -> None:
        _begin(self._name)

    def __exit__(self, *exception: object) -> None:
        _end(self._name)

    def __call__(self, function: _Function) -> _Function:
        runs_later = inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction
        if any(test(function) for test in runs_later):
            raise TypeError("a call of a generator or coroutine returns before its work is done: "
                            "use `with jobmeter.region(...)` around the code that consumes it")
        return super().__call__(function)
