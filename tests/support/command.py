"""Running the command line as a user would."""

import asyncio
import contextlib
import json
import logging
import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from unittest import mock

from ggufscope.cli.main import main

COMMAND = [sys.executable, "-m", "ggufscope"]


def run(*arguments, status=0, **environment):
    """In this process, unless only a new one will do: for Python's own variables, or inside Playwright's event loop."""
    needs_process = _loop_is_running() or any(name.startswith(("PYTHON", "LC_", "LANG")) for name in environment)
    done = (_in_new_process if needs_process else _in_this_process)(list(map(str, arguments)), environment)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    assert "fault in ggufscope" not in done.stderr
    return done


def run_json(*arguments, **options):
    def refuse(constant):
        raise AssertionError(f"{constant} is not strict JSON")

    return json.loads(run(*arguments, "--json", **options).stdout, parse_constant=refuse)


@contextlib.contextmanager
def serving(*models, command=COMMAND, port=0, cwd=None):
    """Yields the URL on the first line of `ggufscope serve`."""
    arguments = [*command, "serve", *map(str, models), "--port", str(port), "--no-browser"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, cwd=cwd) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def _loop_is_running():
    with contextlib.suppress(RuntimeError):
        return bool(asyncio.get_running_loop())
    return False


def _in_new_process(arguments, environment):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, env=os.environ | environment)


def _in_this_process(arguments, environment):
    """Standard error gets what it would in a process, warnings and asyncio's complaints included."""
    stream, status = partial(tempfile.TemporaryFile, "w+", encoding="utf-8"), 0
    with (
        stream() as empty,
        stream() as out,
        stream() as err,
        mock.patch.multiple(sys, argv=["ggufscope", *arguments], stdin=empty, stdout=out, stderr=err),
        mock.patch.dict(os.environ, environment),
        mock.patch.object(logging.getLogger("ggufscope"), "handlers", []),
        mock.patch.object(logging.getLogger("asyncio"), "handlers", [logging.StreamHandler(err)]),
        warnings.catch_warnings(record=True) as warned,
    ):
        warnings.simplefilter("default", RuntimeWarning)
        try:
            main()
        except SystemExit as ended:
            status = ended.code or 0
        err.writelines(f"{warning}\n" for warning in warned)
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(arguments, status, out.read(), err.read())
