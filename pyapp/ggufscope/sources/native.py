"""The host outside a browser: httpx, the environment's Hub settings, and local paths."""

import os
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from urllib.request import url2pathname

from ggufscope import jobs
from ggufscope.errors import Error, NotFoundError
from ggufscope.sources import hub_cache, links, ollama, stores
from ggufscope.sources.base import Location
from ggufscope.sources.cache import RangeCache
from ggufscope.sources.client import Client, NoAnswerError, Response
from ggufscope.sources.hub import locate_link
from ggufscope.sources.local import LocalFolder

if TYPE_CHECKING:
    import httpx

_SILENCE_SECONDS = 30
_NO_IMPLICIT_TOKEN = "HF_HUB_DISABLE_IMPLICIT_TOKEN"


def locate_path(model: str | os.PathLike[str]) -> Location | None:
    """Where a local path or an Ollama name points, or None if `model` should be read as a link."""
    text = os.fspath(model)
    if not text.strip():
        raise Error("The model's path or link is empty.")
    if text.startswith("file://"):
        model = text = url2pathname(urlsplit(text).path)
    path = Path(os.path.expanduser(text))  # noqa: PTH111  (Path.expanduser raises for an unknown user)
    if "\0" not in text and (location := stores.within_ollama_store(path)):
        return location
    if os.path.isdir(path):  # noqa: PTH112  (Path.is_dir raises for a link too long to be a path)
        return Location(LocalFolder(path), "", is_folder=True)
    if os.path.lexists(path):
        return Location(LocalFolder(path.parent), path.name)
    tidy = links.tidy(text)
    if ollama.is_name(tidy) and not isinstance(model, os.PathLike):
        return stores.locate_ollama(tidy)
    if (
        isinstance(model, os.PathLike)
        or links.is_surely_a_path(tidy)
        or (_starts_in_a_folder(tidy) and links.names_a_file(tidy) and "@" not in tidy)
    ):
        raise NotFoundError(f"There is no file or folder {text}.")
    return None


def _starts_in_a_folder(text: str) -> bool:
    first, slash, _ = text.partition("/")
    return bool(slash) and os.path.isdir(first)  # noqa: PTH112


def stored_token() -> str | None:
    """`HF_TOKEN`, or what `hf auth login` saved."""
    if token := os.environ.get("HF_TOKEN"):
        return token
    try:
        return Path(os.environ.get("HF_TOKEN_PATH") or stores.hf_home() / "token").expanduser().read_text("utf-8-sig")
    except (OSError, UnicodeError):
        return None


def _http_client() -> "httpx.AsyncClient":
    import httpx  # slow to import, and a local file does not need it

    always = {"User-Agent": "ggufscope", "Accept-Encoding": "identity"}
    return httpx.AsyncClient(headers=always, follow_redirects=True, timeout=_SILENCE_SECONDS)


class NativeHost:
    def __init__(self, token: str | None = None) -> None:
        self._token = token
        self._http = jobs.PerLoop(_http_client)

    def client(self) -> Client:
        token, place = self._token, "as HF_TOKEN or with hf auth login"
        if hub_cache.is_set(_NO_IMPLICIT_TOKEN):
            place += f", and unset {_NO_IMPLICIT_TOKEN}"
        elif not token:
            token = stored_token()
        client = Client(self._fetch, RangeCache(), os.environ.get("HF_ENDPOINT"), token, place)
        client.offline_switch = hub_cache.offline_switch()
        return client

    async def locate(self, model: str | os.PathLike[str]) -> Location:
        if location := locate_path(model):
            return location
        client = self.client()
        try:
            return await locate_link(client, os.fspath(model), repo_folder=hub_cache.CachedHubFolder)
        except Error as error:
            if _starts_in_a_folder(os.fspath(model)):
                raise Error(f"There is no file or folder {model}, so it was taken as a Hub link. {error}") from None
            raise

    async def close(self) -> None:
        if http := self._http.pop():
            await http.aclose()

    async def _fetch(self, method: str, url: str, headers: dict[str, str], most: int) -> Response:
        import httpx

        try:
            async with self._http.get().stream(method, url, headers=headers) as response:
                body = None if method == "HEAD" else await _body(response, most)
                return Response(response.status_code, str(response.url), dict(response.headers), body)
        except httpx.TimeoutException:
            raise NoAnswerError(url, f"it was silent for {_SILENCE_SECONDS} seconds") from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise NoAnswerError(url, str(error) or "the connection was dropped") from None


async def _body(response: "httpx.Response", most: int) -> bytes | None:
    length = response.headers.get("content-length", "")
    if length.isdecimal() and int(length) > most:
        return None
    body = bytearray()
    async for piece in response.aiter_bytes():
        body += piece
        if len(body) > most:
            return None
    return bytes(body)
