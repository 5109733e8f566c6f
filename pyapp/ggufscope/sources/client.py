"""HTTP requests with retries, over whatever means of fetching the host supplies."""

import asyncio
import re
from dataclasses import dataclass
from functools import partial
from typing import Protocol
from urllib.parse import urlsplit

from ggufscope import jobs, notes
from ggufscope.errors import Error
from ggufscope.sources.cache import RangeCache

DEFAULT_HUB = "https://huggingface.co"
BACK_OFF = (0.5, 1.0, 2.0, 4.0)  # seconds before each retry
_RETRIES_WITHOUT_ANSWER = 2
_LONGEST_WAIT = 30


@dataclass(frozen=True)
class Response:
    status: int
    url: str  # after redirects
    headers: dict[str, str]  # lower-case names; in a page, only those that CORS exposes
    body: bytes | None  # None if it was longer than allowed, and was abandoned


class NoAnswerError(Error):
    """The request got no whole answer. `blocked` means that the server is there, but CORS forbids reading it."""

    def __init__(self, url: str, reason: str, *, blocked: bool = False) -> None:
        host = host_of(url)
        super().__init__(
            f"{host} does not let other sites read this address: its answer has no CORS header "
            "(Access-Control-Allow-Origin). Download the file and drop it here, or use the command line."
            if blocked
            else f"Could not get an answer from {host}: {reason.rstrip('.')}."
        )
        self.blocked = blocked


class Fetch(Protocol):
    async def __call__(self, method: str, url: str, headers: dict[str, str], most: int) -> Response:
        """Follow redirects, dropping Authorization when one leaves the origin. Keep at most `most` bytes of body."""


def host_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def checked_url(url: str, what: str) -> str:
    try:
        scheme, host, _ = origin(url)
    except ValueError:
        scheme = host = ""
    if scheme not in ("http", "https") or not host:
        raise Error(f"{what} is not a valid http or https address.")
    return url


class Client:
    """Holds the Hub's address and token. The token goes to that origin and nowhere else."""

    def __init__(
        self,
        fetch: Fetch,
        cache: RangeCache,
        hub: str | None = None,
        token: str | None = None,
        token_place: str = "under Settings",
    ) -> None:
        self.cache = cache
        self.hub = checked_url((hub or DEFAULT_HUB).strip().rstrip("/"), "The Hub's address")
        self.offline_switch: str | None = None  # the variable that forbids requests to the Hub
        self._fetch = fetch
        self._token = (token or "").strip().lstrip("\ufeff")
        self._token_place = token_place
        self._token_expired = False

    @property
    def token_advice(self) -> str:
        """What to do about a repo that stays closed, as the end of a sentence."""
        if self._token_expired:
            return f"give a new access token {self._token_place}, since yours has expired or been revoked"
        if self._token:
            return "check that your access token has not expired and may read it"
        return f"give an access token {self._token_place}"

    async def request(
        self, method: str, url: str, *, span: tuple[int, int] | None = None, most: int = 0, patient: bool = True
    ) -> Response:
        """Ask for `url`, or for the bytes [start, end) of it. Retries 429 and 5xx, and silence if `patient`."""
        if self.offline_switch and origin(url) == origin(self.hub):
            raise Error(f"That needs {host_of(url)}, which is not asked while {self.offline_switch} is set.")
        headers = {"Range": f"bytes={span[0]}-{span[1] - 1}"} if span else {}
        send = partial(self._send, method, url, most=most, patient=patient)
        if not self._token or self._token_expired or origin(url) != origin(self.hub):
            return await send(headers)
        if not re.fullmatch(r"[!-~]+", self._token):
            raise Error("The access token holds spaces or characters that no token has. Copy it again.")
        response = await send(headers | {"Authorization": f"Bearer {self._token}"})
        if response.status != 401 or origin(response.url) != origin(self.hub):
            return response
        response = await send(headers)  # the Hub refuses an expired token even for a public repo
        if response.status < 400 and not self._token_expired:
            self._token_expired = True
            notes.tell(
                f"Your access token has expired or been revoked, so {host_of(self.hub)} is read without it. "
                f"Give a new one {self._token_place}."
            )
        return response

    async def _send(self, method: str, url: str, headers: dict[str, str], *, most: int, patient: bool) -> Response:
        attempt = 0
        while True:
            try:
                response = await self._fetch(method, url, headers, most)
            except NoAnswerError:
                if not patient or attempt >= _RETRIES_WITHOUT_ANSWER:
                    raise
                wait = BACK_OFF[attempt]
            else:
                if response.status not in (429, 500, 502, 503, 504):
                    return response
                wait = _wait(response, attempt)
            await jobs.progress(f"Waiting to try {host_of(url)} again")
            await asyncio.sleep(wait)
            attempt += 1


def _wait(response: Response, attempt: int) -> float:
    """Seconds until the next try, or an Error if that is pointless."""
    told = re.fullmatch(r"(\d{1,9})", response.headers.get("retry-after", ""))
    if response.status == 429:
        told = told or re.search(r"\bt=(\d{1,9})", response.headers.get("ratelimit", ""))
    seconds = int(told[1]) if told else 0
    if attempt < len(BACK_OFF) and seconds <= _LONGEST_WAIT:
        return max(BACK_OFF[attempt], seconds)
    host, when = host_of(response.url), f"in {seconds} seconds" if seconds else "in a few minutes"
    if response.status == 429:
        raise Error(
            f"{host} is limiting requests (HTTP 429). Try again {when}; an access token raises the Hub's limit."
        )
    raise Error(f"{host} keeps failing with a server error (HTTP {response.status}). Try again {when}.")
