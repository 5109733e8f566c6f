"""The one entry point for working on ggufscope. It makes its own environment in .venv.

python build.py                      write the site to dist/site
python build.py serve [MODEL...]     build, then open it; takes the options of `ggufscope serve`
python build.py space [OWNER/NAME]   build, lay out a static Space in dist/space, and upload it if it is named
python build.py test [ARGS...]       lint, type checks, unit tests and browser tests; ARGS go to pytest
python build.py bench [PART...]      the benchmarks; they need llama.cpp to make their files
python build.py upstream SOURCE      list what a llama.cpp source tree has that we lack; exits 1 if there is any
python build.py lint                 lint and type checks alone
python build.py format               format all code
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"ggufscope needs Python 3.11 or newer; this is {sys.version.split()[0]}.")
    sys.path.insert(0, str(ROOT / "pyapp"))
    from sitebuild import environment, tasks

    name, *arguments = sys.argv[1:] or ["build"]
    if name not in tasks.TASKS:
        print(__doc__)
        return 0 if name in ("-h", "--help") else 2
    try:
        if name != "upstream":
            environment.require_node()
        if not environment.is_active():
            command = [str(environment.prepare()), str(Path(__file__).resolve()), name, *arguments]
            if os.name == "posix":
                os.execv(command[0], command)  # so that a signal to this process reaches the work
            return subprocess.call(command)
        tasks.TASKS[name](arguments)
    except environment.BuildError as error:
        print(f"build.py: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
