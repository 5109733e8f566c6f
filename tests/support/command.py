"""Running the command line as a user would."""

import contextlib
import json
import os
import subprocess
import sys

COMMAND = [sys.executable, "-m", "ggufscope"]


def run(*arguments, status=0, **environment):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, env=os.environ | environment
    )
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
