"""Holding each file's SHA-256 against the one that the Hub lists."""

import posixpath
from dataclasses import dataclass

from ggufscope.errors import Error
from ggufscope.model import Finding
from ggufscope.sources import links
from ggufscope.sources.client import Client
from ggufscope.sources.hub import HubFolder
from ggufscope.text import shorten


@dataclass(frozen=True)
class Published:
    repo: str
    hashes: dict[str, str]  # by path
    named: str | None  # the path, if the link is to one file


async def published(client: Client, text: str) -> Published:
    link = None if links.is_surely_a_path(links.tidy(text)) else links.parse(text, client.hub)
    if not isinstance(link, links.HubLink):
        raise Error(f"{shorten(text, 200)} is not on the Hub. Name the source as owner/repo, or by a file's link.")
    folder = HubFolder(client, link)
    await folder.pin()
    hashes = await folder.hashes()
    named = link.path if link.path in hashes else None
    under = posixpath.dirname(named) if named else link.path
    hashes = {path: hashes[path] for path in await folder.files(under) if path in hashes}
    if not hashes:
        raise Error(f"The Hub lists no SHA-256 for {shorten(text, 200)}. Check the link; a gated repo needs a token.")
    return Published(link.repo, hashes, named)


def compared(source: Published, name: str, own: str, files: int) -> Finding:
    """For one of a model's `files`, whose SHA-256 is `own`."""
    namesakes = [path for path in source.hashes if posixpath.basename(path) == posixpath.basename(name)]
    meant = [source.named] if source.named and files == 1 else namesakes
    # A file that has been renamed is known by its hash.
    if same := [path for path in meant or source.hashes if source.hashes[path] == own]:
        return Finding("info", "source-matches", f"{name} has the same SHA-256 as {same[0]} in {source.repo}.")
    if meant:
        message = (
            f"{name} differs from {meant[0]} in {source.repo}: its SHA-256 is {own}, and the Hub's is "
            f"{source.hashes[meant[0]]}. It is damaged, edited or from another revision, and llama.cpp does not "
            "check that. Download it again."
        )
        return Finding("error", "source-differs", message)
    message = f"{source.repo} has no file with the name or the SHA-256 of {name}. Link to the file itself."
    return Finding("warning", "source-unknown", message)


def settles(comparison: Finding) -> bool:
    """Whether it says that the file is, or is not, its source's."""
    return comparison.code != "source-unknown"
