"""`ggufscope serve`: the site and the given models, or else those of this machine's stores, on loopback only."""

import asyncio
import contextlib
import json
import mimetypes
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
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from ggufscope.cli.output import print_lines
from ggufscope.cli.sharing import Shares
from ggufscope.errors import Error
from ggufscope.sources.http import LOCAL_HEADER, SERVED_PATH
from ggufscope.text import printable

_ADDRESS = "127.0.0.1"
_PORTS_TO_TRY = 100
_MODEL_HEADERS = {
    LOCAL_HEADER: "1",
    "cache-control": "no-store",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class _Site(StaticFiles):
    def __init__(self, folder: Path, offers_stored: bool) -> None:
        super().__init__(directory=folder, html=True)
        self._meta = f'<meta name="stored" content=".{SERVED_PATH}/" />' if offers_stored else ""

    async def get_response(self, path: str, scope: Scope) -> Response:
        if path in (".", "index.html"):  # with no service worker, since llama-server may use this address next
            page = Path(self.directory or "", "index.html").read_text("ascii")
            response: Response = HTMLResponse(re.sub('<meta name="offline"[^>]*>', self._meta, page))
        else:
            response = await super().get_response(path, scope)
        response.headers["cache-control"] = "no-cache"  # another version may be served here tomorrow
        return response


def _json(value: object) -> Response:
    """In ASCII, since a file's name need not be valid Unicode."""
    return Response(json.dumps(value), media_type="application/json", headers=_MODEL_HEADERS)


def _site_folder() -> Path:
    package = Path(__file__).parent.parent
    for folder in (package / "site", package.parent.parent / "dist" / "site"):  # installed, or in a checkout
        if (folder / "index.html").is_file():
            return folder
    raise Error("The page has not been built. In the checkout, run: python build.py")


def _application(site: Path, shares: Shares, offers_stored: bool) -> Starlette:
    async def stored(request: Request) -> Response:
        if (name := request.query_params.get("name")) is None:
            return _json(await shares.offer_stored())
        try:
            return PlainTextResponse(await shares.offer_named(name), headers=_MODEL_HEADERS)
        except Error as error:
            return PlainTextResponse(printable(str(error)), 404, _MODEL_HEADERS)

    async def model_file(request: Request) -> Response:
        number, path = int(request.path_params["number"]), str(request.path_params["path"])
        if offers_stored and number not in shares:  # an address from an earlier run
            await shares.offer_stored()
        if model := shares.get(number):
            if not path and model.location.is_folder:
                return _json(await model.listing())
            if file := await model.file(path):
                return FileResponse(file, media_type="application/octet-stream", headers=_MODEL_HEADERS)
        return PlainTextResponse("Not found", 404)

    for suffix, media_type in ((".js", "text/javascript"), (".mjs", "text/javascript"), (".wasm", "application/wasm")):
        mimetypes.add_type(media_type, suffix)  # Windows takes these from its registry, where they are often wrong
    return Starlette(
        routes=[
            Route(SERVED_PATH + "/{number:int}/{path:path}", model_file),
            *[Route(f"{SERVED_PATH}/", stored)] * offers_stored,
            Mount("/", _Site(site, offers_stored)),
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
    shares = Shares()
    page_links = [link for model in models for link in asyncio.run(shares.add(model))]
    application = _application(_site_folder(), shares, offers_stored=not models)
    listener = _listen(port)
    state = "&".join(f"model={quote(link, safe='/:')}" for link in page_links)
    url = f"http://{_ADDRESS}:{listener.getsockname()[1]}/{state and '#'}{state}"
    print_lines([f"ggufscope is at {url}", "Press Ctrl-C to stop."])
    if open_browser:
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
    config = uvicorn.Config(application, log_level="error", lifespan="off", timeout_graceful_shutdown=1)
    with contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
