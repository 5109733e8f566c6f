"""llama-server on loopback, for what it makes of a chat template."""

import contextlib
import socket
import subprocess
import time

import httpx

from tests.support import ggml


@contextlib.contextmanager
def llama_server(model):
    """Gives a function from a request's fields to its prompt, or to None if it fails; None if it does not start."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [ggml.prefix() / "bin" / "llama-server", "-m", model, "--port", str(port), "--no-warmup", "-t", "1"]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, verify=False, timeout=60)

    def is_ready():
        with contextlib.suppress(httpx.TransportError):
            return client.get("/health").is_success

    with client, subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None and not is_ready():
                time.sleep(0.05)
            started = server.poll() is None
            yield (lambda **body: client.post("/apply-template", json=body).json().get("prompt")) if started else None
        finally:
            server.kill()
