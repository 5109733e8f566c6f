"""Has llama.cpp's libmtmd load projectors. It may abort on one, so this runs as a script and forks for each."""

import ctypes
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path


class _ModelParams(ctypes.Structure):
    _fields_ = [("opaque", ctypes.c_int64 * 64)]  # larger than llama_model_params, which is only passed on


class _Params(ctypes.Structure):
    _fields_ = [
        ("use_gpu", ctypes.c_bool),
        ("device", ctypes.c_void_p),
        ("print_timings", ctypes.c_bool),
        ("n_threads", ctypes.c_int),
        ("markers", ctypes.c_char_p * 2),
        ("flash_attn_type", ctypes.c_int),
        ("warmup", ctypes.c_bool),
        ("opaque", ctypes.c_int64 * 32),
    ]


def refusals(prefix, model, projectors):
    """For each (path, whether to build its graph too), what llama.cpp says as it fails, or None if it loads."""
    done = subprocess.run(
        [sys.executable, __file__, prefix / "bin", model],
        input=json.dumps([(str(path), warmup) for path, warmup in projectors]),
        capture_output=True,
        text=True,
        errors="replace",
        env=os.environ | {"GGML_NO_BACKTRACE": "1"},
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout)


def _refusal(library, model, path, warmup):
    with tempfile.TemporaryFile() as log:
        if not (child := os.fork()):
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
            params = library.mtmd_context_params_default()
            params.use_gpu, params.n_threads, params.warmup = False, 1, warmup
            os._exit(not library.mtmd_init_from_file(path.encode(), model, params))
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        log.seek(0)
        return f"{status}: {log.read()[-300:].decode(errors='replace')}" if status else None


def _main(folder, model_path):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    library = ctypes.CDLL(str(min(Path(folder).glob("libmtmd.*"))))
    library.llama_model_default_params.restype = _ModelParams
    library.mtmd_context_params_default.restype = _Params
    library.llama_model_load_from_file.restype = library.mtmd_init_from_file.restype = ctypes.c_void_p
    library.llama_backend_init()
    model = library.llama_model_load_from_file(model_path.encode(), library.llama_model_default_params())
    assert model
    json.dump([_refusal(library, ctypes.c_void_p(model), *each) for each in json.load(sys.stdin)], sys.stdout)


if __name__ == "__main__":
    _main(*sys.argv[1:])
