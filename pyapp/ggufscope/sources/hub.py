"""A Hugging Face repo, pinned to one commit."""

import asyncio
import posixpath
import re
from contextlib import suppress
from typing import Any, Self
from urllib.parse import quote, unquote, urljoin, urlsplit

from ggufscope import jobs, limits, safe_json
from ggufscope.errors import Error, NotFoundError
from ggufscope.sources import links, ollama
from ggufscope.sources.base import FIRST_READ, Folder, Location, Source, below
from ggufscope.sources.client import Client, NoAnswerError, Response, host_of
from ggufscope.sources.http import SERVED_PATH, SMALL_FILE, HttpSource, locate_url
from ggufscope.sources.links import HubLink
from ggufscope.text import shorten, suggestion

_FAILURES_BEFORE_GOING_THROUGH_THE_HUB = 2
_LONGEST_API_ANSWER = 64 * 2**20


def _refusal(response: Response, link: HubLink, path: str, client: Client) -> Error:
    code, status = response.headers.get("x-error-code"), response.status
    give = client.token_advice
    if code == "GatedRepo" or (status in (401, 403) and path):
        return Error(f"{link.repo} is gated. Accept its terms at {client.hub}/{link.address}, and {give}.")
    if code == "RevisionNotFound":
        return NotFoundError(f"{link.repo} has no revision {link.revision}.")
    if status == 404 and path:
        return NotFoundError(f"{link.repo} has no file {path}.")
    if status in (401, 403, 404):
        name = "name" if link.revision == "main" else "name and revision"
        return (NotFoundError if status == 404 else Error)(
            f"The repo {link.repo} was not found on {host_of(client.hub)}, or is private (HTTP {status}). "
            f"Check the {name}; for a private repo, {give}."
        )
    return Error(f"{host_of(client.hub)} answered HTTP {status} for {link.repo}.")


class HubSource(HttpSource):
    """Reads from the signed CDN address that the Hub redirects to, and asks for a new one when that expires."""

    def __init__(self, client: Client, link: HubLink, commit: str, path: str) -> None:
        url = f"{client.hub}/{link.address}/resolve/{commit}/{quote(path)}"
        super().__init__(client, url, posixpath.basename(path))
        self._link, self._path = link, path
        self._direct: str | None = None
        self._stated_size: int | None = None
        self._failures = 0
        self._resolving = jobs.PerLoop(asyncio.Lock)
        self._file = url

    async def start(self) -> Self:
        sizes = self._client.cache.sizes
        self.size = sizes[self._url] if self._url in sizes else (await super().start()).size
        sizes[self._url] = self.size
        return self

    def close(self) -> None:
        """A commit's bytes stay good, so they stay cached."""

    async def _get_start(self, length: int) -> Response:
        """A long header comes through the Hub, while the address for later ranges is asked for.

        That costs a second resolve, which a model of many shards could not afford for each.
        """
        if length == FIRST_READ:
            return await self._get(0, length)
        reading = asyncio.ensure_future(super()._get(0, length))
        try:
            if await self._resolve() == self._url:
                return await reading
            with suppress(NoAnswerError):
                if (response := await reading).status in (200, 206, 416):
                    return response
            return await self._get(0, length)
        finally:
            reading.cancel()

    async def _size(self, first: Response) -> int:
        is_hidden = "content-range" not in first.headers  # from a page, by CORS
        return self._stated_size if is_hidden and self._stated_size else await super()._size(first)

    async def _get(self, start: int, end: int) -> Response:
        while (direct := await self._resolve()) != self._url:
            try:
                most = max(end - start, SMALL_FILE)
                response = await self._client.request("GET", direct, span=(start, end), most=most, patient=False)
                if response.status in (200, 206, 416):
                    self._failures = 0
                    return response
            except NoAnswerError:
                pass  # in a page, an expired address looks like this: its 403 has no CORS header
            if self._direct == direct:
                self._direct = None
                self._failures += 1
        return await super()._get(start, end)

    async def _resolve(self) -> str:
        async with self._resolving.get():
            if self._direct is None:
                self._direct = self._url
                if self._failures < _FAILURES_BEFORE_GOING_THROUGH_THE_HUB:
                    try:
                        response = await self._client.request("HEAD", self._url, patient=False)
                    except NoAnswerError:
                        return self._url
                    if response.status == 200:
                        self._direct, length = response.url, response.headers.get("content-length", "")
                        self._stated_size = int(length) if length.isdecimal() and response.url != self._url else None
            return self._direct

    def _version_of(self, response: Response) -> dict[str, str]:
        return {}  # a commit cannot change, while the CDN's copies of it may differ in date

    def _refusal(self, response: Response) -> Error:
        return _refusal(response, self._link, self._path, self._client)


def _has_these_files(info: Any, files: dict[str, int]) -> bool:
    """Whether a branch's listing is that of the commit that `info` describes, as far as that names its files."""
    siblings = info.get("siblings") if isinstance(info, dict) else None
    if not isinstance(siblings, list):
        return True
    named = (each.get("rfilename") for each in siblings if isinstance(each, dict))
    return set(map(str, named)) == files.keys()


