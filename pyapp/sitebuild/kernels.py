"""Compiling the AssemblyScript kernels into the package."""

import shutil
from pathlib import Path

from sitebuild.environment import CACHE, NODE_MODULES, ROOT, WEB, digest, note, run

TARGET = ROOT / "pyapp" / "ggufscope" / "kernels" / "kernels.wasm"
_SOURCES = WEB / "kernels"
_OPTIONS = "-O3 --enable simd --runtime stub --noAssert --importMemory --noExportMemory --use abort="


def build() -> Path:
    made = CACHE / f"kernels-{digest(*sorted(_SOURCES.glob('*.ts')), WEB / 'package-lock.json', _OPTIONS)}.wasm"
    if not made.exists():
        note("Compiling the kernels")
        CACHE.mkdir(exist_ok=True)
        for stale in CACHE.glob("kernels-*.wasm"):
            stale.unlink()
        run(NODE_MODULES / ".bin" / "asc", "index.ts", "--outFile", made, *_OPTIONS.split(), cwd=_SOURCES)
    shutil.copyfile(made, TARGET)
    return TARGET
