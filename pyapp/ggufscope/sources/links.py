"""The many ways to write a Hub link, parsed into one."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qs, quote, unquote, urlsplit

from ggufscope.errors import Error
from ggufscope.sources.client import checked_url, origin
from ggufscope.text import shorten

_HUB_HOST = re.compile(r"(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)(?=[/?#]|$)", re.IGNORECASE)
_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
_FILE_VERBS = ("blob", "resolve", "raw")
_VERBS = (*_FILE_VERBS, "tree", "commit", "commits")
_REPO_PAGES = ("discussions", "settings")
_HUB_PAGES = {"collections": "a collection", "papers": "a paper", "blog": "an article", "docs": "a page of the docs"}
_WRAPPING = " \t\r\n\u00a0\u200b\ufeff\"'`<>“”‘’"  # noqa: RUF001


@dataclass(frozen=True)
class HubLink:
    repo: str
    kind: str = "models"  # or "datasets", "spaces"
    revision: str = "main"
    path: str = ""
    is_file: bool = False  # False where the link does not say
    quant: str | None = None

    @property
    def address(self) -> str:
        """The repo's path on the Hub."""
        return self.repo if self.kind == "models" else f"{self.kind}/{self.repo}"

    def to_file(self, path: str) -> str:
        """The shortest link to a file of this repo and revision."""
        if self.revision == "main" and "/" in self.repo and path.split("/")[0] not in _VERBS + _REPO_PAGES:
            return f"{self.address}/{quote(path)}"
        return f"{self.address}/blob/{quote(self.revision, safe='')}/{quote(path)}"

    def at_revision(self, path: str) -> str:
        """A link to a file that names the revision, briefly where it can."""
        return f"{self.address}@{self.revision}/{quote(path)}" if "/" in self.repo else self.to_file(path)


def tidy(text: str) -> str:
    """A link without the spaces and quotes that come along when it is copied."""
    return text.strip(_WRAPPING)


def is_surely_a_path(text: str) -> bool:
    """A local path should not be sent to the Hub as a repo's name."""
    if "://" in text:
        return text.startswith("file://")
    if re.match(r"[./~\\]|[A-Za-z]:/", text) or "\\" in text:
        return True
    return text.count("/") < 2 and ":" not in text and names_a_file(text)


def names_a_file(text: str) -> bool:
    return bool(re.search(r"\.(gguf|safetensors|json|bin|pt|pth|ckpt|dat|np[yz]|log|txt)$", text, re.IGNORECASE))


def parse(text: str, hub: str) -> HubLink | str:
    """A HubLink, or the URL itself if it points elsewhere. `hub` is the Hub's address, perhaps a mirror's."""
    text = tidy(text)
    if host := _HUB_HOST.match(text):
        rest = text[host.end() :]
    elif scheme := re.match("hf:(//)?", text, re.IGNORECASE):
        rest = text[scheme.end() :]
    elif re.match(r"[a-z][a-z0-9+.-]*://", text, re.IGNORECASE):
        checked_url(text, shorten(text, 80))
        parts, prefix = urlsplit(text), urlsplit(hub).path
        if origin(text) != origin(hub) or not parts.path.startswith(f"{prefix}/"):
            return text
        rest = f"{parts.path.removeprefix(prefix)}?{parts.query}"
    else:
        rest = text
    section, _, inside = rest.lstrip("/").partition("/")
    if section == "buckets":
        return _bucket_file(inside, hub)
    if section in _HUB_PAGES and inside:
        raise Error(
            f'"{shorten(text, 80)}" is {_HUB_PAGES[section]}, not a repo. Open it, and copy the link of a model.'
        )
    link = _parse_path(rest)
    if link is None:
        raise Error(
            f'"{shorten(text, 80)}" is not a link to a model. Use owner/repo, the address of a file or repo '
            "on Hugging Face, or an http(s) URL."
        )
    return link


def _bucket_file(text: str, hub: str) -> str:
    """A bucket has no commits, so a file in it is read as any URL is."""
    found = re.match(r"([^/?#]+/[^/?#]+)/(?:(?:resolve|tree|blob)/)?([^?#]*[^/?#])(?:[?#]|$)", text)
    if not found or found[2] == "tree" or {".", ".."} & set(unquote(found[0]).split("/")):
        raise Error("That link names no file in the bucket. Copy the link of a model's file, or of one of its shards.")
    return f"{hub}/buckets/{found[1]}/resolve/{quote(unquote(found[2]))}"


def _parse_path(text: str) -> HubLink | None:
    path, _, query = text.partition("#")[0].partition("?")
    parts = [part for part in path.split("/") if part]
    kind = parts.pop(0) if len(parts) > 1 and parts[0] in ("models", "datasets", "spaces") else "models"
    ownerless = len(parts) == 1 or (len(parts) > 2 and parts[1] in _VERBS and parts[2] not in _VERBS)
    names, parts = ([unquote(part) for part in parts[: 2 - ownerless]], parts[2 - ownerless :])
    if not names:
        return None
    names[-1], _, quant = names[-1].partition(":")
    names[-1], _, revision = names[-1].partition("@")
    names[-1] = names[-1].removesuffix(".git")
    if not all(_NAME.fullmatch(name) for name in names):
        return None

    verb = ""
    if not revision and parts and parts[0] in _VERBS:
        verb, revision, parts = parts[0], unquote(parts[1]) if parts[1:] else "", parts[2:]
    elif not revision and parts and parts[0] in _REPO_PAGES:
        parts = []
    if revision == "refs" and len(parts) >= 2:  # refs/pr/3, written with plain slashes
        revision, parts = "/".join(["refs", *map(unquote, parts[:2])]), parts[2:]

    shown = parse_qs(query).get("show_file_info")
    file = shown[0] if shown else "/".join(map(unquote, parts))
    if {".", ".."} & {*file.split("/"), revision}:
        return None
    is_file = bool(shown or (file and verb in _FILE_VERBS))
    return HubLink("/".join(names), kind, revision or "main", file, is_file, quant or None)
