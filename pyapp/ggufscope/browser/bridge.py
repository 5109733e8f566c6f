"""Runs the page's calls as cancellable jobs, and turns their results into JavaScript values."""

import asyncio
import dataclasses
import gc
import logging
import time
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import js
import numpy as np
from pyodide.ffi import JsProxy, jsnull, to_js

from ggufscope import deadline, jobs, notes
from ggufscope.browser.calls import function_of
from ggufscope.browser.engine import Engine
from ggufscope.browser.host import Host
from ggufscope.browser.worker_pool import Helpers, serving
from ggufscope.errors import ChangedError, Error

_SECONDS_BETWEEN_REPORTS = 0.25
# By role: what is imported while nobody waits, in the order in which it will be needed.
_IMPORTED_AHEAD = {
    "main": "models overview grid tensor_info tensor gguf checks",
    "helper": "heatmap tensor",
}
# Nobody watches the first kind, so it stands still while one of the second runs.
_PATIENT = ("check_header", "check_tokenizer", "run_scan", "compare_values")
_URGENT = ("tensor_info", "matrix_tile", "matrix_sample")
_PATIENCE_SECONDS = 0.1
_QUIET_SECONDS = 0.25  # an import cannot be interrupted, and one call often leads to the next


@cache
def _field_names(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


def _plain(value: Any) -> Any:
    """What `to_js` converts as the generated types say."""
    if type(value) in (str, bool, float):
        return value
    if value is None:
        return jsnull
    if isinstance(value, int):
        return float(value)  # a large int would arrive as a BigInt
    if isinstance(value, complex):
        return abs(value)
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, str | float | np.ndarray | JsProxy):
        return value
    return {name: _plain(getattr(value, name)) for name in _field_names(value.__class__)}


def _to_js(value: Any) -> Any:
    return to_js(_plain(value), dict_converter=js.Object.fromEntries, create_pyproxies=False)


def _from_js(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _from_js(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_from_js(item) for item in value]
    return None if value is jsnull else value


class _Notices(logging.Handler):
    def __init__(self, notify: Callable[[str], None]) -> None:
        super().__init__()
        self._notify = notify

    def emit(self, record: logging.LogRecord) -> None:
        self._notify(record.getMessage())


class Bridge:
    def __init__(
        self, host: Host, report: Callable[[int, str, float], None], notify: Callable[[str], None], role: str
    ) -> None:
        self._engine = Engine(host)
        self._report = report
        self._jobs: dict[int, asyncio.Task[Any]] = {}
        gc.set_threshold(100_000)  # the default spends seconds collecting while half a million tensors are listed
        # The site leaves out numpy.ma, of which np.median and np.unique ask only this.
        vars(np)["ma"] = SimpleNamespace(isMaskedArray=lambda _: False, is_masked=lambda _: False)
        jobs.give_way = self._give_way
        jobs.pool = Helpers(host, _to_js)
        deadline.alarm = host.alarm
        notes.logger.addHandler(_Notices(notify))
        self._urgent_until = self._quiet_at = 0.0
        self._importing = asyncio.ensure_future(self._import_ahead(_IMPORTED_AHEAD[role].split()))

    async def _import_ahead(self, names: list[str]) -> None:
        for name in names:
            await self._engine.host.turn()
            while self._jobs or time.monotonic() < self._quiet_at:
                await asyncio.sleep(_PATIENCE_SECONDS)
            import_module(name if name == "gguf" else f"ggufscope.browser.{name}")

    async def _give_way(self) -> None:
        call, _ = serving.get()
        if call in _URGENT:
            self._urgent_until = time.monotonic() + _PATIENCE_SECONDS
        await self._engine.host.turn()
        while call in _PATIENT and time.monotonic() < self._urgent_until:
            await asyncio.sleep(_PATIENCE_SECONDS)

    def start(self, job: int, name: str, arguments: Any) -> asyncio.Task[Any]:
        given = _from_js(arguments.to_py())
        self._jobs[job] = asyncio.ensure_future(self._run(job, name, given))
        return self._jobs[job]

    def cancel(self, job: int) -> None:
        if task := self._jobs.get(job):
            asyncio.get_event_loop().call_soon(task.cancel)  # after its first step, so that it can answer

    def bytes_read(self) -> Any:
        return _to_js({key: sum(s.bytes_read for s in model.sources) for key, model in self._engine.models.items()})

    async def _run(self, job: int, name: str, arguments: dict[str, Any]) -> Any:
        last_report = time.monotonic() - _SECONDS_BETWEEN_REPORTS / 2

        def progress(doing: str, done: int, total: int) -> None:
            nonlocal last_report
            if time.monotonic() - last_report > _SECONDS_BETWEEN_REPORTS:
                last_report = time.monotonic()
                self._report(job, doing, done / total if total else -1.0)

        jobs.on_progress.set(progress)
        serving.set((name, job))
        if name in _URGENT:
            self._urgent_until = time.monotonic() + _PATIENCE_SECONDS
        try:
            return _to_js({"result": await function_of(name)(self._engine, **arguments)})
        except asyncio.CancelledError:
            failure = "cancelled", "Cancelled."
        except Error as error:
            failure = "changed" if isinstance(error, ChangedError) else "refused", str(error)
        except MemoryError:
            failure = "refused", "The browser has no more memory for this. Close other models, or use the command line."
        except Exception as error:
            logging.exception("%s failed", name)
            failure = "fault", f"This is a fault in ggufscope; please report it. {type(error).__name__}: {error}"
        finally:
            del self._jobs[job]
            self._quiet_at = time.monotonic() + _QUIET_SECONDS
        return _to_js({"failure": failure[0], "message": failure[1]})