class HubFolder(Folder):
    local = False

    def __init__(self, client: Client, link: HubLink) -> None:
        self.name = link.repo
        self._client, self._link = client, link
        self._api = f"{client.hub}/api/{link.kind}/{link.repo}"
        self.base_models: list[object] = []  # as the repo's card names them
        self._commit = ""
        self._files: dict[str, int] | None = None
        self._hashes: dict[str, str] = {}
        self._has_listed_commit = False  # until then, a hash may be that of a later push
        self._listing = jobs.PerLoop(asyncio.Lock)
        self._opened: dict[str, Source] = {}

    async def pin(self) -> None:
        """Fix the commit, so that a push cannot mix two versions of a file.

        Meanwhile the revision is listed, unless the link is to one whole GGUF. Only reads and hashes need the commit.
        """
        revision, name = quote(self._link.revision, safe=""), self._link.path
        is_alone = self._link.is_file and name.lower().endswith(".gguf") and "-of-" not in name
        listing = None if is_alone else asyncio.ensure_future(self._list(revision))
        try:
            _, info = await self._ask(f"{self._api}/revision/{revision}")
            with suppress(Error):  # it is asked for again when it is needed
                if listing and _has_these_files(info, (listed := await listing)[0]):
                    self._files, self._hashes = listed
        finally:
            if listing and not listing.cancel():
                listing.exception()  # so that asyncio does not report it as well
        commit = info.get("sha") if isinstance(info, dict) else None
        if not isinstance(commit, str) or not commit.isalnum():
            raise self._not_a_hub()
        self._commit = commit
        named = card.get("base_model") if isinstance(card := info.get("cardData"), dict) else None
        self.base_models = named if isinstance(named, list) else [named]

    def link(self, path: str) -> str:
        return self._link.to_file(path)

    @property
    def repo(self) -> HubLink:
        return self._link

    def download_url(self, path: str) -> str:
        return f"{self._client.hub}/{self._link.address}/resolve/{self._commit}/{quote(path)}?download=true"

    async def open(self, path: str) -> Source:
        if self._files is not None and path not in self._files:
            raise NotFoundError(f"{self.name} has no file {path}.{suggestion(path, self._files)}")
        if path not in self._opened:
            self._opened[path] = await HubSource(self._client, self._link, self._commit, path).start()
        return self._opened[path]

    async def files(self, under: str) -> dict[str, int]:
        return below(await self._list_commit() if self._files is None else self._files, under)

    async def _list_commit(self) -> dict[str, int]:
        async with self._listing.get():
            if self._files is None or not self._has_listed_commit:
                try:
                    self._files, self._hashes = await self._list(self._commit)
                except NotFoundError:  # a mirror may keep listings by branch alone; the reads stay pinned
                    self._files, self._hashes = await self._list(quote(self._link.revision, safe=""))
                self._has_listed_commit = True
            return self._files

    async def is_folder(self, path: str) -> bool:
        return bool(await self.files(path))

    async def hashes(self) -> dict[str, str]:
        """The SHA-256 of each large file, by path. The Hub hides those of a gated repo."""
        await self._list_commit()
        return {path: digest for path, digest in self._hashes.items() if re.fullmatch("[0-9a-f]{64}", digest)}

    async def _list(self, revision: str) -> tuple[dict[str, int], dict[str, str]]:
        """The size of each file, and the hashes of the large ones."""
        files: dict[str, int] = {}
        hashes: dict[str, str] = {}
        query, seen = "recursive=true", set()
        while query and query not in seen:
            seen.add(query)
            response, entries = await self._ask(f"{self._api}/tree/{revision}?{query}")
            try:
                files |= {str(entry["path"]): int(entry["size"]) for entry in entries if entry["type"] == "file"}
                hashes |= {str(entry["path"]): str(entry["lfs"].get("oid")) for entry in entries if entry.get("lfs")}
            except (TypeError, KeyError, ValueError, AttributeError):
                raise self._not_a_hub() from None
            limits.FOLDER_FILES.check(max(len(files), len(seen)), self.name)
            await jobs.progress("Listing files", len(files))
            # Only the cursor is taken, since a mirror passes on links that point to the Hub itself.
            following = re.search(r'<([^>]*)>\s*;\s*rel="?next', response.headers.get("link", ""))
            query = urlsplit(following[1]).query if following and entries else ""
        return files, hashes

    async def _ask(self, url: str) -> tuple[Response, Any]:
        response = await self._client.request("GET", url, most=_LONGEST_API_ANSWER)
        if response.status != 200:
            raise _refusal(response, self._link, "", self._client)
        try:
            return response, safe_json.loads(response.body or b"", "The Hub's answer")
        except Error:
            raise self._not_a_hub() from None

    def _not_a_hub(self) -> Error:
        return Error(
            f"{host_of(self._client.hub)} does not answer as the Hugging Face Hub does. Check the Hub's address."
        )


async def locate_link(
    client: Client, text: str, base: str | None = None, repo_folder: type[HubFolder] = HubFolder
) -> Location:
    """Where a pasted link points. In a page, a link that starts with `./` is relative to the site at `base`."""
    text = links.tidy(text)
    if base and text.startswith(f".{SERVED_PATH}/") and (name := ollama.name_at(unquote(text))):
        store = quote(name.store)
        return Location(locate_url(client, urljoin(base, store), store).folder, unquote(text).removeprefix(name.store))
    if base and text.startswith("./"):
        # A static host may compress a ranged reply, whose bytes are then not the file's.
        return locate_url(client, urljoin(base, text), text, whole_if_small=not text.startswith(f".{SERVED_PATH}/"))
    if links.is_surely_a_path(text):
        raise Error(
            f"{shorten(text, 200)} looks like a path on your computer, which a page cannot open. Drop the file here."
        )
    if ollama.is_name(text):
        raise Error(
            f"This page cannot look into Ollama's store for {shorten(text, 200)}. Drop the .ollama folder here, "
            "or start the page with ggufscope serve and no model."
        )
    link = links.parse(text, client.hub)
    if isinstance(link, str):
        return locate_url(client, link, link)
    folder = repo_folder(client, link)
    await folder.pin()
    is_folder = not link.is_file and (not link.path or await folder.is_folder(link.path))
    return Location(folder, link.path, is_folder, link.quant)
