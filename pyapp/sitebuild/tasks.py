"""What each build.py command does."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from sitebuild.environment import NODE_MODULES, ROOT, SCRIPTS, WEB, BuildError, install_npm_packages, note, run

SITE = ROOT / "dist" / "site"
CHROMIUM_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_NPM_TOOLS = NODE_MODULES / ".bin"


def chromium_on_path() -> str | None:
    return next(filter(None, map(shutil.which, CHROMIUM_NAMES)), None)


def build(_: list[str]) -> None:
    from sitebuild import site  # needs the packages of .venv

    site.build(SITE)
    note(f"The site is in {SITE.relative_to(ROOT)}")


def serve(arguments: list[str]) -> None:
    from ggufscope.cli.main import main

    build([])
    sys.argv[1:] = ["serve", *arguments]
    main()


def space(arguments: list[str]) -> None:
    from sitebuild import space

    if len(arguments) > 1 or any(argument.startswith("-") for argument in arguments):
        raise BuildError("Give the Space's name alone, as in: python build.py space OWNER/ggufscope")
    build([])
    space.lay_out(SITE, folder := SITE.with_name("space"))
    note(
        f"The Space is at {space.upload(folder, arguments[0])}" if arguments else "The Space is laid out in dist/space"
    )


def upstream(arguments: list[str]) -> None:
    from sitebuild import upstream

    if len(arguments) != 1:
        raise BuildError("Name the folder of llama.cpp's source, as in: python build.py upstream ../llama.cpp")
    tables = upstream.tables_of(Path(arguments[0]))
    print(*upstream.report(tables), sep="\n")
    sys.exit(any(table.lacking for table in tables))


def lint(_: list[str]) -> None:
    from sitebuild import typescript

    install_npm_packages()
    typescript.write_call_types()
    run(SCRIPTS / "ruff", "check")
    run(SCRIPTS / "ruff", "format", "--check")
    run(SCRIPTS / "mypy")
    run(SCRIPTS / "lint-imports")
    run(_NPM_TOOLS / "biome", "ci", "--error-on-warnings", cwd=WEB)
    run(_NPM_TOOLS / "tsc", cwd=WEB)


def format_code(_: list[str]) -> None:
    install_npm_packages()
    run(SCRIPTS / "ruff", "check", "--fix-only", "--quiet")
    run(SCRIPTS / "ruff", "format")
    run(_NPM_TOOLS / "biome", "check", "--write", "--linter-enabled=false", cwd=WEB)


def _require_chromium() -> None:
    if not chromium_on_path() and subprocess.call([SCRIPTS / "playwright", "install", "chromium"]):
        raise BuildError("No Chromium is on PATH, and Playwright could not download one. Install Chromium or Chrome.")


def bench(parts: list[str]) -> None:
    build([])
    _require_chromium()
    sys.exit(subprocess.call([sys.executable, "-m", "tests.bench", *parts], cwd=ROOT))


def test(arguments: list[str]) -> None:
    lint([])
    build([])
    _require_chromium()
    sys.exit(
        subprocess.call(
            [SCRIPTS / "pytest", "-n", "auto", "--maxprocesses", "4", "--dist", "worksteal", *arguments], cwd=ROOT
        )
    )


TASKS: dict[str, Callable[[list[str]], None]] = {
    "build": build,
    "serve": serve,
    "space": space,
    "test": test,
    "bench": bench,
    "upstream": upstream,
    "lint": lint,
    "format": format_code,
}
