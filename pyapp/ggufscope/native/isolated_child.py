"""The script that `isolation` starts: MEMORY SECONDS FOLDER... It writes a line once ready, then answers one request.

It loads the sandbox by its path, since importing the package would import numpy.
"""

import contextlib
import runpy
import sys
from pathlib import Path


def _restrict(memory: int, seconds: int) -> None:
    if sys.platform == "win32":
        return
    import resource

    # The parent keeps the time. The limit on CPU time ends a child whose parent was killed.
    for kind, most in ((resource.RLIMIT_AS, memory), (resource.RLIMIT_CPU, 2 * seconds), (resource.RLIMIT_CORE, 0)):
        with contextlib.suppress(ValueError, OSError):  # a lower limit is in force, or the system has no such limit
            resource.setrlimit(kind, (most, most))


def main() -> None:
    memory, seconds, *folders = sys.argv[1:]
    sys.path += folders
    sandbox = runpy.run_path(str(Path(__file__).parents[1] / "tokenizer" / "chat" / "sandbox.py"))
    _restrict(int(memory), int(seconds))
    print(flush=True)
    print(sandbox["answer"](sys.stdin.read()))


if __name__ == "__main__":
    main()
