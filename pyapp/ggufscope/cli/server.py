"""`ggufscope serve`: the site and the given models, on loopback only."""

import asyncio
import contextlib
import mimetypes
import os
import re
import socket
import threading
import webbrowser
from pathlib import Path
from urllib.parse import quote

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from ggufscope.cli.output import print_lines
from ggufscope.errors import Error
from ggufscope.formats import catalogue, opening, recognise, shards
from ggufscope.sources import links
from ggufscope.sources.base import Location
from ggufscope.sources.client import DEFAULT_HUB
from ggufscope.sources.http import LOCAL_HEADER, SERVED_PATH
from ggufscope.sources.local import LocalFolder
from ggufscope.sources.native import locate_path
from ggufscope.tokenizer.checkpoint import files as tokenizer_files

_ADDRESS = "127.0.0.1"
_PORTS_TO_TRY = 100
_MODEL_HEADERS = {
    LOCAL_HEADER: "1",
    "cache-control": "no-store",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class _Site(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        if path in (".", "index.html"):  # with no service worker, since llama-server may use this address next
            page = Path(self.directory or "", "index.html").read_text("ascii")
            response: Response = HTMLResponse(re.sub('<meta name="offline"[^>]*>', "", page))
        else:
            response = await super().get_response(path, scope)
        response.headers["cache-control"] = "no-cache"  # another version may be served here tomorrow
        return response


class _Shared:
    """One MODEL argument, and the only paths that it makes readable."""

    def __init__(self, location: Location) -> None:
        assert isinstance(location.folder, LocalFolder)
        self.folder, self.location = location.folder, location
        self._weights: set[str] = set()  # as names and indexes claim
        self._settings: set[str] = set()  # indexes, configuration and tokenizer files

    async def refresh(self) -> None:
        weights, settings, entries = set[str](), set[str](), [self.location.path]
        if self.location.is_folder:
            models = await catalogue.models_in(self.folder, "")
            weights = {path for model in models for path in model.paths}
            settings = set(filter(shards.is_index, await self.folder.files("")))
            entries = [model.path for model in models]
        for entry in entries:
            try:
                own_weights, own_settings = await opening.files_of(self.folder, entry)
            except Error:
                if self.location.is_folder:
                    continue  # the page says what is wrong with it
                raise
            weights |= own_weights
            settings |= own_settings
            if shards.beside(entry, shards.CONFIG) in own_settings:  # a checkpoint
                settings |= {shards.beside(entry, name) for name in tokenizer_files.NAMES}
        self._weights, self._settings = weights, settings

    async def file(self, path: str) -> Path | None:
        """An index may name any file, and a link may lead anywhere. A damaged model is known only by its own name."""
        if path not in self._weights and path not in self._settings:
            return None
        file = await self.folder.find(path)
        if not file.is_file():
            return None
        if path in self._settings or (catalogue.has_model_name(path) and not file.is_symlink()):
            return file
        with contextlib.suppress(Error):
            if recognise.kind_of(await (await self.folder.open(path)).head()) not in (None, "index"):
                return file
        return None

    async def listing(self) -> Response:
        await self.refresh()
        files = {path: size for path, size in (await self.folder.files("")).items() if await self.file(path)}
        return JSONResponse({"name": self.folder.name, "files": files}, headers=_MODEL_HEADERS)


def _site_folder() -> Path:
    package = Path(__file__).parent.parent
    for folder in (package / "site", package.parent.parent / "dist" / "site"):  # installed, or in a checkout
        if (folder / "index.html").is_file():
            return folder
    raise Error("The page has not been built. In the checkout, run: python build.py")


def _application(site: Path, shared: list[_Shared]) -> Starlette:
    async def model_file(request: Request) -> Response:
        number, path = int(request.path_params["number"]), str(request.path_params["path"])
        if 1 <= number <= len(shared):
            model = shared[number - 1]
            if not path and model.location.is_folder:
                return await model.listing()
            if file := await model.file(path):
                return FileResponse(file, media_type="application/octet-stream", headers=_MODEL_HEADERS)
        return PlainTextResponse("Not found", 404)

    for suffix, media_type in ((".js", "text/javascript"), (".mjs", "text/javascript"), (".wasm", "application/wasm")):
        mimetypes.add_type(media_type, suffix)  # Windows takes these from its registry, where they are often wrong
    return Starlette(
        routes=[
            Route(SERVED_PATH + "/{number:int}/{path:path}", model_file),
            Mount("/", _Site(directory=site, html=True)),
        ],
        # Without this, any web page could read the models by pointing its own domain at loopback.
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=[_ADDRESS, "localhost"], www_redirect=False)],
    )


def _listen(first: int) -> socket.socket:
    for port in range(first, min(first + _PORTS_TO_TRY, 65536)):
        with socket.socket() as visitor:  # macOS lets us bind a port that another program holds on all addresses
            visitor.settimeout(0.2)
            if port and visitor.connect_ex((_ADDRESS, port)) == 0:
                continue
        with contextlib.suppress(OSError):
            listener = socket.create_server((_ADDRESS, port))
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise Error(f"No port from {first} on could be opened. Choose another with --port.")


def serve(models: list[str], port: int, *, open_browser: bool) -> None:
    shared: list[_Shared] = []
    page_links = []
    for model in models:
        if location := locate_path(model):
            shared.append(_Shared(location))
            asyncio.run(shared[-1].refresh())
            page_links.append(f".{SERVED_PATH}/{len(shared)}/{quote(os.fsencode(location.path))}")
        else:
            links.parse(model, DEFAULT_HUB)  # a bad link is an error now, not later in the page
            page_links.append(model)
    application = _application(_site_folder(), shared)
    listener = _listen(port)
    state = "&".join(f"model={quote(link, safe='/:')}" for link in page_links)
    url = f"http://{_ADDRESS}:{listener.getsockname()[1]}/{state and '#'}{state}"
    print_lines([f"ggufscope is at {url}", "Press Ctrl-C to stop."])
    if open_browser:
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
    config = uvicorn.Config(application, log_level="error", lifespan="off", timeout_graceful_shutdown=1)
    with contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
